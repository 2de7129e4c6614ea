/* Single steps of a jail's set-up, each tried on its own in a child process. */
#pragma once

#include "base/error.h"

/* A failure carries the name of the set-up step, so that host_diagnose() can explain it. */
int trial_namespaces(struct error *err);
int trial_proc(struct error *err);
int trial_overlay(struct error *err);
int trial_seccomp(struct error *err);
int trial_listener(struct error *err);
