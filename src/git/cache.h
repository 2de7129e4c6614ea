/*
 * Remembers what was slow to find out about a repository, in sbxrun's state folder, which no jail
 * sees. An entry that is missing, damaged or cannot be written only costs time.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/pool.h"

enum gitcache_kind {
	GITCACHE_GITLINKS,
	GITCACHE_SUBFOLDERS,
	GITCACHE_SETTINGS,
	/* These can be large, so fewer are kept. */
	GITCACHE_INDEX,
	GITCACHE_REFS,
};

/* A text that changes whenever the file does. */
const char *gitcache_stamp(struct pool *pool, const struct stat *info);

/*
 * Whether a stamp that is taken now can be trusted. Times are coarse, so a file that has just
 * changed can change again and keep its stamp. Ask before reading the file.
 */
bool gitcache_is_settled(const struct stat *info);

struct gitcache_key {
	enum gitcache_kind kind;
	const char *path;  /* with the kind, it names the entry */
	const char *stamp; /* the state of the files that the data is made from */
};

/* Returns whether the entry has the key's stamp. `data` is set even if the entry is stale. */
bool gitcache_load(struct pool *pool, const struct gitcache_key *key, struct bytes *data);

void gitcache_store(struct pool *pool, const struct gitcache_key *key, struct bytes data);

/* The cache's folder, made if it is missing; NULL if there can be none. */
const char *gitcache_make_dir(struct pool *pool);

/* For names and checksums. It does not resist an attacker. */
unsigned long long gitcache_hash(struct bytes text);
