/* The two trees that review compares. A jail wrote one, so nothing here follows a symlink. */
#pragma once

#include "base/file.h"
#include "base/path.h"
#include "policy/policy.h"

struct trees {
	struct pool *pool;
	const struct policy *policy;
	int layer_fd, upper_fd, host_fd;
};

#define AUTO_TREES __attribute__((cleanup(trees_close)))

/* Returns 1, or 0 if the box has no layer. */
int trees_open(struct trees *trees, struct pool *pool, const struct policy *policy,
	       struct error *err);
void trees_close(struct trees *trees);

/* Paths are relative to a tree's top, which is ".". */
const char *trees_join(struct pool *pool, const char *dir, const char *name);

/* A path that is missing, or lies past anything but a folder, gets a zeroed `info`. */
int trees_examine(int top_fd, const char *path, struct stat *info, struct error *err);

/* The names in a folder, sorted. */
int trees_list(struct pool *pool, int top_fd, const char *path, struct strings *names,
	       struct error *err);

/* Opens a regular file for reading. */
int trees_open_file(int top_fd, const char *path, struct error *err);

/* Returns 1 if two open files differ. */
int trees_compare(int old_fd, int new_fd, const char *path, struct error *err);

/* A regular file's content, or a symlink's target. */
int trees_read(struct pool *pool, int top_fd, const char *path, const struct stat *info,
	       struct bytes *content, struct error *err);

/* Whether the overlay has set "user.overlay.NAME" on a file or folder of the layer. */
bool trees_is_marked(const struct trees *trees, const char *path, const char *name);

/* The overlay's mark for a removed path. */
bool trees_is_whiteout(const struct stat *info);

/* Whether `path` is `dir` or lies below it. */
bool trees_within(const char *path, const char *dir);

/* Opens the folder that holds `path`, with O_PATH. Returns -1 with errno on failure. */
int trees_open_parent(int top_fd, const char *path);

static inline int64_t trees_ns(struct timespec time)
{
	return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline bool trees_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
