#include "landlock/warden.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "landlock/calls.h"
#include "sandbox/monitor.h"
#include "sandbox/privs.h"

struct warden {
	const struct places *places;
	struct warden_fds fds;
	struct spec spec;
	struct call call;
	struct broker broker;
	struct packet_fds ready;
};

static int cgroup_enter(struct warden *warden, struct error *err)
{
	AUTO_CLOSE int fd = warden->fds.cgroup;
	return fd >= 0 && write(fd, "0", 1) < 0
		       ? error_set(err, errno, "cannot enter the jail's cgroup")
		       : 0;
}

static int session_leave(struct warden *warden, struct error *err)
{
	(void)warden;
	if (setsid() < 0 || prctl(PR_SET_NAME, "sbxrun", 0, 0, 0) < 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		return error_set(err, errno, "cannot leave the keeper's session");
	return rules_enclose_signals(err);
}

static int call_translate(struct warden *warden, struct error *err)
{
	const struct places *const places = warden->places;
	struct call *const call = &warden->call;
	const char *const start = warden->spec.start_dir;
	struct strings words = { 0 };
	for (const char *const *word = call->words; word && *word; word++)
		VECTOR_PUSH(places->pool, &words,
			    word == call->words ? places_translate(places, *word) : *word);
	VECTOR_PUSH(places->pool, &words, NULL);
	call->words = words.items;
	call->environment = places_environment(places, call->environment);
	if (chdir(places->work_dir) < 0)
		return error_set(err, errno, "cannot enter %s", places->work_dir);
	return start ? path_enter_start(places_translate(places, start), err) : 0;
}

static int rules_prepare(struct warden *warden, struct error *err)
{
	return rules_make(&warden->broker.rules, warden->places, &warden->call, err);
}

/* The supervisor watches the job in the host's /proc, and there are no mounts or segments. */
static int ready_send(struct warden *warden, struct error *err)
{
	int *const fds = warden->ready.fds;
	if (sockets_open(&warden->broker.sockets, warden->fds.lookups, fds, err) < 0)
		return -1;
	fds[READY_ROOT] = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	fds[READY_SEGMENTS] = open("/dev/null", O_RDONLY | O_CLOEXEC);
	fds[READY_MOUNTS] = eventfd(0, EFD_CLOEXEC);
	fds[READY_TCP_IPV6] = eventfd(0, EFD_CLOEXEC);
	fds[READY_RESOLVER] = warden->fds.resolver;
	warden->ready.count = READY_EXTRA;
	privs_forget_caller();
	const int channel_fd = warden->fds.channel;
	if (channel_await_go(channel_fd, NULL, err) < 0 ||
	    channel_send(channel_fd, &(struct message){ .kind = MESSAGE_READY }, &warden->ready,
			 err) < 0)
		return -1;
	packet_close_fds(&warden->ready);
	return warden->spec.waits_for_go ? channel_await_go(channel_fd, NULL, err) : 0;
}

static const struct step {
	const char *name;
	int (*run)(struct warden *warden, struct error *err);
} steps[] = {
	{ "cgroup", cgroup_enter },
	/* The monitor's kill(-1) must spare the keeper. */
	{ "session", session_leave },
	{ "workdir", call_translate },
	{ "landlock", rules_prepare },
	{ "ready", ready_send },
};

static int confine(void *context, const struct call *call, struct error *err)
{
	struct broker *const broker = context;
	return rules_enforce(&broker->rules, call, err);
}

int warden_main(const struct places *places, const struct call *call, struct warden_fds fds)
{
	struct warden warden = { places, fds, *places->spec, *call, .broker.places = places };
	const struct hooks hooks = { &warden.broker, .confine = confine, .answer = calls_answer };
	struct stopwatch watch = trace_start(warden.spec.trace, "monitor");
	struct error err = { 0 };
	calls_restrict(places->pool, &warden.spec);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].run(&warden, &err) < 0) {
			if (!err.is_refusal)
				error_in_step(&err, steps[i].name);
			return channel_fail(fds.channel, &err);
		}
		trace_lap(&watch, steps[i].name);
	}
	struct notifier unused;
	if (monitor_run(places->pool, &warden.spec, &hooks, &warden.call, fds.channel, &unused,
			&err) < 0)
		return channel_fail(fds.channel, &err);
	return 0;
}
