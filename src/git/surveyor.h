/* What the files behind git_survey() share. */
#pragma once

#include "git/survey.h"

/* Configuration files with all that they include, read without git. */
struct git_config {
	struct git_settings all;       /* whatever the condition on an include */
	struct git_settings certain;   /* those that count under no condition */
	struct git_settings own;       /* those of the files themselves */
	struct strings files;	       /* absolute, there or not */
	struct strings optional_files; /* the same, for those named with ":(optional)" */
	bool has_conditions;
};

struct surveyor {
	struct pool *pool;
	const struct git_reach *reach;
	struct git_survey *out;
	unsigned files_read, accounts_asked;

	struct git_config user;		   /* the system's and the user's files */
	struct error user_error;	   /* its text is empty if they could be read */
	struct git_settings user_settings; /* those of them that count in the task dir */
	struct git_settings decided;	   /* git's own list for the task dir, if it was asked */
};

/* --- surveyor.c: look-ups that leave no gap --- */

bool surveyor_holds(const struct strings *dirs, const char *path);

/* Where the jail sees a host path. */
const char *surveyor_shown_at(const struct surveyor *surveyor, const char *path);

/* For an error that is passed over: unless it is about the path itself, the jail is refused. */
void surveyor_note_failure(struct surveyor *surveyor, const struct error *err);

/*
 * path_resolve() for a path that would be protected. One that is merely out of reach, as after a
 * jail's chmod, must not pass for missing.
 */
bool surveyor_resolve(struct surveyor *surveyor, const char *path, struct resolved *out);

/* Resolves the path that a one-line file holds after `prefix`. `named` is NULL if it holds none. */
bool surveyor_follow(struct surveyor *surveyor, const char *file, const char *prefix,
		     const char **named, struct resolved *out);

void surveyor_seal(struct surveyor *surveyor, const char *path, const char *refusal);

/* --- includes.c --- */

/* Adds a file to `config`. A missing one adds nothing. */
int includes_read(struct surveyor *surveyor, const char *path, const char *scope,
		  struct git_config *config, struct error *err);

/* A path in a setting as git reads it, from the folder `dir`. NULL after an error. */
const char *includes_expand(struct surveyor *surveyor, const char *dir, const char *value,
			    struct error *err);

/* --- programs.c: what git on the host reads or runs --- */

/* Seals a hook folder, and whatever its hooks are symlinks to. */
int programs_seal_hooks(struct surveyor *surveyor, const char *dir, struct error *err);

/* Seals a configuration's files. */
void programs_seal_files(struct surveyor *surveyor, const struct git_config *config);

/* Seals the hook folders and scripts that settings name for this work tree. */
int programs_seal(struct surveyor *surveyor, const struct git_settings *settings,
		  const char *work_tree, struct error *err);

/* Notes those that they name in any work tree, for the repositories that the jail will make. */
void programs_note_relative(struct surveyor *surveyor, const struct git_settings *settings);

/* --- standin.c --- */

struct standin_request {
	struct resolved dir;
	const char *work_tree; /* of the main git dir, or NULL if its settings have to say */
	const char *found_in;  /* the work tree that led here */
	const char *own_dir;   /* the task dir's git dir, if this is its repository; else NULL */
};

/* Adds a stand-in with its submodules and worktrees, and seals what they name. */
int standin_add(struct surveyor *surveyor, const struct standin_request *request,
		struct error *err);

/* The folder that a git dir's settings say it belongs to, or NULL. */
const char *standin_work_tree(struct surveyor *surveyor, const struct git_settings *settings,
			      const char *git_dir);

/* --- user.c and decide.c: the user's settings --- */

void user_read(struct surveyor *surveyor);

/*
 * Has git say which settings count in the task dir, if that hangs on a conditional include. Sets
 * `user_settings` and `decided`. Without an answer, such includes do not count.
 */
void user_decide(struct surveyor *surveyor, const char *git_dir, const struct git_config *local);

/* The settings in `decided` that have this scope. */
struct git_settings user_decided(struct surveyor *surveyor, const char *scope);

/* Makes `user_config` and `user_files`, once `settings` is known. */
void user_pass_on(struct surveyor *surveyor);

/* --- reftable.c and unseen.c: parts that are shown as cleaned copies --- */

/* Takes the logs out of one table, in place. False if it is no table of a known version. */
bool reftable_cut_logs(struct bytes *table);

/* Adds the tables of the git dir `name` without their reflogs, but for the stash's. */
int reftable_add(struct surveyor *surveyor, struct git_stand_in *stand_in, const char *name,
		 struct error *err);

/* Has git take the tracked files that the jail does not see as unchanged. */
int unseen_mark(struct surveyor *surveyor, struct git_stand_in *stand_in, struct error *err);

/* Lines for an ignore file that name the hidden paths of the task dir's work tree. */
const char *unseen_ignore_rules(const struct surveyor *surveyor);
