/* One call, from its caller's side: in a jail of its own (lone.c), or in a box. */
#pragma once

#include "run/hold.h"
#include "run/supervisor.h"
#include "stdio/streams.h"

struct session {
	struct pool *pool;
	const struct request *request;
	struct signals signals;
	struct call call;
	enum limit_kind time_limit; /* the one behind call.time_ms */
	const char *search_path;    /* the jail's PATH */
	struct streams streams;
	struct hold *hold; /* NULL in a box, whose own supervisor has it */
	int channel_fd;	   /* borrowed: to init, or to the call's monitor */
	int box_fd;	   /* borrowed: to the box's supervisor, or -1 */
	struct result result;

	uint64_t opened_us, started_us, deadline_us, grace_deadline_us;
	int exec_errno;
	bool is_command_stopped;
	int cancel_signal;    /* TERM or HUP, if one came */
	int interrupt_signal; /* the last INT or QUIT that was passed on */
	enum {
		INTERRUPT_SENT,
		INTERRUPT_TERMINAL,
		INTERRUPT_RAW_KEY
	} interrupt_origin;

	/* The loop ends with an error, or once one of these is set. */
	enum limit_kind hit;
	bool has_exited, is_grace_over, has_lost_init, has_box_spoken;
	struct exited_message exited;
};

/* Takes over the signals. `time_left_ms` is what remains of limits.total-time. */
int session_open(struct session *session, struct pool *pool, const struct request *request,
		 uint64_t time_left_ms, struct error *err);

int session_loop(struct session *session, struct error *err);

/* Once the streams are closed: the limit that binds this call alone and that it has hit, if any. */
enum limit_kind session_find_limit(const struct session *session);

/* Names an ending that is neither a limit nor an error. */
void session_name_ending(struct session *session);

/* A shell abandons its script after Ctrl-C only if it and its child both got SIGINT. */
void session_pass_on_interrupt(const struct session *session);
