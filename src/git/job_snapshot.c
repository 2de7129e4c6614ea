/* Gives job_snapshot.bash what it needs, and reads its answer. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "git/job_steps.h"

/*
 * In the job's git dir, the one place that both sides can reach. The hooks are as deep as
 * .git/hooks, since many find the work tree by "../..".
 */
#define FRESH "sbxrun-commit"
#define FRESH_HOOKS "sbxrun-hooks"

enum {
	MAX_ANSWER_BYTES = 1 << 30
};

const char *gitjob_prefix(const struct git_job *job)
{
	const struct git_origin *const origin = &job->origin;
	return text_equal(origin->task_dir, origin->work_tree)
		       ? ""
		       : pool_printf(job->pool, "%s/",
				     origin->task_dir + strlen(origin->work_tree) +
					     (origin->work_tree[1] != '\0'));
}

/* Whether a part of the host's git dir holds settings or refs, and not work in progress. */
static bool is_for_commit(const struct git_job *job, const char *name)
{
	const char *const own = job->origin.own_dir;
	const bool is_own = text_starts(name, own);
	name += is_own ? strlen(own) : 0;
	const char *const top = pool_strndup(job->pool, name, strcspn(name, "/"));
	return text_has_word("HEAD config info refs packed-refs reftable shallow", top) ||
	       (is_own && text_has_word("config.worktree commondir gitdir", top));
}

struct gathering {
	const struct git_job *job;
	const char *dir; /* the job's git dir for the task dir */
	struct git_parts parts;
};

static int add_index(void *context, const struct gitio_item *item, struct error *err)
{
	struct gathering *const all = context;
	struct pool *const pool = all->job->pool;
	(void)err;
	if (text_equal(item->name, "index") || text_starts(item->name, "sharedindex."))
		VECTOR_PUSH(pool, &all->parts,
			    (struct git_part){ .name = pool_printf(pool, "%s%s",
								   all->job->origin.own_dir,
								   item->name),
					       .source = item->path });
	return text_equal(item->path, all->dir);
}

/* Adds those of `paths` that are in the task dir to `list`, from the top of the work tree. */
static void add_inner(const struct git_job *job, const struct strings *paths, struct strings *list)
{
	const char *const task = job->origin.task_dir;
	VECTOR_EACH(path, paths)
		if (path_within(*path, task) && !text_equal(*path, task))
			VECTOR_PUSH(job->pool, list,
				    pool_printf(job->pool, "%s%s", gitjob_prefix(job),
						*path + strlen(task) + 1));
}

static int write_lists(const struct git_job *job, const struct git_request *request, int git_fd,
		       struct error *err)
{
	struct pool *const pool = job->pool;
	struct strings hidden = { 0 }, hooks = { 0 }, changed = { 0 }, autoruns = { 0 };
	const char *const prefix = gitjob_prefix(job);
	add_inner(job, &job->origin.hidden, &hidden);
	add_inner(job, &job->origin.hook_folders, &hooks);
	VECTOR_EACH(path, &request->changed)
		VECTOR_PUSH(pool, &changed, pool_printf(pool, "%s%s", prefix, *path));
	VECTOR_EACH(path, &request->autoruns)
		VECTOR_PUSH(pool, &autoruns, pool_printf(pool, "%s%s", prefix, *path));
	const char *stale;
	if (gitjob_find_stale_hook(job, &stale, err) < 0 ||
	    gitio_write(git_fd, FRESH "/stale-hook", text_bytes(stale), err) < 0 ||
	    gitio_write(git_fd, FRESH "/autoruns", text_join(pool, &autoruns, "", '\0'), err) < 0 ||
	    gitio_write(git_fd, FRESH "/hidden", text_join(pool, &hidden, "", '\0'), err) < 0 ||
	    gitio_write(git_fd, FRESH "/hook-folders", text_join(pool, &hooks, "", '\0'), err) < 0)
		return -1;
	return gitio_write(git_fd, FRESH "/changed", text_join(pool, &changed, "", '\0'), err);
}

/*
 * A running jail knows the filters that there were when it started. Git would pass over a later one
 * in silence, and commit the plain text of a file that is to be encrypted.
 */
static const char *require_filters(const struct git_job *job)
{
	struct git_settings required = { 0 };
	VECTOR_EACH(setting, &job->origin.settings)
		if (text_equal(setting->section, "filter") && setting->value[0] &&
		    text_has_word("clean process", setting->key))
			VECTOR_PUSH(job->pool, &required,
				    (struct git_setting){ .section = "filter",
							  .subsection = setting->subsection,
							  .key = "required",
							  .value = "true" });
	return gitconfig_format(job->pool, &required);
}

