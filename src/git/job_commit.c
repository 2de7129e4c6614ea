/* gitjob_commit(): has a job's work committed in its jail, and brings that to the host's branch. */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "git/job_steps.h"
#include "git/lfs.h"

/*
 * The git dir in which the commit is made, and its hooks. They are in the job's git dir, which both
 * sides can reach. The hooks are as deep as .git/hooks, since many find the work tree by "../..".
 */
#define FRESH "sbxrun-commit"
#define FRESH_HOOKS "sbxrun-hooks"

/* Where the jail that checks a pack keeps it. */
#define INTAKE "git-intake"

enum {
	MAX_NOTE_BYTES = 4096,
	MAX_ANSWER_BYTES = 1 << 30,
};

/* The last commit that went to the branch. */
struct saved {
	const char *commit;
	const char *head;     /* the job's HEAD at the time */
	const char *previous; /* the commit before it, until the branch is known to have moved */
	const char *foreign;  /* what the branch last held that the job had not put there */
};

struct committing {
	const struct git_job *job;
	const struct git_request *request;
	struct pool *pool;
	const char *prefix; /* the task dir from the top of the work tree: empty, or with a slash */
	const char *branch, *tip;
	const char *first; /* HEAD when the job began */
	struct saved saved;
	int git_fd; /* the job's git dir */

	/* What git in the job's jail has answered, which is hostile input. */
	const char *head, *commit;
	struct strings fetched; /* commits that the job did not make, such as a remote's */
	size_t ignored, others; /* how many written files were left out */
};

static bool is_in_history(const struct committing *work, const char *id, const char *of)
{
	return !id[0] ||
	       (of[0] && gitjob_run_host(work->job, WORDS("merge-base", "--is-ancestor", id, of),
					 NULL, ERROR_IGNORED) == 0);
}

/* Whether a part of the host's git dir holds settings or refs, and not work in progress. */
static bool is_for_commit(const struct git_job *job, const char *name)
{
	const char *const own = job->host.own_dir;
	const bool is_own = text_starts(name, own);
	name += is_own ? strlen(own) : 0;
	const char *const top = pool_strndup(job->pool, name, strcspn(name, "/"));
	return text_has_word("HEAD config info refs packed-refs reftable shallow", top) ||
	       (is_own && text_has_word("config.worktree commondir gitdir", top));
}

static void add_copy(struct pool *pool, struct git_parts *parts, const char *name,
		     const char *source)
{
	VECTOR_PUSH(pool, parts, (struct git_part){ .name = name, .source = source });
}

/* Those of `paths` that are below the task dir, from there. */
static struct strings from_task_dir(const struct git_job *job, struct strings paths)
{
	const char *const task_dir = job->host.reach.task_dir;
	struct strings inner = { 0 };
	VECTOR_EACH(path, &paths)
		if (path_within(*path, task_dir) && !text_equal(*path, task_dir))
			VECTOR_PUSH(job->pool, &inner, *path + strlen(task_dir) + 1);
	return inner;
}

/* Adds a file for the script that lists `paths`, from the top of the work tree. */
static void add_list(const struct committing *work, struct git_parts *parts, const char *name,
		     struct strings paths)
{
	const struct bytes list = text_join(work->pool, &paths, work->prefix, '\0');
	VECTOR_PUSH(work->pool, parts, (struct git_part){ .name = name, .content = list });
}

/* The job's index, and the files that the script reads beside those of a git dir. */
static int add_inputs(const struct committing *work, struct git_parts *parts, struct error *err)
{
	const struct git_job *const job = work->job;
	struct pool *const pool = work->pool;
	const char *const own_dir = job->host.own_dir, *stale;
	const char *const dir = pool_printf(pool, "%s/" GITJOB_DIR "/%s", job->state_dir, own_dir);
	struct git_names names;
	if (gitjob_find_stale_hook(job, &stale, err) < 0 ||
	    gitfile_list(pool, dir, &names, err) < 0)
		return -1;
	VECTOR_EACH(item, &names)
		if (text_equal(item->name, "index") || text_starts(item->name, "sharedindex."))
			add_copy(pool, parts, pool_printf(pool, "%s%s", own_dir, item->name),
				 path_join(pool, dir, item->name));
	add_copy(pool, parts, "started", path_join(pool, job->state_dir, NOTE_START));
	gitjob_add_text(pool, parts, "stale-hook", stale);
	add_list(work, parts, "changed", work->request->changed);
	add_list(work, parts, "autoruns", work->request->autoruns);
	add_list(work, parts, "hidden", from_task_dir(job, job->host.reach.hidden));
	add_list(work, parts, "hook-folders",
		 from_task_dir(job, gitjob_hook_folders(pool, &job->host)));
	return 0;
}

