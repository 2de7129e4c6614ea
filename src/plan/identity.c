#include "plan/identity.h"

#include <fcntl.h>
#include <sys/capability.h>

#include "base/account.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "plan/idmap.h"

enum {
	ORDINARY_ID = 1000
};

static bool can_leave_root(void)
{
	static const cap_value_t needed[] = { CAP_SETUID, CAP_SETGID };
	char setgroups[16];
	if (geteuid() != 0 ||
	    file_read_control(AT_FDCWD, "/proc/self/setgroups", setgroups, sizeof(setgroups)) < 0 ||
	    !text_starts(setgroups, "allow"))
		return false;

	cap_t held = cap_get_proc();
	bool has_all = held != NULL;
	for (size_t i = 0; has_all && i < ARRAY_SIZE(needed); i++) {
		cap_flag_value_t value;
		has_all = cap_get_flag(held, needed[i], CAP_EFFECTIVE, &value) == 0 &&
			  value == CAP_SET;
	}
	cap_free(held);
	return has_all;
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
	if (task->st_gid != 0)
		return task->st_gid;
	struct account owner;
	struct error unknown;
	return account_of(pool, task->st_uid, &owner, &unknown) == 0 && owner.gid != 0
		       ? owner.gid
		       : IDENTITY_SPARE_ID;
}

static void keep_root(struct pool *pool, struct identity *identity, const char *why)
{
	identity->host_uid = 0;
	identity->host_gid = getegid();
	identity->weakness = pool_printf(pool,
					 "the command keeps host uid 0, without capabilities (%s); "
					 "run sbxrun as an ordinary "
					 "user, or give the task dir to one",
					 why);
}

static int choose_for_root(struct pool *pool, struct view *view, struct identity *identity,
			   struct error *err)
{
	const struct entry *const task = view_find(view, view->task_target);
	const bool has_owner = view->shows_task && task->info.st_uid != 0;
	identity->leaves_root = true;
	identity->maps_groups = task->is_layered && idmap_has_all_groups();
	identity->host_uid = has_owner ? task->info.st_uid : IDENTITY_SPARE_ID;
	identity->host_gid = has_owner ? group_of_owner(pool, &task->info) : IDENTITY_SPARE_ID;

	struct error why = { 0 };
	if (idmap_open_trees(view, identity->host_uid, identity->host_gid, !has_owner, &why, err) <
	    0)
		return -1;
	if (!why.text[0])
		return 0;
	keep_root(pool, identity, why.text);
	return idmap_open_trees(view, 0, identity->host_gid, false, &why, err);
}

int identity_choose(struct pool *pool, struct view *view, struct identity *identity,
		    struct error *err)
{
	*identity =
		(struct identity){ .host_uid = geteuid(), .host_gid = getegid(), .name = "sbxrun" };
	if (identity->host_uid != 0)
		identity->name = caller_name(pool);
	else if (!can_leave_root())
		keep_root(pool, identity, "this root cannot change its ids");
	else if (choose_for_root(pool, view, identity, err) < 0)
		return -1;

	const bool is_borrowed = identity->host_uid == 0 || identity->host_uid == IDENTITY_SPARE_ID;
	identity->uid = is_borrowed ? ORDINARY_ID : identity->host_uid;
	identity->gid = is_borrowed ? ORDINARY_ID : identity->host_gid;
	return 0;
}
