/* The comparisons of the keys that name host paths. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/order.h"

static const char *const access_words[] = {
	[TASK_NONE] = "is out of reach",
	[TASK_READ] = "is read-only",
	[TASK_TEMP] = "has its changes dropped",
	[TASK_REVIEW] = "has its changes held",
	[TASK_WRITE] = "is writable",
};

/* Why the way to a place cannot be trusted, or NULL. */
static const char *why_planted(const struct comparison *both, const struct place *place)
{
	const char *const link = reach_planted_link(&both->outer, place);
	return link ? pool_printf(both->pool,
				  "goes through %.200s, a symlink in a folder that jails can write",
				  link)
		    : NULL;
}

/* Why a new mount at `place` would give more than the outer policy does there, or NULL. */
static const char *why_beyond(const struct comparison *both, const struct place *place,
			      enum task_mode wanted, bool as_owner)
{
	if (why_planted(both, place))
		return why_planted(both, place);
	if (place->failure)
		return pool_printf(both->pool, "cannot be looked up: %s", strerror(place->failure));
	if (!place->path)
		return "leads through something that does not exist";
	const enum task_mode allowed = reach_access(&both->outer, place->path);
	if (wanted > allowed)
		return access_words[allowed];
	/* The outer jail sees only a filtered view of it, without credentials. */
	if (text_ends(place->path, "/.git") || strstr(place->path, "/.git/"))
		return "is git data";
	if (reach_lacks_owner(&both->outer, place, as_owner))
		return "needs the rights of another owner";
	return NULL;
}

/* The .git file of a linked worktree or a submodule brings its repository into the jail. */
static bool shows_other_repository(const struct comparison *both)
{
	static const char prefix[] = "gitdir: ";
	const char *const dir = both->inner.task.path;
	struct bytes file;
	if (file_read_regular(both->pool, AT_FDCWD, path_join(both->pool, dir, ".git"),
			      PATH_MAX * 2, &file, ERROR_IGNORED) < 0 ||
	    !text_starts(file.data, prefix))
		return false;
	file.data[strcspn(file.data, "\r\n")] = '\0';
	const struct place git_dir = place_find(both->pool, dir, file.data + strlen(prefix));
	return !git_dir.path || reach_access(&both->outer, git_dir.path) == TASK_NONE;
}

/* Why the task dir cannot move from the outer policy's to the inner one's, or NULL. */
static const char *why_not_moved(const struct comparison *both)
{
	const struct place *const inner = &both->inner.task, *const outer = &both->outer.task;
	const enum task_mode mode = (enum task_mode)both->inner.policy->fs.task.value;
	const enum task_mode outer_mode = (enum task_mode)both->outer.policy->fs.task.value;
	if (why_planted(both, inner) || text_equal(inner->path, outer->path))
		return why_planted(both, inner);
	if (!path_within(inner->path, outer->path))
		return pool_printf(both->pool, "is outside %.200s", outer->path);
	if (mode == TASK_NONE)
		return NULL;
	if (!both->outer.has_task)
		return pool_printf(both->pool, "is in %.200s, which cannot be a task dir",
				   outer->path);
	const char *const why = why_beyond(both, inner, MIN(mode, outer_mode), true);
	if (why)
		return why;
	if (geteuid() == 0 && inner->exists && inner->info.st_uid != outer->info.st_uid)
		return "has another owner, whom the jail would run as";
	return shows_other_repository(both) ? "belongs to a repository that is out of reach" : NULL;
}

const char *order_dir(const struct comparison *both)
{
	if (text_equal(both->inner.task.spelled, both->outer.task.spelled))
		return NULL;
	const char *const why = why_not_moved(both);
	return why ? pool_printf(both->pool, "%.200s %s", both->inner.policy->task_dir, why) : NULL;
}

bool order_gains_access(const struct comparison *both, const char *path)
{
	return path && reach_access(&both->inner, path) > reach_access(&both->outer, path);
}

