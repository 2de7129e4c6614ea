/*
 * A cell: the jail of one command of an analysed program, cut from the jail of the whole run.
 *
 * It has mount, pid, network and IPC namespaces, a Landlock domain and a filter of its own. It can
 * only lack what the run's jail has, and shares that jail's user, limits and scratch folders. The
 * processes that make cells keep their capabilities in the run's user namespace, but not in effect.
 */
#pragma once

#include "jail/call.h"
#include "jail/cell_kind.h"

/* What a cell's MESSAGE_READY carries. */
enum cell_fd {
	CELL_FD_NETWORK,
	/* Only without a gate: */
	CELL_FD_RESOLVER, /* where its DNS queries arrive */
	CELL_FD_COUNTERS, /* its /proc/net/snmp */
};

struct cell {
	const struct plan *plan;
	enum cell_view view;
	bool has_gate;	 /* then it waits for MESSAGE_GO after MESSAGE_READY */
	const char *dir; /* without files: where it starts. Otherwise that is the current folder. */
	struct call call;
	int extra_fd; /* becomes descriptor 3, unless it is -1 */

	pid_t pid;
	int channel_fd;
	char name[40]; /* of its folder in the store */
};

/* The lowest number for the descriptors that a cell is given. */
enum {
	CELL_FD_MIN = 10
};

/* Starts it. It reports over `channel_fd` as init does. After it, also on failure, cell_end(). */
int cell_start(struct cell *cell, struct error *err);

/* Kills what is left of it, and waits for that. */
void cell_end(struct cell *cell);

/* Opens a file as a cell with that view would, following no link of /proc. Sets errno. */
int cell_open(const struct plan *plan, enum cell_view view, const char *path, int flags);

/* chdir(), but never into or through /proc: the current folder is inherited by cells. Sets errno.
 */
int cell_enter_folder(const char *path);

/* Closes every descriptor but these and those that making cells takes. */
int cell_close_others(const struct plan *plan, const int *keep, size_t count);
