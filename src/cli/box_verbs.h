/* The verbs of sbxrun box that have files of their own. Each returns the exit status, or -1. */
#pragma once

#include "box/box.h"
#include "cli/options.h"

/* sbxrun box list and sbxrun box show. */
int box_show_all(struct pool *pool, bool as_json, struct error *err);
int box_show_one(struct box *box, const struct options *options, struct error *err);

int box_diff(struct box *box, const struct options *options, struct error *err);
int box_apply(struct box *box, const struct options *options, uint64_t *count, struct error *err);