const char *order_task(const struct comparison *both, const struct key *key)
{
	/* A task dir masks its part of a wider grant around it. Moving it inward uncovers that. */
	const char *const why = order_compare(both, key), *const dir = both->outer.task.path;
	if (!why && !text_equal(both->inner.task.path, dir) &&
	    path_within(both->inner.task.path, dir) && order_gains_access(both, dir))
		return pool_printf(both->pool, "%.200s %s, which a grant around it would undo", dir,
				   access_words[reach_access(&both->outer, dir)]);
	return why;
}

/* For fs.ro and fs.rw. */
const char *order_grants(const struct comparison *both, const struct key *key)
{
	const bool writes = key->offset == offsetof(struct policy, fs.rw);
	const struct reach_paths *const old = writes ? &both->outer.rw : &both->outer.ro;
	VECTOR_EACH(grant, writes ? &both->inner.rw : &both->inner.ro) {
		if (reach_find_same(&both->outer, old, &grant->place))
			continue;
		const char *const why =
			why_beyond(both, &grant->place, writes ? TASK_WRITE : TASK_READ,
				   writes || !reach_is_public(&grant->place));
		if (why)
			return order_blame(both, grant->item, why);
	}
	/* A read-only grant inside a writable one is also a restriction, which must stay. */
	VECTOR_EACH(grant, old)
		if (!writes && order_gains_access(both, grant->place.path) &&
		    reach_access(&both->outer, grant->place.path) != TASK_NONE)
			return order_blame(both, grant->item, "would no longer be read-only");
	return NULL;
}

static struct place find_placed(const struct reach *reach, const struct policy_text *item)
{
	return place_find(reach->pool, reach->task.path, item_placed_path(reach->pool, item->text));
}

static bool has_placement(const struct comparison *both, const struct reach *reach,
			  const struct place *path, const char *place)
{
	VECTOR_EACH(item, &reach->policy->fs.place) {
		struct reach_path own = { find_placed(reach, item), item };
		if (text_equal(item_place(item->text), place) &&
		    reach_find_same(&both->outer, &(struct reach_paths){ &own, 1, 1 }, path))
			return true;
	}
	return false;
}

/*
 * A place decides what a name in the jail means, also to exec.allow and to the programs that read
 * their settings there. So none can be added or changed, and one can go only with its grant.
 */
const char *order_places(const struct comparison *both, const struct key *key)
{
	VECTOR_EACH(item, key_items(key, both->inner.policy)) {
		const struct place path = find_placed(&both->inner, item);
		if (!has_placement(both, &both->outer, &path, item_place(item->text)))
			return order_blame(both, item, "is not listed");
	}
	VECTOR_EACH(item, key_items(key, both->outer.policy)) {
		const struct place path = find_placed(&both->outer, item);
		if (!has_placement(both, &both->inner, &path, item_place(item->text)) &&
		    (reach_find_same(&both->outer, &both->inner.ro, &path) ||
		     reach_find_same(&both->outer, &both->inner.rw, &path)))
			return order_blame(both, item, "would be dropped");
	}
	return NULL;
}

/* Below a place, the host's paths do not tell where a name leads in the jail. */
static bool is_in_place(const struct policy *policy, const char *path)
{
	VECTOR_EACH(item, &policy->fs.place)
		if (path_within(path, item_place(item->text)))
			return true;
	return false;
}

static bool etc_lists(const struct policy_list *list, const char *name)
{
	/* These are covered only by themselves. */
	const bool is_exact = strpbrk(name, "*?[") || text_equal(name, POLICY_ETC_PACKAGED);
	VECTOR_EACH(item, list)
		if (text_equal(item->text, name) ||
		    (!is_exact && strpbrk(item->text, "*?[") && path_name(name)[0] != '.' &&
		     fnmatch(item->text, name, FNM_PATHNAME) == 0))
			return true;
	return false;
}

/*
 * A listed folder covers a name below it, unless that name is a symlink out of the folder: listing
 * the name would then show the symlink's target too.
 */
static bool etc_shows(struct pool *pool, const struct policy_list *list, const char *name)
{
	if (etc_lists(list, name))
		return true;
	if (strpbrk(name, "*?["))
		return false;
	const char *const path = place_find(pool, "/etc", name).path;
	while (path && strchr(name, '/')) {
		name = path_parent(pool, name);
		const char *const dir = place_find(pool, "/etc", name).path;
		if (dir && path_within(path, dir) && etc_lists(list, name))
			return true;
	}
	return false;
}

