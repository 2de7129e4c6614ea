/*
 * The held changes as one tree: the upper layer over the frozen ones, by the overlay's rules.
 * Whiteouts stay visible, since they are changes too. With no frozen layer this is the upper layer.
 */
#pragma once

#include "layers/trees.h"

/* The top folder of the layer to read `path` from. If the box holds nothing there, that has none.
 */
int held_layer(const struct trees *trees, const char *path);

/* Adds the path of each entry of a folder, once and in no order. */
int held_list(struct pool *pool, const struct trees *trees, const char *path, struct strings *paths,
	      struct error *err);

/* Whether this folder hides the one of its name on the host. */
bool held_is_opaque(const struct trees *trees, const char *path);

/* Whether the overlay has marked it as a copy of a file below. */
bool held_has_origin(const struct trees *trees, const char *path);

/*
 * Tells one version of a held file from every other, without reading it: no process can set a
 * ctime. A merge copies or links a frozen file, which would change its stamp, so it first saves
 * that in the attribute HELD_STAMP. The overlay lets no job set such a name, and drops it in a
 * copy-up.
 */
struct held_stamp {
	uint64_t inode;
	int64_t ctime_ns;
};

#define HELD_STAMP "user.overlay.stamp"

/* `info` is that of the held file at `path`. */
struct held_stamp held_read_stamp(const struct trees *trees, const char *path,
				  const struct stat *info);

/* Saves the stamp of `info` on a regular file that has none. If that fails, it looks changed. */
void held_save_stamp(int dir_fd, const char *name, const struct stat *info);
