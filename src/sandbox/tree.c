#include "sandbox/tree.h"

#include <fcntl.h>

#include "base/cleanup.h"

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

int tree_of_host(const struct entry *entry, struct error *err)
{
	AUTO_CLOSE int source_fd = path_open_exact(AT_FDCWD, entry->source, O_PATH);
	if (source_fd < 0)
		return error_set(err, errno, "cannot open %s", entry->source);

	/* The guards were worked out for the folder that was there then. */
	struct stat info;
	if (entry->rank >= RANK_READ_GRANT && S_ISDIR(entry->info.st_mode)) {
		if (fstat(source_fd, &info) < 0)
			return error_set(err, errno, "cannot examine %s", entry->source);
		if (!path_same_file(&info, &entry->info))
			return error_set(err, 0, "%s was replaced during set-up", entry->source);
	}

	const int fd = tree_copy(source_fd, "",
				 entry->kind == ENTRY_DEVICE ? TREE_DEVICE
				 : entry->writable	     ? TREE_WRITABLE
							     : TREE_READ_ONLY);
	return fd < 0 ? error_set(err, errno, "cannot bind %s", entry->source) : fd;
}

int tree_create(const char *type, const char *const *options, unsigned attributes,
		struct error *err)
{
	return tree_create_open(type, options, attributes, NULL, err);
}

int tree_create_open(const char *type, const char *const *options, unsigned attributes,
		     int *kept_fd, struct error *err)
{
	AUTO_CLOSE int context_fd = fsopen(type, FSOPEN_CLOEXEC);
	int result =
		context_fd < 0 ? -1 : fsconfig(context_fd, FSCONFIG_SET_STRING, "source", type, 0);
	for (; result == 0 && options[0]; options += 2)
		result = options[1][0]
				 ? fsconfig(context_fd, FSCONFIG_SET_STRING, options[0], options[1],
					    0)
				 : fsconfig(context_fd, FSCONFIG_SET_FLAG, options[0], NULL, 0);
	if (result == 0)
		result = fsconfig(context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	if (result == 0)
		result = fsmount(context_fd, FSMOUNT_CLOEXEC, attributes);
	if (result >= 0 && kept_fd)
		*kept_fd = fd_take(&context_fd);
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
