/*
 * Records what box diff has shown of each change, so that box apply can refuse anything else. A
 * process in the box could otherwise wait until the review is over, and change a file then.
 *
 * The file LAYER_SHOWN holds records that each end with a NUL. The first names the format, and each
 * of the others is "KIND DIGEST PATH". KIND is "p" for a change that was in a patch, and "s" for
 * one that was only counted, by --stat or as ignored. In the old format, the file is the patch
 * itself.
 */
#pragma once

#include <sha2.h>

#include "layers/apply.h"

enum {
	SHOWN_FILE_MIB_MAX = 256
};

struct shown_change {
	const char *path;
	bool is_in_patch;
	bool is_met; /* a mark for comparing it with a list; not stored */
	char digest[SHA256_DIGEST_STRING_LENGTH];
};

struct shown VECTOR(struct shown_change);

/* Whether either side of a change is too large to be put in a patch. */
bool shown_is_too_large(const struct change *change);

/* `sides` is the content that was shown. If it is NULL, any later write spoils the record. */
struct shown_change shown_make(const struct trees *trees, const struct change *change,
			       bool is_in_patch, const struct bytes *sides);

/* Whether the file LAYER_SHOWN, which is at `path`, exists and has the old format. */
bool shown_is_old_format(int dir_fd, const char *path);

/* Fails for a path that is unknown. A mistyped one must not give an empty diff. */
int shown_check_named(const struct trees *trees, const struct strings *named, struct error *err);

/*
 * Records a diff of the sorted paths `named`. A count does not replace the record of a patch: a
 * file that the user has read, and that has changed since, must be read again.
 */
int shown_update(const struct trees *trees, const struct strings *named, struct shown *fresh,
		 struct error *err);

/* Drops the records of the steps that are done. */
int shown_forget(const struct apply *apply, struct error *err);

/*
 * Fails if a diff was shown, and the steps are not exactly the changes that it showed at the
 * apply's paths. After an apply that was cut off some may be missing, since that has written them.
 */
int shown_check(const struct apply *apply, struct error *err);
