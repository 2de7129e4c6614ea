/* The create and edit tools. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hardlinks.h"
#include "base/text.h"
#include "tools/files.h"

enum {
	LOCK_TRIES = 2000,
	LOCK_RETRY_US = 1000
};

/* Keeps overlapping calls apart. Any process can hold this lock, so the wait is bounded. */
static int lock_folder(const struct file_target *target)
{
	const int fd = openat(target->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (int i = 0; fd >= 0 && i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0; i++)
		usleep(LOCK_RETRY_US);
	return fd;
}

/*
 * Whether all the file's hard links are writable files of the task dir. Writing in place would
 * otherwise change a protected file, or one elsewhere such as in a package store.
 */
static bool owns_all_links(const struct file_target *target, const struct stat *info)
{
	struct linked_files files = { 0 };
	AUTO_CLOSE int top_fd = open(target->task_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	VECTOR_PUSH(target->pool, &files, (struct linked_file){ .info = *info });
	hardlinks_find(target->pool, top_fd, &files);
	VECTOR_EACH(name, &files.items[0].names)
		if (faccessat(top_fd, *name, W_OK, 0) < 0)
			return false;
	return files.items[0].names.count == info->st_nlink;
}

/* Writes in place. The added part goes first, so that a full disk leaves the file as it was. */
static int overwrite(const struct file_target *target, struct bytes content, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = openat(target->dir_fd, target->name,
				   O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot write %s", target->path);
	const size_t common =
		(size_t)info.st_size < content.size ? (size_t)info.st_size : content.size;
	if (lseek(fd, (off_t)common, SEEK_SET) < 0 ||
	    file_write_all(fd, content.data + common, content.size - common) < 0) {
		error_format(err, errno, "cannot write %s", target->path);
		return ftruncate(fd, info.st_size) < 0 ? error_fix(err, "its end is damaged") : -1;
	}
	if (lseek(fd, 0, SEEK_SET) < 0 || file_write_all(fd, content.data, common) < 0 ||
	    ftruncate(fd, (off_t)content.size) < 0 || close(fd_take(&fd)) < 0)
		return error_set(err, errno, "cannot write %s", target->path);
	return 0;
}

/*
 * Gives the draft the old file's mode, owner and attributes. Returns 1; 0 if that is not fully
 * possible, since the jail maps no user or group but its own; or -1 with errno.
 */
static int make_alike(const struct file_target *target, const struct stat *old, int draft_fd)
{
	AUTO_CLOSE int old_fd =
		openat(target->dir_fd, target->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	const int kept = old_fd < 0 ? -1 : attributes_copy(old_fd, draft_fd);
	if (kept < 0 && errno != EINVAL && errno != EPERM)
		return -1;
	struct stat draft;
	if (fstat(draft_fd, &draft) < 0)
		return -1;
	/* The group's bits may be an ACL's mask, or be meant for another group. */
	const mode_t rights = kept > 0 ? ACCESSPERMS : ACCESSPERMS & ~S_IRWXG;
	if (fchmod(draft_fd, old->st_mode & rights) < 0)
		return -1;
	/* All unmapped groups look the same, so only our own is known to have been kept. */
	return kept > 0 && draft.st_gid == getegid();
}

static int replace(const struct file_target *target, struct bytes content, struct error *err)
{
	struct stat info;
	const bool exists = fstatat(target->dir_fd, target->name, &info, AT_SYMLINK_NOFOLLOW) == 0;
	if (exists && !S_ISREG(info.st_mode))
		return error_set(err, 0, "%s is not a regular file", target->path);
	/* A rename would get past the file's own mode. */
	if (exists && faccessat(target->dir_fd, target->name, W_OK, 0) < 0) {
		error_format(err, errno, "cannot write %s", target->path);
		return err->code != EROFS
			       ? -1
			       : error_fix(
					 err,
					 "the jail protects it, as it does git's data and the "
					 "paths of fs.autorun and fs.protect; see sbxrun explain");
	}
	const bool is_linked = exists && info.st_nlink > 1;
	if (is_linked && owns_all_links(target, &info))
		return overwrite(target, content, err);

	const char *const draft =
		pool_printf(target->pool, ".sbxrun-%d-%" PRIu64, getpid(), clock_now_us());
	AUTO_CLOSE int fd = openat(target->dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   exists ? 0600 : 0666);
	const int is_alike = fd < 0 ? -1 : exists ? make_alike(target, &info, fd) : 1;
	if (is_alike == 0 && !is_linked) {
		unlinkat(target->dir_fd, draft, 0);
		return overwrite(target, content, err);
	}
	if (is_alike >= 0 && file_write_all(fd, content.data, content.size) == 0 &&
	    close(fd_take(&fd)) == 0 &&
	    renameat(target->dir_fd, draft, target->dir_fd, target->name) == 0)
		return 0;
	error_format(err, errno, "cannot write %s", target->path);
	unlinkat(target->dir_fd, draft, 0);
	return -1;
}

int files_create(const struct file_target *target, struct bytes content, struct error *err)
{
	AUTO_CLOSE int lock_fd = lock_folder(target);
	if (replace(target, content, err) < 0)
		return -1;
	printf("wrote %zu byte%s to %s\n", content.size, content.size == 1 ? "" : "s",
	       text_escape(target->pool, target->path));
	return 0;
}

/* With a carriage return before each line feed that has none. */
static const char *with_returns(struct pool *pool, const char *text)
{
	char *const result = pool_alloc(pool, strlen(text) * 2 + 1);
	char *out = result;
	for (; *text; *out++ = *text++)
		if (*text == '\n' && (out == result || out[-1] != '\r'))
			*out++ = '\r';
	return result;
}

struct match {
	const char *start; /* of the first */
	size_t length, count;
};

enum {
	MATCHES_COUNTED_MAX = 1000
};

/* Matches that overlap count too, since either could be meant. */
static void add_matches(struct match *match, struct bytes content, const char *text)
{
	const char *const end = content.data + content.size;
	for (const char *at = content.data;
	     match->count < MATCHES_COUNTED_MAX &&
	     (at = memmem(at, (size_t)(end - at), text, strlen(text)));
	     at++)
		/* A line feed after a carriage return belongs to a match of the CRLF form. */
		if ((*text != '\n' || at == content.data || at[-1] != '\r') && match->count++ == 0)
			*match = (struct match){ at, strlen(text), 1 };
}

static bool ends_with_returns(struct bytes content, const char *at)
{
	const char *feed = memchr(at, '\n', content.size - (size_t)(at - content.data));
	feed = feed ? feed : memrchr(content.data, '\n', content.size);
	return feed && feed > content.data && feed[-1] == '\r';
}

int files_edit(const struct file_target *target, const char *old, const char *new,
	       struct error *err)
{
	struct pool *const pool = target->pool;
	struct bytes content;
	if (!old[0])
		return error_set(err, 0,
				 "the old text is empty; give the text to replace, or use create");
	AUTO_CLOSE int lock_fd = lock_folder(target);
	AUTO_CLOSE int fd = files_open(target, err);
	if (fd < 0 || file_read_fd(pool, fd, target->path, FILES_BYTES_MAX, &content, err) < 0)
		return -1;

	/* The caller writes line feeds, whatever the file has. */
	struct match match = { 0 };
	const char *const dos = with_returns(pool, old);
	if (!text_equal(dos, old))
		add_matches(&match, content, dos);
	add_matches(&match, content, old);
	if (match.count != 1)
		return error_set(
			err, 0, "the old text is in %s %s%zu times, and must be there once; %s",
			target->path, match.count == MATCHES_COUNTED_MAX ? "at least " : "",
			match.count,
			match.count ? "give more of what is around it"
				    : "view the file, and copy the text with its white space");

	new = ends_with_returns(content, match.start) ? with_returns(pool, new) : new;
	const size_t before = (size_t)(match.start - content.data),
		     after = content.size - before - match.length;
	struct bytes edited = { .size = before + strlen(new) + after };
	edited.data = pool_alloc(pool, edited.size + 1);
	memcpy(mempcpy(mempcpy(edited.data, content.data, before), new, strlen(new)),
	       match.start + match.length, after);
	if (replace(target, edited, err) < 0)
		return -1;
	size_t line = 1;
	for (size_t i = 0; i < before; i++)
		line += content.data[i] == '\n';
	printf("edited %s at line %zu\n", text_escape(pool, target->path), line);
	return 0;
}
