#include "box/repository_snapshot.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/remove.h"
#include "base/text.h"
#include "box/repository_refs.h"
#include "box/script.h"

/* In the box's git dir, which is the one place that both sides can reach. */
#define INPUT "sbxrun-commit"

/* Not the box's config, but what the host's says about how files are stored, and by whom. */
static const char *make_config(struct pool *pool, const struct origin *origin)
{
	struct git_settings kept = { 0 };
	VECTOR_EACH(setting, &origin->config)
		if (text_equal(setting->section, "user") ||
		    (text_equal(setting->section, "core") &&
		     text_has_word("filemode symlinks ignorecase autocrlf eol", setting->key)))
			VECTOR_PUSH(pool, &kept, *setting);
	return pool_printf(
		pool,
		"[core]\nbare = false\nsafecrlf = false\ncommitGraph = false\n"
		"protectHFS = true\nfsync = none\n[fastimport]\nunpackLimit = 0\n"
		"[pack]\nthreads = 1\nwindowMemory = 32m\n[user]\nuseConfigOnly = true\n%s",
		gitconfig_format(pool, &kept));
}

/* The policy's hidden and protected paths, from the task dir. An empty one is all of it. */
static struct strings list_guarded(struct pool *pool, const struct origin *origin)
{
	const char *const task = origin->view.task_source;
	struct strings paths = { 0 };
	for (size_t i = 0; i < origin->layout.policy_guards; i++) {
		const char *const path = origin->view.guards.items[i].path;
		if (path_within(task, path))
			VECTOR_PUSH(pool, &paths, "");
		else if (path_within(path, task))
			VECTOR_PUSH(pool, &paths, path + strlen(task) + 1);
	}
	return paths;
}

static int write_input(struct pool *pool, const struct origin *origin, int git_fd, const char *name,
		       const struct snapshot_request *request, struct error *err)
{
	struct stat owner;
	AUTO_CLOSE int fd = mkdirat(git_fd, name, 0700) < 0
				    ? -1
				    : path_open_exact(git_fd, name, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || fstat(git_fd, &owner) < 0 ||
	    (owner.st_uid != geteuid() && fchown(fd, owner.st_uid, owner.st_gid) < 0))
		return error_set(err, errno, "cannot write in the box's git dir");

	const struct strings guarded = list_guarded(pool, origin);
	if (gitdir_write(fd, "config", text_bytes(make_config(pool, origin)), err) < 0 ||
	    gitdir_write(fd, "known", text_join(pool, &request->known, "", '\n'), err) < 0 ||
	    gitdir_write(fd, "changed", text_join(pool, &request->changed, "", '\0'), err) < 0)
		return -1;
	return gitdir_write(fd, "guarded", text_join(pool, &guarded, "", '\0'), err);
}

static int explain_failure(struct box *box, int log_fd, int status, struct error *err)
{
	char text[600];
	ssize_t length = pread(log_fd, text, sizeof(text) - 1, 0);
	while (length > 0 && text[length - 1] == '\n')
		length--;
	text[length < 0 ? 0 : length] = '\0';
	error_format(err, 0, "git failed in the box with status %d: %s", status,
		     text_escape(box->pool, text));
	return box->policy.exec.restricted ? error_fix(err, "exec.allow must let git run") : -1;
}

static int run_script(struct box *box, const struct origin *origin, const char *input,
		      const struct snapshot_request *request, const int fds[2], struct error *err)
{
	static const char *const scopes[] = {
		[SNAPSHOT_NONE] = "none", [SNAPSHOT_LISTED] = "listed", [SNAPSHOT_ALL] = "all"
	};
	struct pool *const pool = box->pool;
	const char *const common = gitbox_shown_at(pool, &origin->view, origin->layout.common_dir);
	const char *const words[] = { snapshot_script,
				      origin->view.task_target,
				      common,
				      path_join(pool, common, origin->own),
				      path_join(pool, common, input),
				      scopes[request->scope],
				      origin_object_format(origin),
				      request->message,
				      request->head,
				      request->first,
				      request->last,
				      request->parent,
				      NULL };
	const int status = box_run_script(box, words, fds[0], fds[1], err);
	return status > 0 ? explain_failure(box, fds[1], status, err) : status;
}

static int read_result(struct pool *pool, int fd, struct snapshot *snapshot, struct error *err)
{
	char text[128] = "";
	char *const end = pread(fd, text, sizeof(text) - 1, 0) > 0 ? strchr(text, '\n') : NULL;
	char *rest = text;
	const char *const commit = strsep(&rest, " ");
	if (!end || !rest || (commit[0] && !refs_is_id(commit)) ||
	    lseek(fd, end + 1 - text, SEEK_SET) < 0)
		return error_set(err, 0, "git in the box did not answer with a commit");
	snapshot->commit = pool_strdup(pool, commit);
	snapshot->ignored = strtoul(rest, &rest, 10);
	snapshot->others = strtoul(rest, NULL, 10);
	return 0;
}

int snapshot_make(struct box *box, const struct origin *origin, int git_fd, int work_fd,
		  const struct snapshot_request *request, struct snapshot *snapshot,
		  struct error *err)
{
	AUTO_CLOSE int pack_fd = path_open_exact(work_fd, "answer", O_RDWR | O_CREAT | O_EXCL);
	AUTO_CLOSE int log_fd = path_open_exact(work_fd, "errors", O_RDWR | O_CREAT | O_EXCL);
	if (pack_fd < 0 || log_fd < 0)
		return error_set(err, errno, "cannot write in %s", box->dir);

	/* If the jail has made the usual name impossible to clear, it cannot guess the next. */
	const char *const input =
		remove_tree(git_fd, INPUT) == 0
			? INPUT
			: pool_printf(box->pool, INPUT "-%ju", (uintmax_t)clock_now_us());
	int result = write_input(box->pool, origin, git_fd, input, request, err);
	if (result == 0)
		result = run_script(box, origin, input, request, (int[]){ pack_fd, log_fd }, err);
	remove_tree(git_fd, input);
	if (result < 0 || read_result(box->pool, pack_fd, snapshot, err) < 0)
		return -1;
	snapshot->pack_fd = fd_take(&pack_fd);
	return 0;
}
