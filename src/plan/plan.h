/* The plan: a policy worked out against this host. Init builds the jail from it and nothing else.
 */
#pragma once

#include <sys/resource.h>

#include "base/trace.h"
#include "plan/git.h"
#include "plan/git_filters.h"
#include "plan/identity.h"
#include "plan/overlay.h"
#include "plan/view.h"
#include "plan/zones.h"
#include "policy/policy.h"
#include "sandbox/filter.h"

#define PLAN_SHELL "/bin/bash"

struct plan;
struct call;

/*
 * With flow.mode = required, this runs a call in place of bash, and returns its status. It sends
 * each subjail's MESSAGE_DENIAL and MESSAGE_EXITED, and its own MESSAGE_FAILED, to `monitor_fd`.
 */
typedef int plan_interpreter(const struct plan *plan, const struct call *call, int monitor_fd);

struct plan {
	const struct policy *policy;
	struct view view;
	struct overlay overlay;
	struct identity identity;
	struct git_summary git;
	struct git_filters git_filters;
	const char *const *environment;
	struct filter filter;
	int landlock_abi;	  /* 0 if it is not used */
	struct rlimit open_files; /* the caller's own, which set-up may have raised */
	rlim_t max_tasks;	  /* RLIMIT_NPROC, or RLIM_INFINITY to leave it */
	struct strings weaker;	  /* a sentence for each protection that falls short */
	struct trace *trace;

	/* For flow.mode = required. The supervisor sets the last two. */
	struct zones zones;
	plan_interpreter *interpret;
	int gate_broker_fd; /* where a subjail's gate is asked for, or -1 */
};

/* Changes nothing but sbxrun's own state. After it, also on failure, call plan_release(). */
int plan_make(struct pool *pool, const struct policy *policy, struct trace *trace,
	      struct plan *plan, struct error *err);

/* Only the view, the zones and the environment, to check a policy or to explain an error. Holds
 * nothing. */
int plan_sketch(struct pool *pool, const struct policy *policy, struct plan *plan,
		struct error *err);

/* Whether anything that the jail writes reaches the host's folders at once. */
bool plan_writes_host(const struct plan *plan);

/* Where the jail sees `start_dir`, which is below the task dir or NULL. */
const char *plan_start_dir(struct pool *pool, const struct plan *plan, const char *start_dir);

/* Closes the plan's descriptors. Init has its own once it is started. */
void plan_release(struct plan *plan);
