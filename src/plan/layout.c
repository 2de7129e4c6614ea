/* view_finish(): from what was asked for to what is mounted, and in which order. Pure. */
#include <stdlib.h>

#include "base/text.h"
#include "plan/view.h"

static int compare_entries(const void *left, const void *right)
{
	const struct entry *const a = left, *const b = right;
	const int order = path_compare(a->target, b->target);
	return order ? order : (int)b->rank - (int)a->rank;
}

static int compare_guard_targets(const void *left, const void *right)
{
	const struct guard *const a = left, *const b = right;
	const int order = path_compare(a->target, b->target);
	return order ? order : (int)b->kind - (int)a->kind;
}

static int compare_paths(const void *a, const void *b)
{
	return path_compare(*(const char *const *)a, *(const char *const *)b);
}

/* Guards win over the grants inside them, even where the guarded path itself is not shown. */
static int restrict_entries(struct view *view, struct error *err)
{
	size_t kept = 0;
	VECTOR_EACH(entry, &view->entries) {
		bool hidden = false;
		const bool from_host = entry->kind == ENTRY_HOST || entry->kind == ENTRY_DEVICE;
		VECTOR_EACH(guard, &view->guards) {
			if (!from_host || entry->is_own || guard->kind == GUARD_WATCH ||
			    !path_within(entry->source, guard->path))
				continue;
			entry->writable = false;
			if (guard->kind == GUARD_HIDE && entry->rank == RANK_TASK)
				return error_set(
					err, 0,
					"hiding %s would hide the task dir; use --task none",
					guard->path);
			hidden |= (guard->kind == GUARD_HIDE ||
				   (guard->kind == GUARD_REPLACE &&
				    view_grants(view, guard->path, false))) &&
				  !text_equal(entry->source, guard->path) &&
				  entry->rank != RANK_TASK;
		}
		if (!hidden)
			view->entries.items[kept++] = *entry;
	}
	view->entries.count = kept;
	return 0;
}

/* Whether the host mount `outer` already gives all that `entry`, inside it, would. */
static bool is_covered(struct pool *pool, const struct entry *entry, const struct entry *outer)
{
	if (entry->rank < RANK_READ_GRANT)
		return true;
	if (entry->kind != ENTRY_HOST || entry->rank == RANK_TASK)
		return false;
	if (outer->is_layered && entry->writable)
		return false;
	const char *const shown = path_rebase(pool, entry->target, outer->target, outer->source);
	const bool same_rights =
		!entry->as_owner || (outer->as_owner && entry->info.st_uid == outer->info.st_uid);
	return text_equal(shown, entry->source) && entry->writable == outer->writable &&
	       same_rights;
}

/* Returns a guard for each read-only grant inside a writable one: it needs pins and watching. */
static struct guards order_entries(struct pool *pool, struct view *view)
{
	struct guards nested = { 0 };
	struct entries *const entries = &view->entries;
	VECTOR_SORT(entries, compare_entries);

	size_t *const above = pool_alloc(pool, entries->count * sizeof(*above));
	size_t depth = 0, kept = 0;
	const char *taken = "";
	VECTOR_EACH(entry, entries) {
		/* The highest for a place has decided it, even if it needed no mount of its own. */
		if (text_equal(entry->target, taken))
			continue;
		taken = entry->target;
		while (depth &&
		       !path_within(entry->target, entries->items[above[depth - 1]].target))
			depth--;
		const struct entry *const outer = depth ? &entries->items[above[depth - 1]] : NULL;
		entry->is_nested = outer;
		entry->on_host = outer && outer->kind == ENTRY_HOST;
		entry->as_owner |= entry->on_host && entry->kind == ENTRY_HOST && outer->as_owner;
		if (entry->on_host && is_covered(pool, entry, outer))
			continue;
		if (entry->on_host && entry->kind == ENTRY_HOST && outer->writable &&
		    !entry->writable)
			VECTOR_PUSH(pool, &nested,
				    (struct guard){ .kind = GUARD_WATCH,
						    .path = entry->source,
						    .target = entry->target,
						    .info = entry->info });
		entries->items[kept] = *entry;
		above[depth++] = kept++;
	}
	entries->count = kept;
	return nested;
}

/* Gives each guard a target in every mount that shows its path. */
static void place_guards(struct pool *pool, const struct view *view, struct guards *placed)
{
	VECTOR_EACH(guard, &view->guards) {
		VECTOR_EACH(entry, &view->entries) {
			if ((entry->kind != ENTRY_HOST && entry->kind != ENTRY_DEVICE) ||
			    (guard->kind <= GUARD_PROTECT && !entry->writable) ||
			    !path_within(guard->path, entry->source))
				continue;
			struct guard copy = *guard;
			copy.target = path_rebase(pool, guard->path, entry->source, entry->target);
			if (view_find(view, copy.target) == entry)
				VECTOR_PUSH(pool, placed, copy);
		}
	}
}

/* Drops each guard that one at or above it makes pointless. */
static void thin_guards(struct guards *guards)
{
	VECTOR_SORT(guards, compare_guard_targets);
	const struct guard *read_only = NULL, *hidden = NULL;
	size_t kept = 0;
	VECTOR_EACH(guard, guards) {
		if (kept && text_equal(guards->items[kept - 1].target, guard->target))
			continue;
		if (hidden && path_within(guard->target, hidden->target))
			continue;
		const bool is_inside = read_only && path_within(guard->target, read_only->target);
		if (is_inside && guard->kind <= GUARD_PROTECT)
			continue;
		guards->items[kept] = *guard;
		if (guard->kind == GUARD_HIDE)
			hidden = &guards->items[kept];
		else if (!is_inside && guard->kind != GUARD_WATCH)
			read_only = &guards->items[kept];
		kept++;
	}
	guards->count = kept;
}

static struct strings find_pins(struct pool *pool, const struct view *view)
{
	struct strings all = { 0 }, pins = { 0 };
	VECTOR_EACH(guard, &view->guards) {
		for (const char *dir = guard->kind == GUARD_WATCH
					       ? guard->target
					       : path_parent(pool, guard->target);
		     dir[1]; dir = path_parent(pool, dir)) {
			const struct entry *const entry = view_find(view, dir);
			if (entry && entry->kind == ENTRY_HOST && entry->writable &&
			    !text_equal(entry->target, dir))
				VECTOR_PUSH(pool, &all, dir);
		}
	}
	VECTOR_SORT(&all, compare_paths);
	VECTOR_EACH(dir, &all)
		if (!pins.count || !text_equal(pins.items[pins.count - 1], *dir))
			VECTOR_PUSH(pool, &pins, *dir);
	return pins;
}

static bool jail_can_make(struct pool *pool, const struct view *view, const char *path)
{
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind != GUARD_WATCH && path_within(path, guard->path))
			return false;
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST && entry->writable &&
		    path_within(path, entry->source) &&
		    view_find(view, path_rebase(pool, path, entry->source, entry->target)) == entry)
			return true;
	return false;
}

int view_finish(struct pool *pool, struct view *view, struct error *err)
{
	if (view->failure)
		return error_set(err, 0, "%s", view->failure);
	if (restrict_entries(view, err) < 0)
		return -1;
	struct guards placed = order_entries(pool, view);
	VECTOR_EACH(absence, &view->absences)
		if (jail_can_make(pool, view, absence->path))
			return error_set(err, 0, "%s", absence->refusal);

	place_guards(pool, view, &placed);
	thin_guards(&placed);
	view->guards = placed;
	view->pins = find_pins(pool, view);
	return 0;
}
