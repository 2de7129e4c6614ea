/*
 * Before a jail starts: finds the repositories that it can reach, and says what it is shown of them
 * and what it must not change. Their git data is never writable, and shows no credentials. The
 * answer is plain data, which plan/git.c puts into the jail's view.
 *
 * Git itself is run only for conditional includes, hidden tracked files and the stash of a
 * reftable, and its answers are cached.
 */
#pragma once

#include "base/path.h"
#include "git/config.h"
#include "policy/policy.h"

/* What the policy gives the jail. The paths are the host's, and resolved. */
struct git_reach {
	const struct policy *policy;
	const char *task_dir;
	const char *task_target; /* where the jail sees it */
	const char *files_dir;	 /* where in the jail it gets copies of the user's files */
	bool shows_task;
	struct strings shown, writable, hidden, protected;
	struct strings write_grants; /* the folders of fs.rw */
};

/* One of a repository's git dirs: the main one, a submodule's or a linked worktree's. */
struct git_dir {
	const char *name;	      /* relative to the main one, ending in a slash unless empty */
	const char *work_tree;	      /* on the host, or NULL */
	struct git_settings settings; /* the user's and its own; not for a jail to see */
};

/* A file or folder that a jail sees in a git dir. */
struct git_part {
	const char *name; /* relative to the main git dir */
	mode_t type;
	const char *source;   /* the host path that is shown; or NULL, */
	struct bytes content; /* and then this is shown in its place, */
	struct timespec time; /* with this time unless it is zero */
};

/*
 * The jail sees a folder of `parts` in place of the main git dir. A mount over just the config file
 * would not do, since it falls off when git on the host replaces that file.
 */
struct git_repo {
	struct resolved dir;
	struct git_parts VECTOR(struct git_part) parts;
	struct git_dirs VECTOR(struct git_dir) dirs;
};

/* What else the view must do about one path. Only the first four have it resolved. */
struct git_rule {
	enum git_rule_kind {
		GIT_SHOW,    /* show it read-only, although it is outside the task dir */
		GIT_PROTECT, /* keep it read-only */
		GIT_HIDE,
		GIT_REPLACE, /* show `text` in its place */
		GIT_CREATE,  /* it is a path in the jail: make a file there that holds `text` */
		GIT_SEAL,    /* protect it if it exists, and otherwise do as for GIT_REFUSE */
		GIT_REFUSE,  /* if the jail could write it, refuse to start and say `text` */
	} kind;
	struct resolved file;
	const char *text;
};

struct git_summary {
	struct git_reach reach;
	struct VECTOR(struct git_repo) repos;
	struct VECTOR(struct git_rule) rules;
	const char *failure;	  /* the first look-up that failed, leaving a gap; or NULL */
	struct strings weaker;	  /* a sentence for each protection that falls short */
	struct strings enclosing; /* the work trees above the task dir */
	/*
	 * What the host's settings would make git run, for git_disarm(). An absolute path is
	 * missing now. A relative one counts in the work tree of each repository that the jail
	 * makes.
	 */
	struct strings programs;
	struct git_settings settings; /* all that count in the task dir; not for a jail to see */
	const char *jail_config;      /* the text of the jail's /etc/gitconfig, or NULL */

	bool is_shown;	 /* the jail can read the task dir's repository, which the rest describes */
	bool is_private; /* set by git_add_private(): the jail writes to a git dir of its own */
	const char *common_dir; /* its main git dir */
	struct git_parts parts;
	struct git_dirs dirs;
	const char *own_dir;   /* the name of the task dir's git dir among those */
	const char *work_tree; /* the task dir, or with fs.repo a folder above it */
};

/* Set `git->reach` and zero the rest. */
int git_scan(struct pool *pool, struct git_summary *git, struct error *err);

/* Where the jail sees a host path. */
const char *git_path_in_jail(struct pool *pool, const struct git_summary *git, const char *path);
