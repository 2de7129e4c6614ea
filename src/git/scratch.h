/*
 * A git dir of sbxrun's own in the state folder, with an empty work tree and no settings. It reads
 * another repository's objects, and git can rewrite a copy of that one's index or refs in it.
 */
#pragma once

#include "git/run.h"

struct git_scratch {
	struct pool *pool;
	struct git_program git;
	const char *dir; /* NULL until it is made */
	const char *objects;
};

#define AUTO_SCRATCH __attribute__((cleanup(gitscratch_remove)))

/* Set `pool`, `git` and `objects` first. The formats are as git names them; NULL is git's first. */
int gitscratch_make(struct git_scratch *scratch, const char *object_format, const char *ref_format,
		    struct error *err);

int gitscratch_write(const struct git_scratch *scratch, const char *name, struct bytes content,
		     struct error *err);
int gitscratch_read(const struct git_scratch *scratch, const char *name, struct bytes *content,
		    struct error *err);

/* Runs `command`, of which only the words, the variables and the input count. */
int gitscratch_run(const struct git_scratch *scratch, struct git_command command, struct bytes *out,
		   struct error *err);

void gitscratch_remove(struct git_scratch *scratch);
