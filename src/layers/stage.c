/* stage_all(): writes each new file, symlink and folder in full, in a stage (journal.h). */
#include <fcntl.h>
#include <stdio.h>

#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "layers/steps.h"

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

static int give_time(int dir_fd, const char *name, const struct stat *info)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, info->st_mtim };
	return utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW);
}

/* Whether the step takes the place of a host file, whose owner and attributes it then keeps. */
static bool has_original(const struct step *step)
{
	return step->moved_from ||
	       (S_ISREG(step->change.old.st_mode) && S_ISREG(step->change.new.st_mode));
}

/* Attributes come from the host's file and never from the jail's, since no diff shows them. */
static int keep_attributes(const struct apply *apply, const struct step *step, int new_fd)
{
	const struct change *const change = &step->change;
	struct stat now;
	if (!has_original(step))
		return 0;
	AUTO_CLOSE int old_fd = path_open_exact(
		apply->trees->host_fd, step->moved_from ? step->moved_from : change->path, O_PATH);
	/* If the file has gone, the swap finds that out. */
	if (old_fd < 0 || fstat(old_fd, &now) < 0 || ((now.st_mode ^ change->new.st_mode) & S_IFMT))
		return old_fd >= 0 || path_is_unusable(errno) ? 0 : -1;
	return apply->copy_attributes(apply->context, old_fd, new_fd);
}

static int write_file(const struct apply *apply, const struct step *step, int dir_fd,
		      const char *name, struct error *err)
{
	const struct change *const change = &step->change;
	AUTO_CLOSE int from_fd = trees_open_file(apply->trees->upper_fd, change->path, err);
	if (from_fd < 0)
		return -1;
	AUTO_CLOSE int to_fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to_fd < 0 || copy_data(from_fd, to_fd, change->new.st_size) < 0 ||
	    keep_attributes(apply, step, to_fd) < 0 ||
	    fchmod(to_fd, ACCESSPERMS & attributes_mode_for(from_fd, to_fd, change->new.st_mode)) <
		    0 ||
	    close(fd_take(&to_fd)) < 0)
		return error_set(err, errno, "cannot write %s", change->path);
	return 0;
}

static int write_symlink(const struct trees *trees, const struct change *change, int dir_fd,
			 const char *name, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes text;
	if (trees_read(&pool, trees->upper_fd, change->path, &change->new, &text, err) < 0)
		return -1;
	return symlinkat(text.data, dir_fd, name) < 0
		       ? error_set(err, errno, "cannot write %s", change->path)
		       : 0;
}

static bool make_hard_link(const struct trees *trees, const struct step *step, int dir_fd)
{
	AUTO_CLOSE int from_fd =
		step->link ? trees_open_parent(trees->host_fd, step->link->staged) : -1;
	return from_fd >= 0 && linkat(from_fd, path_name(step->link->staged), dir_fd,
				      path_name(step->staged), 0) == 0;
}

static int stage_one(const struct apply *apply, const struct step *step, struct error *err)
{
	const struct change *const change = &step->change;
	const char *const name = path_name(step->staged);
	AUTO_CLOSE int dir_fd = trees_open_parent(apply->trees->host_fd, step->staged);
	if (dir_fd < 0)
		return error_set(err, errno, "cannot write %s", change->path);
	if (S_ISDIR(change->new.st_mode))
		return mkdirat(dir_fd, name, 0700) < 0 || give_owner(dir_fd, name, &change->new) < 0
			       ? error_set(err, errno, "cannot make %s", change->path)
			       : 0;
	/* On a file system without hard links, each name gets a copy. */
	if (make_hard_link(apply->trees, step, dir_fd))
		return 0;

	/* Until it has the jail's time, it could be taken for a file that the host has written. */
	const char *const draft = step->folder ? name : JOURNAL_DRAFT;
	if ((S_ISLNK(change->new.st_mode) ? write_symlink(apply->trees, change, dir_fd, draft, err)
					  : write_file(apply, step, dir_fd, draft, err)) < 0)
		return -1;
	if ((!has_original(step) && give_owner(dir_fd, draft, &change->new) < 0) ||
	    give_time(dir_fd, draft, &change->new) < 0 ||
	    (!step->folder && renameat(dir_fd, draft, dir_fd, name) < 0))
		return error_set(err, errno, "cannot write %s", change->path);
	return 0;
}

