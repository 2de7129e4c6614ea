#include "git/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/remove.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/files.h"

enum {
	MAX_SECONDS = 60
};

int gitscratch_write(const struct git_scratch *scratch, const char *name, struct bytes content,
		     struct error *err)
{
	const char *const path = path_join(scratch->pool, scratch->dir, name);
	unlink(path);
	return gitfile_write(AT_FDCWD, path, content, err);
}

int gitscratch_make(struct git_scratch *scratch, struct error *err)
{
	struct pool *const pool = scratch->pool;
	const char *const cache = gitcache_make_dir(pool);
	struct resolved found;
	if (!cache || path_resolve(pool, cache, &found, err) < 0)
		return error_set(err, 0,
				 "sbxrun cannot write its state folder; set XDG_STATE_HOME");
	scratch->dir = mkdtemp(pool_printf(pool, "%s/scratch-XXXXXX", found.path));
	if (!scratch->dir)
		return error_set(err, errno, "cannot make a folder in %s", cache);
	for (const char *const *name = WORDS("refs", "reftable", "tree"); *name; name++)
		if (mkdir(path_join(pool, scratch->dir, *name), 0700) < 0)
			return error_set(err, errno, "cannot make a folder in %s", scratch->dir);

	const char *const config =
		pool_printf(pool,
			    "[core]\nrepositoryFormatVersion = 1\nsplitIndex = false\n"
			    "fsync = none\n[extensions]\nobjectFormat = %s\n%s",
			    scratch->is_sha256 ? "sha256" : "sha1",
			    scratch->is_reftable ? "refStorage = reftable\n" : "");
	if (gitscratch_write(scratch, "config", text_bytes(config), err) < 0)
		return -1;
	return gitscratch_write(scratch, "HEAD", text_bytes("ref: refs/heads/none\n"), err);
}

int gitscratch_run(const struct git_scratch *scratch, struct git_command command, struct bytes *out,
		   struct error *err)
{
	struct pool *const pool = scratch->pool;
	const char *const *const places =
		WORDS(pool_printf(pool, "GIT_DIR=%s", scratch->dir), "GIT_WORK_TREE=.",
		      pool_printf(pool, "GIT_OBJECT_DIRECTORY=%s", scratch->objects));
	command.variables = git_join_words(pool, places, command.variables);
	command.dir = path_join(pool, scratch->dir, "tree");
	command.max_seconds = MAX_SECONDS;
	return git_read(pool, &scratch->git, &command, out, err);
}

void gitscratch_remove(struct git_scratch *scratch)
{
	if (scratch->dir)
		remove_tree(AT_FDCWD, scratch->dir);
}
