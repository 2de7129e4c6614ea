/* The held changes, as a list of paths. Finding them takes time by their number alone. */
#pragma once

#include "review/bases.h"

/* Starts the name of each folder that an apply makes in the task dir for its own use. */
#define CHANGES_STAGE_PREFIX ".sbxrun-apply-"

struct change {
	const char *path;
	struct stat old, new; /* on the host and in the layer; st_mode is 0 for nothing */
	bool is_conflict;     /* the host has changed the path too */
	bool is_git;	      /* it is in a git dir, or would help to make one */
	bool is_new_git; /* it is a ".git" where the host has none; what is in it is not listed */
	struct base base;
};

/* A folder comes before what is in it. */
struct changes VECTOR(struct change);

/* Sockets and FIFOs in the layer count as nothing. */
int changes_find(const struct trees *trees, const struct bases *bases, struct changes *changes,
		 struct error *err);

/* The changes, and what else an apply has to know. */
struct survey {
	struct changes changes;
	struct changes touched;	   /* files that differ at most in their time or hard links */
	struct strings work_trees; /* the folders above a change that have a ".git" */
};

int changes_survey(const struct trees *trees, const struct bases *bases, struct survey *survey,
		   struct error *err);