static int finish_folder(const struct apply *apply, const struct step *step, struct error *err)
{
	const struct trees *const trees = apply->trees;
	const struct stat *const new = &step->change.new;
	struct stat now;
	AUTO_CLOSE int fd = path_open_exact(trees->host_fd, step->staged, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || keep_attributes(apply, step, fd) < 0 || fstat(fd, &now) < 0 ||
	    give_time(fd, ".", new) < 0 ||
	    fchmod(fd, (now.st_mode & S_ISGID) | (new->st_mode &(ACCESSPERMS | S_ISVTX))) < 0)
		return error_set(err, errno, "cannot make %s", step->change.path);
	return 0;
}

struct stage {
	const char *name;   /* the same for every stage of an apply */
	const char *path;   /* of the last stage that was found */
	const char *folder; /* the folder that it was found for */
};

/*
 * A stage is in the nearest folder that stays. For a new file that is its own folder, so it gets
 * the group and the default ACL that it would have got there.
 */
static int find_stage(const struct trees *trees, const char *path, struct stage *stage,
		      struct error *err)
{
	const char *folder = path_parent(trees->pool, path);
	if (stage->folder && text_equal(folder, stage->folder))
		return 0;
	stage->folder = folder;
	for (struct stat upper;; folder = path_parent(trees->pool, folder)) {
		if (trees_examine(trees->upper_fd, folder, &upper, err) < 0)
			return -1;
		if (S_ISDIR(upper.st_mode) || text_equal(folder, "."))
			break;
	}
	stage->path = trees_join(trees->pool, folder, stage->name);
	AUTO_CLOSE int fd = path_open_exact(trees->host_fd, folder, O_PATH | O_DIRECTORY);
	if (fd < 0 || (mkdirat(fd, stage->name, 0700) < 0 && errno != EEXIST))
		return error_set(err, errno, "cannot write in the folder of %s", path);
	return 0;
}

struct linked {
	ino_t inode;
	struct step *step;
};

static int compare_linked(const void *a, const void *b)
{
	const struct linked *const first = a, *const second = b;
	if (first->inode != second->inode)
		return first->inode < second->inode ? -1 : 1;
	return (first->step > second->step) - (first->step < second->step);
}

static void find_hard_links(struct apply *apply)
{
	struct VECTOR(struct linked) files = { 0 };
	VECTOR_EACH(step, &apply->steps)
		if (S_ISREG(step->change.new.st_mode) && step->change.new.st_nlink > 1)
			VECTOR_PUSH(apply->trees->pool, &files,
				    (struct linked){ step->change.new.st_ino, step });
	VECTOR_SORT(&files, compare_linked);
	for (size_t i = 1; i < files.count; i++)
		if (files.items[i].inode == files.items[i - 1].inode)
			files.items[i].step->link = files.items[i - 1].step;
}

int stage_all(struct apply *apply, struct error *err)
{
	const struct trees *const trees = apply->trees;
	struct stage stage = { .name = journal_stage_name(trees->pool, &apply->journal) };
	find_hard_links(apply);
	moves_find(apply);
	VECTOR_EACH(step, &apply->steps) {
		const struct change *const change = &step->change;
		if (*apply->is_cancelled)
			return error_set(err, 0, "it was cancelled");
		/* A folder that stays or is removed needs no stage. */
		if (step_sets_time(step) ||
		    (S_ISDIR(change->old.st_mode) &&
		     (S_ISDIR(change->new.st_mode) || !change->new.st_mode)))
			continue;
		if (!step->folder && find_stage(trees, change->path, &stage, err) < 0)
			return -1;
		step->staged = step->folder ? path_join(trees->pool, step->folder->staged,
							path_name(step->target))
					    : pool_printf(trees->pool, "%s/%td", stage.path,
							  step - apply->steps.items);
		if (change->new.st_mode && stage_one(apply, step, err) < 0)
			return -1;
	}
	for (size_t i = apply->steps.count; i-- > 0;)
		if (change_makes_folder(&apply->steps.items[i].change) &&
		    finish_folder(apply, &apply->steps.items[i], err) < 0)
			return -1;
	return 0;
}
