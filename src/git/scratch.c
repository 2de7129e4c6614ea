#include "git/scratch.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "git/cache.h"

enum {
	MAX_FILE_BYTES = 1 << 30,
	MAX_SECONDS = 60,
};

int gitscratch_write(const struct git_scratch *scratch, const char *name, struct bytes content,
		     struct error *err)
{
	const char *const path = path_join(scratch->pool, scratch->dir, name);
	AUTO_CLOSE int fd = path_make_parents(AT_FDCWD, path, 0700) < 0
				    ? -1
				    : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || file_write_all(fd, content.data, content.size) < 0)
		return error_set(err, errno, "cannot write %s", path);
	return 0;
}

int gitscratch_read(const struct git_scratch *scratch, const char *name, struct bytes *content,
		    struct error *err)
{
	return file_read_regular(scratch->pool, AT_FDCWD,
				 path_join(scratch->pool, scratch->dir, name), MAX_FILE_BYTES,
				 content, err);
}

int gitscratch_make(struct git_scratch *scratch, const char *object_format, const char *ref_format,
		    struct error *err)
{
	struct pool *const pool = scratch->pool;
	const char *const cache = gitcache_make_dir(pool);
	if (!cache)
		return error_set(err, 0,
				 "sbxrun cannot write its state folder; set XDG_STATE_HOME");
	scratch->dir = mkdtemp(pool_printf(pool, "%s/scratch-XXXXXX", cache));
	if (!scratch->dir)
		return error_set(err, errno, "cannot make a folder in %s", cache);

	struct git_setting settings[] = {
		{ .section = "core", .key = "repositoryformatversion", .value = "1" },
		{ .section = "core", .key = "splitindex", .value = "false" },
		{ .section = "core", .key = "fsync", .value = "none" },
		{ .section = "extensions",
		  .key = "objectformat",
		  .value = object_format ? object_format : "sha1" },
		{ .section = "extensions", .key = "refstorage", .value = ref_format },
	};
	const struct git_settings config = { .items = settings,
					     .count = ARRAY_SIZE(settings) - (ref_format ? 0 : 1) };
	if (gitscratch_write(scratch, "config", text_bytes(gitconfig_format(pool, &config)), err) <
		    0 ||
	    gitscratch_write(scratch, "HEAD", text_bytes("ref: refs/heads/none\n"), err) < 0)
		return -1;
	if (path_make_parents(AT_FDCWD, path_join(pool, scratch->dir, "refs/"), 0700) < 0 ||
	    mkdir(path_join(pool, scratch->dir, "tree"), 0700) < 0)
		return error_set(err, errno, "cannot make a folder in %s", scratch->dir);
	return 0;
}

int gitscratch_run(const struct git_scratch *scratch, struct git_command command, struct bytes *out,
		   struct error *err)
{
	struct pool *const pool = scratch->pool;
	struct strings variables = { 0 };
	VECTOR_PUSH(pool, &variables, pool_printf(pool, "GIT_DIR=%s", scratch->dir));
	VECTOR_PUSH(pool, &variables, "GIT_WORK_TREE=.");
	VECTOR_PUSH(pool, &variables,
		    pool_printf(pool, "GIT_OBJECT_DIRECTORY=%s", scratch->objects));
	for (; command.variables && *command.variables; command.variables++)
		VECTOR_PUSH(pool, &variables, *command.variables);
	VECTOR_PUSH(pool, &variables, NULL);
	const struct git_command whole = { .words = command.words,
					   .variables = variables.items,
					   .dir = path_join(pool, scratch->dir, "tree"),
					   .stdin_fd = command.stdin_fd,
					   .max_seconds = MAX_SECONDS };
	return git_read(pool, &scratch->git, &whole, out, err);
}

void gitscratch_remove(struct git_scratch *scratch)
{
	if (scratch->dir)
		remove_tree(AT_FDCWD, scratch->dir);
	scratch->dir = NULL;
}
