/* session_start(): from a policy to an init that is building its jail. */
#include <errno.h>

#include "supervisor/session.h"

/* Init overwrites the command line that it inherits, so the call has its own copy. */
static const char *const *copy_words(struct pool *pool, const char *const *words)
{
	struct strings copy = { 0 };
	for (; *words; words++)
		VECTOR_PUSH(pool, &copy, pool_strdup(pool, *words));
	VECTOR_PUSH(pool, &copy, NULL);
	return copy.items;
}

static int create_jail(struct session *session, struct error *err)
{
	struct limits *const limits = &session->limits;
	if (jail_create(&session->jail, &session->plan, &session->call, limits->cgroup.dir_fd,
			err) < 0) {
		if (limits->cgroup.dir_fd < 0 ||
		    (err->code != EACCES && err->code != ENOENT && err->code != EOPNOTSUPP))
			return -1;
		session->result.outcome = OUTCOME_REFUSED;
		return error_fix(
			err, "to start a jail in that cgroup, sbxrun must be able to write "
			     "cgroup.procs in the nearest one that holds both; run it inside the "
			     "delegated tree");
	}
	if (!limits->may_ask_systemd ||
	    limits_ask_systemd(session->pool, limits, session->jail.pid))
		return 0;
	jail_destroy(&session->jail);
	jail_close(&session->jail);
	return jail_create(&session->jail, &session->plan, &session->call, -1, err);
}

static int settle(struct session *session, struct error *err)
{
	struct strings *const weaker = &session->result.weaker;
	*weaker = session->plan.weaker;
	if (limits_settle(session->pool, &session->limits, weaker, err) < 0)
		return -1;
	if (!session->request->policy->jail.strict.value || !weaker->count)
		return 0;
	error_format(err, 0, "--strict: %s", weaker->items[0]);
	for (size_t i = 1; i < weaker->count; i++)
		error_add_fix(err, "%s", weaker->items[i]);
	return error_fix(err, "see sbxrun doctor, or run without --strict");
}

static int prepare(struct session *session, struct error *err)
{
	const struct request *const request = session->request;
	session->call.style = request->style;
	session->call.words = copy_words(session->pool, request->words);
	session->call.max_tasks = limits_task_backstop(request->policy);
	if (plan_make(session->pool, request->policy, request->trace, &session->plan, err) < 0)
		return -1;

	struct stopwatch watch = trace_start(request->trace, "supervisor");
	if (streams_open(&session->streams, session->plan.identity.host_uid, &session->call, err) <
	    0)
		return error_in_step(err, "stdio");
	trace_lap(&watch, "stdio");
	if (limits_prepare(session->pool, &session->limits, request->policy, request->cgroup_dir,
			   err) < 0)
		return -1;
	trace_lap(&watch, "cgroup");
	return 0;
}

static int launch(struct session *session, struct error *err)
{
	struct stopwatch watch = trace_start(session->request->trace, "supervisor");
	session->result.outcome = OUTCOME_FAILED;
	if (create_jail(session, err) < 0)
		return -1;
	trace_lap(&watch, "namespaces");
	if (settle(session, err) < 0) {
		session->result.outcome = OUTCOME_REFUSED;
		return -1;
	}
	if (jail_release(&session->jail, &session->plan, err) < 0)
		return -1;
	trace_lap(&watch, "id-maps");
	return 0;
}

int session_start(struct session *session, struct error *err)
{
	session->result.outcome = OUTCOME_REFUSED;
	const int result = prepare(session, err) < 0 ? -1 : launch(session, err);
	plan_release(&session->plan);
	streams_hand_over(&session->call);
	return result;
}
