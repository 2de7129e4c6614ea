/* The state of one apply (apply.h), which has a step for each path, and the parts of its work. */
#pragma once

#include <stdatomic.h>

#include "layers/changes.h"
#include "layers/journal.h"

struct step {
	struct change change;
	const char *target;	   /* where it is written: its path, unless it is set aside */
	const char *staged;	   /* where it waits, or where the host's file is moved to */
	const char *moved_from;	   /* its old path if the jail moved it, or NULL */
	const struct step *folder; /* the new folder that it is in and arrives with, or NULL */
	const struct step *link;   /* an earlier step that it is a hard link to, or NULL */
	bool is_touch;		   /* only its time or its hard links change */
	bool is_done;
};

struct apply {
	const struct trees *trees;
	struct strings paths; /* sorted; with none, all changes are applied */
	bool overwrites;      /* a conflict is no obstacle */
	struct survey survey; /* the caller sets its `classify` */
	const atomic_bool *is_cancelled;
	/* Does attributes_copy(), in a process that can name every user and group. */
	int (*copy_attributes)(const void *context, int old_fd, int new_fd);
	/* Called when all is staged, before the first path of the task dir changes. */
	int (*before_writing)(const void *context, struct error *err);
	const void *context;

	/* Set by apply_plan(). */
	struct journal journal;
	int64_t checked_ns; /* just before the changes were found */
	struct changes selected;
	struct strings left_out, refused; /* the selected changes that get no step */
	struct VECTOR(struct step) steps; /* a folder comes before what is in it */
};

/* Whether the host's file stays in place, and only gets the time of the layer's. */
static inline bool step_sets_time(const struct step *step)
{
	return step->is_touch && step->change.old.st_nlink == 1 && step->change.new.st_nlink == 1;
}

/* Sets `moved_from` for the new files and folders that the jail has moved. */
void moves_find(struct apply *apply);

/* Writes everything new to the stages. Nothing else in the task dir changes. */
int stage_all(struct apply *apply, struct error *err);

/* Marks each step as a conflict if the host has changed its path since apply_plan(). */
void swap_check_all(struct apply *apply);

/* Marks each step as done, or as a conflict that has left the host's file as it was. */
int swap_all(struct apply *apply, struct error *err);
