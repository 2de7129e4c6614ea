#include "policy/reach.h"

#include <unistd.h>

#include "base/text.h"

static const char *name_of(const struct place *place)
{
	return place->path ? place->path : place->spelled;
}

static int compare_paths(const void *left, const void *right)
{
	const struct reach_path *const a = left, *const b = right;
	return strcmp(name_of(&a->place), name_of(&b->place));
}

struct reach_paths reach_list(const struct reach *reach, const struct policy_list *list)
{
	struct reach_paths paths = { 0 };
	VECTOR_EACH(item, list) {
		const struct place place = place_find(reach->pool, reach->task.path, item->text);
		VECTOR_PUSH(reach->pool, &paths, (struct reach_path){ place, item });
	}
	VECTOR_SORT(&paths, compare_paths);
	return paths;
}

static struct patterns list_patterns(const struct reach *reach, const struct policy_list *list)
{
	struct patterns patterns = pattern_list(reach->pool, reach->task.path, list);
	VECTOR_EACH(pattern, &patterns) {
		const struct place base = place_find(reach->pool, "/", pattern->base);
		pattern->base = name_of(&base);
	}
	return patterns;
}

struct reach reach_of(struct pool *pool, const struct policy *policy)
{
	struct reach reach = { .pool = pool, .policy = policy };
	reach.task = place_of_task(pool, policy);
	reach.has_task = reach.task.path && !place_holds_home(pool, reach.task.path);
	reach.task.path = name_of(&reach.task);
	reach.ro = reach_list(&reach, &policy->fs.ro);
	reach.rw = reach_list(&reach, &policy->fs.rw);
	reach.hide = reach_list(&reach, &policy->fs.hide);
	reach.protect = reach_list(&reach, &policy->fs.protect);
	reach.hide_patterns = list_patterns(&reach, &policy->fs.hide);
	reach.protect_patterns = list_patterns(&reach, &policy->fs.protect);
	/* If a folder cannot be looked up, policy_inherit() fails, so nothing runs without it. */
	(void)place_territory_at(pool, policy, reach.task.path, &reach.territory, ERROR_IGNORED);
	return reach;
}

/* The first of `paths` that leads to that place, or NULL. Any others follow it. */
static const struct reach_path *find_first(const struct reach_paths *paths,
					   const struct place *place)
{
	const struct reach_path wanted = { .place = *place };
	if (!paths->count)
		return NULL;
	const struct reach_path *found =
		bsearch(&wanted, paths->items, paths->count, sizeof(wanted), compare_paths);
	while (found && found > paths->items && compare_paths(found - 1, &wanted) == 0)
		found--;
	return found;
}

const char *reach_planted_link(const struct reach *reach, const struct place *place)
{
	return place_planted_link(&reach->territory, &place->links);
}

const struct reach_path *reach_find_same(const struct reach *reach, const struct reach_paths *paths,
					 const struct place *place)
{
	for (const struct reach_path *other = find_first(paths, place);
	     other && other < paths->items + paths->count &&
	     text_equal(name_of(&other->place), name_of(place));
	     other++)
		if (text_equal(other->place.spelled, place->spelled) ||
		    (!reach_planted_link(reach, place) &&
		     !reach_planted_link(reach, &other->place)))
			return other;
	return NULL;
}

const struct reach_path *reach_above(const struct reach *reach, const struct reach_paths *paths,
				     const char *path)
{
	for (; paths->count; path = path_parent(reach->pool, path)) {
		const struct reach_path *const found =
			find_first(paths, &(struct place){ .path = path });
		if (found || !path[1])
			return found;
	}
	return NULL;
}

bool reach_is_public(const struct place *place)
{
	const mode_t needed = S_ISDIR(place->info.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
	return place->exists && (place->info.st_mode & needed) == needed;
}

/* The mount that shows a host path in the jail. */
struct mount {
	const struct place *place; /* NULL if there is none */
	enum task_mode access;
	bool as_owner;
};

/* `other` wins a tie. */
static struct mount deeper(struct mount mount, struct mount other)
{
	return !mount.place || path_within(name_of(other.place), name_of(mount.place)) ? other
										       : mount;
}

static struct mount find_mount(const struct reach *reach, const char *path)
{
	static const struct place programs = { .path = "/usr" };
	const struct reach_path *const ro = reach_above(reach, &reach->ro, path);
	const struct reach_path *const rw = reach_above(reach, &reach->rw, path);
	struct mount grant = { .access = TASK_NONE };
	if (path_within(path, programs.path))
		grant = (struct mount){ &programs, TASK_READ, false };
	if (ro)
		grant = deeper(grant, (struct mount){ &ro->place, TASK_READ,
						      !reach_is_public(&ro->place) });
	if (rw)
		grant = deeper(grant, (struct mount){ &rw->place, TASK_WRITE, true });
	if (!reach->has_task || !path_within(path, reach->task.path))
		return grant;

	const enum task_mode mode = (enum task_mode)reach->policy->fs.task.value;
	const struct mount in_task = deeper(grant, (struct mount){ &reach->task, mode, true });

	/* A task dir that appears elsewhere does not cover what a grant shows at its host path. */
	const char *const at = reach->policy->fs.mount_at.text;
	const bool is_elsewhere = at && !text_equal(at, reach->task.path);
	return is_elsewhere && grant.access > in_task.access ? grant : in_task;
}

enum task_mode reach_access(const struct reach *reach, const char *path)
{
	if (reach_above(reach, &reach->hide, path) || patterns_hold(&reach->hide_patterns, path))
		return TASK_NONE;
	const enum task_mode access = find_mount(reach, path).access;
	const bool is_protected = reach_above(reach, &reach->protect, path) ||
				  patterns_hold(&reach->protect_patterns, path);
	return access > TASK_READ && is_protected ? TASK_READ : access;
}

bool reach_lacks_owner(const struct reach *reach, const struct place *place, bool as_owner)
{
	if (geteuid() != 0)
		return false;
	const struct mount mount = find_mount(reach, place->path);
	if (!mount.place)
		return true;
	const uid_t owner = mount.place->info.st_uid;
	if (as_owner && (!mount.as_owner || (place->exists && place->info.st_uid != owner)))
		return true;

	for (const char *dir = place->path; !text_equal(dir, name_of(mount.place)) && dir[1];) {
		struct stat info;
		dir = path_parent(reach->pool, dir);
		if (lstat(dir, &info) == 0 && !(info.st_mode & S_IXOTH) &&
		    !(mount.as_owner && info.st_uid == owner))
			return true;
	}
	return false;
}
