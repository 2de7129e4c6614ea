/*
 * Finds how a layer differs from the task dir. Only the layer is walked, so the time follows the
 * number of changes and not the size of the task dir.
 */
#pragma once

#include "layers/bases.h"

/* Starts the name of each folder that an apply makes in the task dir for its own use. */
#define CHANGES_STAGE_PREFIX ".sbxrun-apply-"

/* What an apply is to do with a change. */
enum treatment {
	TREAT_APPLY,
	TREAT_LEAVE_OUT, /* the paths below it are not listed */
	TREAT_REFUSE,
};

struct change {
	const char *path;
	struct stat old, new; /* on the host and in the layer; st_mode is 0 if there is nothing */
	struct base base;
	bool is_conflict; /* the host has changed the path too */
	enum treatment treatment;
};

/* In the order of path_compare(): a folder comes directly before what is in it. */
struct changes VECTOR(struct change);

struct survey {
	/* Called for each path that is compared, changed or not, in the order of the changes. */
	enum treatment (*classify)(void *context, const struct change *change);
	void *context;

	/* Results. A socket or FIFO in the layer counts as nothing. */
	struct changes changes;
	struct changes touched; /* files that differ at most in their time or hard links */
};

int changes_find(const struct trees *trees, struct survey *survey, struct error *err);

/* The changes that the sorted list `named` selects, and the new folders that they are in. */
struct changes changes_select(struct pool *pool, const struct changes *changes,
			      const struct strings *named);

/* Whether any of the changes is at or below `path`. */
bool changes_any_within(const struct changes *changes, const char *path);

/* Reads the old and the new side of a change with trees_read(). */
int change_read_sides(struct pool *pool, const struct trees *trees, const struct change *change,
		      struct bytes sides[2], struct error *err);

static inline bool change_makes_folder(const struct change *change)
{
	return S_ISDIR(change->new.st_mode) && !S_ISDIR(change->old.st_mode);
}
