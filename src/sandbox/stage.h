/*
 * The stage: one tmpfs on which init puts the jail's file system together. It holds the new root,
 * every scratch folder and every stand-in, so one size limit binds them all. The jail never sees
 * the stage itself, only mounts of the things on it.
 */
#pragma once

#include "base/error.h"
#include "sandbox/spec.h"

/*
 * The kernel copies only attached mounts, so the stage covers the host's /proc until the pivot.
 * That is the one folder of the host that no spec can need.
 */
#define STAGE_PATH "/proc"

/* What covers parts of /proc: a file and a folder on the stage that nobody may open. */
#define STAGE_HIDDEN_FILE "hidden-file"
#define STAGE_HIDDEN_DIR "hidden-dir"

struct stage {
	int fd;
	int root_fd;	       /* the jail's root, from mounts_create_root() on */
	const char *root_path; /* where that is until the pivot; empty for an inner jail */
	int overlay_fd;	       /* the context of the stack that shares it, or -1 */
	unsigned count;	       /* of the things that were made here, which are named by number */
};

struct stage_name {
	char text[16];
};

int stage_create(struct stage *stage, const struct spec *spec, struct error *err);

/* A name that nothing on the stage has yet. */
struct stage_name stage_new_name(struct stage *stage);

/* Makes a folder, or a file with `text`. Returns a detached mount of it, or -1 with errno. */
int stage_add(struct stage *stage, const char *text);

/* Makes an empty folder or file anywhere, and the folders above it. Returns 0, or -1 with errno. */
int stage_make_node(int dir_fd, const char *name, bool is_dir);

/* The same for a MOUNT_FILE, with its content and time. */
int stage_make_file(int dir_fd, const char *name, const struct mount *file);
