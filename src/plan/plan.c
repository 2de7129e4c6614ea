#include "plan/plan.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "base/search.h"
#include "base/text.h"
#include "layers/rename.h"
#include "plan/environment.h"
#include "plan/inside.h"
#include "plan/kept.h"
#include "plan/logs.h"
#include "plan/nested.h"
#include "plan/parts.h"
#include "plan/set_id.h"
#include "plan/sysinfo.h"
#include "plan/trust.h"
#include "plan/user.h"
#include "plan/walls.h"
#include "policy/net.h"
#include "sandbox/landlock.h"
#include "sandbox/notify.h"

/* Room past the memory limit, so that a full /tmp is seen as that limit and not as ENOSPC. */
#define SCRATCH_SLACK_BYTES (UINT64_C(16) << 20)

static struct mount mount_of(const struct plan *plan, const struct entry *entry)
{
	static const enum mount_kind kinds[] = {
		[ENTRY_HOST] = MOUNT_BIND,	 [ENTRY_DEVICE] = MOUNT_DEVICE,
		[ENTRY_SCRATCH] = MOUNT_SCRATCH, [ENTRY_FOLDER] = MOUNT_FOLDER,
		[ENTRY_FILE] = MOUNT_FILE,	 [ENTRY_LINK] = MOUNT_SYMLINK,
	};
	const bool is_scratch = entry->kind == ENTRY_SCRATCH;
	const bool is_private = entry->rank == RANK_TASK || entry->is_cache ||
				text_equal(entry->target, plan->view.home);
	const bool has_content = entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK;
	return (struct mount){
		.kind = entry->is_layered ? MOUNT_STACK : kinds[entry->kind],
		.target = entry->target,
		.source = view_source(entry),
		.stack = entry->is_layered ? overlay_stack(&plan->view, &plan->overlay, entry)
					   : NULL,
		.content = has_content ? text_bytes(entry->source) : (struct bytes){ 0 },
		.mode = is_private ? 0700 : 01777,
		.is_dir = is_scratch || entry->kind == ENTRY_FOLDER || S_ISDIR(entry->info.st_mode),
		.is_writable = is_scratch || entry->writable,
		.is_optional = entry->is_optional,
		.target_exists = entry->on_host,
		.is_system = entry->rank == RANK_SYSTEM && !entry->is_nested,
	};
}

/* A box may have removed the path before a narrower policy guarded it. */
static bool is_in_held_layer(const struct plan *plan, const char *target)
{
	return plan->overlay.held && view_find(&plan->view, target)->is_layered;
}

static bool is_in_stand_in(const struct guards *guards, const struct guard *guard)
{
	VECTOR_EACH(outer, guards)
		if (outer != guard && outer->kind == GUARD_REPLACE &&
		    path_within(guard->target, outer->target))
			return true;
	return false;
}

static struct mask mask_of(const struct plan *plan, const struct guard *guard)
{
	static const enum mask_kind kinds[] = { [GUARD_PROTECT] = MASK_READ_ONLY,
						[GUARD_REPLACE] = MASK_STAND_IN,
						[GUARD_HIDE] = MASK_HIDE };
	return (struct mask){
		.kind = guard->moved_from ? MASK_MOVED : kinds[guard->kind],
		.target = guard->target,
		.name = guard->path,
		.text = guard->text,
		.moved_from = guard->moved_from,
		.parts = guard->parts,
		.may_be_missing =
			(guard->kind != GUARD_REPLACE && is_in_held_layer(plan, guard->target)) ||
			is_in_stand_in(&plan->view.guards, guard),
	};
}

static void add_mounts(struct pool *pool, const struct plan *plan, struct spec *spec)
{
	VECTOR_EACH(entry, &plan->view.entries) {
		if (entry->kind == ENTRY_LAYER)
			continue;
		struct mount item = mount_of(plan, entry);
		kept_adjust_mount(&plan->view, entry, &item);
		VECTOR_PUSH(pool, &spec->mounts, item);
	}
	if (plan->git_filters.socket_fd >= 0)
		VECTOR_PUSH(pool, &spec->mounts,
			    (struct mount){ MOUNT_SOCKET, GIT_FILTERS_SOCKET,
					    .source.tree_fd = plan->git_filters.socket_fd });
	VECTOR_EACH(dir, &plan->view.pins)
		VECTOR_PUSH(pool, &spec->masks,
			    (struct mask){ MASK_PIN, .target = *dir, .name = *dir,
					   .may_be_missing = is_in_held_layer(plan, *dir) });
	VECTOR_EACH(guard, &plan->view.guards)
		if (guard->kind != GUARD_WATCH)
			VECTOR_PUSH(pool, &spec->masks, mask_of(plan, guard));
}

