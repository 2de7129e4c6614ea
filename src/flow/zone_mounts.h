/* The zones (plan/zones.h) as mounts. Every function here needs the capabilities in effect. */
#pragma once

#include "flow/subjail_kind.h"
#include "plan/plan.h"

/*
 * The `prepare` hook of the jail of the whole run, whose context is the plan. It makes the
 * protected zones read-only, and opens every zone, because a job can rename the folders above one.
 */
int zone_mounts_prepare(void *context, int root_fd, struct packet_fds *ready, struct error *err);

/*
 * Adds the mounts that make a subjail's view of that jail's. Empty stand-ins cover the scratch
 * zones, and one of them holds `dir` if that is not NULL. They are made in the store, in the folder
 * `name`. With SUBJAIL_FILES there is nothing to add.
 */
int zone_mounts_list(struct pool *pool, const struct plan *plan, enum subjail_view view,
		     const char *name, const char *dir, struct mounts *mounts, struct error *err);

/* Adds what the subjail may write: the zones that its view leaves open, and its private folder. */
int zone_mounts_add_rights(struct pool *pool, const struct plan *plan, enum subjail_view view,
			   const char *name, struct mounts *mounts, struct error *err);

void zone_mounts_close(const struct mounts *mounts);
