/*
 * A box's init, once its walls stand. For each call it forks a monitor (server_call.c), which runs
 * that call as the init of a jail without a box would.
 */
#pragma once

#include "plan/plan.h"

/* Between the daemon and init, after MESSAGE_READY. Both are always of one release. */
struct server_message {
	enum {
		SERVER_OPEN = 1, /* from the daemon; carries the monitor's end of a new channel */
		SERVER_STOP,	 /* from the daemon: end all processes, with their grace */
		SERVER_EMPTY,	 /* from init: the box's last process has ended */
	} kind;
	uint64_t calls_ended; /* with SERVER_EMPTY: how many channels init had been given by then */
};

/* The `serve` hook, whose context is a plan. It returns after SERVER_STOP. */
int server_serve(void *context, int channel_fd, struct error *err);

/* A monitor's whole life. Returns its exit status. */
int server_run_call(const struct plan *plan, int channel_fd);
