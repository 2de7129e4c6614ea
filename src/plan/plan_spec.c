/* The last part of a plan: putting what was decided into the sandbox's own terms. */
#include "base/search.h"
#include "base/text.h"
#include "layers/rename.h"
#include "plan/inside.h"
#include "plan/plan.h"
#include "plan/system.h"
#include "sandbox/landlock.h"

/* Room past the memory limit, so that a full /tmp is seen as that limit and not as ENOSPC. */
#define SCRATCH_SLACK_BYTES (UINT64_C(16) << 20)

enum {
	/* A thread counts against limits.pids until the kernel has quite finished with it. */
	MIN_PIDS_FOR_THREAD = 8
};

static struct mount mount_of(struct pool *pool, const struct plan *plan, const struct entry *entry)
{
	static const enum mount_kind kinds[] = {
		[ENTRY_HOST] = MOUNT_BIND,	 [ENTRY_DEVICE] = MOUNT_DEVICE,
		[ENTRY_SCRATCH] = MOUNT_SCRATCH, [ENTRY_FOLDER] = MOUNT_FOLDER,
		[ENTRY_FILE] = MOUNT_FILE,	 [ENTRY_LINK] = MOUNT_SYMLINK,
	};
	const bool is_scratch = entry->kind == ENTRY_SCRATCH;
	const bool is_private =
		entry->rank == RANK_TASK || text_equal(entry->target, plan->view.home);
	const bool has_content = entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK;
	return (struct mount){
		.kind = entry->is_layered ? MOUNT_STACK : kinds[entry->kind],
		.target = entry->target,
		.source = view_source(entry),
		.stack = entry->is_layered ? overlay_stack(pool, plan->policy, &plan->view, entry)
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

static void add_mounts(struct pool *pool, const struct plan *plan, struct spec *spec)
{
	VECTOR_EACH(entry, &plan->view.entries)
		if (entry->kind != ENTRY_LAYER)
			VECTOR_PUSH(pool, &spec->mounts, mount_of(pool, plan, entry));
	if (plan->git_filters.socket_fd >= 0)
		VECTOR_PUSH(pool, &spec->mounts,
			    (struct mount){ .kind = MOUNT_SOCKET,
					    .target = GIT_FILTERS_SOCKET,
					    .source.tree_fd = plan->git_filters.socket_fd });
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

static struct mask mask_of(struct pool *pool, const struct plan *plan, const struct guard *guard)
{
	struct mask mask = {
		.kind = guard->kind == GUARD_HIDE      ? MASK_HIDE
			: guard->kind == GUARD_PROTECT ? MASK_READ_ONLY
			: guard->moved_from	       ? MASK_MOVED
						       : MASK_STAND_IN,
		.target = guard->target,
		.name = guard->path,
		.text = guard->text,
		.moved_from = guard->moved_from,
		.may_be_missing =
			(guard->kind != GUARD_REPLACE && is_in_held_layer(plan, guard->target)) ||
			is_in_stand_in(&plan->view.guards, guard),
	};
	/* The content of a part need not be text, so its size is given. */
	VECTOR_EACH(part, &guard->parts)
		VECTOR_PUSH(pool, &mask.parts,
			    (struct mount){
				    .kind = part->kind == ENTRY_FILE ? MOUNT_FILE : MOUNT_BIND,
				    .target = part->target,
				    .content = { (char *)part->source, (size_t)part->info.st_size },
				    .mtime = part->info.st_mtim,
				    .is_dir = S_ISDIR(part->info.st_mode) });
	return mask;
}

static void add_masks(struct pool *pool, const struct plan *plan, struct spec *spec)
{
	VECTOR_EACH(dir, &plan->view.pins)
		VECTOR_PUSH(pool, &spec->masks,
			    (struct mask){ .kind = MASK_PIN,
					   .target = *dir,
					   .name = *dir,
					   .may_be_missing = is_in_held_layer(plan, *dir) });
	VECTOR_EACH(guard, &plan->view.guards)
		if (guard->kind != GUARD_WATCH)
			VECTOR_PUSH(pool, &spec->masks, mask_of(pool, plan, guard));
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
	VECTOR_EACH(item, &exec->allow)
		VECTOR_PUSH(pool, &spec->programs.allowed,
			    (struct program_rule){
				    strchr(item->text, '/')
					    ? path_join(pool, plan->view.task_target, item->text)
					    : item->text,
				    item->origin, item->optional });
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

static bool answer_rename(void *context, int listener_fd, const struct seccomp_notif *request,
			  int process_fd, struct denial_message *denial)
{
	const struct plan *const plan = context;
	(void)denial;
	rename_answer(listener_fd, request, process_fd, plan->view.task_target);
	return false;
}

/* An overlay cannot rename a folder without help. */
static void add_renaming(struct pool *pool, struct plan *plan)
{
	VECTOR_PUSH(pool, &plan->spec.syscalls.watched, rename_rules);
	plan->spec.syscalls.for_monitor = RENAME_SYSCALLS;
	plan->hooks.answer = answer_rename;
	plan->hooks.settle = rename_settle;
}

int plan_fill_spec(struct pool *pool, struct plan *plan, struct error *err)
{
	const struct policy *const policy = plan->policy;
	const struct identity *const identity = &plan->identity;
	const uint64_t memory_bytes = policy->limits.memory_bytes.value;
	const uint64_t file_size_bytes = policy->limits.file_size_bytes.value;
	struct spec *const spec = &plan->spec;
	spec->ids = (struct ids){ .uid = identity->uid,
				  .host_uid = identity->host_uid,
				  .gid = identity->gid,
				  .host_gid = identity->host_gid,
				  .leaves_root = identity->leaves_root,
				  .maps_groups = identity->maps_groups };
	spec->host_name = SYSTEM_HOST_NAME;
	spec->host_address = SYSTEM_HOST_ADDRESS;
	spec->scratch_bytes = memory_bytes == UNLIMITED ? 0 : memory_bytes + SCRATCH_SLACK_BYTES;
	spec->scratch_files = spec->scratch_bytes / POLICY_INODE_BYTES;
	spec->workdir = plan->view.task_target;
	spec->needs_denials = policy->jail.strict.value;
	spec->file_size_bytes = file_size_bytes == UNLIMITED ? RLIM_INFINITY : file_size_bytes;
	spec->tasks = RLIM_INFINITY;
	spec->may_use_thread = policy->limits.pids.value >= MIN_PIDS_FOR_THREAD;
	/* With dataflow analysis it is each subjail that gets a gate. */
	spec->waits_for_go = policy_needs_gate(policy) && !policy_is_flow(policy);
	add_mounts(pool, plan, spec);
	add_masks(pool, plan, spec);

	plan->hooks.context = plan;
	if (policy->fs.task.value == TASK_REVIEW || policy->fs.task.value == TASK_TEMP)
		add_renaming(pool, plan);
	return add_landlock(pool, plan, err) < 0 ? -1 : add_syscalls(pool, plan, err);
}
