/*
 * The private git dir of a job, which is what runs in a box. It starts as a copy of what a jail may
 * see of the host's git dir, and from then on only git in a jail reads it. Its work reaches the
 * host as one branch, sbx/NAME.
 */
#pragma once

#include "git/run.h"
#include "git/scan.h"

/* Its name in the job's state folder. */
#define GITJOB_DIR "git"

/* In the job's jail, the host's "objects" and "modules/NAME/objects" are below this. */
#define GITJOB_BORROWED "/run/sbxrun/host-git"

enum git_jail {
	GIT_JAIL_JOB,	 /* the job's own */
	GIT_JAIL_HOST,	 /* one apart from the job that starts in the host's task dir, read-only */
	GIT_JAIL_EMPTY,	 /* one apart from the job and from the host's files */
	GIT_JAIL_FOLDER, /* the same, but it can write to its `folder` */
};

/* Where a jail apart from the job has its `folder`. GIT_JAIL_EMPTY cannot write to it. */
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
	struct git_program git;	 /* its path is NULL if the host has none */
	struct git_summary host; /* the repository; all zero if there is none */
	/* Returns the script's exit status, or -1 if it did not run to its end. */
	int (*run)(const struct git_job *job, const struct git_script *script, struct error *err);
	void *context;
};

/* Whether a part of the host's git dir is an object store, which the job borrows. */
bool gitjob_borrows(const struct git_part *part);

/* The folder where git on the host looks for hooks, resolved if it exists. */
const char *gitjob_hooks_dir(struct pool *pool, const struct git_summary *git);

/* The hook folders in the task dir, which the job gets copies of. */
struct strings gitjob_hook_folders(struct pool *pool, const struct git_summary *git);

/* The name of such a copy in the state folder. */
const char *gitjob_hook_copy(struct pool *pool, const struct git_summary *git, const char *folder);

/* Makes the job's git dir and its copies of the hook folders, where they are missing. */
int gitjob_prepare(const struct git_job *job, struct error *err);

/*
 * While the job does not run: marks the hidden files in its index as unchanged. A git dir that the
 * job has broken is passed over, so that the box can start and mend it.
 */
void gitjob_mark_hidden(const struct git_job *job);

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

/* How the phrases for commits start. */
#define GITJOB_COMMITS "commits on "

/* Adds a phrase for each kind of git work ("the tag v1", "2 stashes") that only the job has. */
int gitjob_list_unsaved(const struct git_job *job, struct strings *unsaved, struct error *err);

/* Whether a ref of the host's repository has this commit in its history. */
bool gitjob_is_on_host(const struct git_job *job, const char *commit);
