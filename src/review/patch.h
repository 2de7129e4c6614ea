/*
 * The changes as a patch, which git makes. A file with any byte that a terminal could act on goes
 * in as a binary patch. What a patch cannot hold, and what the host ignores, is told in lines that
 * start with "#", which `git apply` passes over.
 */
#pragma once

#include "git/display.h"
#include "review/broker.h"

struct patch_request {
	struct strings paths; /* relative to the task dir, normal and sorted; with none, all */
	bool is_stat;
	bool is_for_terminal; /* so the encoded form of binary files is left out */
	struct git_display display;
	int out_fd; /* an empty file */
};

/*
 * The job for a struct patch_request. It writes the patch, and records it as shown (shown.h). After
 * an error the file is empty, unless the patch is still worth reading.
 */
int patch_show(struct job *job, struct error *err);

/*
 * For a LAYER_SHOWN of the old format. If the changes still give the patch that it holds, replaces
 * it by a record for each change. Otherwise leaves it, and no change counts as shown.
 */
int patch_convert_shown(struct job *job, struct error *err);
