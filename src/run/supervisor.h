/* Running one call in the foreground, outside a box. Each returns sbxrun's exit status. */
#pragma once

#include "run/request.h"

/* In a new jail, of which this process is the supervisor. */
int supervisor_run(struct pool *pool, const struct request *request);

/*
 * In the jail that this process is in, whose policy is `jail`. No second jail can be made there, so
 * only the call's time and output are bounded further. The command has the same user as the
 * processes that hold those two bounds. So they catch accidents, while the jail's own limits hold
 * whatever the command does.
 */
int supervisor_run_inside(struct pool *pool, const struct request *request,
			  const struct policy *jail);
