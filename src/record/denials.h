/* What a jail was denied, counted by kind, each with a hint. */
#pragma once

#include "policy/policy.h"
#include "sandbox/channel.h"

/* The kind for a file of fs.autorun that a jail made, and that was then set aside. */
#define DENIAL_AUTORUN "autorun"

struct denial {
	const char *kind; /* "syscall", "write", "net", "fetch", "ai", "gate" or "autorun" */
	const char *what, *hint;
	uint64_t count;
	bool is_unlogged; /* the gate logs its own as they happen */
};

struct denials VECTOR(struct denial);

/* Adds a copy with its texts escaped. Past a cap, new ones are counted together as "other". */
void denials_add(struct pool *pool, struct denials *denials, const struct denial *denial);

/* The same for a denial that init has reported. */
void denials_record(struct pool *pool, struct denials *denials, const struct policy *policy,
		    const struct denial_message *call);
