/*
 * What has been shown of each change, so that an apply can refuse all else. A process in the box
 * can wait for the review to be over, or for the signal that stops it.
 *
 * The file PATCH_SHOWN holds records that end with a NUL: first a name for the format, then
 * "KIND DIGEST PATH". KIND is "p" for a change that was in a patch, and "s" for one that was only
 * counted, by --stat or as ignored.
 */
#pragma once

#include <sha2.h>

#include "review/changes.h"

enum {
	SEEN_FILE_MIB_MAX = 256
};

struct sighting {
	const char *path;
	bool is_in_patch;
	char digest[SHA256_DIGEST_STRING_LENGTH];
};

struct sightings VECTOR(struct sighting);

enum seen_state {
	SEEN_NOTHING,
	SEEN_RECORDS,
	SEEN_WHOLE_PATCH, /* the file's first format: the last patch itself */
};

/* Whether a side is too large to be put in a patch. */
bool seen_is_too_large(const struct change *change);

/* Reads the two sides, old and new, of a change that is not. One with no content is left empty. */
int seen_read_sides(struct pool *pool, const struct trees *trees, const struct change *change,
		    struct bytes sides[2], struct error *err);

/* `sides` is what was shown, or NULL for no content. Then any write counts as a change. */
struct sighting seen_make(const struct change *change, bool is_in_patch, const struct bytes *sides);

/* Returns an enum seen_state. */
int seen_load(const struct trees *trees, struct sightings *seen, struct error *err);

/* In what seen_load() gave. Returns NULL if the path has no record. */
const struct sighting *seen_find(const struct sightings *seen, const char *path);

/*
 * Records a diff of the sorted paths `named`. A count does not take the place of a patch: what was
 * read, and has changed since, must be read again.
 */
int seen_update(const struct trees *trees, const struct strings *named,
		const struct sightings *fresh, struct error *err);

/*
 * Fails, naming the paths, unless the `chosen` changes are exactly those seen at `named`. If that
 * is NULL, they may be any of those seen.
 */
int seen_check(const struct trees *trees, const struct sightings *seen, const struct strings *named,
	       const struct changes *chosen, struct error *err);
