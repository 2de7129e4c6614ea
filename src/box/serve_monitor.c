/* One call in a box: handing it over, running it, and staying for the processes that it leaves. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "box/serve.h"
#include "flow/subjail.h"
#include "layers/rename.h"
#include "plan/environment.h"
#include "sandbox/notify.h"

enum {
	TEXT_BYTES_MAX = 64 << 20,
	/* With fewer, the next call could need a monitor's pid before its time slice has come. */
	MIN_PIDS_TO_YIELD = 256,
};

int serve_send_call(int channel_fd, const struct call *call, const struct strings *variables,
		    struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct message message = { .kind = MESSAGE_CALL,
				   .call = { .style = call->style,
					     .umask = umask(0),
					     .time_ms = call->time_ms,
					     .modes = call->modes,
					     .size = call->size } };
	umask(message.call.umask);
	struct strings all = { 0 };
	VECTOR_PUSH(&pool, &all, call->start_dir ? call->start_dir : "");
	for (const char *const *word = call->words; *word; word++)
		VECTOR_PUSH(&pool, &all, *word);
	message.call.word_count = (uint32_t)all.count - 1;
	VECTOR_EACH(variable, variables)
		VECTOR_PUSH(&pool, &all, *variable);

	const struct bytes text = text_join(&pool, &all, "", '\0');
	AUTO_CLOSE int text_fd = file_from_bytes("call", text);
	if (text_fd < 0)
		return error_set(err, errno, "cannot hand the call to the box");
	struct packet_fds fds = { { text_fd }, 1 };
	for (int i = 0; i < 3; i++) {
		message.call.stdio[i] = call->stdio[i] < 0 ? call->stdio[i] : (int)fds.count;
		if (call->stdio[i] >= 0)
			fds.fds[fds.count++] = call->stdio[i];
	}
	return channel_send(channel_fd, &message, &fds, err);
}

static int receive_call(struct pool *pool, const struct plan *plan, int channel_fd,
			struct call *call, struct error *err)
{
	struct message message;
	struct packet_fds fds = { .count = 0 };
	struct bytes text;
	const int received = channel_receive(channel_fd, &message, &fds, err);
	if (received <= 0 || message.kind != MESSAGE_CALL || !fds.count)
		return received < 0 ? -1 : error_set(err, 0, "no call came");
	AUTO_CLOSE int text_fd = fds.fds[0];
	if (file_read_fd(pool, text_fd, "the call", TEXT_BYTES_MAX, &text, err) < 0)
		return -1;

	struct strings words = { 0 }, variables = { 0 };
	for (size_t at = strlen(text.data) + 1; at < text.size; at += strlen(text.data + at) + 1) {
		struct strings *const list =
			words.count < message.call.word_count ? &words : &variables;
		VECTOR_PUSH(pool, list, text.data + at);
	}
	VECTOR_PUSH(pool, &words, NULL);
	VECTOR_PUSH(pool, &variables, NULL);
	*call = (struct call){
		.style = (enum call_style)message.call.style,
		.words = words.items,
		.modes = message.call.modes,
		.size = message.call.size,
		.time_ms = message.call.time_ms,
		.is_in_box = true,
		.start_dir = text.data[0] ? text.data : NULL,
		.environment = environment_update(pool, plan->environment, variables.items),
	};
	for (int i = 0; i < 3; i++) {
		const int index = message.call.stdio[i];
		call->stdio[i] = index > 0 && index < (int)fds.count ? fds.fds[index]
				 : index == CALL_TERMINAL	     ? CALL_TERMINAL
								     : CALL_NULL;
	}
	umask(message.call.umask);
	return 0;
}

/* A session of its own gives the call its own terminal, and a subreaper keeps its tree together. */
static int set_apart(const struct plan *plan, int channel_fd, struct error *err)
{
	if (subjail_close_others(plan, &channel_fd, 1) < 0 || setsid() < 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 || process_reserve_stdio(channel_fd) < 0)
		return error_set(err, errno, "cannot set up the call's monitor");
	return 0;
}

