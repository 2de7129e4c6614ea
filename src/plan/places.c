/*
 * fs.place. A grant moves to its place together with the grants inside it. Guards and zones go by
 * an entry's source, so they follow by themselves.
 */
#include <errno.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "plan/parts.h"
#include "policy/item.h"
#include "policy/place.h"

static const char *find_reserved(const char *place)
{
	static const char *const reserved[] = {
		"/proc", "/dev",   "/usr",   "/bin",	"/sbin",
		"/lib",	 "/lib32", "/lib64", "/libx32", VIEW_OWN_DIR
	};
	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		if (path_within(place, reserved[i]) || path_within(reserved[i], place))
			return reserved[i];
	/* These choose the code that every program loads. */
	return text_starts(place, "/etc/ld.so") || text_equal(place, "/etc") ? place : NULL;
}

static bool is_at_host_path(const struct entry *entry)
{
	return entry->kind == ENTRY_HOST && text_equal(entry->source, entry->target);
}

static bool is_named_grant(const struct view *view, const char *path)
{
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST && text_equal(entry->source, path))
			return true;
	return false;
}

static bool lists_path(const struct view *view, const struct policy_list *list, const char *path)
{
	struct pool *const pool = view->pool;
	path = path_normalize(pool, path_join(pool, view->task_source, path));
	VECTOR_EACH(item, list)
		if (text_equal(path, path_normalize(
					     pool, path_join(pool, view->task_source, item->text))))
			return true;
	return false;
}

static int add_move(struct view *view, const struct policy_text *item, struct error *err)
{
	const struct policy *const policy = view->policy;
	const char *const path = item_placed_path(view->pool, item->text);
	const char *const place = item_place(item->text);
	const char *const reserved = find_reserved(place);
	if (reserved)
		return error_set(err, 0,
				 "nothing can be placed at %s, because the jail needs %s; choose a "
				 "path such as /data",
				 place, reserved);
	const struct place found = place_find(view->pool, view->task_source, path);
	if (found.exists && text_equal(found.path, view->task_source))
		return error_set(err, 0, "%s is the task dir; move that with --mount-at", path);
	if (!found.exists || !is_named_grant(view, found.path)) {
		/* The grant is optional, or it would have been refused. */
		if (!found.exists && (item->optional || lists_path(view, &policy->fs.ro, path) ||
				      lists_path(view, &policy->fs.rw, path)))
			return 0;
		return error_set(err, 0,
				 "no grant names %s, and a place grants nothing; add --ro %s or "
				 "--rw %s",
				 path, text_shell_quote(view->pool, path),
				 text_shell_quote(view->pool, path));
	}
	const char *const link = place_planted_link(&view->territory, &found.links);
	if (link)
		return error_set(err, 0,
				 "%s is a symlink in a folder that jails can write, so it is not "
				 "followed; if you mean %s, name that",
				 link, found.path);
	if (path_within(view->task_source, found.path))
		return error_set(err, 0,
				 "%s holds the task dir, so it cannot move; grant and place the "
				 "folders beside the task dir",
				 found.path);
	VECTOR_EACH(move, &view->moves)
		if (text_equal(move->source, found.path) && text_equal(move->target, place))
			return 0;
	if (!text_equal(found.path, place))
		VECTOR_PUSH(view->pool, &view->moves, (struct move){ found.path, place, item });
	return 0;
}

static bool is_moved(const struct view *view, const char *path)
{
	VECTOR_EACH(move, &view->moves)
		if (path_within(path, move->source))
			return true;
	return false;
}

/* Inside a grant that stays, an entry must stay too: it may be what makes its part read-only. */
static bool leaves_host_path(const struct view *view, const struct entry *entry)
{
	VECTOR_EACH(outer, &view->entries)
		if (is_at_host_path(outer) && path_within(entry->source, outer->source) &&
		    !is_moved(view, outer->source))
			return false;
	return true;
}

int places_add(struct view *view, struct error *err)
{
	VECTOR_EACH(item, &view->policy->fs.place)
		if (add_move(view, item, err) < 0)
			return error_prefix(err, "%s", item->origin);
	if (!view->moves.count)
		return 0;

	__typeof__(view->entries) entries = { 0 };
	VECTOR_EACH(entry, &view->entries) {
		if (!is_at_host_path(entry) || !leaves_host_path(view, entry))
			VECTOR_PUSH(view->pool, &entries, *entry);
		VECTOR_EACH(move, &view->moves) {
			if (!is_at_host_path(entry) || !path_within(entry->source, move->source))
				continue;
			struct entry copy = *entry;
			copy.target =
				path_rebase(view->pool, entry->source, move->source, move->target);
			copy.move = move;
			VECTOR_PUSH(view->pool, &entries, copy);
		}
	}
	view->entries = entries;
	return 0;
}

/* As a grant does, it may take the place of a symlink or of a private folder such as the home. */
static bool may_cover(const struct move *move, const struct entry *entry)
{
	return entry->rank == RANK_LINK ||
	       (entry->kind == ENTRY_SCRATCH && entry->rank == RANK_GENERATED &&
		text_equal(entry->target, move->target));
}

static int check_move(const struct move *move, const struct entry *entry, struct error *err)
{
	if (path_within(entry->target, move->target))
		return may_cover(move, entry) ? 0
					      : error_set(err, 0, "%s would cover %s", move->target,
							  entry->target);
	if (!path_within(move->target, entry->target) || entry->kind == ENTRY_SCRATCH ||
	    entry->kind == ENTRY_FOLDER)
		return 0;
	return error_set(err, 0, "%s is inside %s, %s", move->target, entry->target,
			 entry->kind == ENTRY_HOST ? "which is the host's, where nothing is made"
						   : "which is no folder in the jail");
}

int places_check(const struct view *view, struct error *err)
{
	VECTOR_EACH(move, &view->moves)
		VECTOR_EACH(entry, &view->entries)
			if (entry->move != move && check_move(move, entry, err) < 0) {
				error_add_context(err, "%s", move->item->origin);
				return error_fix(err, "choose another place for %s", move->source);
			}
	return 0;
}

const char *places_apply(const struct view *view, const char *path)
{
	const char *dir = view->task_target;
	for (; text_starts(path, "../"); path += 2 + strspn(path + 2, "/"))
		dir = path_parent(view->pool, dir);
	path = path_join(view->pool, dir, path);
	VECTOR_EACH(move, &view->moves)
		if (path_within(path, move->source))
			return path_rebase(view->pool, path, move->source, move->target);
	return path;
}
