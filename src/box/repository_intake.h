/*
 * The only place where git runs on the host: an empty git dir in the state folder, which borrows
 * the repository's objects. The repository's own config and hooks may be an earlier jail's, so git
 * never sees them, nor the caller's config, PATH or environment, and it writes nowhere else.
 */
#pragma once

#include "box/box.h"
#include "box/repository_origin.h"

struct intake {
	struct box *box;
	const char *git; /* the program */
	int fd;		 /* the git dir, or -1 */
};

#define AUTO_INTAKE __attribute__((cleanup(intake_close)))

/* `host_fd` is the repository's common dir. */
int intake_open(struct box *box, const struct origin *origin, int host_fd, struct intake *intake,
		struct error *err);

/* Removes the git dir, if it was made. */
void intake_close(struct intake *intake);

/*
 * Takes in a pack with fsck, and checks that with it `commit` is whole, given that the `known` tips
 * are. Sets `name` to the pack's path without its extension, or to NULL if it is empty.
 */
int intake_add_pack(const struct intake *intake, int pack_fd, const char *commit,
		    const struct strings *known, const char **name, struct error *err);

/* Returns 1 if the commit `id` is in the history of one of `tips`, else 0. */
int intake_reaches(const struct intake *intake, const struct strings *tips, const char *id,
		   struct error *err);
