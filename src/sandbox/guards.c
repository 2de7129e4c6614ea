/* mounts_add_guards(): hidden paths, protected paths, stand-ins, and the pins above them. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "sandbox/mounts.h"
#include "sandbox/tree.h"

/* The terminals are mounted here afterwards, which covers the pins. */
#define PINS "/dev/pts"

/* After a failed open: whether a box had removed the path before a narrower policy guarded it. */
static bool is_gone_in_layer(const struct mounts *mounts, const char *target)
{
	return (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) &&
	       mounts->plan->overlay.held && view_find(&mounts->plan->view, target)->is_layered;
}

static int attach_hidden(const struct mounts *mounts, bool is_dir, const char *target)
{
	AUTO_CLOSE int tree_fd = tree_copy(
		mounts->stage_fd, is_dir ? MOUNTS_HIDDEN_DIR : MOUNTS_HIDDEN_FILE, TREE_READ_ONLY);
	return tree_fd < 0 ? -1 : tree_attach_exact(tree_fd, mounts->root_fd, target);
}

/*
 * A folder cannot be renamed or removed while anything in the namespace is mounted on it, through
 * whichever mount. So the pins are stacked out of the way, each one mounted on the last. In place
 * they would make rename() and link() across those folders fail with EXDEV.
 */
static int add_pins(const struct mounts *mounts, struct error *err)
{
	VECTOR_EACH(dir, &mounts->plan->view.pins) {
		AUTO_CLOSE int dir_fd =
			path_open_exact(mounts->root_fd, *dir + 1, O_PATH | O_DIRECTORY);
		if (dir_fd < 0 && is_gone_in_layer(mounts, *dir))
			continue;
		AUTO_CLOSE int tree_fd = dir_fd < 0 ? -1 : tree_copy(dir_fd, "", TREE_READ_ONLY);
		if (tree_fd < 0 || tree_attach_exact(tree_fd, mounts->root_fd, PINS) < 0)
			return error_set(err, errno, "cannot pin %s", *dir);
	}
	return 0;
}

/* Its content need not be text. */
static int add_file(int stand_in_fd, const struct entry *part)
{
	const struct timespec times[] = { part->info.st_mtim, part->info.st_mtim };
	AUTO_CLOSE int fd = mounts_make_node(stand_in_fd, part->target, false, NULL) < 0
				    ? -1
				    : path_open_exact(stand_in_fd, part->target, O_WRONLY);
	if (fd < 0 || file_write_all(fd, part->source, (size_t)part->info.st_size) < 0)
		return -1;
	return times[0].tv_sec ? futimens(fd, times) : 0;
}

static int add_part(int original_fd, int stand_in_fd, const struct entry *part)
{
	if (part->kind == ENTRY_FILE)
		return add_file(stand_in_fd, part);

	/* Git on the host may have removed it since the plan was made. */
	AUTO_CLOSE int source_fd = path_open_exact(original_fd, part->target, O_PATH);
	if (source_fd < 0)
		return errno == ENOENT || errno == ELOOP || errno == ENOTDIR ? 0 : -1;
	AUTO_CLOSE int tree_fd = tree_copy(source_fd, "", TREE_READ_ONLY);
	if (tree_fd < 0 ||
	    mounts_make_node(stand_in_fd, part->target, S_ISDIR(part->info.st_mode), NULL) < 0)
		return -1;
	return tree_attach(tree_fd, stand_in_fd, part->target);
}

static int add_stand_in(struct mounts *mounts, const struct guard *guard, int original_fd)
{
	AUTO_CLOSE int fd = mounts_stage(mounts, guard->text, TREE_WRITABLE);
	if (fd < 0 || tree_attach(fd, original_fd, "") < 0)
		return -1;
	VECTOR_EACH(part, &guard->parts)
		if (add_part(original_fd, fd, part) < 0)
			return -1;
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	return mount_setattr(fd, "", AT_EMPTY_PATH, &read_only, sizeof(read_only));
}

static int add_moved(const struct mounts *mounts, const struct guard *guard, int original_fd)
{
	AUTO_CLOSE int source_fd = path_open_exact(mounts->root_fd, guard->moved_from + 1, O_PATH);
	AUTO_CLOSE int tree_fd = source_fd < 0 ? -1 : tree_copy(source_fd, "", TREE_WRITABLE);
	return tree_fd < 0 ? -1 : tree_attach(tree_fd, original_fd, "");
}

static bool is_in_stand_in(const struct guards *guards, const struct guard *guard)
{
	VECTOR_EACH(outer, guards)
		if (outer != guard && outer->kind == GUARD_REPLACE &&
		    path_within(guard->target, outer->target))
			return true;
	return false;
}

/* Root's jail may be unable to enter a folder above the path. Then that folder is hidden. */
static int hide_above(const struct mounts *mounts, const char *target)
{
	AUTO_POOL struct pool pool = { 0 };
	while (errno == EACCES && (target = path_parent(&pool, target))[1])
		if (attach_hidden(mounts, true, target) == 0)
			return 0;
	return -1;
}

static int add_guard(struct mounts *mounts, const struct guard *guard)
{
	AUTO_CLOSE int fd =
		path_open_exact(mounts->root_fd, guard->target + 1, O_PATH | O_NOFOLLOW);
	if (fd < 0 && errno == EACCES && guard->kind == GUARD_HIDE)
		return hide_above(mounts, guard->target);
	if (fd < 0 && guard->kind != GUARD_REPLACE && is_gone_in_layer(mounts, guard->target))
		return 0;
	if (fd < 0)
		return errno == ENOENT && is_in_stand_in(&mounts->plan->view.guards, guard) ? 0
											    : -1;
	/* A layer may have given the path another type than it has on the host. */
	struct stat info;
	if (guard->kind == GUARD_HIDE)
		return fstat(fd, &info) < 0
			       ? -1
			       : attach_hidden(mounts, S_ISDIR(info.st_mode), guard->target);
	if (guard->kind == GUARD_REPLACE)
		return guard->moved_from ? add_moved(mounts, guard, fd)
					 : add_stand_in(mounts, guard, fd);
	AUTO_CLOSE int tree_fd = tree_copy(fd, "", TREE_READ_ONLY);
	return tree_fd < 0 ? -1 : tree_attach(tree_fd, fd, "");
}

int mounts_add_guards(struct mounts *mounts, struct error *err)
{
	if (add_pins(mounts, err) < 0)
		return -1;
	VECTOR_EACH(guard, &mounts->plan->view.guards)
		if (guard->kind != GUARD_WATCH && add_guard(mounts, guard) < 0)
			return error_set(err, errno, "cannot %s %s",
					 guard->kind == GUARD_HIDE ? "hide" : "protect",
					 guard->path);

	/* The first place of a moved entry would be a way around the guards inside it. */
	VECTOR_EACH(guard, &mounts->plan->view.guards)
		if (guard->moved_from && attach_hidden(mounts, true, guard->moved_from) < 0)
			return error_set(err, errno, "cannot cover %s", guard->moved_from);
	return 0;
}