/*
 * A running jail knows the filters that there were when it started. Git would pass over a later one
 * in silence, and commit the plain text of a file that is to be encrypted.
 */
static const char *require_filters(const struct git_job *job)
{
	struct git_settings required = { 0 };
	VECTOR_EACH(setting, &job->host.settings)
		if (text_equal(setting->section, "filter") && setting->value[0] &&
		    text_has_word("clean process", setting->key))
			gitconfig_add(job->pool, &required, "filter", setting->subsection,
				      "required", "true");
	return gitconfig_format(job->pool, &required);
}

/* The host's settings, refs and hooks as they are now, with the job's index. */
static int make_fresh(const struct committing *work, struct error *err)
{
	const struct git_job *const job = work->job;
	struct pool *const pool = work->pool;
	const struct git_parts all = gitjob_list_parts(job);
	struct git_parts hooks = { 0 }, parts = { 0 };
	VECTOR_EACH(part, &all) {
		if (text_equal(part->name, "config"))
			part->content = text_bytes(pool_printf(pool, "%s%s", part->content.data,
							       require_filters(job)));
		if (text_equal(part->name, "hooks"))
			add_copy(pool, &hooks, "", part->source);
		else if (is_for_commit(job, part->name))
			VECTOR_PUSH(pool, &parts, *part);
	}
	add_copy(pool, &parts, "info/", NULL);
	add_copy(pool, &parts, pool_printf(pool, "%sinfo/", job->host.own_dir), NULL);
	if (add_inputs(work, &parts, err) < 0 ||
	    gitjob_copy(job, &hooks, work->git_fd, FRESH_HOOKS, err) < 0 ||
	    gitjob_copy(job, &parts, work->git_fd, FRESH, err) < 0)
		return -1;
	AUTO_CLOSE int fd = path_open_exact(work->git_fd, FRESH, O_PATH | O_DIRECTORY);
	if (fd < 0 || symlinkat("../objects", fd, "objects") < 0)
		return error_set(err, errno, "cannot write in the box's git dir");
	return 0;
}

/* The hooks that a commit on the host would run, with a space after each. */
static const char *list_hooks(const struct git_job *job)
{
	const char *const dir = gitjob_hooks_dir(job->pool, &job->host), *list = "";
	for (const char *const *name = WORDS("pre-commit", "prepare-commit-msg", "commit-msg");
	     *name; name++)
		if (access(path_join(job->pool, dir, *name), X_OK) == 0)
			list = pool_printf(job->pool, "%s%s ", list, *name);
	return list;
}

static const char *const *ask_identity(const struct git_job *job, const char *role)
{
	const char *const identity = gitjob_ask_user(
		job, WORDS("var", pool_printf(job->pool, "GIT_%s_IDENT", role)), ERROR_IGNORED);
	return identity ? gitjob_identity(job->pool, role, identity) : NULL;
}

/* job_snapshot.bash and its arguments. */
static const char *const *make_words(const struct committing *work)
{
	static const char *const scopes[] = {
		[GIT_SCOPE_NONE] = "none", [GIT_SCOPE_CHANGED] = "changed", [GIT_SCOPE_ALL] = "all"
	};
	struct pool *const pool = work->pool;
	const struct git_job *const job = work->job;
	const struct git_summary *const host = &job->host;
	const char *const message = work->request->message, *const last = work->saved.commit;
	const char *const *words = WORDS(
		job_snapshot_script, job->git.path, git_path_in_jail(pool, host, host->work_tree),
		work->prefix, git_path_in_jail(pool, host, host->common_dir), host->own_dir,
		scopes[work->request->scope], job->name, message ? message : "", work->first,
		is_in_history(work, last, work->tip) ? last : "", work->saved.head,
		list_hooks(job));
	words = git_join_words(pool, words, ask_identity(job, "AUTHOR"));
	return git_join_words(pool, words, ask_identity(job, "COMMITTER"));
}