static int add_landlock(struct pool *pool, struct plan *plan, struct error *err)
{
	const struct policy_programs *const exec = &plan->policy->exec;
	struct spec *const spec = &plan->spec;
	struct error why_not;
	const int abi = landlock_probe(&why_not);
	if (abi < 0 && exec->restricted)
		return error_set(err, 0, "exec.allow needs Landlock: %s", why_not.text);
	if (abi < 0)
		VECTOR_PUSH(pool, &plan->weaker,
			    pool_printf(pool, "the view has no second wall: %s", why_not.text));
	spec->landlock_abi = abi < 0 ? 0 : abi;

	spec->programs.is_restricted = exec->restricted;
	spec->programs.search_path = search_variable(plan->environment, "PATH");
	/* sbxrun in the jail can start only what its caller could. */
	VECTOR_PUSH(pool, &spec->programs.allowed,
		    (struct program_rule){ INSIDE_PROGRAM, "sbxrun", true });
	VECTOR_EACH(item, &exec->allow) {
		struct program_rule rule = { item->text, item->origin, item->optional };
		if (strchr(rule.name, '/'))
			rule.name = places_apply(&plan->view, rule.name);
		VECTOR_PUSH(pool, &spec->programs.allowed, rule);
	}
	return 0;
}

static int add_syscalls(struct pool *pool, struct plan *plan, struct error *err)
{
	struct syscall_lists *const lists = &plan->spec.syscalls;
	VECTOR_EACH(item, &plan->policy->syscalls.deny) {
		if (text_has_word("execve exit exit_group", item->text))
			return error_set(
				err, 0,
				"%s: no command can start or end without %s; remove it from "
				"syscalls.deny (exec.allow limits programs)",
				item->origin, item->text);
		VECTOR_PUSH(pool, &lists->deny, item->text);
	}
	VECTOR_EACH(item, &plan->policy->syscalls.allow) {
		if (text_has_word(SYSCALLS_WITH_HIDDEN_MODES, item->text))
			VECTOR_PUSH(pool, &plan->weaker,
				    pool_printf(pool,
						"%s is allowed, so the jail can make set-id files; "
						"remove it from syscalls.allow",
						item->text));
		VECTOR_PUSH(pool, &lists->allow, item->text);
	}
	return 0;
}

static bool needs_renaming(const struct plan *plan)
{
	const uint64_t mode = plan->policy->fs.task.value;
	if (policy_has_landlock_walls(plan->policy))
		return false;
	return mode == TASK_REVIEW || mode == TASK_TEMP || plan->overlay.has_frozen ||
	       plan->policy->jail.root.value;
}

static bool answer_watched(void *context, int listener_fd, const struct seccomp_notif *request,
			   int process_fd, struct denial_message *denial)
{
	const struct plan *const plan = context;
	(void)denial;
	if (sysinfo_answer(plan->policy->limits.memory_bytes.value, listener_fd, request,
			   process_fd))
		return false;
	if (plan->policy->jail.nested.value && nested_answer(listener_fd, request, process_fd))
		return false;
	if (needs_renaming(plan))
		rename_answer(listener_fd, request, process_fd);
	else
		notify_continue(listener_fd, request->id);
	return false;
}

static int open_user(void *context, struct pool *pool, struct call *call,
		     struct syscall_lists *lists, struct error *err)
{
	const struct plan *const plan = context;
	return user_open(pool, &plan->view, &plan->spec, call, lists, err);
}

