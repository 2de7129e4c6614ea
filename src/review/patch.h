/*
 * The changes as a patch, which git makes. A file with anything that a terminal could act on goes
 * in as a binary patch. What a patch cannot hold, and what the host ignores, is told in lines that
 * start with "#", which `git apply` passes over.
 */
#pragma once

#include "git/display.h"
#include "review/changes.h"

/* In the layer: what has been shown of each path (patch_seen.h). */
#define PATCH_SHOWN "shown"

struct patch_request {
	struct strings paths; /* relative to the task dir and normal; with none, all changes */
	bool is_stat;
	bool is_for_terminal; /* so the encoded form of binary files is left out */
	struct git_display display;
	int out_fd; /* an empty file */
};

/*
 * Writes the patch, and records it as seen. After an error the file is empty, unless the patch is
 * still worth reading.
 */
int patch_show(const struct trees *trees, const struct changes *changes,
	       const struct patch_request *request, struct error *err);

/*
 * Fails if any diff was shown, and the changes at `paths` (all, if there are none) are not those
 * that were last shown there. `changes` are all that the box holds. With `is_resumed`, an apply
 * that was cut off may have written some of those that were shown.
 */
int patch_confirm(const struct trees *trees, const struct changes *changes,
		  const struct strings *paths, bool is_resumed, struct error *err);

/* After an apply of only some changes: forgets that those at exactly these paths were shown. */
int patch_forget(const struct trees *trees, const struct strings *applied, struct error *err);
