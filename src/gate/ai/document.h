/* Reads a request's JSON, to check it and then send it on as its client wrote it. Pure. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/pool.h"

/*
 * Returns the object in `text`, or NULL with an error. It takes what is valid JSON but too much for
 * jansson: a huge number reads as 1e19, and a lone surrogate or a NUL as U+FFFD.
 */
json_t *document_read(struct bytes text, struct error *err);

/*
 * `text`, which was read as `object`, with the members of `changes` in place of any of the same
 * name. All other members keep their bytes. Without memory, the result's data is NULL.
 */
struct bytes document_change(struct pool *pool, struct bytes text, json_t *object,
			     const json_t *changes);

/* A member's text, or "" if it is missing or no string. */
const char *document_text(const json_t *object, const char *name);

/* Whether a member is there, and is not null, false or an empty array. */
bool document_has(const json_t *object, const char *name);
