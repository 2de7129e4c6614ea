/* With flow.mode = required: what each place of the view is to dataflow analysis. */
#pragma once

#include "git/scan.h"
#include "plan/view.h"

/* Where subjails get their stand-ins from, and where one without files has its private folder. */
#define ZONES_STORE VIEW_OWN_DIR "/private"

enum zone_kind {
	ZONE_SYSTEM,	/* trusted; nobody writes */
	ZONE_PROTECTED, /* trusted; only a command with trusted inputs writes */
	ZONE_SCRATCH,	/* tainted */
};

struct zone {
	enum zone_kind kind;
	const char *target, *source; /* the source is NULL if it is not on the host */
	bool is_dir, is_writable;
	const struct zone *parent;
	int fd; /* in the jail: a handle on it, or -1 */
};

struct zones {
	struct VECTOR(struct zone) list; /* each before those in it */
	bool has_protected;
	int store_fd; /* in the jail: a writable way into ZONES_STORE */
};

/* Before view_finish(): adds the store and the guards, and starts `zones` with the marked paths. */
int zones_prepare(struct view *view, struct zones *zones, struct error *err);

/* After view_finish(). */
void zones_finish(const struct view *view, const struct git_summary *git, struct zones *zones);

/* The innermost zone that holds a normal, absolute path. NULL stands for the system's files. */
const struct zone *zones_find(const struct zones *zones, const char *path);

/* Refuses a protected file with a second name, through which any command could write to it. */
int zones_check_links(const struct policy *policy, const struct zones *zones, struct error *err);
