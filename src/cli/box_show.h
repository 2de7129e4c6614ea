/* sbxrun box list and sbxrun box show. Each returns the exit status, or -1. */
#pragma once

#include "box/box.h"

int box_show_all(struct pool *pool, bool as_json, struct error *err);
int box_show_one(struct box *box, bool as_json, struct error *err);
