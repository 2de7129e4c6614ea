#include "review/patch.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "review/hostgit.h"

#define SCRATCH "patch"

#define DRAFT PATCH_SHOWN ".new"
#define FILE_BYTES_MAX (PATCH_FILE_MIB_MAX << 20)

enum look {
	LOOK_PLAIN,
	LOOK_UNSAFE,
	LOOK_COUNT
};

struct patching {
	const struct trees *trees;
	const char *git;
	int git_fd;
	FILE *out;
	FILE *stream;			     /* for git fast-import */
	struct strings files[LOOK_COUNT][2]; /* the lines of each commit: before, and after */
	size_t marks, too_large;
};

/* The length of what can be shown as it is at `text`, or 0. */
static size_t safe_length(const char *text)
{
	if (*text == '\t' || *text == '\n' || (*text == '\r' && text[1] == '\n'))
		return 1;
	return text_printable_length(text);
}

static enum look look_of(struct bytes content)
{
	for (size_t at = 0, length; at < content.size; at += length)
		if (!(length = safe_length(content.data + at)))
			return LOOK_UNSAFE;
	return LOOK_PLAIN;
}

static const char *quote_path(struct pool *pool, const char *path)
{
	char *const quoted = pool_alloc(pool, strlen(path) * 4 + 1);
	for (char *out = quoted; *path; path++)
		out += snprintf(out, sizeof("\\000"), "\\%03o", (unsigned char)*path);
	return quoted;
}

static bool is_blob(const struct stat *info)
{
	return S_ISREG(info->st_mode) || S_ISLNK(info->st_mode);
}

static int add_change(struct patching *work, const struct change *change, struct error *err)
{
	const struct stat *const sides[] = { &change->old, &change->new };
	const int tops[] = { work->trees->host_fd, work->trees->upper_fd };
	struct pool *const pool = work->trees->pool;
	const char *lines[2] = { NULL };
	enum look look = LOOK_PLAIN;
	for (size_t i = 0; i < 2; i++) {
		AUTO_POOL struct pool scratch = { 0 };
		struct bytes content;
		const mode_t mode = sides[i]->st_mode;
		if (!is_blob(sides[i]))
			continue;
		if (trees_read(&scratch, tops[i], change->path, sides[i], &content, err) < 0)
			return -1;
		if (look_of(content) == LOOK_UNSAFE)
			look = LOOK_UNSAFE;
		fprintf(work->stream, "blob\nmark :%zu\ndata %zu\n", ++work->marks, content.size);
		fwrite(content.data, 1, content.size, work->stream);
		lines[i] = pool_printf(pool, "M %s :%zu \"%s\"",
				       S_ISLNK(mode)	? "120000"
				       : mode & S_IXUSR ? "755"
							: "644",
				       work->marks, quote_path(pool, change->path));
	}
	for (size_t i = 0; i < 2; i++)
		if (lines[i])
			VECTOR_PUSH(pool, &work->files[look][i], lines[i]);
	return 0;
}

/* A patch has no folders, and of a mode only whether it is a program's. */
static void print_notes(FILE *out, struct pool *pool, const struct change *change,
			const struct change *next)
{
	const char *const path = text_escape(pool, change->path);
	const mode_t old = change->old.st_mode, new = change->new.st_mode;
	const mode_t wanted = new &ACCESSPERMS, usual = wanted &S_IXUSR ? 0755 : 0644;
	const bool keeps_type = (old & S_IFMT) == (new &S_IFMT);
	if (change->is_conflict)
		fprintf(out, "# conflict, changed on the host too: %s\n", path);
	if (S_ISDIR(old) != S_ISDIR(new) && !(next && path_within(next->path, change->path)))
		fprintf(out, "# %s empty folder: %s\n", S_ISDIR(new) ? "new" : "removed", path);
	if (old && !S_ISDIR(old) && !is_blob(&change->old))
		fprintf(out, "# removed special file: %s\n", path);
	if (new && !S_ISLNK(new) && (keeps_type ? (old & ACCESSPERMS) != wanted : wanted != usual))
		fprintf(out, "# mode %03o: %s\n", wanted, path);
}

static int add_changes(struct patching *work, const struct changes *changes, struct error *err)
{
	struct pool *const pool = work->trees->pool;
	const char *git_dir = NULL;
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *const change = &changes->items[i];
		if (change->is_git) {
			if (!git_dir || !path_within(change->path, git_dir))
				fprintf(work->out, "# left out, as git data: %s\n",
					text_escape(pool, git_dir = change->path));
			continue;
		}
		print_notes(work->out, pool, change, i + 1 < changes->count ? change + 1 : NULL);
		if (change->old.st_size > FILE_BYTES_MAX || change->new.st_size > FILE_BYTES_MAX) {
			fprintf(work->out, "# left out, as too large: %s\n",
				text_escape(pool, change->path));
			work->too_large++;
		} else if (add_change(work, change, err) < 0) {
			return -1;
		}
	}
	for (size_t commit = 0; commit < (size_t)LOOK_COUNT * 2; commit++) {
		fprintf(work->stream, "commit refs/%zu\ncommitter x <x> 0 +0000\ndata 0\n", commit);
		VECTOR_EACH(line, &work->files[commit / 2][commit % 2])
			fprintf(work->stream, "%s\n", *line);
	}
	if (fflush(work->stream) != 0 || ferror(work->stream) ||
	    fseek(work->stream, 0, SEEK_SET) < 0)
		return error_set(err, errno, "cannot write in the box's state folder");
	return 0;
}

