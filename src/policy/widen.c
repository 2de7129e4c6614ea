#include "policy/widen.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

static const char *const access_words[] = {
	[TASK_NONE] = "is out of reach",
	[TASK_READ] = "is read-only",
	[TASK_TEMP] = "has its changes dropped",
	[TASK_REVIEW] = "has its changes held",
	[TASK_WRITE] = "is writable",
};

static const char *say(const struct comparison *both, const struct policy_text *entry,
		       const char *why)
{
	return pool_printf(both->pool, "%.200s (%.100s) %s", entry->text, entry->origin, why);
}

static const char *planted(const struct comparison *both, const struct place *place)
{
	const char *const link = place_planted_link(&both->outer.territory, &place->links);
	return link ? pool_printf(both->pool,
				  "goes through %.200s, a symlink in a folder that jails can write",
				  link)
		    : NULL;
}

/* The item of `items` that is the same as `item`, and stays so whatever a jail does. */
static const struct reach_item *find_same(const struct comparison *both,
					  const struct reach_items *items,
					  const struct reach_item *item)
{
	const struct reach_item *const first = reach_find(items, &item->place);
	for (const struct reach_item *other = first; first && other < items->items + items->count &&
						     reach_find(items, &other->place) == first;
	     other++)
		if (text_equal(other->place.spelled, item->place.spelled) ||
		    (!planted(both, &item->place) && !planted(both, &other->place)))
			return other;
	return NULL;
}

static bool is_git_data(const char *path)
{
	return text_ends(path, "/.git") || strstr(path, "/.git/");
}

/* Why a mount that the outer policy does not have gives more than it does, or NULL. */
static const char *why_beyond(const struct comparison *both, const struct place *place,
			      enum task_mode wanted, bool as_owner)
{
	if (planted(both, place))
		return planted(both, place);
	if (place->failure)
		return pool_printf(both->pool, "cannot be looked up: %s", strerror(place->failure));
	if (!place->path)
		return "leads through something that does not exist";
	const enum task_mode allowed = reach_access(&both->outer, place->path);
	if (wanted > allowed)
		return access_words[allowed];
	/* The outer jail sees a stand-in there, without credentials. */
	if (is_git_data(place->path))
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
	struct error none;
	if (file_read_regular(both->pool, AT_FDCWD, path_join(both->pool, dir, ".git"),
			      PATH_MAX * 2, &file, &none) < 0 ||
	    !text_starts(file.data, prefix))
		return false;
	file.data[strcspn(file.data, "\r\n")] = '\0';
	const struct place git_dir = place_find(both->pool, dir, file.data + strlen(prefix));
	return !git_dir.path || reach_access(&both->outer, git_dir.path) == TASK_NONE;
}

const char *widen_dir(const struct comparison *both)
{
	const struct place *const inner = &both->inner.task, *const outer = &both->outer.task;
	const enum task_mode mode = (enum task_mode)both->inner.policy->fs.task.value;
	const enum task_mode outer_mode = (enum task_mode)both->outer.policy->fs.task.value;
	if (text_equal(inner->spelled, outer->spelled))
		return NULL;
	const char *why = planted(both, inner);
	if (!why && text_equal(inner->path, outer->path))
		return NULL;
	if (!why && !path_within(inner->path, outer->path))
		why = pool_printf(both->pool, "is outside %.200s", outer->path);
	if (!why && mode != TASK_NONE && !both->outer.has_task)
		why = pool_printf(both->pool, "is in %.200s, which cannot be a task dir",
				  outer->path);
	if (!why && mode != TASK_NONE)
		why = why_beyond(both, inner, mode < outer_mode ? mode : outer_mode, true);
	if (!why && mode != TASK_NONE && geteuid() == 0 && inner->exists &&
	    inner->info.st_uid != outer->info.st_uid)
		why = "has another owner, whom the jail would run as";
	if (!why && mode != TASK_NONE && shows_other_repository(both))
		why = "belongs to a repository that is out of reach";
	return why ? pool_printf(both->pool, "%.200s %s", both->inner.policy->task_dir, why) : NULL;
}

static bool can_do_more(const struct comparison *both, const char *path)
{
	return path && reach_access(&both->inner, path) > reach_access(&both->outer, path);
}

bool widen_lifts(const struct comparison *both, const struct reach_item *item)
{
	return can_do_more(both, item->place.path);
}

const char *widen_task(const struct comparison *both, const struct key *key)
{
	const struct policy_number *const inner = &both->inner.policy->fs.task;
	const struct policy_number *const outer = &both->outer.policy->fs.task;
	if (inner->value > outer->value)
		return pool_printf(both->pool, "%s (%.100s) is more than %s (%.100s)",
				   key->choices[inner->value], inner->origin,
				   key->choices[outer->value], outer->origin);

	/* The task dir covers a part of a grant around it, until it moves. */
	const char *const dir = both->outer.task.path;
	if (!text_equal(both->inner.task.path, dir) && path_within(both->inner.task.path, dir) &&
	    can_do_more(both, dir))
		return pool_printf(both->pool, "%.200s %s, which a grant around it would undo", dir,
				   access_words[reach_access(&both->outer, dir)]);
	return NULL;
}

