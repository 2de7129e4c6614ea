/*
 * The work of one apply, as a step for each path. First everything new is staged: written in full,
 * on the task dir's file system but out of the way. Then each step swaps its path by a rename.
 */
#pragma once

#include <stdatomic.h>

#include "review/changes.h"

struct step {
	struct change change;
	const char *target;	   /* where it goes: its path, unless it is set aside */
	const char *staged;	   /* where it waits, or where the host's file is taken to */
	const char *origin;	   /* the path that it had on the host, if it was moved */
	const struct step *folder; /* the new folder that it is in and arrives with, or NULL */
	const struct step *twin;   /* an earlier step that it is a hard link to, or NULL */
	bool is_quiet;		   /* only its time or its hard links change */
	bool is_done;
};

struct steps {
	const struct trees *trees;
	struct step *items; /* a folder comes before what is in it */
	size_t count;
	bool overwrites;
	int outside_fd; /* for outside_copy_attributes() */
	const atomic_bool *is_cancelled;
};

static inline bool step_makes_folder(const struct step *step)
{
	return S_ISDIR(step->change.new.st_mode) && !S_ISDIR(step->change.old.st_mode);
}

/* Then the host's file stays, and only gets the time. */
static inline bool step_sets_time(const struct step *step)
{
	return step->is_quiet && step->change.old.st_nlink == 1 && step->change.new.st_nlink == 1;
}

/* Sets `origin` for the new files and folders that the box has only moved. */
void moves_find(struct steps *steps);

/* Changes nothing in the task dir but for making folders named `stage_name`. */
int stage_all(struct steps *steps, const char *stage_name, struct error *err);

/* Marks as conflicts the steps whose paths the host has changed meanwhile. Returns their number. */
size_t swap_check_all(struct steps *steps);

/* Marks each step as done, or as a conflict that has left the host's file as it was. */
int swap_all(struct steps *steps, struct error *err);
