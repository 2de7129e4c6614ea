/* supervisor_run(): a call in a jail that is built for it, and ends with it. */
#include "base/amount.h"
#include "base/search.h"
#include "run/foreground.h"
#include "run/jail.h"
#include "run/supervisor.h"
#include "run/watch.h"

_Static_assert((int)JAIL_POLL_COUNT <= RUN_PART_POLL_COUNT, "too many descriptors");

static void add_denial(void *context, const struct denial *denial)
{
	struct run *const run = context;
	denials_add(run->pool, &run->result.denials, denial);
}

static int start(struct run *run, struct error *err)
{
	const struct request *const request = run->request;
	struct jail *const jail = run->jail.context;
	if (jail_plan(jail, run->pool, request->policy, request->add_interpreter, request->trace,
		      err) < 0)
		return -1;

	if (request->observer && policy_has_landlock_walls(request->policy)) {
		error_format(err, 0,
			     "--walls landlock cannot give learn, which watches the job's "
			     "mounts; learn on a host with user namespaces");
		return error_refuse(err);
	}

	struct stopwatch watch = trace_start(request->trace, "supervisor");
	run->result.enforcement = jail_enforcement(jail);
	if (run_open_stdio(run, err) < 0)
		return -1;
	trace_lap(&watch, "stdio");
	if (request->observer)
		request->observer->attach(request->observer->context, &jail->plan, &run->result);
	run->call.environment = jail->plan.environment;
	run->call.user = request->policy->jail.user.text;
	run->search_path = search_variable(jail->plan.environment, "PATH");
	jail->owner = (struct gate_client_owner){ .audit = request->audit,
						  .context = run,
						  .deny = add_denial };
	jail->gate.starts_early = request->starts_gate;
	const int result = jail_start(jail, &run->call, request->cgroup_dir, err);
	run->channel_fd = jail->sandbox.channel_fd;
	run->awaits_go = jail_has_own_gate(jail);
	run->questions = jail->owner.questions;
	run->result.weaker = jail->weaker;
	run->result.enforcement = jail_enforcement(jail);
	return result;
}

static int hear(struct run *run, const struct message *message, struct packet_fds *fds,
		struct error *err)
{
	return message->kind == MESSAGE_READY ? jail_watch(run->jail.context, fds, err) : 0;
}

static uint64_t poll_jail(struct run *run, struct pollfd *fds)
{
	return jail_poll(run->jail.context, fds);
}

/* A call that is about to be killed is measured first, since dead processes leave no trace. */
static int check(struct run *run, const struct pollfd *fds, bool is_last, struct error *err)
{
	/* The kernel tells of a change to the mounts only once, so that is never passed over. */
	if (!run_is_live(run) && !fds[JAIL_POLL_MOUNTS].revents)
		return 0;
	return jail_check(run->jail.context, fds, is_last, &run->hit, err);
}

static void stop(struct run *run)
{
	struct jail *const jail = run->jail.context;
	if (run->state != RUN_EXITED) {
		const int init_status = jail_kill(jail);
		run_hear_rest(run);
		jail_explain_loss(init_status,
				  run->result.has_started ? "" : " before the command started",
				  &run->loss);
	} else if (policy_has_landlock_walls(jail->policy)) {
		/* The last survey of the disk must not meet a folder that is being removed. */
		if (jail->limits.cgroup.dir_fd >= 0 || jail->limits.disk.limit_bytes != UNLIMITED)
			walls_destroy(&jail->walls, &jail->sandbox);
		walls_close(&jail->walls, &jail->sandbox);
	} else if (limits_outlast_init(&jail->limits)) {
		sandbox_destroy(&jail->sandbox);
	}
	if (jail->walls.error.text[0] && !run->error.text[0])
		run->error = jail->walls.error;
	if (jail->walls.has_copy)
		run->copied_dir = jail->plan.view.task_target;
	if (jail->walls.dropped[0])
		add_denial(run,
			   &(struct denial){ "write", jail->walls.dropped,
					     "it is guarded, so the change to its copy was dropped",
					     .count = 1 });
	if (run->result.has_started)
		jail_flush_network(jail);
	gate_broker_close(&jail->gate_broker);
}

/* The job can pass a limit, arm a file or lose a guard after the last check. */
static void check_once_more(struct run *run, struct jail *jail)
{
	struct usage *const usage = &jail->limits.usage;
	enum limit_kind hit = LIMIT_NONE;
	struct error late = { 0 };
	usage->cpu_us = most(usage->cpu_us, run->exited.cpu_us);
	disk_note_ended(&jail->limits.disk, run->exited.written_bytes);
	if (run->state == RUN_EXITED)
		usage->tasks = run->exited.leftovers;
	if (limits_check_ended(&jail->limits, &hit, &late) < 0 && !run->error.text[0])
		run->error = late;
	if (run->hit == LIMIT_NONE)
		run->hit = hit;
	/* Set-up can fail because it has hit a limit, and then the limit is what to tell. */
	if (!run->result.has_started && run->hit != LIMIT_NONE)
		run->error.text[0] = '\0';

	if (jail_sweep(jail, &late) < 0 || (!run->error.text[0] && run->state == RUN_EXITED &&
					    watch_check(&jail->plan.view, false, &late) < 0))
		run->error = late;
}

static void account(struct run *run)
{
	struct jail *const jail = run->jail.context;
	const struct limits *const limits = &jail->limits;
	struct result *const result = &run->result;
	if (run->started_us)
		check_once_more(run, jail);
	result->cpu_us = limits->usage.cpu_us;
	result->thrashing = limits_describe_thrashing(run->pool, limits);
	/* A cgroup knows the true peak. Samples can miss it, and then one process's may be higher.
	 */
	const uint64_t peak_bytes = limits->usage.memory_peak_bytes;
	result->memory_peak_bytes = limits->mechanisms.memory == MECHANISM_CGROUP && peak_bytes
					    ? peak_bytes
					    : most(peak_bytes, result->memory_peak_bytes);
	result->ai_spend = jail->owner.spent;
	run->is_out_of_budget = jail->owner.refusals.count;
	if (run->hit != LIMIT_NONE)
		run->hit_message = limits_describe(run->pool, limits, run->hit);
	jail_release(jail);
}

int supervisor_run(struct pool *pool, const struct request *request)
{
	struct jail *const jail = pool_alloc(pool, sizeof(*jail));
	jail->sandbox = SANDBOX_NONE;
	const struct foreground_ending ending = foreground_run(
		pool, request,
		(struct run_jail){ .context = jail,
				   .time_left_ms = request->policy->limits.total_time_ms.value,
				   .start = start,
				   .hear = hear,
				   .poll = poll_jail,
				   .check = check,
				   .stop = stop,
				   .account = account });
	/* Only now, so that the caller need not wait for the teardown to get its answer. */
	sandbox_close(&jail->sandbox);
	/* An observer has yet to give its findings, also after Ctrl-C. */
	return request->observer ? ending.status : foreground_leave(ending);
}