const char *order_etc(const struct comparison *both, const struct key *key)
{
	VECTOR_EACH(item, key_items(key, both->inner.policy))
		if (!etc_shows(both->pool, key_items(key, both->outer.policy), item->text))
			return order_blame(both, item, "is not listed");
	return NULL;
}

/* The programs that are given as paths, not as names. */
static struct reach_paths program_paths(const struct reach *reach)
{
	struct policy_list paths = { 0 };
	VECTOR_EACH(item, &reach->policy->exec.allow)
		if (strchr(item->text, '/'))
			VECTOR_PUSH(reach->pool, &paths, *item);
	return reach_list(reach, &paths);
}

const char *order_programs(const struct comparison *both, const struct key *key)
{
	const struct policy *const inner = both->inner.policy, *const outer = both->outer.policy;
	if (key_allows_any(key, outer))
		return NULL;
	if (key_allows_any(key, inner))
		return pool_printf(both->pool, "any (%.100s) is more than a list (%.100s)",
				   inner->exec.origin, outer->exec.origin);

	const struct reach_paths wanted = program_paths(&both->inner);
	const struct reach_paths allowed = program_paths(&both->outer);
	VECTOR_EACH(path, &wanted)
		if (!reach_find_same(&both->outer, &allowed, &path->place) &&
		    (!path->place.path || reach_planted_link(&both->outer, &path->place) ||
		     is_in_place(outer, path->place.path) ||
		     !reach_above(&both->outer, &allowed, path->place.path)))
			return order_blame(both, path->item, "is not listed");

	const struct strings names = item_index(both->pool, &outer->exec.allow, "");
	const char *const search = section_value(&inner->env.set, "PATH");
	const char *const old_search = section_value(&outer->env.set, "PATH");
	VECTOR_EACH(item, &inner->exec.allow) {
		if (strchr(item->text, '/'))
			continue;
		if (!item_index_has(&names, item->text))
			return order_blame(both, item, "is not listed");
		if (search && old_search ? !text_equal(search, old_search) : search != old_search)
			return order_blame(both, item, "would be looked up on another PATH");
	}
	return NULL;
}

/*
 * Data in the task dir is tainted, and data in a grant is trusted. So once the task dir has moved,
 * no grant may show the files that it left behind. Returns the first that does, or NULL.
 */
static const struct policy_text *find_old_task_files(const struct comparison *both,
						     const struct reach_paths *grants)
{
	const char *const before = both->outer.task.path, *const after = both->inner.task.path;
	VECTOR_EACH(grant, grants) {
		const char *const path = grant->place.path;
		if (path && !text_equal(before, after) && !path_within(path, after) &&
		    (path_within(path, before) || path_within(before, path)))
			return grant->item;
	}
	return NULL;
}

const char *order_flow_mode(const struct comparison *both, const struct key *key)
{
	(void)key;
	if (!policy_is_flow(both->outer.policy))
		return NULL;
	if (!policy_is_flow(both->inner.policy))
		return pool_printf(both->pool, "it is required by %.100s",
				   both->outer.policy->flow.mode.origin);
	const struct policy_text *const grant = find_old_task_files(both, &both->inner.ro);
	return order_blame(both, grant ? grant : find_old_task_files(both, &both->inner.rw),
			   "would make files of the old task dir trusted");
}

/* A policy may gain a log, or spell the path of the same log in another way. */
const char *order_log(const struct comparison *both, const struct key *key)
{
	const char *const inner = both->inner.policy->audit.log.text;
	const char *const outer = both->outer.policy->audit.log.text;
	if (!outer || !inner)
		return outer ? order_compare(both, key) : NULL;
	const struct place a = place_find(both->pool, "/", inner);
	const struct place b = place_find(both->pool, "/", outer);
	if (a.path && b.path && text_equal(a.path, b.path) && !reach_planted_link(&both->outer, &a))
		return NULL;
	return order_compare(both, key);
}
