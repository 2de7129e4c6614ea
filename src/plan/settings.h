/*
 * The caller's harmless settings. Each function adds NAME=VALUE for those that pass. A value passes
 * only if it has the form of its kind, which leaves no room for a secret or for a path of the host.
 */
#pragma once

#include "base/pool.h"

/* Colours, the size of the screen, and the time zone. */
void settings_add_display(struct pool *pool, struct strings *found);

/* The description of TERM, if the caller has one of its own. */
void settings_add_terminal(struct pool *pool, struct strings *found);

/* LANG, LANGUAGE and LC_*, where /usr has the locale. */
void settings_add_locale(struct pool *pool, struct strings *found);
