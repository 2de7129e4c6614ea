/* Why a host refuses to build a jail, and what to change there. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define HOST_DOCKER_OPTIONS                                                     \
	"--security-opt seccomp=unconfined --security-opt apparmor=unconfined " \
	"--security-opt systempaths=unconfined"

/* Whether AppArmor takes the capabilities out of this process's new user namespaces. */
bool host_restricts_user_namespaces(void);

/* If the host's set-up explains this failed step, adds the cause and the fix and returns true. */
bool host_diagnose(struct error *err);
