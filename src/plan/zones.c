#include "plan/zones.h"

#include <errno.h>
#include <fts.h>

#include "base/text.h"

/* Until zones_finish(), the list holds marks: host paths, each with its kind for what is below. */
static void mark(struct pool *pool, struct zones *marks, enum zone_kind kind, const char *path,
		 bool is_dir)
{
	VECTOR_PUSH(pool, &marks->list,
		    (struct zone){ .kind = kind, .source = path, .is_dir = is_dir });
}

static int add_trusted(struct view *view, const struct policy_text *item, struct zones *marks,
		       struct error *err)
{
	struct resolved found;
	if (path_resolve(view->pool, path_join(view->pool, view->task_source, item->text), &found,
			 err) < 0)
		return !view->shows_task && err->code == ENOENT
			       ? 0
			       : error_fix(err, "a trusted path must exist before the run");
	VECTOR_EACH(link, &found.links)
		if (path_within(link->path, view->task_source))
			return error_set(err, 0,
					 "%s is a symlink, which a jail may have made; name the "
					 "path that it leads to",
					 link->path);
	if (path_within(view->task_source, found.path) &&
	    !text_equal(view->task_source, found.path))
		return error_set(err, 0, "%s holds the task dir; run in it, or outside it",
				 found.path);
	mark(view->pool, marks, ZONE_PROTECTED, found.path, S_ISDIR(found.info.st_mode));
	found.links.count = 0;
	view_guard(view, &found, GUARD_WATCH);
	return 0;
}

static int add_tainted(struct view *view, const struct policy_text *item, struct zones *marks,
		       struct error *err)
{
	struct resolved found;
	if (view_resolve(view, item->text, &found, err) < 0)
		return item->optional && err->code == ENOENT ? 0 : -1;
	mark(view->pool, marks, ZONE_SCRATCH, found.path, S_ISDIR(found.info.st_mode));
	view_guard(view, &found, GUARD_PROTECT);
	return 0;
}

int zones_prepare(struct view *view, struct zones *zones, struct error *err)
{
	const struct policy *const policy = view->policy;
	if (!policy_is_flow(policy))
		return 0;
	if (policy->net.publish.count)
		return error_set(err, 0,
				 "%s: net.publish cannot be used with flow.mode = required, where "
				 "no server outlives its command; remove it",
				 policy->net.publish.items[0].origin);
	if (view_grants(view, VIEW_OWN_DIR, false))
		return error_set(err, 0,
				 "flow.mode = required needs " VIEW_OWN_DIR
				 " for itself; grant a folder below /run, not all of it");
	view_add(view,
		 (struct entry){ ENTRY_SCRATCH, RANK_GENERATED, ZONES_STORE, .is_own = true });

	/* Of two marks for one path, the later holds. */
	if (view->shows_task || !path_within("/usr", view->task_source))
		mark(view->pool, zones, ZONE_SCRATCH, view->task_source, true);
	VECTOR_EACH(item, &policy->flow.trusted)
		if (add_trusted(view, item, zones, err) < 0)
			return error_prefix(err, "%s: flow.trusted", item->origin);
	VECTOR_EACH(item, &policy->flow.tainted)
		if (add_tainted(view, item, zones, err) < 0)
			return error_prefix(err, "%s: flow.tainted", item->origin);
	return 0;
}

static enum zone_kind kind_of(const struct zones *marks, const struct entry *entry,
			      const char *path)
{
	const struct zone *deepest = NULL;
	VECTOR_EACH(item, &marks->list)
		if (path_within(path, item->source) &&
		    (!deepest || path_within(item->source, deepest->source)))
			deepest = item;
	return deepest ? deepest->kind : entry->writable ? ZONE_PROTECTED : ZONE_SYSTEM;
}

static void add_host_zones(const struct view *view, const struct zones *marks,
			   const struct entry *entry, struct zones *zones)
{
	struct zone zone = { kind_of(marks, entry, entry->source), entry->target, entry->source,
			     S_ISDIR(entry->info.st_mode),
			     .is_writable = entry->writable && !entry->is_own };
	/* Of sbxrun's own mounts, the folders hold git data. */
	if (entry->is_own)
		zone.kind = zone.is_dir ? ZONE_SCRATCH : ZONE_SYSTEM;
	VECTOR_PUSH(view->pool, &zones->list, zone);
	VECTOR_EACH(item, &marks->list) {
		struct zone inner = *item;
		inner.kind = kind_of(marks, entry, item->source);
		inner.target = view_target(view->pool, view, entry, item->source);
		inner.is_writable = entry->writable;
		if (inner.target && !entry->is_own)
			VECTOR_PUSH(view->pool, &zones->list, inner);
	}
}