/* The host's settings, refs and hooks as they are now, with the job's index. */
static int make_fresh(const struct git_job *job, int git_fd, struct error *err)
{
	struct pool *const pool = job->pool;
	struct git_parts hooks = { 0 };
	struct gathering all = { .job = job,
				 .dir = path_normalize(
					 pool, pool_printf(pool, "%s/" GITJOB_DIR "/%s",
							   job->state_dir, job->origin.own_dir)) };
	VECTOR_EACH(part, &job->origin.parts) {
		if (text_equal(part->name, "hooks"))
			VECTOR_PUSH(pool, &hooks,
				    (struct git_part){ .name = "", .source = part->source });
		else if (text_equal(part->name, "config") && part->text)
			VECTOR_PUSH(pool, &all.parts,
				    (struct git_part){ .name = part->name,
						       .text = pool_printf(pool, "%s%s", part->text,
									   require_filters(job)) });
		else if (is_for_commit(job, part->name))
			VECTOR_PUSH(pool, &all.parts, *part);
	}
	VECTOR_PUSH(pool, &all.parts,
		    (struct git_part){ .name = "started",
				       .source = path_join(pool, job->state_dir, NOTE_START) });
	VECTOR_PUSH(pool, &all.parts, (struct git_part){ .name = "info/" });
	VECTOR_PUSH(pool, &all.parts,
		    (struct git_part){ .name = pool_printf(pool, "%sinfo/", job->origin.own_dir) });
	/* Hiding the state folder from the job does not hide the job's own index. */
	struct git_job unhidden = *job;
	unhidden.origin.hidden = (struct strings){ 0 };
	VECTOR_EACH(path, &job->origin.hidden)
		if (!path_within(job->state_dir, *path))
			VECTOR_PUSH(pool, &unhidden.origin.hidden, *path);
	if (gitio_walk(&(struct gitio_walk){ pool, add_index, &all }, AT_FDCWD, all.dir, err) < 0 ||
	    gitjob_copy(job, &hooks, git_fd, FRESH_HOOKS, err) < 0 ||
	    gitjob_copy(&unhidden, &all.parts, git_fd, FRESH, err) < 0)
		return -1;
	AUTO_CLOSE int fd = path_open_exact(git_fd, FRESH, O_PATH | O_DIRECTORY);
	if (fd < 0 || symlinkat("../objects", fd, "objects") < 0)
		return error_set(err, errno, "cannot write in the box's git dir");
	return 0;
}

/* The hooks that a commit on the host would run, with a space after each. */
static const char *list_hooks(const struct git_job *job)
{
	const char *list = "";
	for (const char *const *name = WORDS("pre-commit", "prepare-commit-msg", "commit-msg");
	     *name; name++)
		if (access(path_join(job->pool, job->origin.hooks_dir, *name), X_OK) == 0)
			list = pool_printf(job->pool, "%s%s ", list, *name);
	return list;
}

static struct strings make_words(const struct git_job *job, const struct git_request *request,
				 const struct git_snapshot *snapshot)
{
	static const char *const scopes[] = {
		[GIT_SCOPE_NONE] = "none", [GIT_SCOPE_CHANGED] = "changed", [GIT_SCOPE_ALL] = "all"
	};
	struct pool *const pool = job->pool;
	const struct git_origin *const origin = &job->origin;
	struct strings words = { 0 };
	const char *const *word =
		WORDS(job_snapshot_script, job->git.path, origin->work_tree_in_jail,
		      gitjob_prefix(job), origin->common_dir_in_jail, origin->own_dir,
		      scopes[request->scope], job->name, request->message ? request->message : "",
		      snapshot->first, snapshot->last, snapshot->last_head, list_hooks(job));
	for (; *word; word++)
		VECTOR_PUSH(pool, &words, *word);
	for (const char *const *role = WORDS("AUTHOR", "COMMITTER"); *role; role++) {
		struct error unknown;
		const char *const identity = gitjob_ask_user(
			job, WORDS("var", pool_printf(pool, "GIT_%s_IDENT", *role)), &unknown);
		gitjob_add_identity(pool, *role, identity ? identity : "", &words);
	}
	VECTOR_PUSH(pool, &words, NULL);
	return words;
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
					   .words = make_words(job, request, snapshot).items,
					   .fds = { answer_fd, pack_fd } };
	const bool has_run = pack_fd >= 0 && make_fresh(job, git_fd, err) == 0 &&
			     write_lists(job, request, git_fd, err) == 0 &&
			     gitjob_run_script(job, script, err) == 0;
	remove_tree(git_fd, FRESH);
	remove_tree(git_fd, FRESH_HOOKS);
	if (!has_run || read_answer(job, request, answer_fd, snapshot, err) < 0)
		return -1;
	lseek(pack_fd, 0, SEEK_SET);
	return fd_take(&pack_fd);
}
