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

#include "layers/changes.h"

enum {
	SHOWN_FILE_MIB_MAX = 256
};

struct shown_change {
	const char *path;
	bool is_in_patch;
	char digest[SHA256_DIGEST_STRING_LENGTH];
};

struct shown VECTOR(struct shown_change);

/* Whether either side of a change is too large to be put in a patch. */
bool shown_is_too_large(const struct change *change);

/* Reads the old and the new side of a change. A side that has no content is left empty. */
int shown_read_sides(struct pool *pool, const struct trees *trees, const struct change *change,
		     struct bytes sides[2], struct error *err);

/* `sides` is the content that was shown. If it is NULL, any later write spoils the record. */
struct shown_change shown_make(const struct change *change, bool is_in_patch,
			       const struct bytes *sides);

/* Whether the file LAYER_SHOWN, which is at `path`, exists and has the old format. */
bool shown_is_old_format(int dir_fd, const char *path);

/* Returns 1, or 0 if no diff has been shown. A file of the old format has no records. */
int shown_load(const struct trees *trees, struct shown *shown, struct error *err);

/* Looks in the result of shown_load(). Returns NULL if the path has no record. */
const struct shown_change *shown_find(const struct shown *shown, const char *path);

/*
 * Records a diff of the sorted paths `named`. A count does not replace the record of a patch: a
 * file that the user has read, and that has changed since, must be read again.
 */
int shown_update(const struct trees *trees, const struct strings *named, const struct shown *fresh,
		 struct error *err);

/* Drops the records of exactly these sorted paths. */
int shown_forget(const struct trees *trees, const struct strings *applied, struct error *err);

/*
 * Fails if a diff was shown, and the `selected` changes are not exactly those that it showed at the
 * sorted paths `named`. With `is_resumed` some may be missing: an earlier apply has written them.
 */
int shown_check(const struct trees *trees, const struct changes *selected,
		const struct strings *named, bool is_resumed, struct error *err);