static int compare_zones(const void *left, const void *right)
{
	const struct zone *const a = left, *const b = right;
	const int order = path_compare(a->target, b->target);
	return order ? order : (int)b->kind - (int)a->kind;
}

/* Links each zone to the one around it, and drops those that say nothing new. */
static void nest(struct zones *zones)
{
	VECTOR_SORT(&zones->list, compare_zones);
	const struct zone *parent = NULL;
	size_t kept = 0;
	VECTOR_EACH(zone, &zones->list) {
		while (parent && !path_within(zone->target, parent->target))
			parent = parent->parent;
		if (parent ? text_equal(zone->target, parent->target) : zone->kind == ZONE_SYSTEM)
			continue;
		zone->parent = parent;
		zone->fd = -1;
		zones->has_protected |= zone->kind == ZONE_PROTECTED;
		zones->list.items[kept] = *zone;
		parent = &zones->list.items[kept++];
	}
	zones->list.count = kept;
}

void zones_finish(const struct view *view, const struct git_summary *git, struct zones *zones)
{
	struct zones marks = *zones;
	*zones = (struct zones){ .store_fd = -1 };
	const struct entry *const store = view_find(view, ZONES_STORE);
	if (!store || !store->is_own)
		return;
	/* A linked worktree's git data holds what the task dir once did. */
	if (git->is_shown && !path_within(git->common_dir, view->task_source))
		mark(view->pool, &marks, ZONE_SCRATCH, git->common_dir, true);
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind == ENTRY_HOST || entry->kind == ENTRY_DEVICE)
			add_host_zones(view, &marks, entry, zones);
		else if (entry->kind == ENTRY_SCRATCH && !entry->is_own)
			VECTOR_PUSH(view->pool, &zones->list,
				    (struct zone){ ZONE_SCRATCH, entry->target, .is_dir = true,
						   .is_writable = true });
		else if (text_equal(entry->target, VIEW_OWN_DIR))
			VECTOR_PUSH(view->pool, &zones->list,
				    (struct zone){ ZONE_SYSTEM, entry->target, .is_dir = true });
	}
	VECTOR_EACH(guard, &view->guards)
		if (guard->moved_from)
			VECTOR_PUSH(view->pool, &zones->list,
				    (struct zone){ ZONE_SCRATCH, guard->target, guard->path,
						   .is_dir = true,
						   .is_writable = git->is_private });
	nest(zones);
}

const struct zone *zones_find(const struct zones *zones, const char *path)
{
	for (size_t i = zones->list.count; i-- > 0;)
		if (path_within(path, zones->list.items[i].target))
			return &zones->list.items[i];
	return NULL;
}

static bool is_scratch_source(const struct zones *zones, const char *path)
{
	VECTOR_EACH(zone, &zones->list)
		if (zone->kind == ZONE_SCRATCH && zone->source && text_equal(zone->source, path))
			return true;
	return false;
}

static int check_tree(const struct zones *zones, const struct zone *zone, struct error *err)
{
	FTS *const tree = fts_open((char *const[]){ (char *)zone->source, NULL },
				   FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!tree)
		return error_set(err, errno, "cannot examine %s", zone->source);
	int result = 0;
	for (FTSENT *item; result == 0 && (item = fts_read(tree));) {
		if (item->fts_info == FTS_D && is_scratch_source(zones, item->fts_path))
			fts_set(tree, item, FTS_SKIP);
		else if (item->fts_info == FTS_F && item->fts_statp->st_nlink > 1)
			result = error_set(
				err, 0,
				"the protected file %s has a second hard link, through which any "
				"command could change it; replace it with a copy",
				item->fts_path);
		else if ((item->fts_info == FTS_DNR || item->fts_info == FTS_NS ||
			  item->fts_info == FTS_ERR) &&
			 item->fts_errno != ENOENT)
			result = error_set(err, item->fts_errno,
					   "cannot check the protected path %s for hard links",
					   item->fts_path);
	}
	fts_close(tree);
	return result;
}

int zones_check_links(const struct policy *policy, const struct zones *zones, struct error *err)
{
	/* Any other task dir takes no write, or copies the file first. */
	bool has_open_side = false;
	VECTOR_EACH(zone, &zones->list)
		has_open_side |= zone->kind == ZONE_SCRATCH && zone->source && zone->is_writable &&
				 policy->fs.task.value == TASK_WRITE;
	VECTOR_EACH(zone, &zones->list)
		if (has_open_side && zone->kind == ZONE_PROTECTED &&
		    check_tree(zones, zone, err) < 0)
			return -1;
	return 0;
}
