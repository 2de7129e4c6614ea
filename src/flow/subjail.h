/*
 * A subjail: the jail of one command of an analysed program, cut from the jail of the whole run.
 *
 * It has mount, pid, network and IPC namespaces, a Landlock domain and a filter of its own. It can
 * only lack what the run's jail has, and shares that jail's user, limits and scratch folders. The
 * processes that make subjails keep their capabilities in the run's user namespace, but not in
 * effect.
 */
#pragma once

#include "flow/subjail_kind.h"
#include "sandbox/monitor.h"

/* What a subjail's MESSAGE_READY carries. */
enum subjail_fd {
	SUBJAIL_FD_NETWORK,
	/* Only without a gate: */
	SUBJAIL_FD_RESOLVER, /* where its DNS queries arrive */
	SUBJAIL_FD_COUNTERS, /* its /proc/net/snmp */
};

struct subjail {
	const struct plan *plan;
	enum subjail_view view;
	bool has_gate;	 /* then it waits for MESSAGE_GO after MESSAGE_READY */
	const char *dir; /* without files: where it starts. Otherwise that is the current folder. */
	struct call call;
	int extra_fd; /* becomes descriptor 3, unless it is -1 */

	pid_t pid;
	int channel_fd;
	char name[40]; /* of its folder in the store */
};

/* The lowest number for the descriptors that a subjail is given. */
enum {
	SUBJAIL_FD_MIN = 10
};

/* Starts it. It reports over `channel_fd` as init does. After it, also on failure, subjail_end().
 */
int subjail_start(struct subjail *subjail, struct error *err);

/* Kills what is left of it, and waits for that. */
void subjail_end(struct subjail *subjail);

/* Opens a file as a subjail with that view would, following no link of /proc. Sets errno. */
int subjail_open(const struct plan *plan, enum subjail_view view, const char *path, int flags);

/* chdir(), but never into or through /proc: the current folder is inherited by subjails. Sets
 * errno.
 */
int subjail_enter_folder(const char *path);

/* Closes every descriptor but these and those that making subjails takes. */
int subjail_close_others(const struct plan *plan, const int *keep, size_t count);
