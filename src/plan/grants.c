#include "plan/grants.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "plan/toolchains.h"
#include "policy/place.h"

struct granting {
	struct pool *pool;
	const struct policy *policy;
	struct view *view;
	struct strings territory;
};

/* Why a host path can never be shown this way, or NULL. */
static const char *why_ungrantable(const char *path, bool writable)
{
	struct statfs fs;
	const long type = statfs(path, &fs) == 0 ? (long)fs.f_type : 0;
	if (text_equal(path, "/"))
		return "it is the whole host; name the folders that the job needs";
	if (text_equal(path, "/dev") || path_within(path, "/dev/pts") || type == DEVPTS_SUPER_MAGIC)
		return "the jail has its own /dev; add single devices with --device";
	if (path_within(path, "/proc") || type == PROC_SUPER_MAGIC)
		return "the jail has its own /proc";
	if (path_within(path, VIEW_OWN_DIR))
		return "sbxrun uses that place inside the jail";
	if (writable && (path_within(path, "/sys") || type == SYSFS_MAGIC ||
			 type == CGROUP_SUPER_MAGIC || type == CGROUP2_SUPER_MAGIC))
		return "it controls the host's kernel; use --ro";
	return NULL;
}

/* Unlike place_holds_home(), true also if the home folder cannot be looked up. */
static bool may_hold_home(struct pool *pool, const char *dir)
{
	const char *const home = home_dir(pool);
	struct resolved resolved;
	struct error missing;
	if (!home)
		return text_equal(dir, "/");
	return path_within(home, dir) || (path_resolve(pool, home, &resolved, &missing) == 0
						  ? path_within(resolved.path, dir)
						  : !path_is_unusable(missing.code));
}

static int resolve_task(struct pool *pool, const struct policy *policy, struct resolved *task,
			struct error *err)
{
	const char *path;
	if (path_absolute(pool, policy->task_dir, &path, err) < 0 ||
	    path_resolve(pool, path, task, err) < 0)
		return error_prefix(err, "task dir");
	if (!S_ISDIR(task->info.st_mode))
		return error_set(err, 0, "task dir: %s is not a folder", path);
	return 0;
}

static int refuse_planted(const struct strings *territory, const struct resolved *resolved,
			  struct error *err)
{
	const char *const link = place_planted_link(territory, &resolved->links);
	if (!link)
		return 0;
	return error_set(err, 0,
			 "%s is a symlink in a folder that jails can write, so it is not followed; "
			 "if you mean %s, name that",
			 link, resolved->path);
}

/* The current folder is the usual task dir, so a symlink that leads out of it may be a jail's. */
static int refuse_planted_task(const struct granting *granting, const struct resolved *task,
			       struct error *err)
{
	struct strings current = { 0 };
	char cwd[PATH_MAX];
	if (!task->links.count)
		return 0;
	const bool has_cwd = getcwd(cwd, sizeof(cwd));
	if (!has_cwd && !path_is_cwd_unusable(errno))
		return error_set(err, errno, "cannot find the current folder");
	if (has_cwd && !place_holds_home(granting->pool, cwd) && !path_within(task->path, cwd))
		VECTOR_PUSH(granting->pool, &current, cwd);
	return refuse_planted(&current, task, err) < 0
		       ? -1
		       : refuse_planted(&granting->territory, task, err);
}

static int place_task(const struct granting *granting, bool is_usable, struct error *err)
{
	static const char *const reserved[] = { "/proc", "/dev", "/usr",   "/etc",	"/bin",
						"/sbin", "/lib", "/lib64", VIEW_OWN_DIR };
	const struct policy_text *const at = &granting->policy->fs.mount_at;
	struct view *const view = granting->view;
	view->task_target = at->text ? at->text : is_usable ? view->task_source : "/task";
	if (!at->text || text_equal(at->text, view->task_source))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		if (path_within(at->text, reserved[i]) || path_within(reserved[i], at->text))
			return error_set(
				err, 0,
				"%s: the task dir cannot appear at %s, because the jail needs "
				"%s; choose a path such as /work",
				at->origin, at->text, reserved[i]);
	return 0;
}

