#include "plan/identity.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/mount.h>

#include "base/account.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "plan/host.h"
#include "sandbox/ids.h"
#include "sandbox/tree.h"

enum {
	ORDINARY_ID = 1000
};

/* A user namespace that swaps an owner with the jail's user. Most grants have the same owner. */
struct swapper {
	struct pool *pool;
	const struct ids *ids;
	uid_t owner_uid;
	gid_t owner_gid;
	int namespace_fd;
};

static int leave_at_once(void *unused)
{
	(void)unused;
	return 0;
}

static int swapper_select(struct swapper *swapper, uid_t owner_uid, gid_t owner_gid,
			  struct error *err)
{
	if (swapper->namespace_fd >= 0 && swapper->owner_uid == owner_uid &&
	    swapper->owner_gid == owner_gid)
		return 0;
	fd_close(&swapper->namespace_fd);
	swapper->owner_uid = owner_uid;
	swapper->owner_gid = owner_gid;

	/* Until it is reaped, the child keeps its namespace within reach. */
	const pid_t pid = process_borrow(leave_at_once, NULL, CLONE_NEWUSER);
	if (pid < 0)
		return error_set(err, errno, "cannot make a user namespace");
	if (ids_write_maps(pid, ids_swap(owner_uid, swapper->ids->host_uid).text,
			   ids_swap(owner_gid, swapper->ids->host_gid).text, false, err) < 0)
		error_format(err, err->code, "cannot map ids");
	else
		swapper->namespace_fd = process_open_namespace(pid, "user", err);
	process_reap(pid);
	return swapper->namespace_fd < 0 ? -1 : 0;
}

static void swap_owner(struct swapper *swapper, const struct entry *entry, struct error *why_not)
{
	/* Such a mount could be made, but overlayfs would then refuse it. */
	if ((entry->is_layered || entry->kind == ENTRY_LAYER) &&
	    host_facts_is_before(host_facts_release(swapper->pool), HOST_FULL_KERNEL)) {
		error_format(why_not, 0,
			     "before Linux " HOST_FULL_KERNEL " a layer cannot be idmapped");
		return;
	}
	/* The group that root's own new files would get. */
	const struct stat *const info = &entry->info;
	const gid_t gid = info->st_uid != 0 || (info->st_mode & S_ISGID) ? info->st_gid : 0;
	if (swapper_select(swapper, info->st_uid, gid, why_not) < 0)
		return;
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP,
				  .userns_fd = (unsigned)swapper->namespace_fd };
	if (mount_setattr(entry->tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &map, sizeof(map)) < 0)
		error_format(why_not, errno, "the file system of %s cannot be idmapped",
			     entry->source);
}

struct layer_copy {
	int dir_fd, tree_fd;
	uint64_t access;
};

/* A new mount namespace takes the current folder along, which no descriptor would lead to. */
static int copy_in_namespace(void *argument)
{
	struct layer_copy *const copy = argument;
	if (fchdir(copy->dir_fd) == 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0)
		copy->tree_fd = tree_copy(AT_FDCWD, "", copy->access);
	return 0;
}

/*
 * For a root that may not mount. The user that init becomes cannot enter root's state folder, so a
 * child copies the mount, in namespaces of its own. Returns -1 on failure, and init then says why.
 */
static int copy_layer(const char *path, uint64_t access)
{
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH | O_DIRECTORY);
	struct layer_copy copy = { fd, -1, access };
	const pid_t pid = fd < 0 ? -1 : process_borrow(copy_in_namespace, &copy, 0);
	if (pid > 0)
		process_reap(pid);
	return copy.tree_fd;
}

