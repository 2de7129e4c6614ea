/*
 * A run inside a jail. No second jail can be made there, so the command shares this one, and only
 * its time and output are bounded further. It runs as the same user as the process that holds
 * those two bounds: they catch accidents, while the jail's own limits hold whatever it does.
 */
#pragma once

#include "run/supervisor.h"

/* Like supervisor_run(). `jail` is the policy of the jail; the request's is within it. */
int nested_run(struct pool *pool, const struct request *request, const struct policy *jail);
