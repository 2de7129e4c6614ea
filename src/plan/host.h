/* Why a host refuses to build a jail, and what to change there. */
#pragma once

#include "base/error.h"

#define HOST_DOCKER_OPTIONS                                                     \
	"--security-opt seccomp=unconfined --security-opt apparmor=unconfined " \
	"--security-opt systempaths=unconfined"

#define HOST_APPARMOR_FIX                                                         \
	"AppArmor restricts user namespaces; as root, run: make install && make " \
	"install-apparmor, then use the installed sbxrun"

/* Whether AppArmor takes the capabilities out of this process's new user namespaces. */
bool host_restricts_user_namespaces(void);

/* The cause and the fix, if the host's set-up explains this failed step; else NULL. */
const char *host_explain(const struct error *err);

/* Adds them to the error, and returns whether there were any. */
bool host_diagnose(struct error *err);