/* Whatever git prints, nothing unsafe gets past this. */
static int print_output(FILE *out, int fd, const char *prefix, struct error *err)
{
	FILE *const output = fdopen(fd, "r");
	if (!output)
		return error_set(err, errno, "cannot read git's output");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	for (ssize_t size; (size = getline(&line, &capacity, output)) > 0;) {
		fputs(prefix, out);
		for (size_t at = 0; at < (size_t)size;) {
			const size_t length = safe_length(line + at);
			if (length)
				fwrite_unlocked(line + at, 1, length, out);
			else
				fprintf(out, "\\x%02x", (unsigned char)line[at]);
			at += length ? length : 1;
		}
	}
	fclose(output);
	return 0;
}

static int print_diff(const struct patching *work, const char *const *words, const char *prefix,
		      struct error *err)
{
	const int fd = hostgit_run(work->git, work->git_fd, words, fileno(work->stream), err);
	return fd < 0 ? -1 : print_output(work->out, fd, prefix, err);
}

static int print_diffs(const struct patching *work, struct error *err)
{
	static const char *const import[] = { "git", "fast-import", "--quiet", NULL };
	static const char *const plain[] = { "git",    "diff-tree", "-p", "refs/0",
					     "refs/1", "--",	    NULL };
	static const char *const shown[] = { "git",    "diff-tree", "-p", "refs/2",
					     "refs/3", "--",	    NULL };
	static const char *const exact[] = { "git",	  "-c",	      "diff.default.binary=true",
					     "diff-tree", "--binary", "refs/2",
					     "refs/3",	  "--",	      NULL };
	AUTO_CLOSE int fd = hostgit_run(work->git, work->git_fd, import, fileno(work->stream), err);
	if (fd < 0)
		return -1;
	if (!work->files[LOOK_UNSAFE][0].count && !work->files[LOOK_UNSAFE][1].count)
		return print_diff(work, plain, "", err);
	if (print_diff(work, shown, "# ", err) < 0 || print_diff(work, plain, "", err) < 0)
		return -1;
	return print_diff(work, exact, "", err);
}

static int open_scratch(struct patching *work, struct error *err)
{
	static const char config[] = "[core]\nbare = true\nfsync = none\nprotectNTFS = false\n"
				     "compression = 1\n[fastimport]\nunpackLimit = 0\n";
	const struct trees *const trees = work->trees;
	if (remove_tree(trees->layer_fd, SCRATCH) == 0 &&
	    mkdirat(trees->layer_fd, SCRATCH, 0700) == 0)
		work->git_fd = path_open_exact(trees->layer_fd, SCRATCH, O_PATH | O_DIRECTORY);
	const int fd = work->git_fd;
	if (fd >= 0 && mkdirat(fd, "objects", 0700) == 0 && mkdirat(fd, "refs", 0700) == 0)
		work->stream =
			fdopen(path_open_exact(fd, "stream", O_RDWR | O_CREAT | O_EXCL), "w+");
	if (!work->stream)
		return error_set(err, errno, "cannot write in the box's state folder");
	if (file_replace(trees->pool, fd, "config", text_bytes(config), err) < 0)
		return -1;
	return file_replace(trees->pool, fd, "HEAD", text_bytes("ref: refs/heads/none\n"), err);
}

static int write_draft(const struct trees *trees, const struct changes *changes, struct error *err)
{
	struct patching work = {
		.trees = trees,
		.git_fd = -1,
		.out = fdopen(path_open_exact(trees->layer_fd, DRAFT, O_WRONLY | O_CREAT | O_TRUNC),
			      "w"),
	};
	if (!work.out)
		return error_set(err, errno, "cannot write in the box's state folder");
	int result = changes->count ? -1 : 0;
	if (changes->count && (work.git = hostgit_find(trees->pool, trees->policy, err)) &&
	    open_scratch(&work, err) == 0 && add_changes(&work, changes, err) == 0)
		result = print_diffs(&work, err);
	if (work.stream)
		fclose(work.stream);
	fd_close(&work.git_fd);
	remove_tree(trees->layer_fd, SCRATCH);
	if ((ferror(work.out) | fclose(work.out)) && result == 0)
		return error_set(err, errno, "cannot write in the box's state folder");
	return result < 0 ? -1 : (int)work.too_large;
}

int patch_show(const struct trees *trees, const struct changes *changes, struct error *err)
{
	const int too_large = write_draft(trees, changes, err);
	if (too_large >= 0 && renameat(trees->layer_fd, DRAFT, trees->layer_fd, PATCH_SHOWN) < 0)
		return error_set(err, errno, "cannot write in the box's state folder");
	return too_large;
}

/* A process in the box can wait for the review to be over, or for the signal that stops it. */
int patch_confirm(const struct trees *trees, const struct changes *changes, struct error *err)
{
	AUTO_CLOSE int shown_fd = trees_open_file(trees->layer_fd, PATCH_SHOWN, err);
	if (shown_fd < 0)
		return err->code == ENOENT ? 0 : -1;
	AUTO_CLOSE int now_fd = write_draft(trees, changes, err) < 0
					? -1
					: trees_open_file(trees->layer_fd, DRAFT, err);
	unlinkat(trees->layer_fd, DRAFT, 0);
	const int differs = now_fd < 0 ? -1 : trees_compare(shown_fd, now_fd, "the patch", err);
	return differs <= 0 ? differs
			    : error_set(err, 0,
					"nothing was applied: the changes are no longer those that "
					"box diff last showed; look at them again");
}
