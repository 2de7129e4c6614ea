/* repository_prepare(): the copy of the host's git dir that becomes the box's own. */
#include "box/repository.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "box/repository_notes.h"
#include "box/repository_origin.h"

#define DRAFT GITBOX_DIR ".new"

/* Sparse files and hard links cost an earlier jail nothing, and could fill the disk when copied. */
#define MAX_COPY_BYTES (INT64_C(4) << 30)

struct copy {
	struct pool *pool;
	const struct origin *origin;
	int from_fd, to_fd;
	int64_t bytes;
};

static int make_folder(const struct copy *copy, const char *path, struct error *err)
{
	if (path_make_parents(copy->to_fd, pool_printf(copy->pool, "%s/", path), 0755) < 0)
		return error_set(err, errno, "cannot make %s", path);
	return 0;
}

static int make_file(const struct copy *copy, const char *dir, const char *name, const char *text,
		     struct error *err)
{
	const char *const path = pool_printf(copy->pool, "%s%s", dir, name);
	if (make_folder(copy, path_parent(copy->pool, path), err) < 0)
		return -1;
	return gitdir_write(copy->to_fd, path, text_bytes(text), err);
}

static int copy_file(struct copy *copy, const struct gitdir_item *item, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int from_fd = gitdir_open(item->dir_fd, item->name);
	if (from_fd < 0 || fstat(from_fd, &info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot read %s", item->path);
	if (info.st_size > MAX_COPY_BYTES - copy->bytes)
		return error_set(err, 0, "with %s, the refs, logs and index pass %s", item->path,
				 units_format(copy->pool, UNIT_BYTES, MAX_COPY_BYTES));
	copy->bytes += info.st_size;

	/* Git tells by the index's time which of its entries it cannot trust. */
	const struct timespec times[] = { info.st_atim, info.st_mtim };
	AUTO_CLOSE int to_fd =
		path_open_exact(copy->to_fd, item->path, O_WRONLY | O_CREAT | O_EXCL);
	if (to_fd < 0 || file_copy_content(from_fd, to_fd, info.st_size) < 0 ||
	    futimens(to_fd, times) < 0)
		return error_set(err, errno, "cannot copy %s", item->path);
	return 0;
}

static int copy_item(void *context, const struct gitdir_item *item, struct error *err)
{
	struct copy *const copy = context;
	const struct origin *const origin = copy->origin;
	if (gitbox_is_guarded(&origin->view, &origin->layout,
			      path_join(copy->pool, origin->layout.common_dir, item->path),
			      GUARD_HIDE))
		return 0;
	if (S_ISDIR(item->info.st_mode))
		return make_folder(copy, item->path, err) < 0 ? -1 : 1;
	return S_ISREG(item->info.st_mode) && !text_ends(item->name, ".lock")
		       ? copy_file(copy, item, err)
		       : 0;
}

static int add_part(struct copy *copy, const struct entry *part, struct error *err)
{
	const char *const name = path_name(part->target);
	if (part->kind == ENTRY_FILE)
		return make_file(copy, "", part->target, part->source, err);
	if (gitbox_is_borrowed(part))
		return make_file(copy, part->target, "/info/alternates",
				 pool_printf(copy->pool, GITBOX_BORROWED "/%s\n", part->target),
				 err);
	/* The host's hooks expect the host's tools and config. */
	if (text_equal(name, "hooks"))
		return make_folder(copy, part->target, err);
	if (text_has_word("lfs commondir gitdir", name))
		return 0;
	if (make_folder(copy, path_parent(copy->pool, part->target), err) < 0)
		return -1;
	return gitdir_walk(&(struct gitdir_walk){ copy->pool, copy_item, copy }, copy->from_fd,
			   part->target, err);
}

/* Ties a linked worktree to where the jail sees it, or `git gc` would prune it. */
static int link_worktree(const struct copy *copy, const struct git_dir *dir, struct error *err)
{
	struct pool *const pool = copy->pool;
	struct stat info;
	if (!dir->name[0] || !dir->work_tree ||
	    fstatat(copy->from_fd, path_join(pool, dir->name, "commondir"), &info,
		    AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	const char *const work_tree = gitbox_shown_at(pool, &copy->origin->view, dir->work_tree);
	if (make_file(copy, dir->name, "commondir", "../..\n", err) < 0)
		return -1;
	return make_file(copy, dir->name, "gitdir", pool_printf(pool, "%s/.git\n", work_tree), err);
}

static int copy_parts(struct copy *copy, struct error *err)
{
	const struct git_layout *const layout = &copy->origin->layout;

	/* Folders first: git on the host packs a ref before it removes its file. */
	VECTOR_EACH(part, &layout->parts)
		if (S_ISDIR(part->info.st_mode) && add_part(copy, part, err) < 0)
			return -1;
	VECTOR_EACH(part, &layout->parts)
		if (!S_ISDIR(part->info.st_mode) && add_part(copy, part, err) < 0)
			return -1;
	VECTOR_EACH(dir, &layout->dirs)
		if (link_worktree(copy, dir, err) < 0)
			return -1;
	return 0;
}

static int give_item(void *context, const struct gitdir_item *item, struct error *err)
{
	const struct stat *const owner = context;
	if (fchownat(item->dir_fd, item->name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) <
	    0)
		return error_set(err, errno, "cannot give %s to uid %u", item->path, owner->st_uid);
	return 1;
}

/* A root caller's jail runs as the owner of the task dir, who then needs no idmapped mount. */
static int give_to_jail(struct box *box, const struct origin *origin, struct error *err)
{
	struct stat task;
	if (geteuid() != 0 || stat(origin->view.task_source, &task) < 0 || task.st_uid == 0)
		return 0;
	const struct gitdir_walk walk = { box->pool, give_item, &task };
	/* EPERM and EINVAL: this root cannot change its ids either. */
	return gitdir_walk(&walk, box->dir_fd, DRAFT, err) == 0 || err->code == EPERM ||
			       err->code == EINVAL
		       ? 0
		       : -1;
}

static int note_start(struct box *box, const struct origin *origin, int git_fd, struct error *err)
{
	struct refs tips, refs;
	/* Git in the box can use a format that sbxrun cannot read. */
	if (refs_read_tips(box->pool, git_fd, &tips, err) < 0 ||
	    refs_read(box->pool, git_fd, "", &refs, err) < 0)
		return err->code == ENOTSUP ? 0 : -1;
	const char *const head = refs_resolve(&refs, origin->head);
	if (head[0])
		VECTOR_PUSH(box->pool, &tips, (struct ref){ NOTES_FIRST_HEAD, head });
	return notes_write_start(box, &tips, err);
}

static int make_git_dir(struct box *box, const struct origin *origin, struct error *err)
{
	AUTO_CLOSE int from_fd = origin_open(origin, err);
	if (from_fd < 0)
		return -1;
	AUTO_CLOSE int to_fd =
		remove_tree(box->dir_fd, DRAFT) < 0 || mkdirat(box->dir_fd, DRAFT, 0755) < 0
			? -1
			: path_open_exact(box->dir_fd, DRAFT, O_PATH | O_DIRECTORY);
	if (to_fd < 0)
		return error_set(err, errno, "cannot make %s/" DRAFT, box->dir);

	struct copy copy = { box->pool, origin, from_fd, to_fd, 0 };
	if (copy_parts(&copy, err) < 0 || note_start(box, origin, to_fd, err) < 0 ||
	    give_to_jail(box, origin, err) < 0)
		return -1;
	if (renameat(box->dir_fd, DRAFT, box->dir_fd, GITBOX_DIR) < 0)
		return error_set(err, errno, "cannot make %s/" GITBOX_DIR, box->dir);
	return 0;
}

int repository_note_written(const struct box *box, struct error *err)
{
	if (mknodat(box->dir_fd, NOTES_WROTE, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
		return error_set(err, errno, "cannot make %s/" NOTES_WROTE, box->dir);
	return 0;
}

int repository_prepare(struct box *box, struct error *err)
{
	const uint64_t mode = box->policy.fs.task.value;
	if (mode == TASK_WRITE && repository_note_written(box, err) < 0)
		return -1;
	if (mode < TASK_TEMP || faccessat(box->dir_fd, GITBOX_DIR, F_OK, 0) == 0)
		return 0;

	struct origin origin;
	const int found = origin_find(box->pool, &box->policy, &origin, err);
	if (found <= 0)
		return found;
	if (make_git_dir(box, &origin, err) == 0)
		return 0;
	remove_tree(box->dir_fd, DRAFT);
	return error_prefix(err, "cannot copy %s for the box", origin.layout.common_dir);
}