static int open_entry(struct swapper *swapper, struct entry *entry, struct error *why_not,
		      struct error *err)
{
	const bool needs_map = entry->as_owner && entry->info.st_uid != swapper->ids->host_uid;
	const struct host_path source = view_source(entry);
	const uint64_t access = entry->writable ? TREE_WRITABLE : TREE_READ_ONLY;
	entry->tree_fd =
		tree_of_source(&source, entry->kind == ENTRY_DEVICE ? TREE_DEVICE : access, err);
	/* Without CAP_SYS_ADMIN on the host, init opens it with the rights it has. */
	if (entry->tree_fd < 0 && err->code != EPERM && !entry->is_optional)
		return -1;
	if (needs_map && entry->tree_fd < 0)
		*why_not = *err;
	else if (entry->tree_fd < 0 && entry->kind == ENTRY_LAYER && swapper->ids->host_uid != 0)
		entry->tree_fd = copy_layer(entry->source, access);
	else if (needs_map && swapper->ids->host_uid != 0)
		swap_owner(swapper, entry, why_not);
	return 0;
}

/* With `must_map`, a task dir or writable grant of root's that cannot be mapped sets `why_not`. */
static int open_entries(struct view *view, const struct ids *ids, bool must_map,
			struct error *why_not, struct error *err)
{
	struct swapper swapper = { .pool = view->pool, .ids = ids, .namespace_fd = -1 };
	int result = 0;
	/* This also finds out whether the spare ids exist in the caller's user namespace. */
	if (must_map && swapper_select(&swapper, 0, 0, why_not) < 0)
		return 0;
	VECTOR_EACH(entry, &view->entries) {
		struct error why = { 0 };
		fd_close(&entry->tree_fd);
		if (result == 0 && entry->rank >= RANK_READ_GRANT && entry->kind != ENTRY_SCRATCH)
			result = open_entry(&swapper, entry, &why, err);
		if (must_map && why.text[0] && entry->rank >= RANK_WRITE_GRANT &&
		    entry->info.st_uid == 0 &&
		    !(entry->writable && (entry->info.st_mode & S_IWOTH)))
			*why_not = why;
	}
	fd_close(&swapper.namespace_fd);
	return result;
}

int identity_insert(struct view *view, const struct ids *ids, struct entry entry, struct error *err)
{
	struct swapper swapper = { .pool = view->pool, .ids = ids, .namespace_fd = -1 };
	struct entry *const added = view_insert(view, entry);
	const int result = geteuid() == 0 ? open_entry(&swapper, added, ERROR_IGNORED, err) : 0;
	fd_close(&swapper.namespace_fd);
	return result;
}

static bool file_has_word(const char *path, const char *word)
{
	char text[64];
	file_read_control(AT_FDCWD, path, text, sizeof(text));
	return text_has_word(text, word);
}

bool identity_can_change(void)
{
	cap_flag_value_t sets_uid = CAP_CLEAR, sets_gid = CAP_CLEAR;
	cap_t held = cap_get_proc();
	cap_get_flag(held, CAP_SETUID, CAP_EFFECTIVE, &sets_uid);
	cap_get_flag(held, CAP_SETGID, CAP_EFFECTIVE, &sets_gid);
	cap_free(held);
	return sets_uid && sets_gid;
}

static bool can_leave_root(void)
{
	return identity_can_change() && file_has_word("/proc/self/setgroups", "allow");
}

static bool is_user_name(const char *name)
{
	return name && name[0] && !strpbrk(name, ":\n/ ") && !text_has_word("root nobody", name);
}

static const char *caller_name(struct pool *pool)
{
	const char *name = getenv("USER");
	if (!is_user_name(name))
		name = getenv("LOGNAME");
	if (!is_user_name(name))
		name = account_listed(pool, geteuid()).name;
	return is_user_name(name) ? pool_strdup(pool, name) : "sbxrun";
}

static gid_t group_of_owner(struct pool *pool, const struct stat *task)
{
	struct account owner = { .gid = task->st_gid };
	if (!owner.gid && account_of(pool, task->st_uid, &owner, ERROR_IGNORED) < 0)
		return IDENTITY_SPARE_ID;
	return owner.gid ? owner.gid : IDENTITY_SPARE_ID;
}

static void keep_root(struct pool *pool, struct identity *identity, const char *why)
{
	identity->ids.host_uid = 0;
	identity->ids.host_gid = getegid();
	identity->weakness =
		pool_printf(pool,
			    "the command keeps host uid 0, without capabilities (%s); "
			    "run sbxrun as an ordinary user, or give the task dir to one",
			    why);
}