static int add_task(const struct granting *granting, const struct resolved *task, struct error *err)
{
	const enum task_mode mode = (enum task_mode)granting->policy->fs.task.value;
	const char *why = why_ungrantable(task->path, mode >= TASK_TEMP);
	if (may_hold_home(granting->pool, task->path))
		why = "it is /, the home folder or above it; run in a project folder, or pass "
		      "--dir DIR or --task none";
	if (place_task(granting, !why, err) < 0)
		return -1;

	struct entry entry = { .rank = RANK_TASK, .target = granting->view->task_target };
	if (mode == TASK_NONE) {
		entry.kind = ENTRY_SCRATCH;
		view_add(granting->pool, granting->view, entry);
		return 0;
	}
	if (why)
		return error_set(err, 0, "%s cannot be the task dir: %s", task->path, why);
	if (refuse_planted_task(granting, task, err) < 0)
		return error_prefix(err, "task dir");
	granting->view->shows_task = true;
	entry.kind = ENTRY_HOST;
	entry.source = task->path;
	entry.info = task->info;
	entry.writable = mode >= TASK_TEMP;
	entry.as_owner = true;
	view_add(granting->pool, granting->view, entry);
	if (text_equal(entry.source, entry.target))
		view_add_links(granting->pool, granting->view, &task->links);
	return 0;
}

/* Returns 1, or 0 if the path is optional and not there. */
static int resolve_item(const struct granting *granting, const struct policy_text *item,
			struct resolved *resolved, struct error *err)
{
	const char *const path = path_join(granting->pool, granting->view->task_source, item->text);
	if (view_resolve(granting->pool, granting->view, path, resolved, err) == 0)
		return 1;
	if (err->code != ENOENT && err->code != ENOTDIR)
		return -1;
	return item->optional
		       ? 0
		       : error_fix(err,
				   "correct the path, or start it with ? if it may be missing");
}