/* Puts what was decided into the sandbox's own terms. */
static int fill_spec(struct pool *pool, struct plan *plan, struct error *err)
{
	const struct policy *const policy = plan->policy;
	const uint64_t memory_bytes = policy->limits.memory_bytes.value;
	const uint64_t file_size_bytes = policy->limits.file_size_bytes.value;
	struct spec *const spec = &plan->spec;
	spec->ids = plan->identity.ids;
	spec->host_name = SYSTEM_HOST_NAME;
	spec->host_address = SYSTEM_HOST_ADDRESS;
	spec->resolver_address = NET_RESOLVER_ADDRESS;
	spec->scratch_bytes = memory_bytes == UNLIMITED ? 0 : memory_bytes + SCRATCH_SLACK_BYTES;
	spec->scratch_files = spec->scratch_bytes / POLICY_INODE_BYTES;
	spec->workdir = plan->view.task_target;
	spec->start_dir = policy->box_dir ? NULL : policy->start_dir;
	spec->needs_listener = policy->jail.strict.value ? "--strict" : NULL;
	spec->file_size_bytes = file_size_bytes == UNLIMITED ? RLIM_INFINITY : file_size_bytes;
	spec->tasks = RLIM_INFINITY;
	spec->waits_for_go = true;
	add_mounts(pool, plan, spec);
	run_dir_order_mounts(&plan->view, spec);
	machine_adjust_mounts(&plan->view, spec);
	image_root_mount(&plan->view, &plan->image, spec);

	plan->hooks.context = plan;
	if (spec->root) {
		plan->hooks.open_user = open_user;
		plan->hooks.excuse = policy->jail.root.value ? set_id_create : NULL;
		spec->quotas_fd = &plan->quotas_fd;
		spec->syscalls.for_init = "setns";
	}
	/* An overlay cannot rename a folder without help. */
	if (needs_renaming(plan)) {
		VECTOR_PUSH(pool, &spec->syscalls.watched, rename_rules);
		spec->syscalls.for_monitor = RENAME_SYSCALLS;
		plan->hooks.answer = answer_watched;
		plan->hooks.settle = rename_settle;
	}
	if (machine_shows_memory(&plan->view)) {
		sysinfo_watch(pool, &spec->syscalls);
		plan->hooks.answer = answer_watched;
	}
	if (add_landlock(pool, plan, err) < 0 || add_syscalls(pool, plan, err) < 0)
		return -1;
	/* In the job's own user namespaces other ids are mapped, as in an image they are. */
	if (!policy->jail.nested.value) {
		spec->syscalls.refused =
			spec->root ? NULL : identity_refuse_others(pool, &spec->ids);
		return 0;
	}
	plan->hooks.answer = answer_watched;
	return nested_allow(pool, policy, spec, &plan->weaker, err);
}

/* A root caller holds a descriptor for each grant until init has started. */
static int make_room_for_trees(struct plan *plan, struct error *err)
{
	struct rlimit *const files = &plan->spec.open_files;
	if (getrlimit(RLIMIT_NOFILE, files) < 0)
		return error_set(err, errno, "cannot read the limit on open files");
	if (plan->view.entries.count + 64 > files->rlim_cur &&
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files->rlim_max, files->rlim_max }) < 0)
		return error_set(err, errno, "cannot raise the limit on open files");
	return 0;
}

/* Lists the policy's audit log for later runs to protect. */
static void list_log(struct pool *pool, struct plan *plan, const char *path)
{
	struct resolved log;
	struct error why;
	if (path_resolve(pool, path, &log, &why) == 0 &&
	    (logs_add(pool, log.path, &why) == 0 || !view_grants(&plan->view, log.path, true)))
		return;
	VECTOR_PUSH(pool, &plan->weaker,
		    pool_printf(pool,
				"a later run that does not name the audit log can write it: %s; "
				"set XDG_STATE_HOME, or keep the log outside the task dir",
				why.text));
}

static int start_view(struct pool *pool, const struct policy *policy, bool is_sketch,
		      struct plan *plan, struct error *err)
{
	struct view *const view = &plan->view;
	*plan = (struct plan){ .policy = policy,
			       .view = { .pool = pool, .policy = policy },
			       .image.lock_fd = -1,
			       .quotas_fd = -1,
			       .etc = { -1, -1 },
			       .caches.store.fd = -1,
			       .git_filters.socket_fd = -1,
			       .gate_broker_fd = -1 };
	if (policy_has_landlock_walls(policy) && walls_admit(policy, err) < 0)
		return -1;
	if (grants_add(view, err) < 0 || image_root_add(view, !is_sketch, &plan->image, err) < 0 ||
	    system_add(view, err) < 0 || seal_add(view, err) < 0)
		return -1;
	const char *const program = process_own_path(view->pool, ERROR_IGNORED);
	seal_add_programs(view, program);
	inside_add(view, program);
	return trust_add(view, err);
}

