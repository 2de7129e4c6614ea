#include "sandbox/ids.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "sandbox/privs.h"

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
	if (setgroups(0, NULL) < 0)
		return error_set(err, errno, "cannot drop root's groups");
	if (setresgid(ids->gid, ids->gid, ids->gid) < 0)
		return error_set(err, errno, "cannot take gid %u", ids->gid);
	if (setresuid(ids->uid, ids->uid, ids->uid) < 0)
		return error_set(err, errno, "cannot take uid %u", ids->uid);
	return 0;
}

const char *ids_zero_quota(bool allows_users)
{
	return allows_users ? "max_cgroup_namespaces" : "max_user_namespaces";
}

struct new_namespace {
	const struct spec *spec;
	const struct ids *ids;
	struct error *err;
	int fd;
};

/* The maps come last, so a namespace that has them is complete. */
static int set_up_namespace(void *argument)
{
	struct new_namespace *const made = argument;
	const char *const quota = ids_zero_quota(made->spec->allows_user_namespaces);
	if (file_write_control(*made->spec->quotas_fd, quota, "0", made->err) == 0 &&
	    ids_map(made->ids, getpid(), made->err) == 0)
		made->fd = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
	return 0;
}

int ids_make_namespace(const struct spec *spec, const struct ids *ids, struct error *err)
{
	struct new_namespace made = { spec, ids, err, -1 };
	error_format(err, 0, "cannot make a namespace for the command's user");
	/*
	 * A process that forbids tracing cannot write its maps. The job gains nothing meanwhile:
	 * all of it is in namespaces below this one, from where the kernel lets it trace none
	 * above.
	 */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	const pid_t pid = process_borrow(set_up_namespace, &made, CLONE_NEWUSER);
	if (pid < 0)
		error_format(err, errno, "cannot make a namespace for the command's user");
	else
		process_reap(pid);
	return privs_forbid_tracing(err) < 0 ? -1 : made.fd;
}
