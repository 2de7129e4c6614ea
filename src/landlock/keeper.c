#include "landlock/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "landlock/asked.h"
#include "landlock/brake.h"
#include "landlock/copy.h"
#include "landlock/lookups.h"
#include "landlock/rules.h"
#include "landlock/warden.h"
#include "sandbox/ids.h"
#include "sandbox/monitor.h"
#include "sandbox/privs.h"

struct keeper {
	struct pool pool;
	const struct spec *spec;
	const struct call *call;
	struct keeper_fds fds;
	struct places places;
	struct brake brake;
	struct copy copy;
	struct lookups lookups;
	struct warden_fds given;
	int children_fd;
	pid_t monitor_pid;
};

struct descriptors VECTOR(int);

static struct descriptors list_call_fds(struct keeper *keeper)
{
	const struct call *const call = keeper->call;
	struct descriptors fds = { 0 };
	for (int i = 0; i < 3; i++)
		VECTOR_PUSH(&keeper->pool, &fds, call->stdio[i]);
	if (call->extra_fd > 3)
		VECTOR_PUSH(&keeper->pool, &fds, call->extra_fd);
	VECTOR_APPEND(&keeper->pool, &fds, &call->passed_fds);
	return fds;
}

/* A descriptor of the caller's would be a way past every wall. */
static int descriptors_close(struct keeper *keeper, struct error *err)
{
	struct descriptors keep = list_call_fds(keeper);
	VECTOR_PUSH(&keeper->pool, &keep, keeper->fds.link);
	VECTOR_PUSH(&keeper->pool, &keep, keeper->fds.channel);
	VECTOR_PUSH(&keeper->pool, &keep, keeper->fds.cgroup);
	if (process_close_others(keep.items, keep.count) < 0 ||
	    process_reserve_stdio(keeper->fds.link) < 0)
		return error_set(err, errno, "cannot close the caller's descriptors");
	return 0;
}

