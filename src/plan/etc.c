#include <fcntl.h>
#include <fnmatch.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "plan/parts.h"

static void add_if_present(struct view *view, const struct resolved *etc, const char *name)
{
	struct resolved resolved;
	struct error missing;
	if (path_resolve_below(view->pool, etc, name, &resolved, &missing) < 0)
		view_note_failure(view, &missing);
	else if (resolved.path[1] && !path_within(resolved.path, "/proc"))
		view_add_host(view, &resolved, (struct entry){ ENTRY_HOST, .rank = RANK_SYSTEM });
}

/* The last folder that was listed for a pattern: reading /etc is slow enough to do only once. */
struct listing {
	const char *dir;
	struct strings names;
};

static int list_dir(struct pool *pool, const char *path, struct listing *listing, struct error *err)
{
	if (listing->dir && text_equal(listing->dir, path))
		return 0;
	*listing = (struct listing){ .dir = path };
	AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, path);
	if (!dir && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
		return 0;
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		if (item->d_name[0] != '.')
			VECTOR_PUSH(pool, &listing->names, pool_strdup(pool, item->d_name));
	return errno ? error_set(err, errno, "cannot list %s", path) : 0;
}

static int add_etc(struct view *view, const struct resolved *etc, const char *name,
		   struct listing *listing, struct error *err)
{
	struct pool *const pool = view->pool;
	const char *const path = path_join(pool, "/etc", name), *const pattern = path_name(path);
	const size_t literal = strcspn(pattern, "*?[\\");
	if (!pattern[literal]) {
		add_if_present(view, etc, name);
		return 0;
	}
	if (list_dir(pool, path_parent(pool, path), listing, err) < 0)
		return -1;
	VECTOR_EACH(found, &listing->names)
		if (strncmp(pattern, *found, literal) == 0 && fnmatch(pattern, *found, 0) == 0)
			add_if_present(view, etc, path_join(pool, path_parent(pool, name), *found));
	return 0;
}

int etc_add(struct view *view, struct error *err)
{
	struct resolved etc;
	struct error missing;
	if (path_resolve(view->pool, "/etc", &etc, &missing) < 0) {
		view_note_failure(view, &missing);
		return 0;
	}
	struct listing listing = { 0 };
	VECTOR_EACH(item, &view->policy->fs.etc)
		if (!text_equal(item->text, POLICY_ETC_PACKAGED) &&
		    add_etc(view, &etc, item->text, &listing, err) < 0)
			return error_prefix(err, "%s", item->origin);
	return 0;
}
