#include "base/hardlinks.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

struct search {
	struct pool *pool;
	struct linked_files *files;
	struct strings folders; /* each empty, or with a slash at its end */
	size_t missing;
};

static int compare_files(const void *a, const void *b)
{
	const ino_t first = ((const struct linked_file *)a)->info.st_ino,
		    second = ((const struct linked_file *)b)->info.st_ino;
	return (first > second) - (first < second);
}

static void search_folder(struct search *search, int top_fd, const char *folder)
{
	struct pool *const pool = search->pool;
	AUTO_CLOSEDIR DIR *dir = file_open_dir(top_fd, *folder ? folder : ".");
	for (const struct dirent *item; dir && (item = file_next_entry(dir));) {
		struct stat info;
		mode_t type;
		if (file_entry_type(dir, item, &type) < 0 || text_equal(item->d_name, ".git"))
			continue;
		if (S_ISDIR(type))
			VECTOR_PUSH(pool, &search->folders,
				    pool_printf(pool, "%s%s/", folder, item->d_name));
		struct linked_file *const file = VECTOR_FIND(
			search->files, &(struct linked_file){ .info.st_ino = item->d_ino },
			compare_files);
		if (!file || fstatat(dirfd(dir), item->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !path_same_file(&info, &file->info))
			continue;
		VECTOR_PUSH(pool, &file->names, pool_printf(pool, "%s%s", folder, item->d_name));
		search->missing -= search->missing > 0;
	}
}

void hardlinks_find(struct pool *pool, int top_fd, struct linked_files *files)
{
	struct search search = { .pool = pool, .files = files };
	size_t kept = 0;
	VECTOR_SORT(files, compare_files);
	VECTOR_EACH(file, files) {
		if (kept && compare_files(file, &files->items[kept - 1]) == 0)
			continue;
		search.missing += file->info.st_nlink;
		files->items[kept++] = *file;
	}
	files->count = kept;

	VECTOR_PUSH(pool, &search.folders, "");
	for (size_t i = 0; search.missing && i < search.folders.count; i++)
		search_folder(&search, top_fd, search.folders.items[i]);
}
