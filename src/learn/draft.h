/*
 * The draft: the profile that learn prints. Every line is read back by the parser of profiles
 * before it is taken, and all text of the job's is quoted or escaped, so none can add a line.
 */
#pragma once

#include "policy/key.h"

struct draft_line {
	const char *name;  /* of the key, with its section */
	const char *value; /* as a profile spells it */
	const char *why;
	bool is_off; /* commented out */
};

struct draft {
	struct pool *pool;
	const char *parent;   /* what it extends */
	struct policy policy; /* what it says so far */
	struct VECTOR(struct draft_line) lines;
	struct strings remarks;
	size_t granted, offered;
};

/* Starts one that extends the policy's profile, and says all in which the policy differs. */
int draft_begin(struct pool *pool, struct draft *draft, const struct policy *policy,
		struct error *err);

/* Each adds a value of a key, unless it is there already or no profile could hold it. */
bool draft_grant(struct draft *draft, const char *key, const char *value, const char *why);
void draft_offer(struct draft *draft, const char *key, const char *value, const char *why);

/* Adds a comment to the head. */
void draft_remark(struct draft *draft, const char *text);

/* Whether it takes no more grants, so that looking for them is of no use. */
bool draft_is_full(const struct draft *draft);

/* A path with "~" for the home folder. */
const char *draft_short_path(struct pool *pool, const char *path);

const char *draft_summary(const struct draft *draft);
void draft_print(const struct draft *draft);
