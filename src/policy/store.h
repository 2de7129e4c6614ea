/*
 * A policy as text that a later process, or a later release, reads back. Pure.
 *
 * The text is ASCII lines: "sbxrun-policy 1", then a line for each value, then "end". A line is
 * NAME, VALUE, ORIGIN and, for an optional path, "?", with tabs between them. A backslash and any
 * byte that is not printable are written \xNN. An empty VALUE stands for a key with no value.
 */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "policy/policy.h"

/* Stores the keys with their origins, and the profiles and folders. Call policy_anchor() first. */
struct bytes policy_store(struct pool *pool, const struct policy *policy);

/* A key that the text lacks gets its default; an unknown key or a bad value is an error. */
int policy_restore(struct pool *pool, struct bytes text, struct policy *policy, struct error *err);
