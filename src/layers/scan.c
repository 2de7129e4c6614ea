#include "layers/scan.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "base/cleanup.h"
#include "base/text.h"

enum {
	COPY_UP_US = 20000
};

/* A path that the walk has yet to visit. */
struct pending {
	const char *path;
	struct base_folder above;
	bool is_displaced; /* the host has swapped its folder since the last walk */
};

struct walk {
	const struct trees *trees;
	struct scan *scan;
	struct bases old, new;
	struct VECTOR(struct pending) stack;
	struct VECTOR(size_t) orphans; /* indexes in `new` of copies with no file on the host */
	bool has_changed, has_waited;
};

/* The overlay shows the inode number of the host's file or folder that it is using, if it can. */
static uint64_t inode_in_view(const struct walk *walk, const char *path)
{
	return walk->scan->view_fd >= 0 ? trees_stat(walk->scan->view_fd, path).st_ino : 0;
}

/* For a path that the walk does not enter: keeps its record, and the old ones of paths below it. */
static void keep_with_inner(struct walk *walk, const struct base *old, struct base base)
{
	const struct base_list *const known = &walk->old.known;
	const bool is_top = text_equal(base.path, ".");
	for (const struct base *inner = is_top ? known->items : old;
	     inner && inner < known->items + known->count && trees_within(inner->path, base.path);
	     inner++) {
		if (inner == old)
			continue;
		/* A conflict does not end because the jail has moved the folder that it was in. */
		base.mode |= inner->inode == BASE_INODE_GONE ? BASE_UNSURE : 0;
		VECTOR_PUSH(walk->trees->pool, &walk->new.known, *inner);
	}
	VECTOR_PUSH(walk->trees->pool, &walk->new.known, base);
}

