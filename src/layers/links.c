#include "layers/links.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/hardlinks.h"
#include "base/text.h"

/* In the layer, beside the upper folder. */
#define LINK_DRAFT "link.new"

/* A hidden or protected path is a read-only mount. A name that the jail removed is fine. */
static bool are_all_writable(int view_fd, const struct linked_file *file)
{
	VECTOR_EACH(name, &file->names) {
		AUTO_CLOSE int fd = path_open_exact(view_fd, *name, O_PATH);
		if (fd < 0 ? errno != ENOENT : access(path_of_fd(fd).text, W_OK) < 0)
			return false;
	}
	return file->names.count == file->info.st_nlink;
}

/* Any change makes the overlay copy a file up, even a chown that sets nothing. */
static bool copy_to_layer(const struct trees *trees, int view_fd, const char *path,
			  struct stat *copy)
{
	if (trees_examine(trees->upper_fd, path, copy, ERROR_IGNORED) < 0 || copy->st_mode)
		return false;
	AUTO_CLOSE int fd = path_open_exact(view_fd, path, O_PATH);
	return fd >= 0 && fchownat(fd, "", (uid_t)-1, (gid_t)-1, AT_EMPTY_PATH) == 0 &&
	       trees_examine(trees->upper_fd, path, copy, ERROR_IGNORED) == 0 &&
	       S_ISREG(copy->st_mode);
}

static const char *find_written(const struct strings *linked, const struct linked_file *file)
{
	VECTOR_EACH(name, &file->names)
		if (trees_is_listed(linked, *name))
			return *name;
	return NULL;
}

void links_prepare(const struct trees *trees, int view_fd, const struct strings *linked,
		   struct links *links)
{
	struct linked_files files = { 0 };
	struct stat info;
	VECTOR_SORT(linked, text_compare);
	VECTOR_EACH(path, linked)
		if (trees_examine(trees->host_fd, *path, &info, ERROR_IGNORED) == 0 &&
		    info.st_nlink > 1)
			VECTOR_PUSH(trees->pool, &files, (struct linked_file){ .info = info });
	hardlinks_find(trees->pool, trees->host_fd, &files);

	VECTOR_EACH(file, &files) {
		const char *const written = find_written(linked, file);
		if (!written || !are_all_writable(view_fd, file) ||
		    trees_examine(trees->upper_fd, written, &info, ERROR_IGNORED) < 0)
			continue;
		struct link_pair pair = { .written = pool_strdup(&links->pool, written),
					  .written_inode = info.st_ino,
					  .host_time = file->info.st_mtim };
		VECTOR_EACH(name, &file->names) {
			if (!copy_to_layer(trees, view_fd, *name, &pair.other_copy))
				continue;
			pair.other = pool_strdup(&links->pool, *name);
			VECTOR_PUSH(&links->pool, &links->pairs, pair);
		}
	}
}

static bool is_as_prepared(const struct trees *trees, const struct link_pair *pair)
{
	const struct stat written = trees_stat(trees->upper_fd, pair->written);
	const struct stat other = trees_stat(trees->upper_fd, pair->other);
	return S_ISREG(written.st_mode) && written.st_ino == pair->written_inode &&
	       other.st_ino == pair->other_copy.st_ino &&
	       trees_same_time(other.st_ctim, pair->other_copy.st_ctim) &&
	       trees_same_time(other.st_mtim, pair->host_time);
}

void links_join(const struct trees *trees, const struct links *links)
{
	VECTOR_EACH(pair, &links->pairs) {
		AUTO_CLOSE int from_fd = trees_open_parent(trees->upper_fd, pair->written);
		AUTO_CLOSE int to_fd = trees_open_parent(trees->upper_fd, pair->other);
		unlinkat(trees->layer_fd, LINK_DRAFT, 0);
		if (is_as_prepared(trees, pair) &&
		    linkat(from_fd, path_name(pair->written), trees->layer_fd, LINK_DRAFT, 0) == 0)
			renameat(trees->layer_fd, LINK_DRAFT, to_fd, path_name(pair->other));
	}
}
