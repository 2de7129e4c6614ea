/*
 * swap_all(): puts the staged files in place. The host may write at any moment, so a check before
 * each rename is not enough, and nothing is renamed over a file. The host's file is moved to the
 * stage, where no other process finds it, and is examined there. If it has changed, it is put back.
 *
 * The functions for one step return 1 if it is done, 0 for a conflict, or -1 with errno.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "layers/apply.h"

struct swap {
	bool overwrites;
	const struct stat *old;
	int dir_fd, stage_fd;
	const char *name, *staged;
};

/* A rename moves a file's change time, and so does the removal of another of its names. */
static bool is_same(const struct stat *old, const struct stat *now, bool is_moved)
{
	if (old->st_ino != now->st_ino || old->st_mode != now->st_mode)
		return false;
	return S_ISDIR(old->st_mode) ||
	       (old->st_size == now->st_size && trees_same_time(old->st_mtim, now->st_mtim) &&
		old->st_uid == now->st_uid && old->st_gid == now->st_gid &&
		(is_moved || old->st_nlink > 1 || trees_same_time(old->st_ctim, now->st_ctim)));
}

static bool is_unchanged(const struct apply *apply, const struct step *step)
{
	struct stat now;
	return apply->overwrites ||
	       (trees_examine(apply->trees->host_fd, step->target, &now, ERROR_IGNORED) == 0 &&
		is_same(&step->change.old, &now, false));
}

void swap_check_all(struct apply *apply)
{
	VECTOR_EACH(step, &apply->steps)
		step->change.is_conflict = !step->folder && !is_unchanged(apply, step);
}

/* A writer's later data would be lost. The kernel refuses a read lease if the file has a writer. */
static bool is_open_for_writing(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN;
}

/* Removes the host's file from the stage, unless the host has changed it or is about to. */
static bool discard(const struct swap *swap)
{
	const struct stat *const old = swap->old;
	struct stat now;
	if (!swap->overwrites &&
	    ((S_ISREG(old->st_mode) && is_open_for_writing(swap->stage_fd, swap->staged)) ||
	     fstatat(swap->stage_fd, swap->staged, &now, AT_SYMLINK_NOFOLLOW) < 0 ||
	     !is_same(old, &now, true)))
		return false;
	return unlinkat(swap->stage_fd, swap->staged, S_ISDIR(old->st_mode) ? AT_REMOVEDIR : 0) ==
	       0;
}

/* Turns the result of a system call into that of a step. */
static int outcome(int result)
{
	if (result >= 0)
		return 1;
	return errno == EEXIST || errno == ENOTEMPTY || trees_is_missing(errno) ? 0 : -1;
}

/* NFS and some others lack RENAME_NOREPLACE. There the name is checked just before the rename. */
static int move_unless_taken(int from_fd, const char *from, int to_fd, const char *to)
{
	struct stat taken;
	const int result = renameat2(from_fd, from, to_fd, to, RENAME_NOREPLACE);
	if (result == 0 || errno != EINVAL)
		return result;
	if (fstatat(to_fd, to, &taken, AT_SYMLINK_NOFOLLOW) == 0)
		errno = EEXIST;
	return errno == ENOENT ? renameat(from_fd, from, to_fd, to) : -1;
}

/* For a host file that cannot be put back. The new name tells journal_clear_stages() to keep it. */
static void mark_for_rescue(const struct swap *swap)
{
	char kept[32];
	snprintf(kept, sizeof(kept), JOURNAL_TAKEN "%s", swap->staged);
	renameat(swap->stage_fd, swap->staged, swap->stage_fd, kept);
}

static int put_in(const struct swap *swap)
{
	return outcome(move_unless_taken(swap->stage_fd, swap->staged, swap->dir_fd, swap->name));
}

static int take_out(const struct swap *swap)
{
	if (renameat(swap->dir_fd, swap->name, swap->stage_fd, swap->staged) < 0)
		return outcome(-1);
	if (discard(swap))
		return 1;
	if (put_in(swap) <= 0)
		mark_for_rescue(swap);
	return 0;
}

