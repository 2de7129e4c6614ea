/*
 * Where caches are kept. In the state folder each task dir has a store, with a folder for each of
 * its caches. A jail gets those folders and never the store, so all names on the way are sbxrun's.
 *
 * A store belongs to one folder, not to its path: one that is removed and made again starts afresh.
 * Every jail that uses a store holds a shared lock on it.
 */
#pragma once

#include <time.h>

#include "base/error.h"
#include "sandbox/spec.h"

struct cache_store {
	const char *path; /* with no symlink in it */
	int fd;		  /* holds the lock, or is -1 */
};

/* Opens and locks a task dir's store. Unless `makes` is set, a missing one gives ENOENT. */
int cache_store_open(struct pool *pool, const char *task_dir, bool makes, struct cache_store *store,
		     struct error *err);

/* Finds the folder of the cache `key` for the jail's user, in the same way. */
int cache_store_folder(struct pool *pool, const struct cache_store *store, const char *key,
		       const struct ids *ids, bool makes, const char **path, struct stat *info,
		       struct error *err);

struct cache_record {
	const char *path;     /* of the store */
	const char *task_dir; /* empty if the store was left half made or half removed */
	time_t last_use;
	bool is_gone; /* the task dir was removed, moved or replaced */
};

struct cache_records VECTOR(struct cache_record);

/* All of the caller's stores, in the order of their task dirs. */
int cache_store_list(struct pool *pool, struct cache_records *records, struct error *err);

/* Has a confined worker remove the store. One that is in use gives EBUSY. */
int cache_store_remove(struct pool *pool, const struct cache_record *record, struct error *err);
