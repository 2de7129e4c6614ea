/* Has git, in the box's jail, make a commit of the work tree and pack it for the host. */
#pragma once

#include "box/box.h"
#include "box/repository_origin.h"

/* Which uncommitted changes are recorded. */
enum snapshot_scope {
	SNAPSHOT_NONE,
	SNAPSHOT_LISTED, /* those in the layer, and those that git's own state shows */
	SNAPSHOT_ALL,
};

/* Each commit is an object id, or empty if there is none. */
struct snapshot_request {
	enum snapshot_scope scope;
	const char *message;
	const char *head, *first,
		*last; /* the box's HEAD now and at first; the last commit saved */
	const char *parent;
	struct strings changed; /* paths that the layer holds */
	struct strings known;	/* the host's tips */
};

/* It comes from the jail, so the commit is only a claim until the pack has been checked. */
struct snapshot {
	const char *commit;	       /* the parent if nothing has changed */
	unsigned long ignored, others; /* changed paths that it leaves out */
	int pack_fd;		       /* at the start of the pack; the caller closes it */
};

/* `git_fd` is the box's git dir, and `work_fd` a folder that no jail can write. */
int snapshot_make(struct box *box, const struct origin *origin, int git_fd, int work_fd,
		  const struct snapshot_request *request, struct snapshot *snapshot,
		  struct error *err);

/* The text of repository_snapshot.bash. */
extern const char snapshot_script[];
