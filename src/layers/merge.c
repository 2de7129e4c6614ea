#include "layers/merge.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>

#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "layers/held.h"
#include "layers/stack.h"

#define OPAQUE "user.overlay.opaque"

/* Sparse files and hard links cost a job nothing, and could fill the disk when copied. */
#define COPY_BYTES_MAX (INT64_C(4) << 30)

enum {
	/* What a merge copies in place of a link: files up to this size, up to that sum. */
	SMALL_FILE_BYTES = 8 << 20,
	SMALL_FILES_BYTES = 64 << 20,
};

/* Sets of layers, with a bit for each. The top layer has the lowest. */
typedef uint32_t layer_set;
_Static_assert(STACK_FROZEN_MAX <= 32, "a layer_set has too few bits");

/* A folder of the result that is being filled. */
struct level {
	struct pool pool; /* holds the level too */
	struct level *outer;
	const char *name, *path;
	struct stat info;
	layer_set layers; /* those whose folders show as this one */
	bool is_opaque;	  /* they hide whatever lies below all of them */
	struct strings names;
	size_t next_name;
};

/*
 * A job can nest folders without end, so the walk takes no stack or descriptor for a level. It
 * holds one folder in each layer and climbs back by "..", which is safe since nothing writes there.
 */
struct merge {
	const struct strings *dropped;
	bool copies;
	int64_t copied_bytes;
	int fds[STACK_FROZEN_MAX], to_fd;
	size_t count;
	struct level *level;
};

static void level_drop(struct merge *merge)
{
	struct pool pool = merge->level->pool;
	merge->level = merge->level->outer;
	pool_free(&pool);
}

static void merge_close(struct merge *merge)
{
	while (merge->count)
		fd_close(&merge->fds[--merge->count]);
	while (merge->level)
		level_drop(merge);
	fd_close(&merge->to_fd);
}

#define AUTO_MERGE __attribute__((cleanup(merge_close)))

static bool has_layer(const struct level *level, size_t index)
{
	return level->layers >> index & 1;
}