/* Counts a written file that the commit lacks. `records` is the script's answer, sorted. */
static void count_if_left_out(struct committing *work, const struct strings *records,
			      const char *file)
{
	struct pool *const pool = work->pool;
	if (text_is_in_sorted(records, pool_printf(pool, "H %s%s", work->prefix, file)) &&
	    !text_is_in_sorted(records, pool_printf(pool, "U %s%s", work->prefix, file)))
		return;
	/* A whole folder that is ignored is listed once, with a slash. */
	char *const record = pool_printf(pool, "? %s%s", work->prefix, file);
	bool is_ignored = text_is_in_sorted(records, record);
	for (char *slash; !is_ignored && (slash = strrchr(record, '/')); *slash = '\0') {
		slash[1] = '\0';
		is_ignored = text_is_in_sorted(records, record);
	}
	*(is_ignored ? &work->ignored : &work->others) += 1;
}

/* Each record is a letter, a space, a text and a NUL. The script's end lists the letters. */
static int read_answer(struct committing *work, int fd, struct error *err)
{
	struct bytes answer;
	lseek(fd, 0, SEEK_SET);
	if (file_read_fd(work->pool, fd, "git's answer", MAX_ANSWER_BYTES, &answer, err) < 0)
		return -1;
	struct strings records = { 0 };
	for (const char *next = answer.data; next < answer.data + answer.size && next[0] && next[1];
	     next += strlen(next) + 1) {
		const char *const text = next + 2;
		if (!strchr("@=<", next[0]))
			VECTOR_PUSH(work->pool, &records, next);
		else if (text[0] && !gitjob_is_id(text))
			break;
		else if (next[0] == '@')
			work->head = text;
		else if (next[0] == '=')
			work->commit = text;
		else if (text[0])
			VECTOR_PUSH(work->pool, &work->fetched, text);
	}
	if (!work->head || !work->commit)
		return error_set(err, 0, "git in the box did not answer with a commit");
	VECTOR_SORT(&records, text_compare);
	VECTOR_EACH(file, &work->request->written)
		count_if_left_out(work, &records, *file);
	return 0;
}

/* Has git in the job's jail commit the work, and write a pack of what the host lacks. */
static int commit_in_jail(struct committing *work, int pack_fd, struct error *err)
{
	AUTO_CLOSE int answer_fd = gitjob_open_temp(work->job, err);
	const struct git_script script = { .jail = GIT_JAIL_JOB,
					   .words = make_words(work),
					   .fds = { answer_fd, pack_fd } };
	const bool has_run = answer_fd >= 0 && make_fresh(work, err) == 0 &&
			     gitjob_run_script(work->job, script, err) == 0;
	remove_tree(work->git_fd, FRESH);
	remove_tree(work->git_fd, FRESH_HOOKS);
	lseek(pack_fd, 0, SEEK_SET);
	return has_run ? read_answer(work, answer_fd, err) : -1;
}