/* For a file system that cannot exchange two names. */
static int replace_in_two_steps(const struct swap *swap)
{
	char name[32];
	struct swap out = *swap;
	snprintf(name, sizeof(name), "%s-old", swap->staged);
	out.staged = name;
	const int result = take_out(&out);
	return result <= 0 ? result : put_in(swap);
}

static int replace(const struct swap *swap)
{
	if (renameat2(swap->stage_fd, swap->staged, swap->dir_fd, swap->name, RENAME_EXCHANGE) < 0)
		return errno == EINVAL ? replace_in_two_steps(swap) : outcome(-1);
	if (discard(swap))
		return 1;
	if (renameat2(swap->stage_fd, swap->staged, swap->dir_fd, swap->name, RENAME_EXCHANGE) < 0)
		mark_for_rescue(swap);
	return 0;
}

static int set_mode(const struct trees *trees, const struct change *change)
{
	AUTO_CLOSE int fd = path_open_exact(trees->host_fd, change->path, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return outcome(-1);
	const mode_t mode =
		(change->old.st_mode & S_ISGID) | (change->new.st_mode &(ACCESSPERMS | S_ISVTX));
	return chmod(path_of_fd(fd).text, mode) < 0 ? -1 : 1;
}

static int set_time(const struct trees *trees, const struct change *change)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, change->new.st_mtim };
	AUTO_CLOSE int dir_fd = trees_open_parent(trees->host_fd, change->path);
	return dir_fd >= 0 &&
	       utimensat(dir_fd, path_name(change->path), times, AT_SYMLINK_NOFOLLOW) == 0;
}

static int swap_one(const struct apply *apply, const struct step *step)
{
	const int host_fd = apply->trees->host_fd;
	const mode_t old = step->change.old.st_mode, new = step->change.new.st_mode;
	if (step->folder)
		return step->folder->is_done;
	if (!is_unchanged(apply, step))
		return 0;
	if (S_ISDIR(old) && S_ISDIR(new))
		return set_mode(apply->trees, &step->change);
	if (step_sets_time(step))
		return set_time(apply->trees, &step->change);

	AUTO_CLOSE int dir_fd = trees_open_parent(host_fd, step->target);
	if (dir_fd < 0)
		return outcome(-1);
	/* Only an empty folder can go, so nothing that the host has put there is lost. */
	if (S_ISDIR(old) && !new)
		return outcome(unlinkat(dir_fd, path_name(step->target), AT_REMOVEDIR));
	AUTO_CLOSE int stage_fd = trees_open_parent(host_fd, step->staged);
	if (stage_fd < 0)
		return outcome(-1);
	const struct swap swap = {
		apply->overwrites, &step->change.old,	    dir_fd,
		stage_fd,	   path_name(step->target), path_name(step->staged)
	};
	if (!old)
		return put_in(&swap);
	return new ? replace(&swap) : take_out(&swap);
}

static int run(const struct apply *apply, struct step *step, struct error *err)
{
	if (*apply->is_cancelled && !step->folder)
		return error_set(err, 0, "it was cancelled");
	const int result = swap_one(apply, step);
	if (result < 0)
		return error_set(err, errno, "cannot %s %s",
				 step->change.new.st_mode ? "write" : "remove", step->target);
	step->is_done = result > 0;
	step->change.is_conflict = !step->is_done;
	return 0;
}

/* A removal, or a change to a folder that has to wait for what is in it. */
static bool is_late(const struct step *step)
{
	return !step->change.new.st_mode || S_ISDIR(step->change.old.st_mode);
}

int swap_all(struct apply *apply, struct error *err)
{
	/* What the jail has renamed arrives under its new name before the old one goes. */
	VECTOR_EACH(step, &apply->steps)
		if (!is_late(step) && run(apply, step, err) < 0)
			return -1;
	for (size_t i = apply->steps.count; i-- > 0;)
		if (is_late(&apply->steps.items[i]) && run(apply, &apply->steps.items[i], err) < 0)
			return -1;
	return 0;
}
