/* Writing a patch's lines, so that no control code but a colour of our own reaches the reader. */
#pragma once

#include <stdio.h>

#include "git/display.h"
#include "git/patch.h"

struct patch_text {
	FILE *out;
	const struct git_display *display;
};

/* Whether the content is UTF-8 with no code that a terminal could act on. */
bool patch_text_is_safe(struct bytes content);

/* A line that starts with "#". Names in it must have been through text_escape(). */
__attribute__((format(printf, 2, 3))) void patch_text_note(const struct patch_text *text,
							   const char *format, ...);

/* Copies what git printed to `fd`, which it closes, with `prefix` before each line. */
int patch_text_copy(const struct patch_text *text, int fd, enum git_patch_form form,
		    const char *prefix, struct error *err);