static int read_notes(struct committing *work, struct error *err)
{
	const struct git_job *const job = work->job;
	struct saved *const saved = &work->saved;
	const char **const fields[] = { &saved->commit, &saved->head, &saved->previous,
					&saved->foreign };
	struct git_lines start;
	struct bytes text;
	const int found =
		gitfile_read(job->pool, job->state_fd, NOTE_SAVED, MAX_NOTE_BYTES, &text, err);
	if (found < 0 || gitjob_read_note(job, NOTE_START, &start, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *const id = found ? strsep(&text.data, "\n") : "";
		if (!id || !text.data || (id[0] && !gitjob_is_id(id)))
			return error_set(err, 0, "%s/" NOTE_SAVED " is damaged", job->state_dir);
		*fields[i] = id;
	}
	VECTOR_EACH(line, &start)
		if (text_equal(line->name, NOTE_FIRST_HEAD))
			work->first = line->id;
	return 0;
}

static int write_saved(const struct git_job *job, const struct saved *saved, struct error *err)
{
	const char *const text = pool_printf(job->pool, "%s\n%s\n%s\n%s\n", saved->commit,
					     saved->head, saved->previous, saved->foreign);
	return file_replace(job->pool, job->state_fd, NOTE_SAVED, text_bytes(text), err);
}

/* Sets the tip. Fails if the branch cannot be moved, such as while it is checked out. */
static int read_branch(struct committing *work, struct error *err)
{
	struct pool *const pool = work->pool;
	const char *const name = pool_printf(pool, "refs/heads/%s", work->branch);
	struct bytes list;
	if (gitjob_run_host(work->job, WORDS("check-ref-format", name), NULL, err) < 0)
		return error_set(err, 0, "git does not allow the branch name %s", work->branch);
	if (gitjob_run_host(work->job,
			    WORDS("for-each-ref",
				  "--format=%(refname) %(objectname) %(symref) %(worktreepath)",
				  "refs/heads/sbx"),
			    &list, err) < 0)
		return -1;
	work->tip = "";
	for (char *rest; (rest = strsep(&list.data, "\n"));) {
		const char *const ref = strsep(&rest, " "), *const id = strsep(&rest, " ");
		const char *const target = strsep(&rest, " ");
		if (!rest || (!path_within(ref, name) && !path_within(name, ref)))
			continue;
		if (!text_equal(ref, name) || target[0])
			return error_set(
				err, 0,
				"the ref %s is in the way of the branch %s; rename or delete it",
				text_escape(pool, ref), work->branch);
		if (rest[0])
			return error_set(
				err, 0,
				"%s is checked out in %s; switch to another branch there first",
				work->branch, text_escape(pool, rest));
		work->tip = id;
	}
	return 0;
}

/* The host's git gets only a pack that git has made anew, from objects that passed its checks. */
static int take_objects(const struct committing *work, int pack_fd, struct error *err)
{
	const struct git_job *const job = work->job;
	AUTO_CLOSE int checked_fd = gitjob_open_temp(job, err);
	if (checked_fd < 0 ||
	    gitjob_copy(job, &(struct git_parts){ 0 }, job->state_fd, INTAKE, err) < 0)
		return -1;
	const char *const *const words =
		WORDS(job_check_script, GITJOB_FOLDER, work->commit, work->prefix);
	const struct git_script script = { GIT_JAIL_HOST, words, { pack_fd, checked_fd }, INTAKE };
	const int result = gitjob_run_script(job, script, err);
	remove_tree(job->state_fd, INTAKE);
	if (result < 0)
		return error_prefix(err, "the box's commits were not taken");
	if (lseek(checked_fd, 0, SEEK_END) == 0)
		return 0;
	lseek(checked_fd, 0, SEEK_SET);
	const struct git_command take = { .words = WORDS("index-pack", "--stdin"),
					  .stdin_fd = checked_fd };
	return gitjob_run_command(job, take, NULL, err);
}

static int move_branch(struct committing *work, struct error *err)
{
	const struct git_job *const job = work->job;
	const char *const tip = work->tip, *const commit = work->commit;
	const bool is_own = tip[0] && (text_equal(tip, work->saved.commit) ||
				       text_equal(tip, work->saved.previous));
	struct saved next = { commit, work->head, is_own ? tip : "",
			      is_own ? work->saved.foreign : tip };
	if (!is_in_history(work, next.foreign, commit))
		return error_set(
			err, 0,
			"%s has commits that this box did not put there; run `git merge %s` "
			"in the box, or rename the branch with `git branch -m`",
			work->branch, next.foreign);

	/*
	 * The note comes first, so that the branch is known as the job's own even after a crash.
	 * Unlike update-ref, git branch leaves alone one that is being rebased or bisected.
	 */
	if (write_saved(job, &next, err) < 0 ||
	    gitjob_run_host(job, WORDS("branch", "--force", "--no-track", work->branch, commit),
			    NULL, err) < 0)
		return -1;
	next.previous = "";
	printf("%s is now at %.12s\n", work->branch, commit);
	if (!is_in_history(work, tip, commit))
		printf("it replaces %.12s, which the box's HEAD has moved away from\n", tip);
	return write_saved(job, &next, err);
}

/* Returns 1 if the branch has the job's work afterwards, or 0 if there is none. */
static int deliver(struct committing *work, int pack_fd, struct error *err)
{
	const struct git_job *const job = work->job;
	const char *const lfs = gitconfig_get(&job->host.settings, "lfs", NULL, "storage");
	if (!work->commit[0] || (!work->tip[0] && text_equal(work->commit, work->first))) {
		printf("nothing to commit\n");
		return 0;
	}
	/* The branch is read again, since hooks and signing take their time. */
	if (take_objects(work, pack_fd, err) < 0 ||
	    lfs_import(work->pool, work->git_fd, job->host.common_dir, lfs, err) < 0 ||
	    gitjob_sign(job, &work->commit, &work->fetched, err) < 0 || read_branch(work, err) < 0)
		return -1;

	/* The branch may be ahead because others have built on it, or because the job went back. */
	if (text_equal(work->tip, work->saved.commit)
		    ? !text_equal(work->tip, work->commit)
		    : !is_in_history(work, work->commit, work->tip))
		return move_branch(work, err) < 0 ? -1 : 1;
	printf("nothing to commit: %s has all of it\n", work->branch);
	return 1;
}

static int ask_for_merge(const struct committing *work, const char *files, struct bytes *command,
			 struct error *err)
{
	const char *const *const words =
		WORDS(job_advice_script, work->job->name, work->prefix, files);
	const struct git_script script = { .jail = GIT_JAIL_HOST, .words = words };
	return gitjob_read_script(work->job, script, command, err);
}

static void advise_merge(const struct committing *work)
{
	const struct git_request *const request = work->request;
	const char *const files = request->changed.count	    ? "held"
				  : request->scope == GIT_SCOPE_ALL ? "written"
								    : "";
	struct bytes command;
	struct error err;
	if (is_in_history(work, work->branch, "HEAD"))
		return;
	int result = ask_for_merge(work, files, &command, &err);
	/* Then both sides have edited a file, and git has to merge the edits. */
	if (result == 0 && text_starts(command.data, "sbxrun box apply") &&
	    !request->can_apply(work->job->context))
		result = ask_for_merge(work, "", &command, &err);
	if (result == 0)
		printf("to merge it: %s\n", text_escape(work->pool, command.data));
	else
		printf("cannot tell how to merge it: %s\n", err.text);
}

static void say_what_is_left(const struct committing *work)
{
	const size_t ignored = work->ignored, others = work->others;
	struct strings unsaved = { 0 };
	struct error doubt;
	if (work->request->scope == GIT_SCOPE_NONE)
		printf("left out: anything uncommitted, since fs.task is temp\n");
	if (ignored)
		printf("left out: %zu changed path%s that git ignores\n", ignored,
		       ignored == 1 ? "" : "s");
	if (others)
		printf("left out: %zu changed path%s that git does not record (hidden, special, "
		       "marked as unchanged, unstaged by a hook, or in a submodule or a git dir)\n",
		       others, others == 1 ? "" : "s");
	if (gitjob_list_unsaved(work->job, &unsaved, &doubt) < 0)
		printf("cannot tell what is only in the box: %s\n", doubt.text);
	VECTOR_EACH(phrase, &unsaved)
		printf("still only in the box: %s\n", *phrase);
}

int gitjob_commit(const struct git_job *job, const struct git_request *request,
		  const char **complete, struct error *err)
{
	const char *const task_dir = job->host.reach.task_dir, *const top = job->host.work_tree;
	AUTO_CLOSE int git_fd = path_open_exact(job->state_fd, GITJOB_DIR, O_PATH | O_DIRECTORY);
	if (git_fd < 0)
		return error_set(err, errno, "cannot open %s/" GITJOB_DIR, job->state_dir);
	struct committing work = { .job = job,
				   .request = request,
				   .pool = job->pool,
				   .prefix = "",
				   .first = "",
				   .git_fd = git_fd };
	work.branch = pool_printf(job->pool, "sbx/%s", job->name);
	if (read_branch(&work, err) < 0 || read_notes(&work, err) < 0)
		return -1;
	if (!text_equal(task_dir, top))
		work.prefix =
			pool_printf(job->pool, "%s/", task_dir + strlen(top) + (top[1] != '\0'));

	AUTO_CLOSE int pack_fd = gitjob_open_temp(job, err);
	if (pack_fd < 0 || commit_in_jail(&work, pack_fd, err) < 0)
		return -1;
	const int has_work = deliver(&work, pack_fd, err);
	if (has_work < 0)
		return -1;
	say_what_is_left(&work);
	if (has_work)
		advise_merge(&work);
	*complete = work.ignored || work.others ? NULL : work.commit;
	return 0;
}
