/* A private, writable /run, in which sbxrun's own folder can be neither changed nor moved. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "plan/inside.h"
#include "plan/parts.h"

/* It has the lowest rank, so that it gives way to whatever else has this place. */
static void add_spare(struct view *view, enum entry_kind kind, const char *target, const char *text)
{
	view_add(view, (struct entry){ kind, RANK_LINK, .target = target, .source = text });
}

/* On a host where this is a real folder, a grant may lie in it. */
static void add_old_name(struct view *view, const char *path, const char *text)
{
	VECTOR_EACH(entry, &view->entries)
		if (path_within(entry->target, path))
			return;
	add_spare(view, ENTRY_LINK, path, text);
}

/*
 * A server that does not run as root cannot make its folder in /run, so it counts on its package to
 * have made one for its account. The jail gets each of those, empty.
 */
static void add_server_folders(struct view *view)
{
	struct stat info;
	AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, "/run");
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		if ((item->d_type == DT_DIR || item->d_type == DT_UNKNOWN) &&
		    fstatat(dirfd(dir), item->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISDIR(info.st_mode) && (info.st_uid || info.st_gid))
			add_spare(view, ENTRY_FOLDER, path_join(view->pool, "/run", item->d_name),
				  NULL);
}

void run_dir_add(struct view *view)
{
	view_make(view, ENTRY_SCRATCH, "/run", NULL);
	view_make(view, ENTRY_FOLDER, VIEW_OWN_DIR, NULL);
	view_make(view, ENTRY_FOLDER, INSIDE_BIN, NULL);
	add_spare(view, ENTRY_FOLDER, "/run/lock", NULL);
	add_old_name(view, "/var/run", "../run");
	add_old_name(view, "/var/lock", "../run/lock");
	if (!view->policy->fs.image.text)
		add_server_folders(view);
}

bool run_dir_is_private(const struct view *view)
{
	return view_find(view, VIEW_OWN_DIR)->kind == ENTRY_FOLDER;
}

/*
 * Everything in sbxrun's own folder is made first, with an empty file or folder for each mount.
 * Then the folder is mounted on itself, read-only, and only then do those mounts follow, so that
 * they keep their own rights. A mask would make them all read-only.
 */
void run_dir_order_mounts(const struct view *view, struct spec *spec)
{
	struct pool *const pool = view->pool;
	struct mounts first = { 0 };
	size_t rest = 0;
	const char *mounted = NULL;
	if (!run_dir_is_private(view))
		return;
	VECTOR_EACH(item, &spec->mounts) {
		const bool is_run = text_equal(item->target, "/run");
		const bool is_own = path_within(item->target, VIEW_OWN_DIR) &&
				    !(mounted && path_within(item->target, mounted));
		if (is_run)
			item->mode = 0700;
		if (is_run || (is_own && item->kind >= MOUNT_FOLDER)) {
			VECTOR_PUSH(pool, &first, *item);
			continue;
		}
		if (is_own) {
			VECTOR_PUSH(pool, &first,
				    (struct mount){ item->is_dir ? MOUNT_FOLDER : MOUNT_FILE,
						    item->target, .is_dir = item->is_dir });
			mounted = item->target;
			item->target_exists = true;
		}
		spec->mounts.items[rest++] = *item;
	}
	/* Init starts on the mounts with the new root as its current folder. */
	VECTOR_PUSH(pool, &first,
		    (struct mount){ MOUNT_BIND, VIEW_OWN_DIR,
				    .source = { &VIEW_OWN_DIR[1], .tree_fd = -1 }, .is_dir = true,
				    .target_exists = true });
	spec->mounts.count = rest;
	VECTOR_PREPEND(pool, &spec->mounts, &first);
}
