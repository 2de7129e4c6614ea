#include "sandbox/tree.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/path.h"

int tree_copy(int dir_fd, const char *name, uint64_t attributes)
{
	AUTO_CLOSE int fd = open_tree(dir_fd, name,
				      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
					      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
	/* A copy of a shared mount would pass what is mounted on it back to the host. */
	struct mount_attr attr = { .attr_set = attributes, .propagation = MS_PRIVATE };
	if (fd < 0 || mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof(attr)) < 0)
		return -1;
	return fd_take(&fd);
}

int tree_of_source(const struct host_path *source, uint64_t attributes, struct error *err)
{
	if (source->tree_fd >= 0)
		return source->tree_fd;
	AUTO_CLOSE int source_fd = path_open_exact(AT_FDCWD, source->path, O_PATH);
	if (source_fd < 0)
		return error_set(err, errno, "cannot open %s", source->path);

	/* The masks were worked out for the folder that had this path at the time. */
	struct stat info;
	if (source->expected && fstat(source_fd, &info) < 0)
		return error_set(err, errno, "cannot examine %s", source->path);
	if (source->expected && !path_same_file(&info, source->expected))
		return error_set(err, 0, "%s was replaced during set-up", source->path);

	const int fd = tree_copy(source_fd, "", attributes);
	return fd < 0 ? error_set(err, errno, "cannot bind %s", source->path) : fd;
}

static int set_option(int fd, const char *key, const char *value)
{
	if (!value)
		return 0;
	return value[0] ? fsconfig(fd, FSCONFIG_SET_STRING, key, value, 0)
			: fsconfig(fd, FSCONFIG_SET_FLAG, key, NULL, 0);
}

int tree_create(const char *type, const char *const *options, unsigned attributes, int *context_fd,
		struct error *err)
{
	AUTO_CLOSE int fd = fsopen(type, FSOPEN_CLOEXEC);
	int result = fd < 0 ? -1 : set_option(fd, "source", type);
	for (; result == 0 && options[0]; options += 2)
		result = set_option(fd, options[0], options[1]);
	if (result == 0)
		result = fsconfig(fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	if (result == 0)
		result = fsmount(fd, FSMOUNT_CLOEXEC, attributes);
	if (result >= 0 && context_fd)
		*context_fd = fd_take(&fd);
	return result < 0 ? error_set(err, errno, "cannot mount a new %s", type) : result;
}

int tree_attach(int tree_fd, int dir_fd, const char *name)
{
	return move_mount(tree_fd, "", dir_fd, name,
			  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int tree_attach_exact(int tree_fd, int root_fd, const char *target)
{
	AUTO_CLOSE int target_fd = path_open_exact(root_fd, target + 1, O_PATH | O_NOFOLLOW);
	return target_fd < 0 ? -1 : tree_attach(tree_fd, target_fd, "");
}

int tree_make_read_only(int tree_fd)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	return mount_setattr(tree_fd, "", AT_EMPTY_PATH, &read_only, sizeof(read_only));
}
