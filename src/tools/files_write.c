/* files_create() and files_edit(). */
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

/* Calls may overlap. Any other process can hold the lock too, so it is not waited for long. */
static int lock_folder(const struct file_place *place)
{
	const int fd = openat(place->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (int i = 0; fd >= 0 && i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0; i++)
		usleep(LOCK_RETRY_US);
	return fd;
}

/* A link elsewhere, as into a package store, or to a protected file, must not be written through.
 */
static bool owns_all_links(const struct file_place *place, const struct stat *info)
{
	struct linked_files files = { 0 };
	AUTO_CLOSE int top_fd = open(place->task_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	VECTOR_PUSH(place->pool, &files, (struct linked_file){ .info = *info });
	hardlinks_find(place->pool, top_fd, &files);
	VECTOR_EACH(name, &files.items[0].names)
		if (faccessat(top_fd, *name, W_OK, 0) < 0)
			return false;
	return files.items[0].names.count == info->st_nlink;
}

/* The part that is added goes first, so that a full disk leaves the file as it was. */
static int overwrite(const struct file_place *place, struct bytes content, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd =
		openat(place->dir_fd, place->name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot write %s", place->path);
	const size_t common =
		(size_t)info.st_size < content.size ? (size_t)info.st_size : content.size;
	if (lseek(fd, (off_t)common, SEEK_SET) < 0 ||
	    file_write_all(fd, content.data + common, content.size - common) < 0) {
		error_format(err, errno, "cannot write %s", place->path);
		return ftruncate(fd, info.st_size) < 0 ? error_fix(err, "its end is damaged") : -1;
	}
	if (lseek(fd, 0, SEEK_SET) < 0 || file_write_all(fd, content.data, common) < 0 ||
	    ftruncate(fd, (off_t)content.size) < 0 || close(fd_take(&fd)) < 0)
		return error_set(err, errno, "cannot write %s", place->path);
	return 0;
}

/*
 * Returns 1 if the draft is the old file's equal, or 0 if it cannot be: the jail has no name for
 * any user or group but its own.
 */
static int make_alike(const struct file_place *place, const struct stat *old, int draft_fd)
{
	AUTO_CLOSE int old_fd = openat(place->dir_fd, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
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
	/* All ids that it has no name for look the same, so only its own can be compared. */
	return kept > 0 && draft.st_gid == getegid();
}

static int replace(const struct file_place *place, struct bytes content, struct error *err)
{
	struct stat info;
	const bool exists = fstatat(place->dir_fd, place->name, &info, AT_SYMLINK_NOFOLLOW) == 0;
	if (exists && !S_ISREG(info.st_mode))
		return error_set(err, 0, "%s is not a regular file", place->path);
	/* A rename would get past the file's own mode. */
	if (exists && faccessat(place->dir_fd, place->name, W_OK, 0) < 0) {
		error_format(err, errno, "cannot write %s", place->path);
		return err->code != EROFS
			       ? -1
			       : error_fix(
					 err,
					 "the jail protects it, as it does git's data and the "
					 "paths of fs.autorun and fs.protect; see sbxrun explain");
	}
	const bool is_linked = exists && info.st_nlink > 1;
	if (is_linked && owns_all_links(place, &info))
		return overwrite(place, content, err);

	const char *const draft =
		pool_printf(place->pool, ".sbxrun-%d-%" PRIu64, getpid(), clock_now_us());
	AUTO_CLOSE int fd = openat(place->dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   exists ? 0600 : 0666);
	const int is_alike = fd < 0 ? -1 : exists ? make_alike(place, &info, fd) : 1;
	if (is_alike == 0 && !is_linked) {
		unlinkat(place->dir_fd, draft, 0);
		return overwrite(place, content, err);
	}
	if (is_alike >= 0 && file_write_all(fd, content.data, content.size) == 0 &&
	    close(fd_take(&fd)) == 0 &&
	    renameat(place->dir_fd, draft, place->dir_fd, place->name) == 0)
		return 0;
	error_format(err, errno, "cannot write %s", place->path);
	unlinkat(place->dir_fd, draft, 0);
	return -1;
}

int files_create(const struct file_place *place, struct bytes content, struct error *err)
{
	AUTO_CLOSE int lock_fd = lock_folder(place);
	if (replace(place, content, err) < 0)
		return -1;
	printf("wrote %zu byte%s to %s\n", content.size, content.size == 1 ? "" : "s",
	       text_escape(place->pool, place->path));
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
		/* A line feed after a return is the other form's. */
		if ((*text != '\n' || at == content.data || at[-1] != '\r') && match->count++ == 0)
			*match = (struct match){ at, strlen(text), 1 };
}

static bool ends_with_returns(struct bytes content, const char *at)
{
	const char *feed = memchr(at, '\n', content.size - (size_t)(at - content.data));
	feed = feed ? feed : memrchr(content.data, '\n', content.size);
	return feed && feed > content.data && feed[-1] == '\r';
}

int files_edit(const struct file_place *place, const char *old, const char *new, struct error *err)
{
	struct pool *const pool = place->pool;
	struct bytes content;
	if (!old[0])
		return error_set(err, 0,
				 "the old text is empty; give the text to replace, or use create");
	AUTO_CLOSE int lock_fd = lock_folder(place);
	AUTO_CLOSE int fd = files_open(place, err);
	if (fd < 0 || file_read_fd(pool, fd, place->path, FILES_BYTES_MAX, &content, err) < 0)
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
			place->path, match.count == MATCHES_COUNTED_MAX ? "at least " : "",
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
	if (replace(place, edited, err) < 0)
		return -1;
	size_t line = 1;
	for (size_t i = 0; i < before; i++)
		line += content.data[i] == '\n';
	printf("edited %s at line %zu\n", text_escape(pool, place->path), line);
	return 0;
}
