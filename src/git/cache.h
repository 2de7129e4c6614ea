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

struct gitcache_entry {
	const char *stamp; /* the state of the files that the data was made from */
	struct bytes data;
};

/* A text that changes whenever the file does. */
const char *gitcache_stamp(struct pool *pool, const struct stat *info);

/*
 * Whether a stamp that is taken now can be trusted. Times are coarse, so a file that has just
 * changed can change again and keep its stamp. Ask before reading the file.
 */
bool gitcache_is_settled(const struct stat *info);

/* `kind` and `path` name the entry. The stamp is empty if there is none. */
struct gitcache_entry gitcache_load(struct pool *pool, enum gitcache_kind kind, const char *path);
void gitcache_store(struct pool *pool, enum gitcache_kind kind, const char *path,
		    const struct gitcache_entry *entry);

/* The cache's folder, made if it is missing; NULL if there can be none. */
const char *gitcache_make_dir(struct pool *pool);

/* For names and checksums. It does not resist an attacker. */
unsigned long long gitcache_hash(struct bytes text);
