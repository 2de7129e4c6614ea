/* files_create() and files_edit(). */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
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

static int replace(const struct file_place *place, struct bytes content, struct error *err)
{
	struct stat info;
	const bool exists = fstatat(place->dir_fd, place->name, &info, AT_SYMLINK_NOFOLLOW) == 0;
	if (exists && !S_ISREG(info.st_mode))
		return error_set(err, 0, "%s is not a regular file", place->path);
	/* A rename would get past the file's own mode. */
	if (exists && faccessat(place->dir_fd, place->name, W_OK, 0) < 0)
		return error_set(err, errno, "cannot write %s", place->path);

	const char *const draft =
		pool_printf(place->pool, ".sbxrun-%d-%" PRIu64, getpid(), clock_now_us());
	AUTO_CLOSE int fd = openat(place->dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   exists ? 0600 : 0666);
	if (fd >= 0 && file_write_all(fd, content.data, content.size) == 0 &&
	    (!exists || fchmod(fd, info.st_mode & ACCESSPERMS) == 0) && close(fd_take(&fd)) == 0 &&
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
