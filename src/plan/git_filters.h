/*
 * Git's clean, smudge and process filters in a jail. One that may hold a key never runs there: the
 * jail's git starts sbxrun in its place, which sends the content to the broker
 * (run/filter_broker.h).
 */
#pragma once

#include <limits.h>

#include "git/driver.h"
#include "git/scan.h"
#include "plan/view.h"

/* The subcommand that git starts in place of such a filter, and where it finds the broker. */
#define GIT_FILTERS_COMMAND "internal-git-filter"
#define GIT_FILTERS_SOCKET VIEW_OWN_DIR "/git-filter"

enum {
	GIT_FILTERS_MAX_BYTES = 200 << 20
};

/*
 * One connection for each file. This carries a memfd with the content. The answer is a struct
 * error; if its text is empty, it carries a memfd with the result.
 */
struct filter_request {
	uint32_t is_smudge;
	char name[NAME_MAX + 1];
	char dir[PATH_MAX];  /* the top of the work tree, in the jail */
	char path[PATH_MAX]; /* from there */
};

/* The task dir's repository, or one of its submodules or linked worktrees. Paths are the host's. */
struct filter_repo {
	const char *git_dir, *work_tree;
	const struct git_settings *settings;
	struct git_drivers drivers;
};

struct git_filters {
	int socket_fd; /* -1 if no filter runs apart; else init makes it listen */
	struct filter_repos VECTOR(struct filter_repo) repos;
	struct strings territory; /* where jails may write, */
	struct strings guarded;	  /* except below these */
	struct strings hidden;	  /* what the policy hides of what it grants, there or not */
	struct patterns hidden_patterns;
};

/* Call it after git_add_private(). Makes the jail's /etc/gitconfig, and lends it LFS objects. */
int git_filters_add(struct view *view, struct git_summary *git, struct git_filters *filters,
		    struct error *err);

/* A file that a filter's command names. */
struct filter_file {
	const char *path;  /* resolved; NULL if there is no such file */
	const char *guard; /* the outermost hidden or protected path that holds it, or NULL */
	bool is_writable;  /* by a jail, itself or a symlink on the way */
};

struct filter_file git_filters_find_file(struct pool *pool, const struct git_filters *filters,
					 const struct filter_repo *repo, const char *name);

/*
 * In place of git_add(), for the jail that a filter runs in: it sees the real git dir, and nothing
 * in the policy's distrusted places but the grants there that are not optional.
 */
int git_filters_shape_view(struct view *view, struct error *err);
