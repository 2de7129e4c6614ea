#include "review/apply.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "jail/layer.h"
#include "review/patch.h"

/* What the upper folder is called once it has been applied. */
#define SPENT "spent"

enum {
	NAMES_SHOWN = 8,
	UNUSED_PATIENCE_MS = 10000
};

struct applying {
	const struct trees *trees;
	const char *draft; /* the name under which each file is written, beside its place */
};

static int refuse(struct pool *pool, const struct changes *changes, bool for_git, struct error *err)
{
	const char *names = "", *last = NULL;
	size_t count = 0;
	VECTOR_EACH(change, changes) {
		if (!(for_git ? change->is_git : change->is_conflict) ||
		    (last && path_within(change->path, last)))
			continue;
		last = change->path;
		if (count++ < NAMES_SHOWN)
			names = pool_printf(pool, "%s%s%.80s", names, *names ? ", " : "", last);
	}
	if (count > NAMES_SHOWN)
		names = pool_printf(pool, "%s and %zu more", names, count - NAMES_SHOWN);
	if (!count)
		return 0;
	if (for_git)
		return error_set(err, 0,
				 "%s: this is or would make a git dir, whose hooks and config "
				 "would run on the host; remove it in the box or, if it is the "
				 "host's, move it out of the task dir",
				 names);
	return error_set(err, 0,
			 "conflict: %s changed on the host too; make both sides the same, or "
			 "overwrite the host's with --force",
			 names);
}

int apply_check(const struct trees *trees, bool overwrites, struct changes *changes,
		struct error *err)
{
	struct bases bases;
	if (bases_read(trees, &bases, err) < 0 || changes_find(trees, &bases, changes, err) < 0)
		return -1;
	if (refuse(trees->pool, changes, true, err) < 0 ||
	    (!overwrites && refuse(trees->pool, changes, false, err) < 0))
		return error_prefix(err, "nothing was applied");
	return 0;
}

static int open_parent(const struct trees *trees, const char *path)
{
	return path_open_exact(trees->host_fd, path_parent(trees->pool, path),
			       O_PATH | O_DIRECTORY);
}

/* Holes stay holes: a jail can make a huge sparse file for nothing. */
static int copy_data(int from_fd, int to_fd, off_t size)
{
	for (off_t at = 0; (at = lseek(from_fd, at, SEEK_DATA)) >= 0;) {
		const off_t end = lseek(from_fd, at, SEEK_HOLE);
		if (end < 0 || lseek(from_fd, at, SEEK_SET) < 0 || lseek(to_fd, at, SEEK_SET) < 0 ||
		    file_copy_content(from_fd, to_fd, end - at) < 0)
			return -1;
		at = end;
	}
	return errno == ENXIO ? ftruncate(to_fd, size) : -1;
}

/* For root, the layer has the owners that the same files would have got in the task dir. */
static int give_owner(int dir_fd, const char *name, const struct stat *info)
{
	return geteuid() != 0
		       ? 0
		       : fchownat(dir_fd, name, info->st_uid, info->st_gid, AT_SYMLINK_NOFOLLOW);
}

static int write_draft(const struct applying *work, int dir_fd, const struct change *change,
		       struct error *err)
{
	const struct trees *const trees = work->trees;
	AUTO_POOL struct pool pool = { 0 };
	struct bytes target;
	if (S_ISLNK(change->new.st_mode)) {
		if (trees_read(&pool, trees->upper_fd, change->path, &change->new, &target, err) <
		    0)
			return -1;
		return symlinkat(target.data, dir_fd, work->draft) < 0
			       ? error_set(err, errno, "cannot write %s", change->path)
			       : 0;
	}
	AUTO_CLOSE int from_fd = trees_open_file(trees->upper_fd, change->path, err);
	if (from_fd < 0)
		return -1;
	AUTO_CLOSE int to_fd =
		openat(dir_fd, work->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to_fd < 0 || copy_data(from_fd, to_fd, change->new.st_size) < 0 ||
	    fchmod(to_fd, change->new.st_mode &ACCESSPERMS) < 0)
		return error_set(err, errno, "cannot write %s", change->path);
	return 0;
}

static int write_one(const struct applying *work, const struct change *change, struct error *err)
{
	const char *const name = path_name(change->path);
	AUTO_CLOSE int dir_fd = open_parent(work->trees, change->path);
	if (dir_fd < 0)
		return error_set(err, errno, "cannot open the folder of %s", change->path);
	if (S_ISDIR(change->new.st_mode)) {
		if (!S_ISDIR(change->old.st_mode) &&
		    (mkdirat(dir_fd, name, 0700) < 0 || give_owner(dir_fd, name, &change->new) < 0))
			return error_set(err, errno, "cannot make %s", change->path);
		return 0;
	}
	int result = write_draft(work, dir_fd, change, err);
	if (result == 0 && (give_owner(dir_fd, work->draft, &change->new) < 0 ||
			    renameat(dir_fd, work->draft, dir_fd, name) < 0))
		result = error_set(err, errno, "cannot write %s", change->path);
	if (result < 0)
		unlinkat(dir_fd, work->draft, 0);
	return result;
}

