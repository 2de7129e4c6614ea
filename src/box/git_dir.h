/* A box's own git dir, and the host's repository that it is made from. */
#pragma once

#include "box/box.h"
#include "git/job.h"

/* This file exists in the state folder once some of the box's work is in the task dir itself. */
#define GIT_DIR_NOTE_WROTE "git-wrote"

/*
 * Describes the box to src/git, but for `run`. Returns 1, or 0 if the host has no repository or the
 * policy hides it; then `err` says which.
 */
int git_dir_open_job(struct box *box, struct git_job *job, struct error *err);

/* Before each start: makes the box's git dir, if the task dir is a repository and it has none. */
int git_dir_prepare(struct box *box, struct error *err);

int git_dir_note_written(const struct box *box, struct error *err);
