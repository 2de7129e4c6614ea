/*
 * Makes the repositories that a jail has made safe for git on the host. Each keeps its history and
 * the settings that are known to be harmless. All else that git would run or follow gets a name
 * with AUTORUN_ASIDE. Nothing is deleted, and a second call finds nothing to do.
 */
#pragma once

#include "git/facts.h"

struct git_note {
	const char *path;   /* on the host, under its old name */
	const char *reason; /* a sentence with what git would have done, and the new name */
};

struct git_notes VECTOR(struct git_note);

/* Adds a note for each thing that is set aside. After a failure the rest is done all the same. */
int git_disarm(struct pool *pool, const struct git_facts *facts, struct git_notes *notes,
	       struct error *err);
