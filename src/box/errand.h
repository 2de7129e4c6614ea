/*
 * A call into a box whose output is kept in memory. It touches neither the caller's stdio nor its
 * signals, so one process can have many at once.
 */
#pragma once

#include <poll.h>

#include "box/client.h"
#include "sandbox/channel.h"
#include "sandbox/monitor.h"

struct errand_request {
	const struct box_memo *box;
	const char *cgroup_dir;
	enum call_style style;
	const char *const *words;
	struct bytes input; /* no data for none */
	uint64_t time_ms,
		output_bytes; /* the box's own, and those of `most`, bind it if they are lower */
	const struct policy *most;
};

struct errand {
	struct pool *pool;
	struct box box;
	struct policy policy;
	struct call call;
	struct pass pass;
	int output_fd;
	uint64_t started_us;
	struct exited_message exited;
	bool has_exited, is_cancelled;
	struct error error; /* its text is empty if there was none */
	enum limit_kind time_limit, hit;

	struct VECTOR(char) output; /* stdout and stderr, in their order */
	struct result result;
};

enum {
	ERRAND_POLL_COUNT = 3
};

/* Returns whether it runs. If not, it has ended, and the result says why. */
bool errand_begin(struct pool *pool, struct errand *errand, const struct errand_request *request);

/* Returns the moment at which errand_step() is due anyway. */
uint64_t errand_poll(const struct errand *errand, struct pollfd *fds);

/* Returns whether it still runs. If not, it has ended. */
bool errand_step(struct errand *errand, const struct pollfd *fds);

/* Kills it and ends it. */
void errand_cancel(struct errand *errand);

/* Once it has ended. Apart from that, so that the result need not wait for it. */
void errand_close(struct errand *errand);
