/*
 * Finds what patterns match on this host, in one walk that enters only the folders that one of them
 * can reach. It remembers those, so a later look lists only the ones that have changed.
 *
 * "**" follows no symlink. Any other part follows one that stays in the pattern's tree. A match
 * that is a symlink out of the tree, or to nothing, is the link itself.
 */
#pragma once

#include "base/path.h"
#include "policy/pattern.h"

enum {
	/* Each match costs a mount, and the supervisor looks at it five times a second. */
	MATCHES_MAX = 1000
};

struct match {
	struct resolved file;
	const struct policy_text *item;
	bool is_closed; /* it is a folder that cannot be listed, which may hold matches */
};

/* Set the first two members, and zero the rest. */
struct matcher {
	struct pool *pool;
	const struct strings *territory;
	struct VECTOR(struct match) matches;

	struct spot **buckets;
	struct VECTOR(struct spot *) folders, queue;
	size_t next_folder; /* where matcher_has_news() goes on */
	size_t first_count; /* of the folders, when it was first called */
	bool has_opened;    /* a closed folder can be listed now */
};

/* The tree that a path is in: the outermost folder of the territory that holds it, or else itself.
 */
const char *matcher_tree(const struct strings *territory, const char *path);

/* `base` is where the pattern's base leads. The pattern's parts and item must last. */
void matcher_add(struct matcher *matcher, const struct pattern *pattern,
		 const struct resolved *base);

/* Fills `matches`. More than MATCHES_MAX are an error. */
int matcher_run(struct matcher *matcher, struct error *err);

/* Whether a new walk would find more, or fail. It checks the next `count` of the known folders. */
bool matcher_has_news(struct matcher *matcher, size_t count);
