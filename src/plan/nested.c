#include "plan/nested.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/notify.h"

static const struct syscall_rule removals[] = {
	{ .name = "rename" }, { .name = "renameat" }, { .name = "renameat2" }, { .name = "rmdir" },
	{ .name = "unlink" }, { .name = "unlinkat" }, { .name = NULL },
};

/*
 * In its own user namespace the job can give a file capabilities. Where root's files are shown as
 * the job's, those would count on the host. A filter cannot see which attribute is meant.
 */
static const struct syscall_rule attribute_changes[] = {
	{ "setxattr", .code = EOPNOTSUPP },
	{ "lsetxattr", .code = EOPNOTSUPP },
	{ "fsetxattr", .code = EOPNOTSUPP },
	{ "setxattrat", .code = EOPNOTSUPP },
	{ .name = NULL },
};

int nested_allow(struct pool *pool, const struct policy *policy, struct spec *spec,
		 struct strings *weaker, struct error *err)
{
	const char *const conflict =
		policy->exec.restricted	 ? "exec.allow, since Landlock lets nothing be mounted"
		: policy_is_flow(policy) ? "flow.mode = required"
		: text_is_listed(&spec->syscalls.allow, "io_uring_setup")
			? "io_uring, through which the job could remove protected paths"
			: NULL;
	if (conflict)
		return error_set(err, 0, "%s: jail.nested cannot be used with %s; leave one out",
				 policy->jail.nested.origin, conflict);

	const struct strings names = text_words(pool, NESTED_SYSCALLS, " ");
	VECTOR_APPEND(pool, &spec->syscalls.allow, &names);
	VECTOR_PUSH(pool, &spec->syscalls.watched, removals);
	spec->syscalls.for_monitor =
		pool_printf(pool, "renameat renameat2 unlinkat %s",
			    spec->syscalls.for_monitor ? spec->syscalls.for_monitor : "");
	if (geteuid() == 0)
		spec->syscalls.refused = attribute_changes;
	spec->needs_listener = "jail.nested";
	spec->allows_user_namespaces = true;
	spec->landlock_abi = 0;
	VECTOR_PUSH(
		pool, weaker,
		"jail.nested lets the job mount, so Landlock does not repeat the view; the job can "
		"also see a /proc with nothing masked, and make empty set-id files");
	return 0;
}

/*
 * Each namespace has mounts of its own, with their own ids. Unlike ns/mnt, this file can also be
 * read for a process that forbids tracing, as ssh-agent does.
 */
static long first_mount_id(int dir_fd, const char *mountinfo)
{
	char start[32];
	return file_read_control(dir_fd, mountinfo, start, sizeof(start)) > 0
		       ? strtol(start, NULL, 10)
		       : -1;
}

static bool is_same_place(int fd, int other_fd)
{
	struct statx one, other;
	return statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &one) == 0 &&
	       statx(other_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &other) == 0 &&
	       one.stx_mnt_id == other.stx_mnt_id && one.stx_ino == other.stx_ino;
}

/* The path from the caller's root to one of its folders, or NULL if a mount covers it, say. */
static const char *name_from_root(struct pool *pool, int root_fd, int fd)
{
	char root[PATH_MAX] = "", folder[PATH_MAX] = "";
	if (readlink(path_of_fd(root_fd).text, root, sizeof(root) - 1) < 0 ||
	    readlink(path_of_fd(fd).text, folder, sizeof(folder) - 1) < 0 ||
	    !path_within(folder, root))
		return NULL;
	const char *const name = pool_printf(pool, "/%s", folder + strlen(root));
	AUTO_CLOSE int found_fd = notify_open(root_fd, name, O_DIRECTORY, RESOLVE_IN_ROOT);
	return is_same_place(found_fd, fd) ? name : NULL;
}

