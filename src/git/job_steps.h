/* What the files behind git/job.h share. An id is in hex, and empty where there is none. */
#pragma once

#include "git/files.h"
#include "git/job.h"

/* Notes in the state folder. The refs that the job began with: an "ID NAME" line for each. */
#define NOTE_START "git-start"
/* The name among them of the commit that the task dir was on. */
#define NOTE_FIRST_HEAD "first-head"
/* The last commit that went to the branch: the lines of job_commit.c's struct saved. */
#define NOTE_SAVED "git-saved"
/* An "ID SIGNED_ID" line for each commit that has been signed. */
#define NOTE_SIGNED "git-signed"

/* The files *.bash of this folder. */
extern const char job_snapshot_script[], job_check_script[], job_advice_script[], job_tips_script[];

/* job_copy.c */

/* What the job may see of the host's git dir, adapted to its jail. */
struct git_parts gitjob_list_parts(const struct git_job *job);

void gitjob_add_text(struct pool *pool, struct git_parts *parts, const char *name,
		     const char *text);

/*
 * Makes the folder `name` in `dir_fd`, all at once, for a jail to write. A part with no name is the
 * folder itself, and one whose name ends in a slash is an empty folder.
 */
int gitjob_copy(const struct git_job *job, const struct git_parts *parts, int dir_fd,
		const char *name, struct error *err);

/* Sets `path` to a hook, from the task dir, that the host has changed since the copy; or to "". */
int gitjob_find_stale_hook(const struct git_job *job, const char **path, struct error *err);

/* Adds the hooks that the job has changed since its work last went to the branch. */
int gitjob_list_edited_hooks(const struct git_job *job, struct strings *paths, struct error *err);

/* job_host.c */

struct git_line {
	const char *id, *name;
};

struct git_lines VECTOR(struct git_line);

bool gitjob_is_id(const char *text);

/* Takes "ID NAME" lines apart in place. Returns false if one is something else. */
bool gitjob_split_lines(struct pool *pool, char *text, struct git_lines *lines);

/* The same for a note. A missing one has no lines. */
int gitjob_read_note(const struct git_job *job, const char *name, struct git_lines *lines,
		     struct error *err);
int gitjob_write_note(const struct git_job *job, const char *name, const struct git_lines *lines,
		      struct error *err);

/*
 * git_read() in the task dir's git dir, or in `command.dir`: with no hook and no network, and as
 * the repository's owner if the caller is root.
 */
int gitjob_run_command(const struct git_job *job, struct git_command command, struct bytes *out,
		       struct error *err);

/* The same for a command that has only words. */
int gitjob_run_host(const struct git_job *job, const char *const *words, struct bytes *out,
		    struct error *err);

/* Runs git as the user would in the work tree. Returns the line that it printed, or NULL. */
const char *gitjob_ask_user(const struct git_job *job, const char *const *words, struct error *err);

/* A file with no name in the state folder, for what is too large for memory. */
int gitjob_open_temp(const struct git_job *job, struct error *err);

/*
 * Runs a script that must succeed; fds[2] is not used. What the job's jail says goes to stderr,
 * and what another says goes into the error.
 */
int gitjob_run_script(const struct git_job *job, struct git_script script, struct error *err);

/* The same in a jail apart from the job, with no input and with the output in `out`. */
int gitjob_read_script(const struct git_job *job, struct git_script script, struct bytes *out,
		       struct error *err);

/* job_sign.c */

/* The variables GIT_ROLE_NAME, _EMAIL and _DATE for "NAME <EMAIL> SECONDS ZONE"; or NULL. */
const char *const *gitjob_identity(struct pool *pool, const char *role, const char *identity);

/*
 * If the user's settings ask for it, signs each commit in the history of `*commit` that is neither
 * on a ref of the host's nor one of `fetched`, and sets `*commit` to the signed one.
 */
int gitjob_sign(const struct git_job *job, const char **commit, const struct strings *fetched,
		struct error *err);

/* What the commit `id` became, by the lines of NOTE_SIGNED; `id` itself if it is not there. */
const char *gitjob_find_signed(const struct git_lines *signed_ids, const char *id);
