#include "plan/overlay.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "layers/layer.h"

/* Names for the layers' entries. Nothing is mounted there. */
#define TARGET_HELD VIEW_OWN_DIR "/layer-held"
#define TARGET_TEMP VIEW_OWN_DIR "/layer-temp"

/* Before Linux 6.6 tmpfs has no user attributes, and removing a folder over it gives EIO. */
static bool memory_can_hold_layer(void)
{
	AUTO_CLOSE int fd = memfd_create("probe", MFD_CLOEXEC);
	return fd >= 0 && fgetxattr(fd, "user.probe", NULL, 0) < 0 && errno == ENODATA;
}

/* A layer is one file system: the jail would see what the mount covers, if the kernel let it. */
static int refuse_inner_mounts(struct pool *pool, const char *task_dir, struct error *err)
{
	enum {
		LINE_BYTES = 32 << 10
	};
	FILE *const table = setmntent("/proc/self/mounts", "re");
	if (!table)
		return error_set(err, errno, "cannot read /proc/self/mounts");
	char *const line = pool_alloc(pool, LINE_BYTES);
	struct mntent mount;
	bool found = false;
	while (!found && getmntent_r(table, &mount, line, LINE_BYTES))
		found = path_within(mount.mnt_dir, task_dir) &&
			!path_within(task_dir, mount.mnt_dir);
	endmntent(table);
	if (!found)
		return 0;
	return error_set(err, 0,
			 "the task dir cannot be copy-on-write, because %s is a mount inside it; "
			 "unmount that, or use --task read or --task write",
			 mount.mnt_dir);
}

/* The kernel copies a file to a layer only if the jail's user namespace maps its owner and group.
 */
static int refuse_foreign_group(const struct entry *task, struct error *err)
{
	if (geteuid() == 0 || !task->writable || !(task->info.st_mode & S_ISGID) ||
	    task->info.st_gid == getegid())
		return 0;
	return error_set(err, 0,
			 "the task dir cannot be copy-on-write, because its files get group %u, "
			 "which is not your primary group; run sbxrun under newgrp or sg for it",
			 task->info.st_gid);
}

static int add_layer(struct pool *pool, struct view *view, const struct entry *task,
		     struct entry layer, struct error *err)
{
	if (path_within(layer.source, task->source) || path_within(task->source, layer.source))
		return error_set(err, 0,
				 "the task dir cannot be copy-on-write, because its changes would "
				 "be kept in it, at %s; set XDG_STATE_HOME to a folder outside it",
				 layer.source);
	if (lstat(layer.source, &layer.info) < 0)
		return error_set(err, errno, "cannot use %s", layer.source);
	/* So that a root caller's idmap swaps the same group as in the task dir. */
	layer.info.st_gid = task->info.st_gid;
	layer.info.st_mode |= task->info.st_mode & S_ISGID;
	layer.kind = ENTRY_LAYER;
	layer.rank = RANK_WRITE_GRANT;
	layer.as_owner = true;
	view_add(pool, view, layer);
	return 0;
}

static const char *find_held(struct pool *pool, const struct policy *policy)
{
	if (!policy->box_dir || policy->fs.task.value == TASK_WRITE)
		return NULL;
	const char *const layer = path_join(pool, policy->box_dir, LAYER_DIR);
	const bool is_missing = access(path_join(pool, layer, LAYER_UPPER), F_OK) < 0;
	return is_missing && errno == ENOENT ? NULL : layer;
}

int overlay_add(struct pool *pool, const struct policy *policy, struct view *view,
		struct overlay *overlay, struct error *err)
{
	const enum task_mode mode = (enum task_mode)policy->fs.task.value;
	overlay->held = view->shows_task ? find_held(pool, policy) : NULL;
	if (mode == TASK_REVIEW && !overlay->held)
		return error_set(err, 0,
				 "--task review needs a box to hold the changes; add --box");
	if (mode != TASK_TEMP && !overlay->held)
		return 0;

	struct entry task = { 0 };
	VECTOR_EACH(entry, &view->entries) {
		if (entry->rank != RANK_TASK)
			continue;
		entry->is_layered = true;
		task = *entry;
	}
	if (!task.source || refuse_inner_mounts(pool, task.source, err) < 0 ||
	    refuse_foreign_group(&task, err) < 0)
		return -1;
	const struct entry held = { .source = overlay->held,
				    .target = TARGET_HELD,
				    .writable = mode == TASK_REVIEW };
	if (overlay->held && add_layer(pool, view, &task, held, err) < 0)
		return -1;
	if (mode != TASK_TEMP || memory_can_hold_layer())
		return 0;

	AUTO_CLOSE int lease_fd = -1;
	struct entry temp = { .target = TARGET_TEMP, .writable = true };
	if (layer_lease(pool, &task.info, &temp.source, &lease_fd, err) < 0 ||
	    add_layer(pool, view, &task, temp, err) < 0)
		return -1;
	overlay->leased = temp.source;
	overlay->lease_fd = fd_take(&lease_fd);
	return 0;
}

int overlay_claim(const struct overlay *overlay, pid_t init_pid, struct error *err)
{
	if (overlay->held && layer_note_user(overlay->held, init_pid, err) < 0)
		return -1;
	return overlay->leased ? layer_note_user(overlay->leased, init_pid, err) : 0;
}

void overlay_release(struct overlay *overlay)
{
	if (overlay->leased)
		fd_close(&overlay->lease_fd);
}

static struct layer layer_of(const struct entry *entry)
{
	return (struct layer){ view_source(entry), LAYER_UPPER, LAYER_WORK };
}

static const struct entry *find_layer(const struct view *view, const char *target)
{
	const struct entry *const entry = view_find(view, target);
	return entry && entry->kind == ENTRY_LAYER ? entry : NULL;
}

const struct stack *overlay_stack(struct pool *pool, const struct policy *policy,
				  const struct view *view, const struct entry *task)
{
	const enum task_mode mode = (enum task_mode)policy->fs.task.value;
	const struct entry *const held = find_layer(view, TARGET_HELD);
	const struct entry *const temp = find_layer(view, TARGET_TEMP);
	struct stack *const stack = pool_alloc(pool, sizeof(*stack));
	if (held && mode != TASK_REVIEW)
		VECTOR_PUSH(pool, &stack->lowers, layer_of(held));
	VECTOR_PUSH(pool, &stack->lowers, (struct layer){ view_source(task), ".", NULL });

	if (held && mode == TASK_REVIEW) {
		stack->upper_kind = UPPER_KEPT;
		stack->upper = layer_of(held);
	} else if (temp) {
		stack->upper_kind = UPPER_DROPPED;
		stack->upper = layer_of(temp);
	} else if (mode == TASK_TEMP) {
		stack->upper_kind = UPPER_MEMORY;
	}
	/* A box remounts the stack to see the host's edits. */
	stack->shares_context = policy->box_dir;
	return stack;
}
