/*
 * Finds the repositories that a jail can reach, and says what it is shown of them and what it must
 * not change. Their git data is never writable, and shows no credentials. The answer is plain data.
 */
#pragma once

#include "base/path.h"
#include "git/config.h"
#include "policy/policy.h"

/* What the jail is given. All paths are the host's, and resolved. */
struct git_reach {
	const struct policy *policy;
	const char *task_dir;
	const char *task_target; /* where the jail sees it */
	const char *files_dir;	 /* where in the jail it gets copies of the user's files */
	bool shows_task;
	struct strings shown, writable, hidden;
	struct strings write_grants; /* the folders of fs.rw */
};

/* One of a repository's git dirs: the main one, a submodule's or a linked worktree's. */
struct git_dir {
	const char *name;      /* relative to the common dir, ending in a slash unless empty */
	const char *work_tree; /* on the host, or NULL */
	struct git_settings settings; /* the user's and its own; not for a jail to see */
};

struct git_dirs VECTOR(struct git_dir);

struct standin_part {
	const char *name; /* relative to the common dir */
	mode_t type;
	struct bytes content; /* if `data` is NULL, the host's own file or folder is shown */
	struct timespec time; /* that the content must appear to have, or zero */
};

/*
 * What a jail sees in place of a git dir: a filtered config, and the other parts one by one. A
 * mount over the config file alone would fall off when git on the host replaces that file.
 */
struct git_stand_in {
	struct resolved dir;
	struct standin_parts VECTOR(struct standin_part) parts;
	struct git_dirs dirs;
};

/* A path that the jail must not change, nor make if it is missing. */
struct git_seal {
	const char *path;
	const char *refusal; /* the error if the jail could make it */
};

struct git_seals VECTOR(struct git_seal);

/* A file that is made for the jail. */
struct git_text {
	const char *path; /* in the jail */
	const char *text;
};

struct git_survey {
	struct git_stand_ins VECTOR(struct git_stand_in) stand_ins;
	struct git_paths VECTOR(struct resolved) protected;
	struct git_paths hidden;
	struct git_seals seals;
	struct git_seals
		closed;	     /* where a look-up was stopped: the jail must not be able to write */
	const char *failure; /* the first look-up that failed, leaving a gap; or NULL */
	struct strings enclosing; /* the work trees above the task dir */
	struct strings programs;  /* as in struct git_facts */
	struct strings weaker;	  /* a sentence for each protection that falls short */

	/* The task dir's own repository, if the jail can read one. */
	bool is_shown;
	size_t own;		   /* its place among the stand-ins */
	const char *own_dir;	   /* the name of the task dir's git dir in that */
	const char *work_tree;	   /* the task dir, or with fs.repo a folder above it */
	struct git_paths outside;  /* what the jail needs of it beyond the task dir, read-only */
	struct resolved git_file;  /* if its ".git" is a file: that, */
	const char *git_file_text; /* and what it says in the jail */

	struct git_settings settings; /* all that count in the task dir; not for a jail to see */
	const char *user_config;      /* the user's that the jail gets, as a file; or NULL */
	struct git_texts VECTOR(struct git_text) user_files; /* which those name */
};

int git_survey(struct pool *pool, const struct git_reach *reach, struct git_survey *survey,
	       struct error *err);

/* The nearest folder above `dir` that has a ".git", or NULL. */
const char *git_enclosing_work_tree(struct pool *pool, const char *dir);