/* A kill of the caller's whole group, or of every process named sbxrun, must spare the keeper. */
static int session_leave(struct keeper *keeper, struct error *err)
{
	signal(SIGCHLD, SIG_DFL);
	if (setsid() < 0 || prctl(PR_SET_NAME, "jail-keeper", 0, 0, 0) < 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		return error_set(err, errno, "cannot leave the caller's session");
	keeper->children_fd = monitor_watch_children(err);
	return keeper->children_fd < 0 ? -1 : 0;
}

/* The kernel checks the rights of whoever opened this file, and not those of who writes it. */
static int cgroup_open(struct keeper *keeper, struct error *err)
{
	AUTO_CLOSE int dir_fd = keeper->fds.cgroup;
	keeper->given.cgroup =
		dir_fd < 0 ? -1 : openat(dir_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);
	if (dir_fd >= 0 && keeper->given.cgroup < 0)
		return error_set(err, errno, "cannot open the jail's cgroup");
	return 0;
}

/* Only root can empty the bounding set. With no_new_privs, no execve takes anything from it. */
static int privileges_drop(struct keeper *keeper, struct error *err)
{
	for (cap_value_t next = 0; geteuid() == 0 && cap_drop_bound(next) == 0;)
		next++;
	if (ids_assume(&keeper->spec->ids, err) < 0)
		return -1;
	cap_t none = cap_init();
	const bool is_dropped = none && cap_set_proc(none) == 0;
	cap_free(none);
	if (!is_dropped || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(err, errno, "cannot drop the capabilities");
	return privs_forbid_tracing(err);
}

static int host_check(struct keeper *keeper, struct error *err)
{
	(void)keeper;
	if (asked_check_host(err) == 0)
		return 0;
	error_add_context(err, "--walls landlock");
	return error_refuse(err);
}

static int signals_scope(struct keeper *keeper, struct error *err)
{
	(void)keeper;
	return rules_enclose_signals(err);
}

static int folders_make(struct keeper *keeper, struct error *err)
{
	return places_make(&keeper->places, err) < 0 ? error_refuse(err) : 0;
}

static int task_copy(struct keeper *keeper, struct error *err)
{
	return copy_make(&keeper->copy, &keeper->places, err) < 0 ? error_refuse(err) : 0;
}

static int monitor_start(struct keeper *keeper, struct error *err)
{
	struct warden_fds *const given = &keeper->given;
	given->channel = keeper->fds.channel;
	if (lookups_open(&keeper->lookups, &given->lookups, &given->resolver, err) < 0)
		return -1;
	keeper->monitor_pid = fork();
	if (keeper->monitor_pid < 0)
		return error_set(err, errno, "cannot start the jail's monitor");
	if (keeper->monitor_pid == 0) {
		/* Or the supervisor would wait for the monitor, if the keeper were killed. */
		close(keeper->fds.link);
		_exit(process_reserve_stdio(given->channel) < 0
			      ? EXIT_REFUSED
			      : warden_main(&keeper->places, keeper->call, *given));
	}
	const struct descriptors fds = list_call_fds(keeper);
	VECTOR_EACH(fd, &fds)
		fd_close(fd);
	fd_close(&given->channel);
	fd_close(&given->cgroup);
	privs_forget_caller();
	brake_begin(&keeper->brake, keeper->places.options->most_tasks);
	return 0;
}

static const struct step {
	const char *name;
	int (*run)(struct keeper *keeper, struct error *err);
} steps[] = {
	{ "descriptors", descriptors_close },
	{ "host", host_check },
	{ "session", session_leave },
	{ "cgroup", cgroup_open },
	/* Before any file is touched, so that the keeper does nothing that the job's user cannot.
	 */
	{ "capabilities", privileges_drop },
	/* Before the monitor starts: from here on, kill(-1) means the jail and nothing else. */
	{ "landlock", signals_scope },
	{ "folders", folders_make },
	{ "copy", task_copy },
	{ "monitor", monitor_start },
};

/* Returns the monitor's wait status, or that of a kill if the supervisor has let go first. */
static int await_end(struct keeper *keeper)
{
	for (;;) {
		struct pollfd fds[] = { { keeper->fds.link, POLLIN, 0 },
					{ keeper->children_fd, POLLIN, 0 },
					{ keeper->lookups.poll_fd, POLLIN, 0 } };
		struct signalfd_siginfo pending;
		int status;
		const int wait_ms = brake_check(&keeper->brake, keeper->monitor_pid);
		if (poll(fds, ARRAY_SIZE(fds), wait_ms) < 0 && errno != EINTR)
			return SIGKILL;
		if (fds[1].revents && read(keeper->children_fd, &pending, sizeof(pending)) > 0 &&
		    waitpid(keeper->monitor_pid, &status, WNOHANG) > 0)
			return status;
		if (fds[0].revents)
			return SIGKILL;
		if (fds[2].revents)
			lookups_start_relay(&keeper->lookups);
	}
}

/* No fork can race with kill(-1). Every process of the jail comes to the keeper as an orphan. */
static void kill_tree(void)
{
	if (waitpid(-1, NULL, WNOHANG | __WALL) < 0)
		return;
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
		;
}

static int tell(const struct keeper *keeper, const struct keeper_news *news)
{
	return packet_send(keeper->fds.link, news, sizeof(*news), NULL, ERROR_IGNORED);
}

int keeper_main(const struct spec *spec, const struct walls_options *options,
		const struct call *call, struct keeper_fds fds)
{
	struct keeper keeper = { .spec = spec, .call = call, .fds = fds };
	struct keeper_news news = { .status = 0 };
	struct stopwatch watch = trace_start(spec->trace, "keeper");
	places_plan(&keeper.places, &keeper.pool, spec, options);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].run(&keeper, &news.error) < 0) {
			if (!news.error.is_refusal)
				error_in_step(&news.error, steps[i].name);
			places_remove(&keeper.places);
			tell(&keeper, &news);
			return EXIT_REFUSED;
		}
		trace_lap(&watch, steps[i].name);
	}
	news = (struct keeper_news){ .status = 0 };
	snprintf(news.path, sizeof(news.path), "%s", keeper.places.private_dir);
	tell(&keeper, &news);

	news = (struct keeper_news){ .status = await_end(&keeper) };
	kill_tree();
	/* Only now, when nothing can change the copy any more. */
	if (copy_back(&keeper.copy, news.path, &news.error) < 0)
		error_add_fix(&news.error, "the job's files are kept in %s",
			      keeper.places.work_dir);
	else
		places_remove(&keeper.places);
	return tell(&keeper, &news) < 0;
}
