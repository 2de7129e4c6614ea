#include "sandbox/masks.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "sandbox/tree.h"

/* The terminals are mounted here afterwards, which covers the pins. */
#define PINS "/dev/pts"

/* All static functions here return 0, or -1 with errno. */

static bool is_missing(int code)
{
	return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

static int attach_copy(int from_fd, const char *name, uint64_t attributes, int onto_fd)
{
	AUTO_CLOSE int tree_fd = tree_copy(from_fd, name, attributes);
	return tree_fd < 0 ? -1 : tree_attach(tree_fd, onto_fd, "");
}

/*
 * Renaming a folder would move the masks inside it away from their paths, and a mount point cannot
 * be renamed. But a mount in the folder's own place would make rename() and link() across it fail
 * with EXDEV. So each pinned folder is copied to a place out of the way, where it becomes the mount
 * point of the next. The kernel's rule goes by the folder, whichever mount it is seen through.
 */
static int pin(const struct stage *stage, int dir_fd)
{
	AUTO_CLOSE int tree_fd = tree_copy(dir_fd, "", TREE_READ_ONLY);
	return tree_fd < 0 ? -1 : tree_attach_exact(tree_fd, stage->root_fd, PINS);
}

/* A layer may have given the path another type than the spec's maker saw on the host. */
static int hide(const struct stage *stage, int fd)
{
	struct stat info;
	if (fstat(fd, &info) < 0)
		return -1;
	/* They are made here, so that a jail that hides nothing does not pay for them. */
	const bool is_dir = S_ISDIR(info.st_mode);
	const char *const name = is_dir ? "empty-dir" : "empty-file";
	const int made = is_dir ? mkdirat(stage->fd, name, MASK_HIDDEN_DIR_MODE)
				: mknodat(stage->fd, name, S_IFREG | MASK_HIDDEN_FILE_MODE, 0);
	return made < 0 && errno != EEXIST ? -1 : attach_copy(stage->fd, name, TREE_READ_ONLY, fd);
}

/* Covers a folder with one that nobody may open. */
static int close_folder(const struct stage *stage, const char *target)
{
	AUTO_CLOSE int fd = path_open_exact(stage->root_fd, target + 1, O_PATH | O_NOFOLLOW);
	return fd < 0 ? -1 : attach_copy(stage->fd, STAGE_HIDDEN_DIR, TREE_READ_ONLY, fd);
}

/* Root's jail may be unable to enter a folder above the path. Then that folder is hidden. */
static int hide_above(const struct stage *stage, const char *target)
{
	AUTO_POOL struct pool pool = { 0 };
	while (errno == EACCES && (target = path_parent(&pool, target))[1])
		if (close_folder(stage, target) == 0)
			return 0;
	return -1;
}

static int add_part(int original_fd, int stand_in_fd, const struct mount *part)
{
	if (part->kind == MOUNT_FILE)
		return stage_make_file(stand_in_fd, part->target, part);

	/* The host may have removed it since the spec was made. */
	AUTO_CLOSE int source_fd = path_open_exact(original_fd, part->target, O_PATH);
	if (source_fd < 0)
		return is_missing(errno) ? 0 : -1;
	AUTO_CLOSE int tree_fd = tree_copy(source_fd, "", TREE_READ_ONLY);
	if (tree_fd < 0 || stage_make_node(stand_in_fd, part->target, part->is_dir) < 0)
		return -1;
	return tree_attach(tree_fd, stand_in_fd, part->target);
}

static int add_stand_in(struct stage *stage, const struct mask *mask, int original_fd)
{
	AUTO_CLOSE int fd = stage_add(stage, mask->text);
	if (fd < 0 || tree_attach(fd, original_fd, "") < 0)
		return -1;
	VECTOR_EACH(part, &mask->parts)
		if (add_part(original_fd, fd, part) < 0)
			return -1;
	return tree_make_read_only(fd);
}

static int add_moved(const struct stage *stage, const struct mask *mask, int original_fd)
{
	AUTO_CLOSE int source_fd = path_open_exact(stage->root_fd, mask->moved_from + 1, O_PATH);
	return source_fd < 0 ? -1 : attach_copy(source_fd, "", TREE_WRITABLE, original_fd);
}

static int add_mask(struct stage *stage, const struct mask *mask)
{
	const int flags = mask->kind == MASK_PIN ? O_PATH | O_DIRECTORY : O_PATH | O_NOFOLLOW;
	AUTO_CLOSE int fd = path_open_exact(stage->root_fd, mask->target + 1, flags);
	if (fd < 0 && errno == EACCES && mask->kind == MASK_HIDE)
		return hide_above(stage, mask->target);
	if (fd < 0)
		return mask->may_be_missing && is_missing(errno) ? 0 : -1;
	switch (mask->kind) {
	case MASK_PIN:
		return pin(stage, fd);
	case MASK_HIDE:
		return hide(stage, fd);
	case MASK_STAND_IN:
		return add_stand_in(stage, mask, fd);
	case MASK_MOVED:
		return add_moved(stage, mask, fd);
	default:
		return attach_copy(fd, "", TREE_READ_ONLY, fd);
	}
}

int masks_add_all(struct stage *stage, const struct spec *spec, struct error *err)
{
	VECTOR_EACH(mask, &spec->masks)
		if (add_mask(stage, mask) < 0)
			return error_set(err, errno, "cannot %s %s",
					 mask->kind == MASK_PIN	   ? "pin"
					 : mask->kind == MASK_HIDE ? "hide"
								   : "protect",
					 mask->name);

	/* The first place of a moved mount would be a way around the masks inside it. */
	VECTOR_EACH(mask, &spec->masks)
		if (mask->kind == MASK_MOVED && close_folder(stage, mask->moved_from) < 0)
			return error_set(err, errno, "cannot cover %s", mask->moved_from);
	return 0;
}