static int choose_for_root(struct view *view, struct identity *identity, struct error *err)
{
	struct ids *const ids = &identity->ids;
	const struct entry *const task = view_find(view, view->task_target);
	const bool has_owner = view->shows_task && task->info.st_uid != 0;
	ids->leaves_root = true;
	/* Only if the caller's own user namespace maps every group. */
	ids->maps_groups = task->is_layered && file_has_word("/proc/self/gid_map", "4294967295");
	ids->host_uid = has_owner ? task->info.st_uid : IDENTITY_SPARE_ID;
	ids->host_gid = has_owner ? group_of_owner(view->pool, &task->info) : IDENTITY_SPARE_ID;

	struct error why = { 0 };
	if (open_entries(view, ids, !has_owner, &why, err) < 0)
		return -1;
	if (!why.text[0])
		return 0;
	keep_root(view->pool, identity, why.text);
	return open_entries(view, ids, false, &why, err);
}

static void name_user(struct view *view, const char *name, const struct ids *ids)
{
	struct pool *const pool = view->pool;
	const char *const home = strpbrk(view->home, ":\n") ? "/" : view->home;
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind == ENTRY_FILE && text_equal(entry->target, "/etc/passwd"))
			entry->source = pool_printf(
				pool,
				"%s:x:%u:%u::%s:/bin/bash\n"
				"root:x:0:0::/root:/usr/sbin/nologin\n"
				"nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
				name, ids->uid, ids->gid, home);
		if (entry->kind == ENTRY_FILE && text_equal(entry->target, "/etc/group"))
			entry->source = pool_printf(pool, "%s:x:%u:\nroot:x:0:\nnogroup:x:65534:\n",
						    name, ids->gid);
	}
}

int identity_choose(struct view *view, struct identity *identity, struct error *err)
{
	struct ids *const ids = &identity->ids;
	*ids = (struct ids){ .host_uid = geteuid(), .host_gid = getegid() };
	identity->name = ids->host_uid ? caller_name(view->pool) : "sbxrun";
	if (ids->host_uid == 0 && !can_leave_root())
		keep_root(view->pool, identity, "this root cannot change its ids");
	else if (ids->host_uid == 0 && choose_for_root(view, identity, err) < 0)
		return -1;

	const bool is_borrowed = ids->host_uid == 0 || ids->host_uid == IDENTITY_SPARE_ID;
	ids->uid = is_borrowed ? ORDINARY_ID : ids->host_uid;
	ids->gid = is_borrowed ? ORDINARY_ID : ids->host_gid;
	name_user(view, identity->name, ids);
	return 0;
}

const struct syscall_rule *identity_refuse_others(struct pool *pool, const struct ids *ids)
{
	/* Each rule makes every start slower, so of a process's ids only the effective one has one.
	 */
	static const struct {
		const char *name;
		unsigned argument;
		bool is_group;
	} uses[] = {
		{ "chown", 1, false },	   { "chown", 2, true },     { "fchown", 1, false },
		{ "fchown", 2, true },	   { "lchown", 1, false },   { "lchown", 2, true },
		{ "fchownat", 2, false },  { "fchownat", 3, true },  { "setuid", 0, false },
		{ "setgid", 0, true },	   { "setreuid", 1, false }, { "setregid", 1, true },
		{ "setresuid", 1, false }, { "setresgid", 1, true },
	};
	struct VECTOR(struct syscall_rule) rules = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		const unsigned half = LOW_HALF(uses[i].argument);
		const struct argument_test is_other = { ARGUMENT_IS_NOT, half,
							uses[i].is_group ? ids->gid : ids->uid };
		const struct argument_test is_given = { ARGUMENT_IS_NOT, half, UINT32_MAX };
		if (!uses[i].is_group || !ids->maps_groups)
			VECTOR_PUSH(pool, &rules,
				    (struct syscall_rule){
					    uses[i].name, { is_other, is_given }, EPERM });
	}
	VECTOR_PUSH(pool, &rules, (struct syscall_rule){ .name = NULL });
	return rules.items;
}
