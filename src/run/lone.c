/* supervisor_run(): one call in a jail of its own. */
#include "base/clock.h"
#include "plan/environment.h"
#include "run/session.h"
#include "run/watch.h"

static void add_denial(void *context, const struct denial *denial)
{
	struct session *const session = context;
	denials_add(session->pool, &session->result.denials, denial);
}

static int launch(struct session *session, struct error *err)
{
	const struct request *const request = session->request;
	struct hold *const hold = session->hold;
	if (hold_plan(hold, session->pool, request->policy, request->trace, err) < 0)
		return -1;

	struct stopwatch watch = trace_start(request->trace, "supervisor");
	if (streams_open(&session->streams, hold->plan.identity.host_uid, &session->call, err) <
	    0) {
		error_in_step(err, "stdio");
		return error_refuse(err);
	}
	if (request->audit && audit_call(request->audit, request->words, err) < 0)
		return error_refuse(err);
	trace_lap(&watch, "stdio");
	session->search_path = environment_get(hold->plan.environment, "PATH");
	hold->plan.interpret = request->interpret;
	hold->owner = (struct gate_client_owner){ .audit = request->audit,
						  .context = session,
						  .deny = add_denial };
	return hold_start(hold, &session->call, request->cgroup_dir, err);
}

static int start(struct session *session, struct error *err)
{
	const int result = launch(session, err);
	streams_hand_over(&session->call);
	session->channel_fd = session->hold->jail.channel_fd;
	session->result.weaker = session->hold->weaker;
	session->result.enforcement = hold_enforcement(session->hold);
	return result;
}

static uint64_t most(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* A limit can be passed after the last check, or be what killed init. */
static int find_limit(struct session *session, struct error *err)
{
	struct usage *const usage = &session->hold->limits.usage;
	enum limit_kind hit = LIMIT_NONE;
	usage->cpu_us = most(usage->cpu_us, session->exited.cpu_us);
	if (session->has_exited)
		usage->tasks = session->exited.leftovers;
	if (limits_check_ended(&session->hold->limits, &hit, err) < 0)
		return -1;
	if (session->hit == LIMIT_NONE)
		session->hit = hit == LIMIT_NONE ? session_find_limit(session) : hit;
	return 0;
}

static void record_usage(struct session *session)
{
	struct result *const result = &session->result;
	const struct limits *const limits = &session->hold->limits;
	result->cpu_us = limits->usage.cpu_us;
	result->thrashing = limits_describe_thrashing(session->pool, limits);
	result->memory_peak_bytes = limits->usage.memory_peak_bytes;
	if (limits->mechanisms.memory != MECHANISM_CGROUP || !result->memory_peak_bytes)
		result->memory_peak_bytes =
			most(result->memory_peak_bytes, session->exited.max_rss_bytes);
	result->output_bytes = output_total(&session->streams.output);
	result->ai_spend = session->hold->owner.spent;
	result->leftovers = session->exited.leftovers;
}

/* What went wrong outside the command, if anything. */
static int find_error(struct session *session, int init_status, struct error *err)
{
	if (session->has_exited && watch_check(&session->hold->plan.view, false, err) < 0)
		return -1;
	if (session->hit != LIMIT_NONE)
		return 0;
	if (session->has_lost_init)
		return hold_explain_loss(
			init_status,
			session->result.has_started ? "" : " before the command started", err);
	return output_check(&session->streams.output, err);
}

/* Returns init's wait status if it had to be killed, else -1. */
static int stop(struct session *session)
{
	struct hold *const hold = session->hold;
	if (!session->has_exited)
		return hold_kill(hold);
	/* The cgroup can only be removed once init has left it. */
	return hold->limits.cgroup.dir_fd < 0 ? -1 : jail_destroy(&hold->jail);
}

/* Makes sure that nothing in the jail can run, and fills in the result. `err` is NULL if none. */
static void end(struct session *session, const struct error *err)
{
	struct result *const result = &session->result;
	const bool has_run = session->started_us;
	if (has_run)
		result->wall_us = clock_now_us() - session->started_us;
	const int init_status = stop(session);
	if (result->has_started)
		gate_client_flush(&session->hold->gate);
	gate_broker_close(&session->hold->gate_broker);
	streams_close(&session->streams);

	/* Set-up can fail because it has hit a limit, and then the limit is the news. */
	struct error late;
	if (has_run && find_limit(session, &late) < 0 && !err)
		err = &late;
	if (!result->has_started && session->hit != LIMIT_NONE)
		err = NULL;
	if (has_run && hold_sweep(session->hold, &late) < 0)
		err = &late;
	if (has_run && !err && find_error(session, init_status, &late) < 0)
		err = &late;
	record_usage(session);

	if (err)
		result_set_diagnosis(session->pool, result, err);
	else if (session->hit != LIMIT_NONE)
		result_set_limit(
			result, session->hit,
			limits_describe(session->pool, &session->hold->limits, session->hit));
	else
		session_name_ending(session);
	hold_release(session->hold);
}

int supervisor_run(struct pool *pool, const struct request *request)
{
	struct session *const session = pool_alloc(pool, sizeof(*session));
	struct error err;
	if (session_open(session, pool, request, request->policy->limits.total_time_ms.value,
			 &err) < 0)
		return supervisor_refuse(pool, request, &err);
	session->hold = pool_alloc(pool, sizeof(*session->hold));

	const bool is_sound = start(session, &err) == 0 && session_loop(session, &err) == 0;
	struct stopwatch watch = trace_start(request->trace, "supervisor");
	end(session, is_sound ? NULL : &err);
	const int status =
		supervisor_deliver(pool, request, &session->result, &session->streams.output);
	jail_close(&session->hold->jail);
	trace_lap(&watch, "end");
	session_pass_on_interrupt(session);
	return status;
}
