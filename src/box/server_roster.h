/*
 * The monitors of a box, as its init knows them.
 *
 * A monitor has the command's uid, so any job in the box can kill it. Its call's processes then
 * become init's children, and nothing holds them to the call's limits. Init has no other children
 * than monitors, so it can tell such strays, and kills them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"

struct roster_entry {
	pid_t pid; /* 0 once it has ended */
	/* A copy of its end of the channel, so that the caller hears of its death only when the
	 * strays are gone too; -1 once the caller has left. */
	int channel_fd;
	unsigned stops;
};

struct roster {
	struct pool pool;
	struct VECTOR(struct roster_entry) entries;
	uint64_t most_tasks; /* that the box can hold at once */
	uint64_t strays_reaped;
	bool has_strays; /* if so, call roster_reap() again soon */
};

/* Takes over the descriptor. */
void roster_add(struct roster *roster, pid_t pid, int channel_fd);

/* Reaps children and kills strays. Returns 1 if any child is left. After -1 the box must end. */
int roster_reap(struct roster *roster, struct error *err);