/* Replaces a folder's descriptor by that of a folder in it, or of "..". */
static int step(int *fd, const char *name, int access)
{
	const int next_fd = openat(*fd, name, access | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (next_fd < 0)
		return -1;
	close(*fd);
	*fd = next_fd;
	return 0;
}

/*
 * Looks `inner->name` up as an overlay does, and steps into it in each layer where it is a folder
 * that shows. Returns the index of the layer that decides what it is, or -1 with errno.
 */
static int look_up(struct merge *merge, struct level *inner)
{
	int first = -1;
	for (size_t i = 0; i < merge->count && !inner->is_opaque; i++) {
		struct stat info;
		if (!has_layer(merge->level, i))
			continue;
		if (fstatat(merge->fds[i], inner->name, &info, AT_SYMLINK_NOFOLLOW) < 0) {
			if (errno != ENOENT)
				return -1;
			continue;
		}
		if (first < 0) {
			first = (int)i;
			inner->info = info;
		}
		inner->is_opaque = !S_ISDIR(info.st_mode);
		if (inner->is_opaque)
			break;
		if (step(&merge->fds[i], inner->name, O_RDONLY) < 0)
			return -1;
		inner->layers |= (layer_set)1 << i;
		inner->is_opaque = fgetxattr(merge->fds[i], OPAQUE, NULL, 0) >= 0;
	}
	return first;
}

static int copy_attributes(int from_fd, int to_fd, const struct stat *info)
{
	if (attributes_copy(from_fd, to_fd) < 0 || fchmod(to_fd, info->st_mode & ALLPERMS) < 0)
		return -1;
	return futimens(to_fd, (struct timespec[]){ info->st_atim, info->st_mtim });
}

/* These two return 0, or -1 with errno. A socket or a FIFO is not copied. */
static int copy_file(struct merge *merge, int from_fd, int to_fd, const char *name,
		     const struct stat *info)
{
	char text[PATH_MAX] = "";
	if (S_ISLNK(info->st_mode)) {
		if (readlinkat(from_fd, name, text, sizeof(text) - 1) < 0 ||
		    symlinkat(text, to_fd, name) < 0)
			return -1;
		return fchownat(to_fd, name, info->st_uid, info->st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
				       errno != EINVAL
			       ? -1
			       : 0;
	}
	if (!S_ISREG(info->st_mode))
		return 0;
	errno = EFBIG;
	if (info->st_size > COPY_BYTES_MAX - merge->copied_bytes)
		return -1;
	merge->copied_bytes += info->st_size;
	AUTO_CLOSE int old_fd = path_open_exact(from_fd, name, O_RDONLY | O_NONBLOCK);
	AUTO_CLOSE int new_fd =
		old_fd < 0 ? -1
			   : openat(to_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (new_fd < 0 || file_copy_content(old_fd, new_fd, info->st_size) < 0)
		return -1;
	return copy_attributes(old_fd, new_fd, info);
}

/*
 * A second link shows in every box that has the file: its change time moves, and gzip and xz refuse
 * it. So where a copy is cheap, it gets none. A sparse file would grow, and the job's own hard
 * links would come apart.
 */
static int share_file(struct merge *merge, int from_fd, int to_fd, const char *name,
		      const struct stat *info)
{
	/* The kernel makes all whiteouts links to one, which may have as many as it can take. */
	if (trees_is_whiteout(info))
		return mknodat(to_fd, name, S_IFCHR, 0);
	if (S_ISREG(info->st_mode) && info->st_nlink == 1 && info->st_size <= SMALL_FILE_BYTES &&
	    info->st_size <= SMALL_FILES_BYTES - merge->copied_bytes &&
	    info->st_size <= info->st_blocks * 512 + info->st_blksize) {
		if (copy_file(merge, from_fd, to_fd, name, info) == 0) {
			held_save_stamp(to_fd, name, info);
			return 0;
		}
		/* As on a full disk, where there may still be room for a link. */
		unlinkat(to_fd, name, 0);
	}
	held_save_stamp(from_fd, name, info);
	return linkat(from_fd, name, to_fd, name, 0);
}

static struct level *level_push(struct merge *merge, const struct level *model)
{
	struct pool pool = { 0 };
	struct level *const level = pool_alloc(&pool, sizeof(*level));
	*level = *model;
	level->path = pool_strdup(&pool, model->path);
	level->outer = merge->level;
	level->pool = pool;
	return merge->level = level;
}

/* The next four return 0, or -1 with errno. */
static int list_names(const struct merge *merge, struct level *level)
{
	struct strings names;
	for (size_t i = 0; i < merge->count; i++) {
		if (!has_layer(level, i))
			continue;
		if (file_list_dir(&level->pool, merge->fds[i], ".", &names) < 0)
			return -1;
		VECTOR_APPEND(&level->pool, &level->names, &names);
	}
	VECTOR_SORT(&level->names, text_compare);
	return 0;
}

/* Adds a file, or enters a folder. */
static int add(struct merge *merge, const char *name, const char *path)
{
	struct level inner = { .name = name, .path = path };
	const int first = look_up(merge, &inner);
	if (first < 0)
		return -1;
	if (inner.layers)
		return mkdirat(merge->to_fd, name, 0700) < 0 ||
				       step(&merge->to_fd, name, O_RDONLY) < 0
			       ? -1
			       : list_names(merge, level_push(merge, &inner));
	if (trees_is_listed(merge->dropped, path))
		return 0;
	return (merge->copies ? copy_file : share_file)(merge, merge->fds[first], merge->to_fd,
							name, &inner.info);
}

static int finish_folder(const struct merge *merge, int fd)
{
	const struct level *const level = merge->level;
	if (trees_is_listed(merge->dropped, level->path) &&
	    unlinkat(merge->to_fd, level->name, AT_REMOVEDIR) == 0)
		return 0;
	if (copy_attributes(merge->fds[__builtin_ctz(level->layers)], fd, &level->info) < 0)
		return -1;
	return level->is_opaque ? fsetxattr(fd, OPAQUE, "y", 1, 0) : 0;
}

static int leave(struct merge *merge)
{
	/* A copy may read only what it was given, and not the folder that holds that. */
	const int access = merge->level->outer->outer ? O_RDONLY : O_PATH;
	AUTO_CLOSE int fd = fcntl(merge->to_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0 || step(&merge->to_fd, "..", O_RDONLY) < 0 || finish_folder(merge, fd) < 0)
		return -1;
	for (size_t i = 0; i < merge->count; i++)
		if (has_layer(merge->level, i) && step(&merge->fds[i], "..", access) < 0)
			return -1;
	level_drop(merge);
	return 0;
}

/* Adds the names of the top level, with all that is in them. */
static int add_all(struct merge *merge, struct error *err)
{
	const char *const verb = merge->copies ? "copy" : "merge";
	for (;;) {
		AUTO_POOL struct pool pool = { 0 };
		struct level *const level = merge->level;
		if (level->next_name == level->names.count) {
			if (!level->outer)
				return 0;
			if (leave(merge) < 0)
				return error_set(err, errno, "cannot %s %.500s", verb, level->path);
			continue;
		}
		const char *const *const name = &level->names.items[level->next_name++];
		if (name != level->names.items && text_equal(name[-1], *name))
			continue;
		/* No path this long is ever dropped, and a message shows only its start. */
		const char *const path = strlen(level->path) < PATH_MAX
						 ? trees_join(&pool, level->path, *name)
						 : level->path;
		if (add(merge, *name, path) < 0)
			return error_set(err, errno, "cannot %s %.500s", verb, path);
	}
}

/* Returns the top level, or NULL. */
static struct level *open_all(struct merge *merge, const struct strings *layers, const char *to_dir,
			      struct error *err)
{
	struct level *const top = level_push(merge, &(struct level){ .path = "." });
	if (!layers->count || layers->count > ARRAY_SIZE(merge->fds)) {
		error_format(err, 0, "cannot merge %zu layers", layers->count);
		return NULL;
	}
	VECTOR_EACH(path, layers) {
		const int fd = path_open_exact(AT_FDCWD, *path, O_PATH | O_DIRECTORY);
		if (fd < 0) {
			error_format(err, errno, "cannot open %s", *path);
			return NULL;
		}
		top->layers |= (layer_set)1 << merge->count;
		merge->fds[merge->count++] = fd;
	}
	merge->to_fd = path_open_exact(AT_FDCWD, to_dir, O_RDONLY | O_DIRECTORY);
	if (merge->to_fd >= 0)
		return top;
	error_format(err, errno, "cannot open %s", to_dir);
	return NULL;
}

int merge_layers(const struct strings *layers, const struct strings *dropped, const char *path,
		 struct error *err)
{
	AUTO_MERGE struct merge merge = { .dropped = dropped, .to_fd = -1 };
	if (mkdir(path, 0700) < 0)
		return error_set(err, errno, "cannot make %s", path);
	struct level *const top = open_all(&merge, layers, path, err);
	if (!top)
		return -1;
	if (fstat(merge.fds[0], &top->info) < 0 || list_names(&merge, top) < 0)
		return error_set(err, errno, "cannot list the layers for %s", path);
	if (add_all(&merge, err) < 0)
		return -1;
	/* The layers that this stands for may be removed next, so it must outlast a crash. */
	if (copy_attributes(merge.fds[0], merge.to_fd, &top->info) < 0 || syncfs(merge.to_fd) < 0)
		return error_set(err, errno, "cannot make %s", path);
	return 0;
}

int merge_copy(const char *from_dir, const struct strings *names, const char *to_dir,
	       struct error *err)
{
	const struct strings none = { 0 };
	AUTO_MERGE struct merge merge = { .dropped = &none, .copies = true, .to_fd = -1 };
	struct level *const top =
		open_all(&merge, &(struct strings){ &from_dir, 1, 1 }, to_dir, err);
	if (!top)
		return -1;
	top->names = *names;
	return add_all(&merge, err);
}