/* What a rename cannot replace. */
static int clear_one(const struct trees *trees, const struct change *change, struct error *err)
{
	const mode_t old = change->old.st_mode, new = change->new.st_mode;
	if (!old || (new &&S_ISDIR(old) == S_ISDIR(new)))
		return 0;
	AUTO_CLOSE int dir_fd = open_parent(trees, change->path);
	if (dir_fd < 0 ||
	    unlinkat(dir_fd, path_name(change->path), S_ISDIR(old) ? AT_REMOVEDIR : 0) < 0)
		return error_set(err, errno, "cannot remove %s", change->path);
	return 0;
}

static int set_folder_mode(const struct trees *trees, const struct change *change,
			   struct error *err)
{
	struct stat now;
	AUTO_CLOSE int fd = path_open_exact(trees->host_fd, change->path, O_PATH | O_DIRECTORY);
	if (fd < 0 || fstat(fd, &now) < 0 ||
	    chmod(path_of_fd(fd).text,
		  (now.st_mode & S_ISGID) | (change->new.st_mode &(ACCESSPERMS | S_ISVTX))) < 0)
		return error_set(err, errno, "cannot set the mode of %s", change->path);
	return 0;
}

static int write_all(const struct applying *work, const struct changes *changes, struct error *err)
{
	const struct trees *const trees = work->trees;
	for (size_t i = changes->count; i-- > 0;)
		if (clear_one(trees, &changes->items[i], err) < 0)
			return -1;
	VECTOR_EACH(change, changes)
		if (change->new.st_mode && write_one(work, change, err) < 0)
			return -1;
	for (size_t i = changes->count; i-- > 0;)
		if (S_ISDIR(changes->items[i].new.st_mode) &&
		    set_folder_mode(trees, &changes->items[i], err) < 0)
			return -1;

	AUTO_CLOSE int fd = path_open_exact(trees->host_fd, ".", O_RDONLY | O_DIRECTORY);
	if (changes->count && (fd < 0 || syncfs(fd) < 0))
		return error_set(err, errno, "cannot get the changes onto the disk");
	return 0;
}

static int drop_layer(const struct trees *trees, struct error *err)
{
	const int fd = trees->layer_fd;
	if (remove_tree(fd, SPENT) < 0 ||
	    (renameat(fd, LAYER_UPPER, fd, SPENT) < 0 && errno != ENOENT) ||
	    remove_tree(fd, BASES_FILE) < 0 || remove_tree(fd, PATCH_SHOWN) < 0 ||
	    remove_tree(fd, SPENT) < 0 || unlinkat(fd, APPLY_JOURNAL, 0) < 0)
		return error_set(err, errno, "cannot clear the applied changes from the box");
	return 0;
}

static const char *draft_name(struct pool *pool, int64_t began_ns)
{
	return pool_printf(pool, ".sbxrun-apply-%" PRId64, began_ns);
}

/* After an error the box keeps all its changes; those already written no longer differ. */
static int finish(const struct trees *trees, int64_t began_ns, const struct changes *changes,
		  struct error *err)
{
	if (write_all(&(struct applying){ trees, draft_name(trees->pool, began_ns) }, changes,
		      err) == 0)
		return drop_layer(trees, err);
	unlinkat(trees->layer_fd, APPLY_JOURNAL, 0);
	return error_fix(err, "the box still holds what was not applied");
}

int apply_all(const struct trees *trees, bool overwrites, uint64_t *count, struct error *err)
{
	struct changes changes;
	const int64_t began_ns = bases_now_ns();
	if (layer_wait_unused(trees->layer_fd, UNUSED_PATIENCE_MS, err) < 0 ||
	    apply_check(trees, overwrites, &changes, err) < 0 ||
	    patch_confirm(trees, &changes, err) < 0 ||
	    file_replace(trees->pool, trees->layer_fd, APPLY_JOURNAL,
			 text_bytes(pool_printf(trees->pool, "%" PRId64 "\n", began_ns)), err) < 0)
		return -1;
	*count = changes.count;
	return finish(trees, began_ns, &changes, err);
}

int apply_resume(const struct trees *trees, struct error *err)
{
	if (trees->upper_fd < 0)
		return drop_layer(trees, err);

	/* All was well when it began. Of the folders' records, only their modes still matter. */
	char journal[32];
	struct bases bases;
	struct changes changes;
	file_read_control(trees->layer_fd, APPLY_JOURNAL, journal, sizeof(journal));
	const int64_t began_ns = strtoll(journal, NULL, 10);
	const char *const draft = draft_name(trees->pool, began_ns);
	if (bases_read(trees, &bases, err) < 0 || changes_find(trees, &bases, &changes, err) < 0)
		return -1;
	size_t kept = 0;
	VECTOR_EACH(change, &changes) {
		AUTO_CLOSE int dir_fd = open_parent(trees, change->path);
		unlinkat(dir_fd, draft, 0);
		const struct stat *const old = &change->old;
		change->is_conflict =
			old->st_mode && !S_ISDIR(old->st_mode) &&
			(int64_t)old->st_ctim.tv_sec * 1000000000 + old->st_ctim.tv_nsec > began_ns;
		if (!text_equal(path_name(change->path), draft))
			changes.items[kept++] = *change;
	}
	changes.count = kept;
	if (refuse(trees->pool, &changes, true, err) == 0 &&
	    refuse(trees->pool, &changes, false, err) == 0)
		return finish(trees, began_ns, &changes, err);
	unlinkat(trees->layer_fd, APPLY_JOURNAL, 0);
	return -1;
}
