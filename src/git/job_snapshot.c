/* Gives job_snapshot.bash what it needs, and reads its answer. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "git/job_steps.h"

/*
 * The git dir in which the commit is made, and its hooks. They are in the job's git dir, which both
 * sides can reach. The hooks are as deep as .git/hooks, since many find the work tree by "../..".
 */
#define FRESH "sbxrun-commit"
#define FRESH_HOOKS "sbxrun-hooks"

enum {
	MAX_ANSWER_BYTES = 1 << 30
};

const char *gitjob_prefix(const struct git_job *job)
{
	const char *const task_dir = job->host.reach.task_dir, *const top = job->host.work_tree;
	if (text_equal(task_dir, top))
		return "";
	return pool_printf(job->pool, "%s/", task_dir + strlen(top) + (top[1] != '\0'));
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

static int add_job_index(const struct git_job *job, struct git_parts *parts, struct error *err)
{
	struct pool *const pool = job->pool;
	const char *const own_dir = job->host.own_dir;
	const char *const dir = pool_printf(pool, "%s/" GITJOB_DIR "/%s", job->state_dir, own_dir);
	struct git_names names;
	if (gitfile_list(pool, dir, &names, err) < 0)
		return -1;
	VECTOR_EACH(item, &names)
		if (text_equal(item->name, "index") || text_starts(item->name, "sharedindex."))
			VECTOR_PUSH(pool, parts,
				    (struct git_part){
					    .name = pool_printf(pool, "%s%s", own_dir, item->name),
					    .source = path_join(pool, dir, item->name) });
	return 0;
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
static void add_list(const struct git_job *job, struct git_parts *parts, const char *name,
		     struct strings paths)
{
	gitjob_add_text(job->pool, parts, name,
			text_join(job->pool, &paths, gitjob_prefix(job), '\0'));
}

/* The files that the script reads, beside those of a git dir. */
static int add_inputs(const struct git_job *job, const struct git_request *request,
		      struct git_parts *parts, struct error *err)
{
	struct pool *const pool = job->pool;
	const char *stale;
	if (gitjob_find_stale_hook(job, &stale, err) < 0)
		return -1;
	gitjob_add_text(pool, parts, "stale-hook", text_bytes(stale));
	add_list(job, parts, "changed", request->changed);
	add_list(job, parts, "autoruns", request->autoruns);
	add_list(job, parts, "hidden", from_task_dir(job, job->host.reach.hidden));
	add_list(job, parts, "hook-folders",
		 from_task_dir(job, gitjob_hook_folders(pool, &job->host)));
	VECTOR_PUSH(pool, parts,
		    (struct git_part){ .name = "started",
				       .source = path_join(pool, job->state_dir, NOTE_START) });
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
static int make_fresh(const struct git_job *job, const struct git_request *request, int git_fd,
		      struct error *err)
{
	struct pool *const pool = job->pool;
	const struct git_parts all = gitjob_list_parts(job);
	struct git_parts hooks = { 0 }, parts = { 0 };
	VECTOR_EACH(part, &all) {
		if (text_equal(part->name, "config"))
			part->content = text_bytes(pool_printf(pool, "%s%s", part->content.data,
							       require_filters(job)));
		if (text_equal(part->name, "hooks"))
			VECTOR_PUSH(pool, &hooks,
				    (struct git_part){ .name = "", .source = part->source });
		else if (is_for_commit(job, part->name))
			VECTOR_PUSH(pool, &parts, *part);
	}
	VECTOR_PUSH(pool, &parts, (struct git_part){ .name = "info/" });
	VECTOR_PUSH(pool, &parts,
		    (struct git_part){ .name = pool_printf(pool, "%sinfo/", job->host.own_dir) });
	if (add_inputs(job, request, &parts, err) < 0 || add_job_index(job, &parts, err) < 0 ||
	    gitjob_copy(job, &hooks, git_fd, FRESH_HOOKS, err) < 0 ||
	    gitjob_copy(job, &parts, git_fd, FRESH, err) < 0)
		return -1;
	AUTO_CLOSE int fd = path_open_exact(git_fd, FRESH, O_PATH | O_DIRECTORY);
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
	struct error unknown;
	const char *const identity = gitjob_ask_user(
		job, WORDS("var", pool_printf(job->pool, "GIT_%s_IDENT", role)), &unknown);
	return identity ? gitjob_identity(job->pool, role, identity) : NULL;
}

static const char *const *make_words(const struct git_job *job, const struct git_request *request,
				     const struct git_snapshot *snapshot)
{
	static const char *const scopes[] = {
		[GIT_SCOPE_NONE] = "none", [GIT_SCOPE_CHANGED] = "changed", [GIT_SCOPE_ALL] = "all"
	};
	struct pool *const pool = job->pool;
	const struct git_summary *const host = &job->host;
	const char *const *const words = WORDS(
		job_snapshot_script, job->git.path, git_path_in_jail(pool, host, host->work_tree),
		gitjob_prefix(job), git_path_in_jail(pool, host, host->common_dir), host->own_dir,
		scopes[request->scope], job->name, request->message ? request->message : "",
		snapshot->first, snapshot->last, snapshot->last_head, list_hooks(job));
	const char *const *const author = ask_identity(job, "AUTHOR");
	return git_join_words(pool, words,
			      git_join_words(pool, author, ask_identity(job, "COMMITTER")));
}

static bool has(const struct strings *sorted, const char *text)
{
	return sorted->count &&
	       bsearch(&text, sorted->items, sorted->count, sizeof(text), text_compare);
}

static void count_left_out(const struct git_job *job, const struct strings *written,
			   struct strings *recorded, struct strings *unstaged,
			   struct strings *ignored, struct git_snapshot *snapshot)
{
	const char *const prefix = gitjob_prefix(job);
	VECTOR_SORT(recorded, text_compare);
	VECTOR_SORT(unstaged, text_compare);
	VECTOR_SORT(ignored, text_compare);
	VECTOR_EACH(file, written) {
		char *const path = pool_printf(job->pool, "%s%s", prefix, *file);
		if (has(recorded, path) && !has(unstaged, path))
			continue;
		/* A whole folder that is ignored is listed once, with a slash. */
		bool is_ignored = has(ignored, path);
		for (char *slash; !is_ignored && (slash = strrchr(path, '/')); *slash = '\0') {
			slash[1] = '\0';
			is_ignored = has(ignored, path);
		}
		*(is_ignored ? &snapshot->ignored : &snapshot->others) += 1;
	}
}

/* Each record is a letter, a space, a text and a NUL. The script's end lists the letters. */
static int read_answer(const struct git_job *job, const struct git_request *request, int fd,
		       struct git_snapshot *snapshot, struct error *err)
{
	struct pool *const pool = job->pool;
	struct strings recorded = { 0 }, unstaged = { 0 }, ignored = { 0 };
	struct bytes answer;
	lseek(fd, 0, SEEK_SET);
	if (file_read_fd(pool, fd, "git's answer", MAX_ANSWER_BYTES, &answer, err) < 0)
		return -1;
	for (const char *next = answer.data; next < answer.data + answer.size && next[0] && next[1];
	     next += strlen(next) + 1) {
		const char *const text = next + 2;
		if (strchr("@=<", next[0]) && text[0] && !gitjob_is_id(text))
			break;
		if (next[0] == '@')
			snapshot->head = text;
		else if (next[0] == '=')
			snapshot->commit = text;
		else if (next[0] == '<' && text[0])
			VECTOR_PUSH(pool, &snapshot->fetched, text);
		else if (next[0] == 'H')
			VECTOR_PUSH(pool, &recorded, text);
		else if (next[0] == 'U')
			VECTOR_PUSH(pool, &unstaged, text);
		else if (next[0] == '?')
			VECTOR_PUSH(pool, &ignored, text);
	}
	if (!snapshot->head || !snapshot->commit)
		return error_set(err, 0, "git in the box did not answer with a commit");
	count_left_out(job, &request->written, &recorded, &unstaged, &ignored, snapshot);
	return 0;
}

int gitjob_snapshot(const struct git_job *job, const struct git_request *request,
		    struct git_snapshot *snapshot, struct error *err)
{
	AUTO_CLOSE int git_fd = path_open_exact(job->state_fd, GITJOB_DIR, O_PATH | O_DIRECTORY);
	if (git_fd < 0)
		return error_set(err, errno, "cannot open %s/" GITJOB_DIR, job->state_dir);
	AUTO_CLOSE int answer_fd = gitjob_open_temp(job, err);
	AUTO_CLOSE int pack_fd = answer_fd < 0 ? -1 : gitjob_open_temp(job, err);
	const struct git_script script = { .jail = GIT_JAIL_JOB,
					   .words = make_words(job, request, snapshot),
					   .fds = { answer_fd, pack_fd } };
	const bool has_run = pack_fd >= 0 && make_fresh(job, request, git_fd, err) == 0 &&
			     gitjob_run_script(job, script, err) == 0;
	remove_tree(git_fd, FRESH);
	remove_tree(git_fd, FRESH_HOOKS);
	if (!has_run || read_answer(job, request, answer_fd, snapshot, err) < 0)
		return -1;
	lseek(pack_fd, 0, SEEK_SET);
	return fd_take(&pack_fd);
}
