/* The parts of the view. plan.c adds them in this order. */
#pragma once

#include "git/scan.h"
#include "plan/view.h"

/* What the policy names: the task dir, grants, hidden and protected paths. */
int grants_add(struct view *view, struct error *err);

/* For grants_add(): fs.hide and fs.protect; and fs.place, once the policy's grants are in. */
int guards_add(struct view *view, struct error *err);
int places_add(struct view *view, struct error *err);

/* Once all entries are in: refuses a place that would cover one, or lies in a host folder. */
int places_check(const struct view *view, struct error *err);

/* Where the jail sees a path, which fs.place may have moved. It may start at the task dir. */
const char *places_apply(const struct view *view, const char *path);

struct toolchain_paths VECTOR(struct resolved);

/* For grants_add(): the host paths that fs.toolchains = path shows. Some may repeat. */
struct toolchain_paths toolchains_find(const struct view *view);

/* For a hint: the same for one program, whose absolute path need not be on the PATH. */
struct toolchain_paths toolchains_find_for(const struct view *view, const char *program);

/* The parts of the outermost toolchain that a resolved host path belongs to; often none. */
struct toolchain_paths toolchains_around(const struct view *view, const char *path);

/* The folders that are too wide to grant, as is any above them. */
struct strings toolchains_private(const struct view *view);

/* What every jail has: /usr, /etc, /dev and the scratch folders. Also sets view->home. */
int system_add(struct view *view, struct error *err);

/* For system_add(): what fs.etc shows of the host's /etc. */
int etc_add(struct view *view, struct error *err);

/* For system_add(): settings that lead an agent to its AI route. */
void agents_add(struct view *view);

/* For system_add(): the processors and the memory in /sys, and the limits where runtimes look. */
void machine_add(struct view *view);

/* Whether the finished view tells the job that the machine has as much memory as its limit. */
bool machine_shows_memory(const struct view *view);

/* For system_add(), after all else that it adds: a private /run. */
void run_dir_add(struct view *view);

/* Whether the finished view has that, and not a grant in its place. */
bool run_dir_is_private(const struct view *view);

/* What those two need of the spec's mounts, once all are listed, and a view cannot say. */
void run_dir_order_mounts(const struct view *view, struct spec *spec);
void machine_adjust_mounts(const struct view *view, struct spec *spec);

#define SYSTEM_HOST_NAME "sbxrun"
/* A second loopback address: glibc's AI_ADDRCONFIG finds no IPv4 if there is only 127.0.0.1. */
#define SYSTEM_HOST_ADDRESS "127.0.1.1"

/*
 * Makes the profiles, the report and the audit logs read-only, and hides the state folder, wherever
 * the view shows them. The audit log must have been opened.
 */
int seal_add(struct view *view, struct error *err);

/*
 * The same for what sbxrun runs or loads outside the jail, now or in a later run: `program`, which
 * is this one or NULL, those beside it, and the gate's certificates.
 */
void seal_add_programs(struct view *view, const char *program);

/* What git_scan() finds. */
int git_add(struct view *view, struct git_summary *git, struct error *err);

/* A box's private git dir; or policy->work_dir at GITJOB_FOLDER. */
int git_add_private(struct view *view, struct git_summary *git, struct error *err);

/* fs.autorun, for the task dir and the top of each writable grant. */
void autorun_add(struct view *view);
