/*
 * A job's private git dir. It starts as a copy of what a jail may see of the host's, and from then
 * on only git in a jail reads it. Its work reaches the host as one branch, sbx/NAME.
 */
#pragma once

#include <sys/stat.h>

#include "git/run.h"

/* In the job's state folder: the git dir, and how the names of hook folders' copies begin. */
#define GITJOB_DIR "git"
#define GITJOB_HOOKS "git-hooks"

/* A file or folder of a copy. With neither a text nor a source, its name ends in a slash. */
struct git_part {
	const char *name; /* in the copy; empty for the copy itself */
	const char *text;
	size_t size;	      /* of a text that may hold NULs, or 0 */
	struct timespec time; /* that such a text's file gets, or zero */
	const char *source;   /* a host path; if it is missing, so is the part */
};

struct git_parts VECTOR(struct git_part);

/* The host's repository. */
struct git_origin {
	const char *common_dir;
	const char *own_dir; /* the task dir's git dir, from there: empty, or ending in a slash */
	const char *work_tree;
	const char *task_dir; /* the work tree, or a folder in it */
	const char *common_dir_in_jail, *work_tree_in_jail;
	const char *hooks_dir;	      /* where git on the host looks for hooks */
	struct strings hook_folders;  /* those in the task dir, which a job gets copies of */
	struct strings dirs;	      /* all of its git dirs, named like own_dir */
	struct strings hidden;	      /* the host paths that the job may not read */
	struct git_parts parts;	      /* what the job may see of the common dir */
	struct git_settings settings; /* all that count for the user */
};

enum git_jail {
	GIT_JAIL_JOB,	/* the job's own */
	GIT_JAIL_HOST,	/* one apart from the job that starts in the host's task dir, read-only */
	GIT_JAIL_EMPTY, /* one apart from the job and from the host's files */
};

/* Where a jail apart from the job has its `folder`. Only GIT_JAIL_HOST can write to it. */
#define GITJOB_FOLDER "/run/sbxrun/work"

struct git_script {
	enum git_jail jail;
	const char *const *words; /* a bash script, then its arguments, then NULL */
	int fds[3];
	const char *folder; /* a name in the state folder, or NULL */
};

struct git_job {
	struct pool *pool;
	const char *name;
	const char *state_dir; /* of which the job can write only its git dir and its hooks */
	int state_fd;
	struct git_program git; /* its path is NULL if the host has none */
	struct git_origin origin;
	/* Returns the script's exit status, or -1 if it did not run to its end. */
	int (*run)(const struct git_job *job, const struct git_script *script, struct error *err);
	void *context;
};

/* The name in the state folder of the job's copy of a hook folder in the task dir. */
const char *gitjob_hook_copy(struct pool *pool, const char *task_dir, const char *folder);

/* Makes the job's git dir and its copies of the hook folders, where they are missing. */
int gitjob_prepare(const struct git_job *job, struct error *err);

enum git_scope {
	GIT_SCOPE_NONE,	   /* only the job's own commits */
	GIT_SCOPE_CHANGED, /* also what is staged, and what is at or below a path in `changed` */
	GIT_SCOPE_ALL,	   /* also the whole work tree */
};

struct git_request {
	const char *message; /* or NULL */
	enum git_scope scope;
	/* From the task dir: all that the job has written or removed, and the files among it. */
	struct strings changed, written;
	struct strings autoruns;	  /* from the task dir: what the host's tools run unasked */
	bool (*can_apply)(void *context); /* whether the held changes are free of conflicts */
};

/*
 * Commits the job's work, puts it on the host's branch and says on stdout what it did. Sets
 * `complete` to the commit if it has every written file, and else to NULL.
 */
int gitjob_commit(const struct git_job *job, const struct git_request *request,
		  const char **complete, struct error *err);

/*
 * Adds a phrase for each kind of git work ("the tag v1", "2 stashes") that only the job has. The
 * origin may be empty, if the repository is gone.
 */
int gitjob_list_unsaved(const struct git_job *job, struct strings *unsaved, struct error *err);

/* Whether a ref of the host's repository has this commit in its history. */
bool gitjob_is_on_host(const struct git_job *job, const char *commit);
