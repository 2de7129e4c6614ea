#include "sandbox/ids.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"

int ids_write_maps(pid_t pid, const char *users, const char *groups, bool deny_setgroups,
		   struct error *err)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	AUTO_CLOSE int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir_fd < 0)
		return error_set(err, errno, "cannot open %s", path);
	if (deny_setgroups && file_write_control(dir_fd, "setgroups", "deny", err) < 0)
		return -1;
	if (file_write_control(dir_fd, "uid_map", users, err) < 0)
		return -1;
	return file_write_control(dir_fd, "gid_map", groups, err);
}

struct id_map ids_swap(unsigned a, unsigned b)
{
	const unsigned low = a < b ? a : b, high = a < b ? b : a;
	/* Each is the first id inside, the first id outside, and how many there are. */
	const unsigned ranges[][3] = {
		{ 0, 0, low },
		{ low, high, 1 },
		{ low + 1, low + 1, high > low ? high - low - 1 : 0 },
		{ high, low, high > low },
		{ high + 1, high + 1, UINT32_MAX - high - 1 },
	};
	struct id_map map = { "" };
	size_t used = 0;
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (ranges[i][2])
			used += (size_t)snprintf(map.text + used, sizeof(map.text) - used,
						 "%u %u %u\n", ranges[i][0], ranges[i][1],
						 ranges[i][2]);
	return map;
}

int ids_map(const struct ids *ids, pid_t init_pid, struct error *err)
{
	char users[32], groups[32];
	snprintf(users, sizeof(users), "%u %u 1", ids->uid, ids->host_uid);
	snprintf(groups, sizeof(groups), "%u %u 1", ids->gid, ids->host_gid);
	const struct id_map all = ids_swap(ids->gid, ids->host_gid);
	return ids_write_maps(init_pid, users, ids->maps_groups ? all.text : groups,
			      !ids->leaves_root, err);
}

int ids_assume(const struct ids *ids, struct error *err)
{
	if (!ids->leaves_root)
		return 0;

	/* libc's functions would interrupt the thread that is making the network namespace. */
	if (syscall(SYS_setgroups, 0, NULL) < 0)
		return error_set(err, errno, "cannot drop root's groups");
	if (syscall(SYS_setresgid, ids->gid, ids->gid, ids->gid) < 0)
		return error_set(err, errno, "cannot take gid %u", ids->gid);
	if (syscall(SYS_setresuid, ids->uid, ids->uid, ids->uid) < 0)
		return error_set(err, errno, "cannot take uid %u", ids->uid);
	return 0;
}