/* Lists a folder that the overlay merges with the host's. It is watched first, to miss no name. */
static bool list_merged(struct walk *walk, const char *path, struct strings *names)
{
	const struct trees *const trees = walk->trees;
	struct error ignored;
	if (trees_is_marked(trees, path, "opaque"))
		return false;
	AUTO_CLOSE int fd = path_open_exact(trees->upper_fd, path, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return false;
	walk->scan->lacks_watch |= walk->scan->inotify_fd < 0 ||
				   inotify_add_watch(walk->scan->inotify_fd, path_of_fd(fd).text,
						     IN_CREATE | IN_DELETE | IN_MOVE) < 0;
	return trees_list(trees->pool, fd, ".", names, &ignored) == 0;
}

/*
 * The overlay does not mark its copy of a file that the host had already removed. But that copy has
 * an old access time, and unlike a new file it has left the time of its folder as it was.
 */
static bool is_unmarked_copy(struct walk *walk, const struct pending *at, const struct stat *upper)
{
	struct statx file;
	struct stat folder;
	if (!S_ISREG(upper->st_mode) || trees_ns(upper->st_atim) > at->above.since_ns)
		return false;
	/* The copy appears a moment before the overlay sets that time back. */
	if (!walk->has_waited)
		usleep(COPY_UP_US);
	walk->has_waited = true;
	AUTO_CLOSE int fd = trees_open_parent(walk->trees->upper_fd, at->path);
	return fstat(fd, &folder) == 0 &&
	       statx(fd, path_name(at->path), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &file) == 0 &&
	       (file.stx_mask & STATX_BTIME) &&
	       trees_ns((struct timespec){ file.stx_btime.tv_sec, file.stx_btime.tv_nsec }) >
		       trees_ns(folder.st_mtim);
}

static struct base note_new(struct walk *walk, const struct pending *at, const struct stat *host,
			    const struct stat *upper)
{
	const struct trees *const trees = walk->trees;
	const bool has_origin = trees_is_marked(trees, at->path, "origin");
	if (!host->st_mode && (at->above.changed_ns > at->above.since_ns || at->above.is_unsure) &&
	    (has_origin || is_unmarked_copy(walk, at, upper)))
		VECTOR_PUSH(trees->pool, &walk->orphans, walk->new.known.count);

	/*
	 * The overlay marks no copy of a file with several links. But only a copy has the host's
	 * access time, which reads in the jail do not move.
	 */
	if (S_ISREG(host->st_mode) && host->st_nlink > 1 && S_ISREG(upper->st_mode) &&
	    !has_origin && trees_same_time(host->st_atim, upper->st_atim))
		VECTOR_PUSH(trees->pool, &walk->scan->linked, at->path);
	return bases_infer(&at->above, at->path, host, upper);
}

/* As bases_enter(). If the jail is known to use the host's folder, `base` gets its inode. */
static struct base_folder enter(const struct walk *walk, const struct pending *at,
				struct base *base, const struct stat *host)
{
	struct base_folder folder = bases_enter(&at->above, base, host);
	if (folder.is_unsure && inode_in_view(walk, at->path) == host->st_ino)
		folder.is_unsure = false;
	if (!folder.is_unsure) {
		base->inode = host->st_ino;
		base->mode &= ~(unsigned)BASE_UNSURE;
	}
	return folder;
}

static void note(struct walk *walk, const struct pending *at)
{
	const struct trees *const trees = walk->trees;
	const struct base *const old = bases_find(&walk->old, at->path);
	struct strings names = { 0 };
	struct stat host, upper;
	struct error ignored;
	if ((old && (old->mode & BASE_REPLACED) && !text_equal(at->path, ".")) ||
	    trees_examine(trees->host_fd, at->path, &host, &ignored) < 0 ||
	    trees_examine(trees->upper_fd, at->path, &upper, &ignored) < 0 || !upper.st_mode) {
		if (!old)
			return;
		struct base kept = *old;
		kept.inode = at->is_displaced ? BASE_INODE_GONE : kept.inode;
		keep_with_inner(walk, old, kept);
		return;
	}

	struct base base = old ? *old : note_new(walk, at, &host, &upper);
	if (S_ISDIR(host.st_mode) && S_ISDIR(upper.st_mode) &&
	    list_merged(walk, at->path, &names)) {
		base.mode &= ~(unsigned)BASE_REPLACED;
		const bool is_swapped = base.inode != host.st_ino;
		const struct base_folder folder = enter(walk, at, &base, &host);
		VECTOR_PUSH(trees->pool, &walk->new.known, base);
		VECTOR_EACH(name, &names)
			VECTOR_PUSH(trees->pool, &walk->stack,
				    (struct pending){ trees_join(trees->pool, at->path, *name),
						      folder, is_swapped });
	} else {
		/* If the jail has only now removed the folder, it has seen what was in it. */
		if (!S_ISDIR(upper.st_mode) || trees_is_marked(trees, at->path, "opaque"))
			base.since_ns = at->above.since_ns;
		base.mode |= BASE_REPLACED;
		keep_with_inner(walk, old, base);
	}
	walk->has_changed |= !old || old->mode != base.mode || old->inode != base.inode;
}

static int compare_inodes(const void *a, const void *b)
{
	const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
	return (first > second) - (first < second);
}

/*
 * A copy has no file on the host for one of two reasons. If the jail has renamed it, the original's
 * inode is in the record of the old name. If not, the host has removed the original.
 */
static void judge_orphans(struct walk *walk)
{
	if (!walk->orphans.count)
		return;
	struct VECTOR(uint64_t) inodes = { 0 };
	VECTOR_EACH(base, &walk->new.known)
		VECTOR_PUSH(walk->trees->pool, &inodes, base->inode);
	VECTOR_SORT(&inodes, compare_inodes);
	VECTOR_EACH(index, &walk->orphans) {
		struct base *const base = &walk->new.known.items[*index];
		const uint64_t original = inode_in_view(walk, base->path);
		if (!original || !inodes.count ||
		    !bsearch(&original, inodes.items, inodes.count, sizeof(original),
			     compare_inodes))
			base->inode = BASE_INODE_GONE;
	}
}

static bool is_layer_empty(const struct trees *trees)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(trees->upper_fd, ".");
	return dir && !file_next_entry(dir);
}

int scan_layer(const struct trees *trees, struct scan *scan, struct error *err)
{
	struct walk walk = { .trees = trees, .scan = scan };
	if (bases_read(trees, &walk.old, err) < 0)
		return -1;
	if (scan->since_ns)
		walk.old.since_ns = scan->since_ns;
	else if (!walk.old.since_ns && is_layer_empty(trees))
		walk.old.since_ns = bases_now_ns();
	walk.new.since_ns = scan->is_start ? bases_now_ns() : walk.old.since_ns;

	VECTOR_PUSH(trees->pool, &walk.stack,
		    (struct pending){ ".", bases_outside(&walk.old), false });
	while (walk.stack.count) {
		const struct pending at = walk.stack.items[--walk.stack.count];
		note(&walk, &at);
	}
	judge_orphans(&walk);
	scan->count = walk.new.known.count;
	if (!walk.has_changed && !scan->is_start && walk.new.known.count == walk.old.known.count)
		return 0;
	return bases_write(trees, &walk.new, err);
}
