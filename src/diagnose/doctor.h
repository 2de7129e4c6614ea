/* What this host can enforce. Every finding comes from trying the thing. */
#pragma once

#include "run/supervisor.h"

enum health {
	HEALTH_OK,
	HEALTH_WEAKER, /* jails run, with less than they could have */
	HEALTH_BROKEN, /* no jail runs under this policy */
};

struct finding {
	const char *name;
	enum health health;
	const char *detail; /* what was found, and what a jail would use */
	const char *fix;    /* or NULL */
};

struct findings VECTOR(struct finding);

/* Uses the request's policy and cgroup. Leaves nothing behind. */
struct findings doctor_examine(struct pool *pool, const struct request *request);
