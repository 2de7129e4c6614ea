/* The supervisor's state, shared by its three phases: start, loop and end. */
#pragma once

#include "jail/channel.h"
#include "jail/jail.h"
#include "supervisor/streams.h"
#include "supervisor/supervisor.h"

struct session {
	struct pool *pool;
	const struct request *request;
	struct signals signals;
	struct plan plan;
	struct call call;
	struct limits limits;
	struct streams streams;
	struct jail jail;
	struct message_fds watch; /* indexed by enum ready_fd, once init is ready */
	struct result result;

	uint64_t started_us, deadline_us, grace_deadline_us, next_watch_us;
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
	bool has_exited, is_grace_over, has_lost_init;
	struct exited_message exited;
};

/* Starts init and lets it go. A failure leaves its outcome in session->result. */
int session_start(struct session *session, struct error *err);

int session_loop(struct session *session, struct error *err);

/* Makes sure that nothing in the jail can run, and fills in the result. `err` is NULL if none. */
void session_end(struct session *session, const struct error *err);
