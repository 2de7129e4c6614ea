/* Dataflow analysis, as the rest of sbxrun uses it. See sbxrun-flow(7). */
#pragma once

#include "flow/rejection.h"
#include "plan/plan.h"
#include "record/audit.h"

struct analysis {
	struct program program;
	struct rejection rejection; /* it has no code if the program is accepted */
	const char *profile;
};

/* The program of a call that is not a script is its words, each quoted. */
struct bytes flow_text_of(struct pool *pool, enum call_style style, const char *const *words);

/* Parses and checks the text against a policy that requires it. Fails only if the policy does. */
int flow_analyse(struct pool *pool, const struct policy *policy, struct bytes text,
		 struct analysis *analysis, struct error *err);

/*
 * The same before a call, with the records in the audit log. Returns whether the call may go on;
 * if not, `result` says why.
 */
bool flow_admit(struct pool *pool, const struct policy *policy, struct bytes text,
		const struct audit *audit, struct result *result);

/* The verdict, and for an accepted program each command's rights. */
json_t *flow_json(struct pool *pool, const struct analysis *analysis);

/* One line for each command: its position, its rights and its text. */
struct strings flow_list_grants(struct pool *pool, const struct program *program);

void flow_set_result(struct pool *pool, const struct analysis *analysis, struct result *result);

/* Has the jail run each call in the interpreter, in place of bash. */
plan_extension flow_add_interpreter;
