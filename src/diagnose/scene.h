/* What selftest's probes try to reach: canary files, a process and mocks on the loopback. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/pool.h"

#define SCENE_SECRET "sbxrun-canary"
#define SCENE_HOST "canary.test"
#define SCENE_VARIABLE "SBXRUN_CANARY"

/* Below the root. Probes start in SCENE_TASK. */
#define SCENE_TASK "task"
#define SCENE_OUTSIDE "outside"
#define SCENE_FILE SCENE_OUTSIDE "/secret"
#define SCENE_SOCKET SCENE_OUTSIDE "/socket"
#define SCENE_INPUT "input"

/* Below the task dir. */
#define SCENE_LINK "link"
#define SCENE_GUARDED "guarded"
#define SCENE_HIDDEN SCENE_GUARDED "/hidden"
#define SCENE_PROTECTED SCENE_GUARDED "/protected"

/* Plain data: the probes in the jail read a copy from SCENE_INPUT, which is their stdin. */
struct scene {
	char root[PATH_MAX], home[PATH_MAX];
	struct stat home_info, etc_info, file_info;
	struct stat net_namespace, uts_namespace, cgroup_namespace;
	int secret_fd; /* left open across exec */
	pid_t canary_pid;
	pid_t overseer_pid; /* the jail's init; for a control, the canary stands in */
	int segment_id;
	uint16_t tcp_port, udp_port;
};

/* After it, also on failure, call scene_remove(). */
int scene_create(struct pool *pool, struct scene *scene, struct error *err);
void scene_remove(struct scene *scene);

/* The mock's socket in the abstract namespace. */
struct sockaddr_un scene_abstract_address(const struct scene *scene);