/* Finds a folder as the caller would, from its own root. `base` is a descriptor of the caller's. */
static int open_callers_folder(struct pool *pool, int process_fd, int base, const char *path)
{
	AUTO_CLOSE int root_fd = openat(process_fd, "root", O_PATH | O_CLOEXEC);
	if (root_fd < 0)
		return -1;
	if (path[0] != '/') {
		const char *const link =
			base == AT_FDCWD ? "cwd" : pool_printf(pool, "fd/%d", base);
		AUTO_CLOSE int base_fd = openat(process_fd, link, O_PATH | O_CLOEXEC);
		const int fd = notify_open(base_fd, path, O_DIRECTORY, RESOLVE_BENEATH);
		if (fd >= 0 || errno != EXDEV)
			return fd;
		/* If the path leaves the base, it may meet the root, so it has to start there. */
		const char *const start = name_from_root(pool, root_fd, base_fd);
		if (!start) {
			errno = EPERM;
			return -1;
		}
		path = path_join(pool, start, path);
	}
	return notify_open(root_fd, path, O_DIRECTORY, RESOLVE_IN_ROOT);
}

/* Returns the folder that holds a path's last part, and sets `name` to that; or -1 with errno. */
static int open_parent(struct pool *pool, int process_fd, int base, uint64_t address,
		       const char **name)
{
	char *const path = pool_alloc(pool, PATH_MAX);
	if (!notify_read_path(process_fd, address, path)) {
		errno = EPERM;
		return -1;
	}
	/* Slashes at the end belong to the name. */
	size_t length = strlen(path);
	while (length > 0 && path[length - 1] == '/')
		length--;
	while (length > 0 && path[length - 1] != '/')
		length--;
	*name = path + length;
	AUTO_CLOSE int fd = open_callers_folder(pool, process_fd, base,
						length ? pool_strndup(pool, path, length) : ".");

	/* The job's own mounts stay in their places too, as they would without the monitor. */
	struct statx info;
	if (fd >= 0 && statx(fd, *name, AT_SYMLINK_NOFOLLOW, 0, &info) == 0 &&
	    (info.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
		errno = EBUSY;
		return -1;
	}
	return fd_take(&fd);
}

/* A removal has no second path. */
struct removal {
	bool is_rename;
	int base, new_base;
	uint64_t path, new_path;
	unsigned flags;
};

/* Returns whether it is one of the calls in `removals`. */
static bool decode(const struct seccomp_data *data, struct removal *call)
{
	const __u64 *const args = data->args;
	*call = (struct removal){ .base = AT_FDCWD, .new_base = AT_FDCWD, .path = args[0] };
	switch (data->nr) {
#ifdef SYS_unlink
	case SYS_unlink:
		return true;
	case SYS_rmdir:
		call->flags = AT_REMOVEDIR;
		return true;
	case SYS_rename:
		call->is_rename = true;
		call->new_path = args[1];
		return true;
#endif
	case SYS_unlinkat:
		*call = (struct removal){ .base = (int)args[0],
					  .path = args[1],
					  .flags = (unsigned)args[2] };
		return true;
	case SYS_renameat:
	case SYS_renameat2:
		*call = (struct removal){
			true,	 (int)args[0], (int)args[2],
			args[1], args[3],      data->nr == SYS_renameat2 ? (unsigned)args[4] : 0
		};
		return true;
	default:
		return false;
	}
}

/* Returns 0, or -1 with errno. */
static int make_call(int listener_fd, uint64_t id, int process_fd, const struct removal *call)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *name, *new_name = NULL;
	AUTO_CLOSE int dir_fd = open_parent(&pool, process_fd, call->base, call->path, &name);
	if (dir_fd < 0)
		return -1;
	AUTO_CLOSE int new_dir_fd = call->is_rename ? open_parent(&pool, process_fd, call->new_base,
								  call->new_path, &new_name)
						    : -1;
	/* If the request still stands, the pid was not reused meanwhile. */
	if ((call->is_rename && new_dir_fd < 0) ||
	    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) < 0)
		return -1;
	return call->is_rename ? renameat2(dir_fd, name, new_dir_fd, new_name, call->flags)
			       : unlinkat(dir_fd, name, (int)call->flags);
}

bool nested_answer(int listener_fd, const struct seccomp_notif *request, int process_fd)
{
	struct removal call;
	if (!decode(&request->data, &call))
		return false;
	/* A thread cannot change its namespace while its call waits. */
	const long own = first_mount_id(AT_FDCWD, "/proc/self/mountinfo");
	if (own >= 0 && own == first_mount_id(process_fd, "mountinfo"))
		return false;
	const int result = make_call(listener_fd, request->id, process_fd, &call);
	notify_finish(listener_fd, request->id, result < 0 ? errno : 0);
	return true;
}
