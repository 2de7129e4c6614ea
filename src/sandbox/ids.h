/* The user namespace: mapping the jail's one user to a user of the host, and becoming it. */
#pragma once

#include "base/error.h"
#include "sandbox/spec.h"

/* In the supervisor: writes the id maps of init's user namespace. */
int ids_map(const struct ids *ids, pid_t init_pid, struct error *err);

/* In init, once the maps are written. */
int ids_assume(const struct ids *ids, struct error *err);

/*
 * The file in /proc/sys/user that must be 0. In a user namespace the job has capabilities again. If
 * it may have one, a cgroup namespace is still too much: there it could lift its cgroup's limits.
 */
const char *ids_zero_quota(bool allows_users);

/* In a monitor: returns a new user namespace below the jail's, where its user has other ids. */
int ids_make_namespace(const struct spec *spec, const struct ids *ids, struct error *err);

/* Without CAP_SETGID, the kernel takes a group map only after setgroups is denied. */
int ids_write_maps(pid_t pid, const char *users, const char *groups, bool deny_setgroups,
		   struct error *err);

struct id_map {
	char text[192];
};

/* A map that swaps two ids and keeps all others. */
struct id_map ids_swap(unsigned a, unsigned b);
