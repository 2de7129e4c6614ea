/* What became of a run. The report and the lines on stderr are both made from this. */
#pragma once

#include "policy/limit.h"
#include "policy/policy.h"
#include "sandbox/channel.h"

/* The kind for a file of fs.autorun that a jail made, and that was then set aside. */
#define DENIAL_AUTORUN "autorun"

/* What a jail was denied, counted by kind. */
struct denial {
	const char *kind; /* one of those that sbxrun(1) lists for the report */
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

enum outcome {
	OUTCOME_EXITED,
	OUTCOME_SIGNALED,
	OUTCOME_LIMIT,
	OUTCOME_CANCELLED,
	OUTCOME_REFUSED,
	OUTCOME_FAILED,
};

struct enforcement {
	struct mechanisms mechanisms;
	int landlock_abi;
	bool denials_reported, shows_git, has_private_git;
	uid_t host_uid;
};

struct result {
	enum outcome outcome;
	int exit_code;
	int signal; /* that ended the command, or 0 */
	enum limit_kind limit;
	const char *message;   /* or NULL; not yet escaped */
	const char *note;      /* the same, for a remark that goes with any outcome */
	const char *thrashing; /* from limits_describe_thrashing(), or NULL */
	uint64_t wall_us, cpu_us, memory_peak_bytes, output_bytes;
	uint64_t ai_spend;    /* nanodollars; in a box, of its whole life */
	bool was_box_stopped; /* that is what cancelled it */
	bool has_started;     /* the command did; only then is `enforcement` set */
	struct enforcement enforcement;
	struct strings weaker;
	struct denials denials;
	uint64_t leftovers;
	const char *box; /* or NULL */
	/* If flow analysis rejected the program: why, as escaped lines and as JSON. */
	const char *details, *verdict_json;
};

/* Makes it a refusal or a failure, with the error as its message. */
void result_set_error(struct pool *pool, struct result *result, enum outcome outcome,
		      const struct error *err);

/* The same for a failed step. It becomes a refusal if the host's set-up explains it. */
void result_set_diagnosis(struct pool *pool, struct result *result, const struct error *err);

/* If the job ran out of time while it thrashed, the limit to name is that of memory. */
void result_set_limit(struct result *result, enum limit_kind limit, const char *message);

/* Names the command's own ending. `cancel` is the signal that asked for it, or 0. */
void result_set_ending(struct pool *pool, struct result *result, int wait_status, int cancel);

/* The lines for stderr, escaped; often none. With `quiet`, only sbxrun's own errors. */
const char *result_describe(struct pool *pool, const struct result *result, bool quiet);