static bool is_public(const struct stat *info)
{
	const mode_t needed = S_ISDIR(info->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
	return (info->st_mode & needed) == needed;
}

static int check_grant(const struct granting *granting, const struct resolved *grant,
		       const struct entry *entry, struct error *err)
{
	const bool is_device = S_ISCHR(grant->info.st_mode) || S_ISBLK(grant->info.st_mode);
	const char *why = why_ungrantable(grant->path, entry->writable);
	if (!why && is_device != (entry->kind == ENTRY_DEVICE))
		why = is_device ? "it is a device; use --device"
				: "it is not a device; use --ro or --rw";
	if (why)
		return error_set(err, 0, "cannot grant %s: %s", grant->path, why);
	return refuse_planted(&granting->territory, grant, err);
}

static int add_grant(const struct granting *granting, const struct policy_text *item,
		     struct entry entry, struct error *err)
{
	struct view *const view = granting->view;
	const enum task_mode mode = (enum task_mode)granting->policy->fs.task.value;
	struct resolved grant;
	const int found = resolve_item(granting, item, &grant, err);
	if (found < 0 && item->optional && err->code == EACCES)
		return 0;
	if (found <= 0)
		return found;
	if (check_grant(granting, &grant, &entry, err) < 0)
		return -1;
	if (text_equal(grant.path, view->task_source) && !item->optional &&
	    mode != (entry.writable ? TASK_WRITE : TASK_READ))
		return error_set(err, 0, "%s is the task dir; use --task %s", grant.path,
				 entry.writable ? "write" : "read");

	/* What anyone may read needs no owner's rights, so `--ro /etc` keeps root's secrets. */
	entry.as_owner = entry.kind == ENTRY_HOST && (entry.writable || !is_public(&grant.info));
	view_add_host(granting->pool, view, &grant, entry);

	/* A path in the task dir moves with it. */
	if (granting->policy->fs.mount_at.text && path_within(grant.path, view->task_source)) {
		entry.source = grant.path;
		entry.info = grant.info;
		entry.target = path_rebase(granting->pool, grant.path, view->task_source,
					   view->task_target);
		view_add(granting->pool, view, entry);
	}
	return 0;
}

static int add_grants(const struct granting *granting, const struct policy_list *list,
		      struct entry entry, struct error *err)
{
	VECTOR_EACH(item, list)
		if (add_grant(granting, item, entry, err) < 0)
			return error_prefix(err, "%s", item->origin);
	return 0;
}

static void add_toolchains(const struct granting *granting)
{
	const struct toolchain_paths paths =
		toolchains_find(granting->pool, granting->view->task_source, &granting->territory);
	VECTOR_EACH(path, &paths)
		if (!why_ungrantable(path->path, false) &&
		    (S_ISDIR(path->info.st_mode) || S_ISREG(path->info.st_mode)))
			view_add_host(granting->pool, granting->view, path,
				      (struct entry){ .kind = ENTRY_HOST,
						      .rank = RANK_READ_GRANT,
						      .as_owner = !is_public(&path->info) });
}

static int add_guards(const struct granting *granting, const struct policy_list *list,
		      enum guard_kind kind, struct error *err)
{
	VECTOR_EACH(item, list) {
		struct resolved resolved;
		const int found = resolve_item(granting, item, &resolved, err);
		if (found < 0)
			return error_prefix(err, "%s", item->origin);
		if (found && path_within(resolved.path, "/proc"))
			return error_set(err, 0, "%s: %s is the host's; the jail has its own /proc",
					 item->origin, resolved.path);
		if (found)
			view_guard(granting->pool, granting->view, &resolved, kind);
		else
			VECTOR_PUSH(
				granting->pool, &granting->view->vacancies,
				path_join(granting->pool, granting->view->task_source, item->text));
	}
	return 0;
}

/* A grant above a task dir that has moved would show it again, with the grant's rights. */
static void cover_moved_task(const struct granting *granting, const struct resolved *task)
{
	struct view *const view = granting->view;
	if (text_equal(view->task_source, view->task_target) ||
	    granting->policy->fs.task.value == TASK_WRITE || !task->path[1] ||
	    !view_grants(view, path_parent(granting->pool, task->path), false))
		return;
	view_add(granting->pool, view,
		 (struct entry){ .kind = view->shows_task ? ENTRY_HOST : ENTRY_SCRATCH,
				 .rank = RANK_TASK,
				 .target = task->path,
				 .source = task->path,
				 .info = task->info,
				 .as_owner = true });
}

int grants_add(struct pool *pool, const struct policy *policy, struct view *view, struct error *err)
{
	struct resolved task;
	if (resolve_task(pool, policy, &task, err) < 0)
		return -1;
	if (policy->box_dir && task.links.count)
		return error_set(err, 0,
				 "task dir: %s is a symlink, which a box does not follow; put the "
				 "folder back, or make a new box",
				 task.links.items[0].path);
	view->task_source = task.path;
	const char *const git_dir = path_join(pool, task.path, ".git");
	if (policy->box_dir && access(git_dir, F_OK) < 0)
		VECTOR_PUSH(pool, &view->vacancies, git_dir);

	struct granting granting = { .pool = pool, .policy = policy, .view = view };
	const struct entry read = { .kind = ENTRY_HOST, .rank = RANK_READ_GRANT };
	const struct entry write = { .kind = ENTRY_HOST,
				     .rank = RANK_WRITE_GRANT,
				     .writable = true };
	const struct entry device = { .kind = ENTRY_DEVICE, .rank = RANK_READ_GRANT };
	if (place_territory_at(pool, policy, task.path, &granting.territory, err) < 0 ||
	    add_task(&granting, &task, err) < 0 ||
	    add_grants(&granting, &policy->fs.ro, read, err) < 0 ||
	    add_grants(&granting, &policy->fs.rw, write, err) < 0 ||
	    add_grants(&granting, &policy->fs.device, device, err) < 0 ||
	    add_guards(&granting, &policy->fs.hide, GUARD_HIDE, err) < 0 ||
	    add_guards(&granting, &policy->fs.protect, GUARD_PROTECT, err) < 0)
		return -1;
	if (policy->fs.toolchains.value == TOOLCHAINS_PATH)
		add_toolchains(&granting);
	cover_moved_task(&granting, &task);
	return 0;
}