static int add_git(struct plan *plan, struct error *err)
{
	struct view *const view = &plan->view;
	if (plan->policy->is_git_filter)
		return git_filters_shape_view(view, err);
	if (git_add(view, &plan->git, err) < 0 || git_add_private(view, &plan->git, err) < 0)
		return -1;
	VECTOR_APPEND(view->pool, &plan->weaker, &plan->git.weaker);
	return git_filters_add(view, &plan->git, &plan->git_filters, err);
}

static int finish_view(struct plan *plan, struct error *err)
{
	if (zones_prepare(&plan->view, &plan->zones, err) < 0 ||
	    places_check(&plan->view, err) < 0 || view_finish(&plan->view, err) < 0 ||
	    caches_place(&plan->view, &plan->caches, err) < 0)
		return -1;
	zones_finish(&plan->view, &plan->git, &plan->zones);
	return 0;
}

int plan_sketch(struct pool *pool, const struct policy *policy, struct plan *plan,
		struct error *err)
{
	if (start_view(pool, policy, true, plan, err) < 0 ||
	    git_add(&plan->view, &plan->git, err) < 0 || finish_view(plan, err) < 0)
		return -1;
	plan->environment = environment_build(&plan->view, &plan->git, "");
	return 0;
}

int plan_make(struct pool *pool, const struct policy *policy, struct trace *trace,
	      struct plan *plan, struct error *err)
{
	struct stopwatch watch = trace_start(trace, "supervisor");
	struct view *const view = &plan->view;
	if (start_view(pool, policy, false, plan, err) < 0)
		return -1;
	trace_lap(&watch, "paths");
	if (add_git(plan, err) < 0)
		return -1;
	trace_lap(&watch, "git");
	autorun_add(view);
	if (policy->audit.log.text)
		list_log(pool, plan, policy->audit.log.text);
	trace_lap(&watch, "autorun");

	const bool has_mounts = !policy_has_landlock_walls(policy);
	if ((has_mounts && overlay_add(view, &plan->overlay, err) < 0) ||
	    finish_view(plan, err) < 0 || zones_check_links(policy, &plan->zones, err) < 0 ||
	    make_room_for_trees(plan, err) < 0)
		return -1;
	if (!has_mounts)
		walls_choose_identity(view, &plan->identity);
	else if (identity_choose(view, &plan->identity, err) < 0)
		return error_in_step(err, "identity");
	if (plan->identity.weakness)
		VECTOR_PUSH(pool, &plan->weaker, plan->identity.weakness);
	if (caches_open(view, &plan->caches, &plan->identity.ids, &plan->overlay, err) < 0 ||
	    kept_add(view, &plan->overlay, &plan->identity.ids, err) < 0 ||
	    image_root_open(view, &plan->overlay, &plan->identity, &plan->image, err) < 0)
		return -1;
	trace_lap(&watch, "identity");

	plan->environment = environment_build(view, &plan->git, plan->identity.name);
	plan->spec.trace = trace;
	if (fill_spec(pool, plan, err) < 0 ||
	    (has_mounts ? etc_copy_mount(view, &plan->spec, &plan->etc, err)
			: walls_finish_plan(view, &plan->spec, &plan->weaker, err)) < 0)
		return -1;
	trace_lap(&watch, "environment");
	return 0;
}

bool plan_writes_host(const struct plan *plan)
{
	VECTOR_EACH(entry, &plan->view.entries)
		if (entry->kind == ENTRY_HOST && entry->writable && !entry->is_layered &&
		    !entry->is_own)
			return true;
	return false;
}

void plan_release(struct plan *plan)
{
	VECTOR_EACH(entry, &plan->view.entries)
		fd_close(&entry->tree_fd);
	fd_close(&plan->image.lock_fd);
	fd_close(&plan->etc.lease_fd);
	fd_close(&plan->etc.tree_fd);
	VECTOR_EACH(lease, &plan->overlay.leases)
		fd_close(&lease->fd);
	fd_close(&plan->caches.store.fd);
	fd_close(&plan->git_filters.socket_fd);
}
