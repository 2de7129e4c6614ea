#include "tools/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/amount.h"
#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hardlinks.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/guard.h"
#include "tools/utf16.h"

enum {
	FILE_BYTES_MAX = 16 << 20,
	/* The output of view is bounded, to fit a model's context, and so is its time. */
	SHOWN_BYTES_MAX = 256 << 10,
	SEARCHED_BYTES_MAX = 1 << 30,
	ENTRIES_MAX = 1000,
	BLOCK_BYTES = 64 << 10,
	MATCHES_COUNTED_MAX = 1000,
	LOCK_TRIES = 2000,
	LOCK_RETRY_US = 1000,
};

struct target {
	struct pool *pool;
	const char *path; /* as the caller wrote it */
	int dir_fd;
	const char *name, *task_dir;
};

static int open_regular(const struct target *target, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = openat(target->dir_fd, target->name,
				   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot read %s", target->path);
	if (!S_ISREG(info.st_mode))
		return error_set(err, 0, "%s is not a regular file", target->path);
	return fd_take(&fd);
}

struct viewing {
	uint64_t first, last, line;
	size_t shown;
	bool is_mid_line;
};

/* Prints text with \xNN for all that is not printable, a tab or a line's end. Returns how much. */
static size_t print_escaped(const char *data, size_t size)
{
	size_t printed = 0;
	for (const char *const end = data + size; data < end;) {
		const size_t length = text_harmless_length(data);
		printed += length ? fwrite(data, 1, length, stdout)
				  : (size_t)printf("\\x%02x", (unsigned char)*data);
		data += length ? length : 1;
	}
	return printed;
}

/* Reads a block that does not end inside a character or a CRLF, and puts a NUL after it. */
static ssize_t read_block(int fd, size_t offset, char block[BLOCK_BYTES + 1])
{
	ssize_t size = pread(fd, block, BLOCK_BYTES, (off_t)offset);
	if (size == BLOCK_BYTES) {
		/* The last character is left for the next block. */
		for (size--; size > BLOCK_BYTES - 4 && (block[size] & 0xc0) == 0x80;)
			size--;
		size -= block[size - 1] == '\r';
	}
	if (size >= 0)
		block[size] = '\0';
	return size;
}

/* Returns whether more is wanted. */
static bool show_block(struct viewing *view, const char *data, size_t size)
{
	while (size && view->line <= view->last) {
		const char *const end = memchr(data, '\n', size);
		const size_t length = end ? (size_t)(end - data) + 1 : size;
		if (view->line >= view->first && view->shown >= SHOWN_BYTES_MAX) {
			printf("%s(cut at %d KiB, %s line %" PRIu64
			       "; view a range from there on)\n",
			       view->is_mid_line ? "\n" : "", SHOWN_BYTES_MAX >> 10,
			       view->is_mid_line ? "within" : "before", view->line);
			view->is_mid_line = false;
			return false;
		}
		if (view->line >= view->first) {
			if (!view->is_mid_line)
				view->shown += (size_t)printf("%6" PRIu64 "\t", view->line);
			view->shown += print_escaped(data, length);
		}
		view->is_mid_line = !end;
		view->line += end != NULL;
		data += length;
		size -= length;
	}
	return view->line <= view->last;
}

/* Opens the file or, if it is UTF-16, a copy of it as UTF-8. */
static int open_text(const struct target *target, struct error *err)
{
	char head[4];
	struct bytes file;
	AUTO_CLOSE int fd = open_regular(target, err);
	const ssize_t size = fd < 0 ? -1 : pread(fd, head, sizeof(head), 0);
	if (size < 0 || !utf16_detect((struct bytes){ head, (size_t)size }))
		return fd_take(&fd);
	if (file_read_fd(target->pool, fd, target->path, FILE_BYTES_MAX, &file, err) < 0)
		return error_fix(err, "it is UTF-16, so look at it with a command such as iconv");
	const enum utf16_order order = utf16_detect(file);
	if (!order)
		return fd_take(&fd);
	const int copy_fd = file_from_bytes("text", utf16_decode(target->pool, file, order));
	return copy_fd < 0 ? error_set(err, errno, "cannot convert %s", target->path) : copy_fd;
}

static int view_file(const struct target *target, uint64_t first, uint64_t last, struct error *err)
{
	struct viewing view = { .first = first, .last = last, .line = 1 };
	char block[BLOCK_BYTES + 1];
	if (first > last)
		return error_set(err, 0, "the first line comes after the last");
	AUTO_CLOSE int fd = open_text(target, err);
	if (fd < 0)
		return -1;
	ssize_t size = read_block(fd, 0, block);
	if (size > 0 && memchr(block, '\0', (size_t)size))
		return error_set(err, 0,
				 "%s is a binary file; look at it with a command such as od",
				 target->path);
	for (size_t searched = 0; size > 0 && show_block(&view, block, (size_t)size);
	     size = read_block(fd, searched, block))
		if ((searched += (size_t)size) > SEARCHED_BYTES_MAX)
			return error_set(err, 0,
					 "line %" PRIu64 " is not in the first GiB of %s; "
					 "use a command such as tail",
					 first, target->path);
	if (size < 0)
		return error_set(err, errno, "cannot read %s", target->path);
	if (!view.shown && first > 1)
		return error_set(err, 0, "%s has only %" PRIu64 " lines", target->path,
				 view.line - !view.is_mid_line);
	if (view.shown && view.is_mid_line)
		putchar('\n');
	return 0;
}

static int open_folder(int dir_fd, const char *name)
{
	return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Lists up to ENTRIES_MAX + 1 names, with a slash after folders. Returns 0, or -1 with errno. */
static int list(struct pool *pool, int fd, struct strings *names)
{
	*names = (struct strings){ 0 };
	AUTO_CLOSEDIR DIR *dir = file_open_dir(fd, ".");
	if (!dir)
		return -1;
	const struct dirent *item = NULL;
	while (names->count <= ENTRIES_MAX && (item = file_next_entry(dir))) {
		mode_t type = 0;
		if (file_entry_type(dir, item, &type) < 0 && errno != ENOENT)
			return -1;
		VECTOR_PUSH(pool, names,
			    pool_printf(pool, "%s%s", item->d_name, S_ISDIR(type) ? "/" : ""));
	}
	if (!item && errno)
		return -1;
	VECTOR_SORT(names, text_compare);
	return 0;
}

/* Of a folder, the first level has priority. A subfolder is listed only if all of it fits. */
static int view_path(const struct target *target, uint64_t first, uint64_t last, struct error *err)
{
	struct pool *const pool = target->pool;
	struct strings names;
	AUTO_CLOSE int fd = open_folder(target->dir_fd, target->name);
	if (fd < 0)
		return view_file(target, first, last, err);
	if (first > 1 || last != UINT64_MAX)
		return error_set(err, 0, "%s is a folder, which has no lines", target->path);
	if (list(pool, fd, &names) < 0)
		return error_set(err, errno, "cannot list %s", target->path);
	size_t room = excess(ENTRIES_MAX, names.count);
	VECTOR_EACH(name, &names) {
		const char *const shown = text_escape(pool, *name);
		puts(shown);
		if (!text_ends(*name, "/") || **name == '.')
			continue;
		AUTO_POOL struct pool scratch = { 0 };
		AUTO_CLOSE int inner_fd = open_folder(fd, path_parent(&scratch, *name));
		struct strings inner;
		if (inner_fd < 0 || list(&scratch, inner_fd, &inner) < 0) {
			printf("%s(cannot be listed: %s)\n", shown, strerror(errno));
		} else if (inner.count > room) {
			printf("%s(too many to list)\n", shown);
		} else {
			room -= inner.count;
			VECTOR_EACH(entry, &inner)
				printf("%s%s\n", shown, text_escape(&scratch, *entry));
		}
	}
	if (names.count > ENTRIES_MAX)
		puts("(and more, too many to list)");
	return 0;
}

/*
 * Whether all the file's hard links are writable files of the task dir. Writing in place would
 * otherwise change a protected file, or one elsewhere such as in a package store.
 */
static bool owns_all_links(const struct target *target, const struct stat *info)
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
static int overwrite(const struct target *target, struct bytes content, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = openat(target->dir_fd, target->name,
				   O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot write %s", target->path);
	const size_t common = least((size_t)info.st_size, content.size);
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
static int make_alike(const struct target *target, const struct stat *old, int draft_fd)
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

/* Keeps the file's mode, owner and attributes. Where it can, it replaces the file in one step. */
static int replace(const struct target *target, struct bytes content, struct error *err)
{
	struct stat info;
	const bool exists = fstatat(target->dir_fd, target->name, &info, AT_SYMLINK_NOFOLLOW) == 0;
	if (exists && !S_ISREG(info.st_mode))
		return error_set(err, 0, "%s is not a regular file", target->path);
	/* A rename would get past the file's own mode. */
	if (exists && faccessat(target->dir_fd, target->name, W_OK, 0) < 0) {
		error_format(err, errno, "cannot write %s", target->path);
		if (err->code == EROFS)
			error_add_fix(err,
				      "the jail protects it, as it does git's data and the "
				      "paths of fs.autorun and fs.protect; see sbxrun explain");
		return -1;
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

static int edit(const struct target *target, const char *old, const char *new, struct error *err)
{
	struct pool *const pool = target->pool;
	struct bytes content;
	if (!old[0])
		return error_set(err, 0,
				 "the old text is empty; give the text to replace, or use create");
	AUTO_CLOSE int fd = open_regular(target, err);
	if (fd < 0 || file_read_fd(pool, fd, target->path, FILE_BYTES_MAX, &content, err) < 0)
		return -1;
	const enum utf16_order order = utf16_detect(content);
	if (order)
		content = utf16_decode(pool, content, order);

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
	if (order && !utf16_encode(pool, &edited, order))
		return error_set(err, 0, "%s is UTF-16, so both texts must be valid UTF-8",
				 target->path);
	if (replace(target, edited, err) < 0)
		return -1;
	size_t line = 1;
	for (size_t i = 0; i < before; i++)
		line += content.data[i] == '\n';
	printf("edited %s at line %zu\n", text_escape(pool, target->path), line);
	return 0;
}

/* Opens the folder of `inner`. It follows no symlink, so what was resolved is what is opened. */
static int open_parent(struct pool *pool, const char *task_dir, const char *inner, bool makes,
		       struct error *err)
{
	/* The jail's filter denies openat2(), so each part is opened by itself. */
	const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	AUTO_CLOSE int fd = open(task_dir, flags);
	char *rest = pool_strdup(pool, inner);
	for (const char *name; fd >= 0 && (name = strsep(&rest, "/")) && rest;) {
		AUTO_CLOSE int parent_fd = fd;
		fd = openat(parent_fd, name, flags);
		if (fd < 0 && errno == ENOENT && makes &&
		    (mkdirat(parent_fd, name, 0777) == 0 || errno == EEXIST))
			fd = openat(parent_fd, name, flags);
	}
	return fd < 0 ? error_set(err, errno, "cannot open the folder of %s", inner) : fd_take(&fd);
}

int files_run(struct pool *pool, const char *task_dir, const char *const *words, struct error *err)
{
	const char *inner;
	struct bytes input = { 0 };
	const bool is_view = words[0] && text_equal(words[0], "view");
	if (!words[0] || !words[1] || (is_view && (!words[2] || !words[3])))
		return error_set(err, 0, "use sbxrun view, create or edit");
	if (guard_resolve(pool, task_dir, words[1], &inner, err) < 0 ||
	    guard_refuse_hidden(pool, task_dir, inner, err) < 0 ||
	    (!is_view &&
	     file_read_fd(pool, STDIN_FILENO, "the text", FILE_BYTES_MAX, &input, err) < 0))
		return -1;

	const bool is_create = text_equal(words[0], "create");
	if (is_create && text_ends(words[1], "/"))
		return error_set(err, 0, "%s names a folder; give a file's name", words[1]);
	AUTO_CLOSE int dir_fd = open_parent(pool, task_dir, inner, is_create, err);
	const struct target target = { pool, words[1], dir_fd, path_name(inner), task_dir };
	if (dir_fd < 0)
		return -1;
	if (is_view)
		return view_path(&target, strtoull(words[2], NULL, 10),
				 strtoull(words[3], NULL, 10), err);

	/* This keeps overlapping calls apart. Any process can hold it, so the wait is bounded. */
	AUTO_CLOSE int lock_fd = open_folder(dir_fd, ".");
	for (int i = 0; lock_fd >= 0 && i < LOCK_TRIES && flock(lock_fd, LOCK_EX | LOCK_NB) < 0;
	     i++)
		usleep(LOCK_RETRY_US);
	const size_t length = strlen(input.data);
	if (!is_create)
		return edit(&target, input.data, input.data + length + (length < input.size), err);
	if (replace(&target, input, err) < 0)
		return -1;
	printf("wrote %zu byte%s to %s\n", input.size, input.size == 1 ? "" : "s",
	       text_escape(pool, target.path));
	return 0;
}
