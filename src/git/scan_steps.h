/* What the files behind git_scan() share. It starts in scan_repos.c. */
#pragma once

#include "git/files.h"
#include "git/run.h"
#include "git/scan.h"

/* Configuration files with all that they include, read without git. */
struct git_config {
	struct git_settings all;       /* whatever the condition on an include */
	struct git_settings certain;   /* those that count under no condition */
	struct git_settings own;       /* those of the files themselves, without includes */
	struct strings files;	       /* absolute, there or not */
	struct strings optional_files; /* the same, for those named with GIT_OPTIONAL */
	bool has_conditions;
};

struct scan {
	struct pool *pool;
	const struct git_reach *reach;
	struct git_summary *out;
	unsigned files_read, accounts_asked;

	struct git_config user;		     /* the system's and the user's files */
	struct error user_error;	     /* its text is empty if they could be read */
	struct git_settings user_settings;   /* those of them that count in the task dir */
	struct git_settings local, worktree; /* the repository's, if git was asked for them */
};

/* scan_seal.c: adding rules, and look-ups whose failure must not leave a path unprotected */

void scan_add_rule(struct scan *scan, enum git_rule_kind kind, const struct resolved *file,
		   const char *text);

/* Adds a GIT_SEAL. */
void scan_seal(struct scan *scan, const char *path, const char *refusal);

/* For an error that is passed over: unless it is about the path itself, the jail is refused. */
void scan_note_failure(struct scan *scan, const struct error *err);

/*
 * path_resolve() for a path that would be protected. One that is merely out of reach, as after a
 * jail's chmod, must not pass for missing.
 */
bool scan_resolve(struct scan *scan, const char *path, struct resolved *out);

/* The path that gitfile_read_pointer() finds, or NULL. */
const char *scan_read_pointer(struct scan *scan, const char *file, const char *prefix);

/* scan_resolve() of the path that a file such as "commondir" holds. */
bool scan_follow(struct scan *scan, const char *file, struct resolved *out);

void scan_seal_config_files(struct scan *scan, const struct git_config *config);

/* Seals its hooks, and the files that its settings and the user's name. `work_tree` may be NULL. */
int scan_seal_git_dir(struct scan *scan, const char *git_dir, const char *work_tree,
		      const struct git_config *config, struct error *err);

/* Notes what the user's settings name in any work tree, for the jail's new repositories. */
void scan_note_relative_programs(struct scan *scan);

/* scan_config.c: reading configuration files */

/* Adds a file to `config`. A missing one adds nothing. */
int scan_read_config(struct scan *scan, const char *path, const char *scope,
		     struct git_config *config, struct error *err);

/* Sets `user`, `user_error` and `user_settings`. */
void scan_read_user_config(struct scan *scan);

/* gitconfig_path(), with a limit on how many accounts are looked up. */
const char *scan_expand_path(struct scan *scan, const char *dir, const char *value,
			     struct error *err);

/*
 * If a conditional include makes it matter, asks git which settings count in the task dir, and sets
 * `user_settings`, `local` and `worktree`. Without an answer, such includes do not count.
 */
int scan_decide_conditions(struct scan *scan, const char *git_dir, const struct git_config *common,
			   struct error *err);

/* scan_git_dirs.c: what the jail sees of one repository */

struct repo_location {
	struct resolved dir;
	const char *work_tree; /* of the main git dir, or NULL if its settings have to say */
	const char *found_in;  /* the work tree that led here */
	const char *own_dir;   /* the task dir's git dir, if this is its repository; else NULL */
};

/* Adds a repository with its submodules and worktrees, and seals what they name. */
int scan_add_repo(struct scan *scan, const struct repo_location *location, struct error *err);

/* The folder that core.worktree names in a git dir's settings, or NULL. */
const char *scan_find_work_tree(struct scan *scan, const struct git_settings *settings,
				const char *git_dir);

/* scan_reftable.c: adds the tables of the git dir `name`, with no reflog but the stash's. */
int scan_add_reftable(struct scan *scan, struct git_repo *repo, const char *name,
		      struct error *err);

/* Takes the logs out of one table, in place. False if it is no table of a known version. */
bool reftable_cut_logs(struct bytes *table);

/* scan_index.c: makes git take the tracked files that the jail does not see as unchanged. */
int scan_mark_hidden_files(struct scan *scan, struct error *err);

/* Lines for an ignore file that name the hidden paths of the task dir's work tree. */
const char *scan_ignore_hidden_files(const struct scan *scan);

/* scan_user.c: makes `jail_config` and the files that it names, once `settings` is known. */
void scan_pass_on_user_config(struct scan *scan);
