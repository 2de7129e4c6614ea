/* The held changes, as a list of paths. Finding them takes time by their number alone. */
#pragma once

#include "review/bases.h"

struct change {
	const char *path;
	struct stat old, new; /* on the host and in the layer; st_mode is 0 for nothing */
	bool is_conflict;     /* the host has changed the path too */
	bool is_git;	      /* it is in a git dir, or would help to make one */
};

/* A folder comes before what is in it. */
struct changes VECTOR(struct change);

/* Sockets and FIFOs in the layer count as nothing. */
int changes_find(const struct trees *trees, const struct bases *bases, struct changes *changes,
		 struct error *err);
