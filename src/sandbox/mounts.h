/* Mounts the view, in init's mount namespace. The functions are steps, called in this order. */
#pragma once

#include "plan/plan.h"
#include "sandbox/landlock.h"

struct mounts {
	const struct plan *plan;
	struct landlock *landlock;
	const char *stage; /* the path of the next */
	int stage_fd;	   /* one tmpfs: the root, every scratch folder and every stand-in */
	int root_fd;
	int overlay_fd;	 /* in a box, the context that made the task dir's overlay; else -1 */
	unsigned staged; /* names the next thing made on the stage */
};

/* Only attached mounts can be copied. This is the one host folder that no grant can need. */
#define MOUNTS_STAGE "/proc"

/* What hidden paths look like: a file and a folder on the stage that nobody may open. */
#define MOUNTS_HIDDEN_FILE "hidden-file"
#define MOUNTS_HIDDEN_DIR "hidden-dir"

int mounts_begin(struct mounts *mounts, struct error *err);
int mounts_add_entries(struct mounts *mounts, struct error *err);
int mounts_add_guards(struct mounts *mounts, struct error *err);
int mounts_add_terminals(struct mounts *mounts, struct error *err);

/* Lets the jail use POSIX message queues. After every use of MOUNTS_HIDDEN_DIR, which it covers. */
int mounts_allow_queues(struct mounts *mounts, struct error *err);

/* Makes the root read-only and the process's own, and drops the host's mounts. */
int mounts_enter(struct mounts *mounts, struct error *err);

/* Makes an empty folder or a file with `text`, and the folders above it. Sets errno. */
int mounts_make_node(int dir_fd, const char *name, bool is_dir, const char *text);

/* Makes such a node on the stage, and returns a detached mount of it. Sets errno. */
int mounts_stage(struct mounts *mounts, const char *text, uint64_t attributes);