enum {
	LINGER_CHILDREN,
	LINGER_LISTENER,
	LINGER_CHANNEL,
	LINGER_OUTPUT,
	LINGER_COUNT = LINGER_OUTPUT + PACKET_FDS_MAX,
};

static void take_output(struct pollfd *fds)
{
	struct message message;
	struct packet_fds ends = { .count = 0 };
	struct error ignored;
	const int received = channel_receive(fds[LINGER_CHANNEL].fd, &message, &ends, &ignored);
	for (unsigned i = 0; i < ends.count; i++)
		fds[LINGER_OUTPUT + i].fd = ends.fds[i];
	if (received <= 0 || message.kind == MESSAGE_DRAIN)
		fd_close(&fds[LINGER_CHANNEL].fd);
}

/* Returns whether there was anything, or may be more. */
static bool discard(int fd)
{
	char bytes[4096];
	const ssize_t count = read(fd, bytes, sizeof(bytes));
	return count > 0 || (count < 0 && errno == EAGAIN);
}

/*
 * Without a reader, a server that the call left running would die of its next line of output.
 * Returns the monitor's exit status.
 */
static int linger(const struct plan *plan, int channel_fd, int listener_fd)
{
	struct error ignored;
	struct denial_message denial;
	struct pollfd fds[LINGER_COUNT];
	for (size_t i = 0; i < LINGER_COUNT; i++)
		fds[i] = (struct pollfd){ -1, POLLIN, 0 };
	fds[LINGER_CHILDREN].fd = call_watch_children(&ignored);
	fds[LINGER_LISTENER].fd = listener_fd;
	fds[LINGER_CHANNEL].fd = channel_fd;
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
		if (pid > 0)
			continue;
		if (poll(fds, LINGER_COUNT, -1) < 0 && errno != EINTR)
			return EXIT_REFUSED;
		if (fds[LINGER_CHILDREN].revents)
			discard(fds[LINGER_CHILDREN].fd);
		if (fds[LINGER_LISTENER].revents & POLLIN)
			notify_answer(listener_fd, plan, false, &denial);
		else if (fds[LINGER_LISTENER].revents)
			fd_close(&fds[LINGER_LISTENER].fd);
		for (size_t i = LINGER_OUTPUT; i < LINGER_COUNT; i++)
			if (fds[i].revents && !discard(fds[i].fd))
				fds[i].fd = -1;
		if (fds[LINGER_CHANNEL].revents)
			take_output(fds);
	}
	return 0;
}

static int take_call(struct pool *pool, const struct plan *plan, int channel_fd, bool is_spare,
		     int *listener_fd, struct error *err)
{
	struct standby *const standby = pool_alloc(pool, sizeof(*standby));
	struct call call;
	if (is_spare)
		standby_start(standby, plan);
	if (receive_call(pool, plan, channel_fd, &call, err) < 0)
		return -1;
	call.standby = standby;
	return call_run(plan, &call, channel_fd, listener_fd, err);
}

int serve_monitor(const struct plan *plan, int channel_fd, bool is_spare)
{
	AUTO_POOL struct pool pool = { 0 };
	struct message failed = { .kind = MESSAGE_FAILED };
	struct error lost;
	int listener_fd = -1;
	if (set_apart(plan, channel_fd, &failed.error) < 0 ||
	    take_call(&pool, plan, channel_fd, is_spare, &listener_fd, &failed.error) < 0) {
		error_in_step(&failed.error, "monitor");
		channel_send(channel_fd, &failed, NULL, &lost);
		return EXIT_REFUSED;
	}
	/* The caller may be waiting for this core to hear the result, and an exit takes a while. */
	if (plan->policy->limits.pids.value >= MIN_PIDS_TO_YIELD)
		sched_yield();
	const int status = linger(plan, channel_fd, listener_fd);
	rename_settle();
	return status;
}
