#include "plan/autorun.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/place.h"

#include <errno.h>
#include <fcntl.h>

/* The outermost folder above `path` where the jail's writes reach the host at once, or NULL. */
static const char *find_top(const struct policy *policy, const struct view *view, const char *path)
{
	const char *top = NULL;
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST && entry->writable &&
		    path_within(path, entry->source) &&
		    (entry->rank != RANK_TASK || policy->fs.task.value == TASK_WRITE) &&
		    (!top || path_within(top, entry->source)))
			top = entry->source;
	return top;
}

static void expect_missing(struct pool *pool, const struct policy *policy, struct view *view,
			   const char *path)
{
	const char *const top = find_top(policy, view, path);
	if (top && !text_equal(top, path))
		VECTOR_PUSH(pool, &view->missing_autoruns,
			    (struct missing_file){ top, path + strlen(top) + 1 });
}

/* For a path that may lead through symlinks. Returns it resolved if it is a folder, else NULL. */
static const char *add_path(struct pool *pool, const struct policy *policy, struct view *view,
			    const char *path)
{
	struct resolved found;
	struct error missing;
	if (view_resolve(pool, view, path, &found, &missing) == 0) {
		view_guard(pool, view, &found, GUARD_PROTECT);
		return S_ISDIR(found.info.st_mode) ? found.path : NULL;
	}
	view_protect_links(pool, view, &found.links);
	/* Behind a dangling symlink, only the first missing part is known. */
	const char *const whole = found.links.count ? place_find(pool, "/", path).path : path;
	expect_missing(pool, policy, view, whole ? whole : found.path);
	return NULL;
}

/* A folder of hooks often has only symlinks to the project's scripts. */
static void add_entry(struct pool *pool, const struct policy *policy, struct view *view,
		      const char *path)
{
	const char *const folder = add_path(pool, policy, view, path);
	if (!folder)
		return;
	AUTO_CLOSEDIR DIR *listing = file_open_dir(AT_FDCWD, folder);
	for (const struct dirent *item; listing && (item = file_next_entry(listing));) {
		mode_t type;
		if (file_entry_type(listing, item, &type) < 0)
			break;
		if (S_ISLNK(type))
			add_path(pool, policy, view, path_join(pool, folder, item->d_name));
	}
	struct error err;
	error_format(&err, errno, "cannot list %s", folder);
	view_note_failure(pool, view, &err);
}

static void add_entries(struct pool *pool, const struct policy *policy, struct view *view,
			const char *dir)
{
	VECTOR_EACH(entry, &policy->fs.autorun) {
		const char *const path = path_join(pool, dir, entry->text);
		const size_t length = strlen(dir) + 1 + strcspn(entry->text, "/");
		struct stat info;
		/* Most entries are missing, which one look-up of their first part shows. */
		if (lstat(pool_strndup(pool, path, length), &info) < 0 && errno == ENOENT)
			expect_missing(pool, policy, view, path);
		else
			add_entry(pool, policy, view, path);
	}
}

void autorun_add(struct pool *pool, const struct policy *policy, struct view *view)
{
	struct strings dirs = { 0 };
	bool writes_task =
		policy->fs.task.value == TASK_REVIEW || find_top(policy, view, view->task_source);
	VECTOR_EACH(entry, &view->entries) {
		if (entry->rank != RANK_WRITE_GRANT || entry->kind != ENTRY_HOST || entry->is_own)
			continue;
		/* A grant inside a read-only task dir can hold one of the task dir's entries. */
		writes_task |= path_within(entry->source, view->task_source);
		if (S_ISDIR(entry->info.st_mode) && !text_equal(entry->source, view->task_source))
			VECTOR_PUSH(pool, &dirs, entry->source);
	}
	if (writes_task)
		VECTOR_PUSH(pool, &dirs, view->task_source);
	VECTOR_EACH(dir, &dirs)
		add_entries(pool, policy, view, *dir);
}
