/* The view tool. Its output is bounded, to fit a model's context, and so is its time. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/files.h"

enum {
	BLOCK_BYTES = 64 << 10,
	SHOWN_BYTES_MAX = 256 << 10,
	SEARCHED_BYTES_MAX = 1 << 30,
	ENTRIES_MAX = 1000,
};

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

static int view_file(const struct file_target *target, uint64_t first, uint64_t last,
		     struct error *err)
{
	struct viewing view = { .first = first, .last = last, .line = 1 };
	char block[BLOCK_BYTES + 1];
	if (first > last)
		return error_set(err, 0, "the first line comes after the last");
	AUTO_CLOSE int fd = files_open(target, err);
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
			return error_set(
				err, 0,
				"line %" PRIu64
				" is not in the first GiB of %s; use a command such as tail",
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
	while (names->count <= ENTRIES_MAX) {
		const struct dirent *const item = file_next_entry(dir);
		if (!item && errno)
			return -1;
		if (!item)
			break;
		mode_t type = 0;
		if (file_entry_type(dir, item, &type) < 0 && errno != ENOENT)
			return -1;
		VECTOR_PUSH(pool, names,
			    pool_printf(pool, "%s%s", item->d_name, S_ISDIR(type) ? "/" : ""));
	}
	VECTOR_SORT(names, text_compare);
	return 0;
}

/* The first level has priority. A subfolder is listed only if all of it fits in what is left. */
static int view_folder(const struct file_target *target, int fd, struct error *err)
{
	struct pool *const pool = target->pool;
	struct strings names;
	if (list(pool, fd, &names) < 0)
		return error_set(err, errno, "cannot list %s", target->path);
	size_t room = names.count < ENTRIES_MAX ? ENTRIES_MAX - names.count : 0;
	VECTOR_EACH(name, &names) {
		puts(text_escape(pool, *name));
		if (!text_ends(*name, "/") || **name == '.')
			continue;
		AUTO_POOL struct pool scratch = { 0 };
		AUTO_CLOSE int inner_fd =
			open_folder(fd, pool_strndup(&scratch, *name, strlen(*name) - 1));
		struct strings inner;
		if (inner_fd < 0 || list(&scratch, inner_fd, &inner) < 0) {
			const char *const cause = strerror(errno);
			printf("%s(cannot be listed: %s)\n", text_escape(pool, *name), cause);
			continue;
		}
		if (inner.count > room) {
			printf("%s(too many to list)\n", text_escape(pool, *name));
			continue;
		}
		room -= inner.count;
		VECTOR_EACH(entry, &inner)
			printf("%s%s\n", text_escape(&scratch, *name),
			       text_escape(&scratch, *entry));
	}
	if (names.count > ENTRIES_MAX)
		puts("(and more, too many to list)");
	return 0;
}

int files_view(const struct file_target *target, uint64_t first, uint64_t last, struct error *err)
{
	AUTO_CLOSE int fd = open_folder(target->dir_fd, target->name);
	if (fd < 0)
		return view_file(target, first, last, err);
	if (first > 1 || last != UINT64_MAX)
		return error_set(err, 0, "%s is a folder, which has no lines", target->path);
	return view_folder(target, fd, err);
}
