#include "policy/reach.h"

#include <unistd.h>

#include "base/text.h"

static const char *name_of(const struct place *place)
{
	return place->path ? place->path : place->spelled;
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(name_of(&((const struct reach_item *)a)->place),
		      name_of(&((const struct reach_item *)b)->place));
}

struct reach_items reach_list(const struct reach *reach, const struct policy_list *list)
{
	struct reach_items items = { 0 };
	VECTOR_EACH(entry, list)
		VECTOR_PUSH(
			reach->pool, &items,
			(struct reach_item){ place_find(reach->pool, reach->task.path, entry->text),
					     entry });
	VECTOR_SORT(&items, compare_items);
	return items;
}

struct reach reach_of(struct pool *pool, const struct policy *policy)
{
	struct reach reach = { .pool = pool,
			       .policy = policy,
			       .task = place_of_task(pool, policy) };
	reach.has_task = reach.task.path && !place_holds_home(pool, reach.task.path);
	reach.task.path = name_of(&reach.task);
	reach.ro = reach_list(&reach, &policy->fs.ro);
	reach.rw = reach_list(&reach, &policy->fs.rw);
	reach.hide = reach_list(&reach, &policy->fs.hide);
	reach.protect = reach_list(&reach, &policy->fs.protect);
	/* The territory that a run distrusts comes from policy_inherit(), which fails on a gap. */
	struct error gap;
	(void)place_territory_at(pool, policy, reach.task.path, &reach.territory, &gap);
	return reach;
}

const struct reach_item *reach_find(const struct reach_items *items, const struct place *place)
{
	const struct reach_item wanted = { .place = *place };
	const struct reach_item *found = items->count ? bsearch(&wanted, items->items, items->count,
								sizeof(wanted), compare_items)
						      : NULL;
	while (found && found > items->items && compare_items(found - 1, &wanted) == 0)
		found--;
	return found;
}

const struct reach_item *reach_above(const struct reach *reach, const struct reach_items *items,
				     const char *path)
{
	for (; items->count; path = path_parent(reach->pool, path)) {
		const struct reach_item *const item =
			reach_find(items, &(struct place){ .path = path });
		if (item || !path[1])
			return item;
	}
	return NULL;
}

bool reach_is_public(const struct place *place)
{
	const mode_t needed = S_ISDIR(place->info.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
	return place->exists && (place->info.st_mode & needed) == needed;
}

/* What shows a path in the jail. */
struct mount {
	const struct place *place; /* NULL if nothing does */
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
	const struct reach_item *const ro = reach_above(reach, &reach->ro, path);
	const struct reach_item *const rw = reach_above(reach, &reach->rw, path);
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
	if (reach_above(reach, &reach->hide, path))
		return TASK_NONE;
	const enum task_mode access = find_mount(reach, path).access;
	return access > TASK_READ && reach_above(reach, &reach->protect, path) ? TASK_READ : access;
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
