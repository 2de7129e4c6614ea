/*
 * A temporary git dir in sbxrun's state folder, with an empty work tree and no settings. Git can
 * rewrite a copy of a repository's index or refs in it without obeying that repository.
 */
#pragma once

#include "git/run.h"

struct git_scratch {
	struct pool *pool;
	struct git_program git;
	const char *objects; /* the repository's, which git only reads */
	bool is_sha256, is_reftable;
	const char *dir; /* set by gitscratch_make() */
};

#define AUTO_SCRATCH __attribute__((cleanup(gitscratch_remove)))

int gitscratch_make(struct git_scratch *scratch, struct error *err);

/* Makes or replaces a file in the git dir. */
int gitscratch_write(const struct git_scratch *scratch, const char *name, struct bytes content,
		     struct error *err);

/* git_read() in this git dir. */
int gitscratch_run(const struct git_scratch *scratch, struct git_command command, struct bytes *out,
		   struct error *err);

void gitscratch_remove(struct git_scratch *scratch);
