#include "git/patch.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"

#define SCRATCH "patch"
#define CANNOT_WRITE "cannot write in the box's state folder"

#define CONFIG                                                               \
	"[fastimport]\nunpackLimit = 0\n[core]\nbare = true\nfsync = none\n" \
	"protectNTFS = false\ncompression = 1\n"
#define CONFIG_SHA256 CONFIG "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"

int git_patch_begin(struct git_patch *patch, struct pool *pool, const struct git_program *git,
		    int parent_fd, bool is_sha256, struct error *err)
{
	*patch = (struct git_patch){ .pool = pool,
				     .git = git,
				     .is_sha256 = is_sha256,
				     .parent_fd = parent_fd,
				     .dir_fd = -1 };
	if (remove_tree(parent_fd, SCRATCH) == 0 && mkdirat(parent_fd, SCRATCH, 0700) == 0)
		patch->dir_fd = path_open_exact(parent_fd, SCRATCH, O_PATH | O_DIRECTORY);
	const int fd = patch->dir_fd;
	if (fd >= 0 && mkdirat(fd, "objects", 0700) == 0 && mkdirat(fd, "refs", 0700) == 0)
		patch->stream =
			fdopen(path_open_exact(fd, "stream", O_RDWR | O_CREAT | O_EXCL), "w+");
	if (!patch->stream)
		return error_set(err, errno, CANNOT_WRITE);
	if (file_replace(pool, fd, "config", text_bytes(is_sha256 ? CONFIG_SHA256 : CONFIG), err) <
	    0)
		return -1;
	return file_replace(pool, fd, "HEAD", text_bytes("ref: refs/heads/none\n"), err);
}

static const char *quote_path(struct pool *pool, const char *path)
{
	char *const quoted = pool_alloc(pool, strlen(path) * 4 + 1);
	for (char *out = quoted; *path; path++)
		out += snprintf(out, sizeof("\\000"), "\\%03o", (unsigned char)*path);
	return quoted;
}

void git_patch_add(struct git_patch *patch, unsigned pair, bool is_after, const char *path,
		   mode_t mode, struct bytes content)
{
	struct pool *const pool = patch->pool;
	const char *entry;
	if (S_ISDIR(mode)) {
		/* To git apply, a submodule that is not checked out is an empty folder. */
		entry = pool_printf(pool, "160000 %0*d", patch->is_sha256 ? 64 : 40, 1);
	} else {
		fprintf(patch->stream, "blob\nmark :%zu\ndata %zu\n", ++patch->blobs, content.size);
		fwrite(content.data, 1, content.size, patch->stream);
		entry = pool_printf(pool, "%s :%zu",
				    S_ISLNK(mode)    ? "120000"
				    : mode & S_IXUSR ? "755"
						     : "644",
				    patch->blobs);
	}
	VECTOR_PUSH(pool, &patch->files[pair][is_after],
		    pool_printf(pool, "M %s \"%s\"", entry, quote_path(pool, path)));
}

static int run(const struct git_patch *patch, const char *const *words, int stdin_fd,
	       struct error *err)
{
	const struct git_command command = { .words = words,
					     .variables = WORDS("GIT_DIR=."),
					     .dir_fd = patch->dir_fd,
					     .stdin_fd = stdin_fd };
	return git_run(patch->git, &command, err);
}

int git_patch_import(struct git_patch *patch, struct error *err)
{
	for (unsigned tree = 0; tree < GIT_PATCH_PAIRS * 2; tree++) {
		fprintf(patch->stream, "commit refs/%u\ncommitter x <x> 0 +0000\ndata 0\n", tree);
		VECTOR_EACH(line, &patch->files[tree / 2][tree % 2])
			fprintf(patch->stream, "%s\n", *line);
	}
	if (fflush(patch->stream) != 0 || ferror(patch->stream) ||
	    fseek(patch->stream, 0, SEEK_SET) < 0)
		return error_set(err, errno, CANNOT_WRITE);
	AUTO_CLOSE int fd = run(patch, WORDS("fast-import", "--quiet"), fileno(patch->stream), err);
	return fd < 0 ? -1 : 0;
}

bool git_patch_is_empty(const struct git_patch *patch, unsigned pair)
{
	return !patch->files[pair][0].count && !patch->files[pair][1].count;
}

int git_patch_make(const struct git_patch *patch, unsigned pair, enum git_patch_form form,
		   bool finds_renames, struct error *err)
{
	static const char *const forms[][5] = {
		[GIT_PATCH_TEXT] = { "diff-tree", "--patch" },
		[GIT_PATCH_BINARY] = { "-c", "diff.default.binary=true", "diff-tree", "--binary" },
		/* So wide that no name is cut short. */
		[GIT_PATCH_STAT] = { "diff-tree", "--stat=40000", "--stat-graph-width=30" },
	};
	struct pool *const pool = patch->pool;
	const char *const *const trees = WORDS(finds_renames ? "--find-renames" : "--no-renames",
					       pool_printf(pool, "refs/%u", pair * 2),
					       pool_printf(pool, "refs/%u", pair * 2 + 1), "--");
	return run(patch, git_join_words(pool, forms[form], trees), 0, err);
}

void git_patch_end(struct git_patch *patch)
{
	if (patch->stream)
		fclose(patch->stream);
	fd_close(&patch->dir_fd);
	remove_tree(patch->parent_fd, SCRATCH);
}
