#include "plan/view.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"

struct host_path view_source(const struct entry *entry)
{
	const bool is_granted_dir = entry->rank >= RANK_READ_GRANT && S_ISDIR(entry->info.st_mode);
	return (struct host_path){ entry->source, entry->tree_fd,
				   is_granted_dir ? &entry->info : NULL };
}

void view_add(struct pool *pool, struct view *view, struct entry entry)
{
	entry.tree_fd = -1;
	VECTOR_PUSH(pool, &view->entries, entry);
}

void view_add_links(struct pool *pool, struct view *view, const struct path_links *links)
{
	VECTOR_EACH(link, links)
		view_add(pool, view,
			 (struct entry){ .kind = ENTRY_LINK,
					 .rank = RANK_LINK,
					 .target = link->path,
					 .source = link->text });
}

void view_add_host(struct pool *pool, struct view *view, const struct resolved *resolved,
		   struct entry entry)
{
	entry.target = entry.source = resolved->path;
	entry.info = resolved->info;
	view_add(pool, view, entry);
	view_add_links(pool, view, &resolved->links);
}

void view_protect_links(struct pool *pool, struct view *view, const struct path_links *links)
{
	VECTOR_EACH(link, links) {
		/* If it has gone, the zeroed identity makes the supervisor stop the jail. */
		struct guard guard = { .kind = GUARD_PROTECT, .path = link->path };
		if (lstat(link->path, &guard.info) < 0)
			guard.info = (struct stat){ 0 };
		VECTOR_PUSH(pool, &view->guards, guard);
	}
}

void view_guard(struct pool *pool, struct view *view, const struct resolved *resolved,
		enum guard_kind kind)
{
	view_protect_links(pool, view, &resolved->links);
	VECTOR_PUSH(pool, &view->guards,
		    (struct guard){ .kind = kind, .path = resolved->path, .info = resolved->info });
}

void view_note_failure(struct pool *pool, struct view *view, const struct error *err)
{
	if (!view->failure && err->code && err->code != EFBIG && !path_is_unusable(err->code))
		view->failure = pool_strdup(pool, err->text);
}

int view_resolve(struct pool *pool, struct view *view, const char *path, struct resolved *out,
		 struct error *err)
{
	if (path_resolve(pool, path, out, err) == 0)
		return 0;
	view_note_failure(pool, view, err);
	if (err->code != ENOENT && err->code != ENOTDIR)
		VECTOR_PUSH(
			pool, &view->absences,
			(struct absence){
				out->path,
				pool_printf(
					pool,
					"%s, so it cannot be kept read-only; check the mode of %s",
					err->text, path_parent(pool, out->path)) });
	return -1;
}

void view_seal(struct pool *pool, struct view *view, const char *path, const char *refusal)
{
	struct resolved resolved;
	struct error missing;
	/* Replaced by a symlink, a folder that ".." leaves would lead somewhere else. */
	for (const char *up = path; (up = strstr(up, "/../")); up++)
		if (path_resolve(pool, pool_strndup(pool, path, (size_t)(up - path) + 1), &resolved,
				 &missing) == 0)
			view_guard(pool, view, &resolved, GUARD_WATCH);
		else
			view_note_failure(pool, view, &missing);
	if (view_resolve(pool, view, path, &resolved, &missing) == 0) {
		view_guard(pool, view, &resolved, GUARD_PROTECT);
		return;
	}
	view_protect_links(pool, view, &resolved.links);
	VECTOR_PUSH(pool, &view->absences, (struct absence){ resolved.path, refusal });
}

bool view_grants(const struct view *view, const char *path, bool to_write)
{
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST && (entry->writable || !to_write) &&
		    path_within(path, entry->source))
			return true;
	return false;
}

const struct entry *view_find(const struct view *view, const char *target)
{
	/* The last entry that sorts at or before the target is it, or lies below its ancestors. */
	size_t low = 0, high = view->entries.count;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		if (path_compare(view->entries.items[middle].target, target) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- > 0)
		if (path_within(target, view->entries.items[low].target))
			return &view->entries.items[low];
	return NULL;
}

bool view_shows(struct pool *pool, const struct view *view, const char *path)
{
	struct resolved resolved;
	struct error missing;
	if (path_resolve(pool, path, &resolved, &missing) < 0)
		return false;
	VECTOR_EACH(link, &resolved.links) {
		const struct entry *const holder = view_find(view, link->path);
		if (!holder || (holder->kind != ENTRY_HOST && holder->kind != ENTRY_LINK))
			return false;
	}
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_HIDE && path_within(resolved.path, guard->target))
			return false;
	const struct entry *const entry = view_find(view, resolved.path);
	return entry && entry->kind == ENTRY_HOST && text_equal(entry->source, entry->target);
}
