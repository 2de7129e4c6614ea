/* Whose rights the command has on the host, and what it is called inside. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "plan/view.h"

/* Belongs to no account: below nobody, above the range that systemd hands out. */
enum {
	IDENTITY_SPARE_ID = 65530
};

struct identity {
	uid_t host_uid, uid; /* the uid inside is never 0 */
	gid_t host_gid, gid;
	bool leaves_root;     /* a root caller: init takes the ids and drops every group */
	bool maps_groups;     /* all of them, so that an overlay can copy files of any group */
	const char *name;     /* of the user inside */
	const char *weakness; /* why the host uid is 0, or NULL */
};

/* Chooses the ids. For a root caller it also opens the view's granted trees, idmapped. */
int identity_choose(struct pool *pool, struct view *view, struct identity *identity,
		    struct error *err);
