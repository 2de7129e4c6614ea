/*
 * Makes the repositories that a jail has made safe for git on the host. Each keeps its history and
 * the settings that are known to be harmless. All else that git would run or follow is set aside,
 * so a second call finds nothing to do.
 */
#pragma once

#include "git/aside.h"
#include "git/scan.h"

/* `git` is from the jail's start. Ends with aside_finish(), so a failure stops nothing else. */
int git_disarm(struct aside *aside, const struct git_summary *git, struct error *err);

/*
 * Whether a box can write a repository that it has not made, and that a new start would protect.
 * While nothing runs in the box, that is one which the host has made.
 */
bool git_finds_unprotected(const struct aside *aside, const struct git_summary *git);