const char *widen_grants(const struct comparison *both, const struct key *key)
{
	const bool writes = key->order == ORDER_WRITE_GRANTS;
	const struct reach_items *const inner = writes ? &both->inner.rw : &both->inner.ro;
	const struct reach_items *const outer = writes ? &both->outer.rw : &both->outer.ro;
	const enum task_mode wanted = writes ? TASK_WRITE : TASK_READ;
	VECTOR_EACH(item, inner) {
		const struct place *const place = &item->place;
		const char *const why = find_same(both, outer, item)
						? NULL
						: why_beyond(both, place, wanted,
							     writes || !reach_is_public(place));
		if (why)
			return say(both, item->entry, why);
	}
	VECTOR_EACH(item, outer)
		if (!writes &&
		    reach_access(&both->outer, item->place.path ? item->place.path : "/") &&
		    widen_lifts(both, item))
			return say(both, item->entry, "would no longer be read-only");
	return NULL;
}

static bool guard_is_kept(const struct comparison *both, const struct reach_items *guards,
			  const struct reach_item *item)
{
	/* A guard that is required stops the run while its path is missing. */
	const struct reach_item *const same = find_same(both, guards, item);
	if (same && (same->place.exists || item->entry->optional || !same->entry->optional))
		return true;
	if (!item->place.path || planted(both, &item->place))
		return false;
	const struct reach_item *const above =
		reach_above(&both->inner, guards, path_parent(both->pool, item->place.path));
	return above && !planted(both, &above->place) &&
	       (above->place.exists || item->entry->optional || !above->entry->optional);
}

const char *widen_guards(const struct comparison *both, const struct key *key)
{
	const bool hides = key->order == ORDER_HIDDEN;
	VECTOR_EACH(item, hides ? &both->outer.hide : &both->outer.protect)
		if (!guard_is_kept(both, &both->inner.hide, item) &&
		    (hides || !guard_is_kept(both, &both->inner.protect, item)))
			return say(both, item->entry,
				   hides ? "would no longer be hidden"
					 : "would no longer be protected");
	return NULL;
}

const char *widen_devices(const struct comparison *both, const struct key *key)
{
	const struct reach_items inner =
		reach_list(&both->inner, key_field(key, both->inner.policy));
	const struct reach_items outer =
		reach_list(&both->outer, key_field(key, both->outer.policy));
	VECTOR_EACH(item, &inner)
		if (!find_same(both, &outer, item))
			return say(both, item->entry, "is not granted");
	return NULL;
}

static bool etc_lists(const struct policy_list *list, const char *name)
{
	const bool is_pattern = strpbrk(name, "*?[");
	VECTOR_EACH(entry, list)
		if (text_equal(entry->text, name) ||
		    (!is_pattern && strpbrk(entry->text, "*?[") && path_name(name)[0] != '.' &&
		     fnmatch(entry->text, name, FNM_PATHNAME) == 0))
			return true;
	return false;
}

/* An entry of its own follows a symlink that, inside a listed folder, would lead nowhere. */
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

const char *widen_etc(const struct comparison *both, const struct key *key)
{
	const struct policy_list *const inner = key_field(key, both->inner.policy);
	VECTOR_EACH(entry, inner)
		if (!etc_shows(both->pool, key_field(key, both->outer.policy), entry->text))
			return say(both, entry, "is not listed");
	return NULL;
}

static const char *search_path(const struct policy *policy)
{
	VECTOR_EACH(entry, &policy->env.set)
		if (text_starts(entry->text, "PATH="))
			return entry->text;
	return "";
}

static struct policy_list programs_by_path(struct pool *pool, const struct policy_list *list)
{
	struct policy_list paths = { 0 };
	VECTOR_EACH(entry, list)
		if (strchr(entry->text, '/'))
			VECTOR_PUSH(pool, &paths, *entry);
	return paths;
}

static const char *widen_program_names(const struct comparison *both)
{
	const struct policy *const inner = both->inner.policy, *const outer = both->outer.policy;
	VECTOR_EACH(entry, &inner->exec.allow) {
		if (strchr(entry->text, '/'))
			continue;
		bool is_listed = false;
		VECTOR_EACH(other, &outer->exec.allow)
			is_listed |= text_equal(entry->text, other->text);
		if (!is_listed)
			return say(both, entry, "is not listed");
		if (!text_equal(search_path(inner), search_path(outer)))
			return say(both, entry, "would be looked up on another PATH");
	}
	return NULL;
}

const char *widen_programs(const struct comparison *both, const struct key *key)
{
	const struct policy_programs *const inner = key_field(key, both->inner.policy);
	const struct policy_programs *const outer = key_field(key, both->outer.policy);
	if (!outer->restricted)
		return NULL;
	if (!inner->restricted)
		return pool_printf(both->pool, "any (%.100s) is more than a list (%.100s)",
				   inner->origin, outer->origin);

	const struct policy_list inner_paths = programs_by_path(both->pool, &inner->allow);
	const struct policy_list outer_paths = programs_by_path(both->pool, &outer->allow);
	const struct reach_items wanted = reach_list(&both->inner, &inner_paths);
	const struct reach_items allowed = reach_list(&both->outer, &outer_paths);
	VECTOR_EACH(item, &wanted)
		if (!find_same(both, &allowed, item) &&
		    (!item->place.path || planted(both, &item->place) ||
		     !reach_above(&both->outer, &allowed, item->place.path)))
			return say(both, item->entry, "is not listed");
	return widen_program_names(both);
}
