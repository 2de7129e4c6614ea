#include "limits/placement.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

bool placement_is_unified(void)
{
	struct statfs fs;
	return statfs(PLACEMENT_ROOT, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

bool placement_has_systemd(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

const char *placement_of(struct pool *pool, pid_t pid)
{
	char table[8192] = "\n";
	file_read_control(AT_FDCWD,
			  pid ? pool_printf(pool, "/proc/%d/cgroup", pid) : "/proc/self/cgroup",
			  table + 1, sizeof(table) - 1);
	char *path = strstr(table, "\n0::/");
	if (!path)
		return NULL;
	path += strlen("\n0::");
	path[strcspn(path, "\n")] = '\0';
	/* Such a cgroup is outside our cgroup namespace, so the mount does not show it. */
	if (path_within(path, "/.."))
		return NULL;
	return pool_printf(pool, PLACEMENT_ROOT "%s", path[1] ? path : "");
}

static bool may_enable(int dir_fd)
{
	/* In any populated cgroup but the root, "+pids" succeeds and leaves it unusable. */
	char first[8];
	const bool is_root = faccessat(dir_fd, "cgroup.type", F_OK, 0) < 0 && errno == ENOENT;
	return is_root || file_read_control(dir_fd, "cgroup.procs", first, sizeof(first)) == 0;
}

/* Tries to enable `wanted` for the children, and returns all that is enabled then. */
static unsigned enable(int dir_fd, unsigned wanted)
{
	static const struct {
		enum controller controller;
		const char *request;
	} requests[] = {
		{ CONTROLLER_MEMORY, "+memory" },
		{ CONTROLLER_PIDS, "+pids" },
		{ CONTROLLER_CPU, "+cpu" },
	};
	unsigned enabled = cgroup_read_controllers(dir_fd, "cgroup.subtree_control");
	if (!(wanted & ~enabled) || !may_enable(dir_fd))
		return enabled;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		struct error unavailable;
		if ((wanted & ~enabled & requests[i].controller) &&
		    file_write_control(dir_fd, "cgroup.subtree_control", requests[i].request,
				       &unavailable) == 0)
			enabled |= requests[i].controller;
	}
	return enabled;
}

static int open_dir(const char *dir)
{
	return open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int placement_open(const char *dir, unsigned wanted, struct error *err)
{
	struct statfs fs;
	AUTO_CLOSE int fd = open_dir(dir);
	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return error_set(err, errno, "cannot open %s", dir);
	if (fs.f_type != CGROUP2_SUPER_MAGIC)
		return error_set(err, 0, "%s is not a cgroup v2 folder", dir);
	enable(fd, wanted);
	return fd_take(&fd);
}

/* systemd rearranges its slices and its root at will, controllers included. */
static bool belongs_to_systemd(const char *dir)
{
	return (text_ends(dir, ".slice") || text_equal(dir, PLACEMENT_ROOT) ||
		text_starts(path_name(dir), "user@")) &&
	       placement_has_systemd();
}

const char *placement_find(struct pool *pool, const char *own, unsigned wanted)
{
	for (const char *dir = own; path_within(dir, PLACEMENT_ROOT);
	     dir = path_parent(pool, dir)) {
		/* Moving a process to a new child needs write access to this cgroup.procs. */
		AUTO_CLOSE int fd = belongs_to_systemd(dir) ? -1 : open_dir(dir);
		if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0 ||
		    faccessat(fd, "cgroup.procs", W_OK, AT_EACCESS) < 0)
			return NULL;
		if (enable(fd, wanted) & (wanted ? wanted : ~0U))
			return dir;
	}
	return NULL;
}

void placement_clamp(struct pool *pool, const char *own, const char *parent,
		     struct cgroup_limits *max)
{
	for (const char *dir = own;
	     dir && path_within(dir, PLACEMENT_ROOT) && !path_within(parent, dir);
	     dir = path_parent(pool, dir)) {
		AUTO_CLOSE int fd = open_dir(dir);
		cgroup_lower_to_own(fd, max);
	}
}
