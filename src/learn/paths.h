/* From the paths that the jail lacked to grants of those that the host has. */
#pragma once

#include "learn/draft.h"
#include "learn/notes.h"
#include "plan/view.h"
#include "policy/place.h"

/* Host paths with no symlink in them. */
struct learned {
	struct strings granted;
	struct strings prefixes; /* of the toolchains among those */
	struct strings code;	 /* the programs, scripts and libraries that ran, or now can */
};

/* `usual` is a policy whose fs.ro lists folders that hold only toolchains. */
struct learned paths_learn(struct draft *draft, const struct view *view, const struct policy *usual,
			   const struct note_list *notes);
