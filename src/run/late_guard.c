#include "run/late_guard.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "plan/inside.h"
#include "sandbox/tree.h"

enum {
	TABLE_BYTES_MAX = 64 << 20
};

struct mounts_to_add {
	struct strings files, folders; /* as the jail sees them */
	struct VECTOR(struct stat) pinned;
};

static bool is_pinned(const struct late_guards *guards, const struct stat *folder)
{
	VECTOR_EACH(known, &guards->pinned)
		if (path_same_file(known, folder))
			return true;
	return false;
}

static bool is_read_only(int root_fd, const char *target)
{
	struct statvfs mount;
	AUTO_CLOSE int fd = path_open_exact(root_fd, target + 1, O_PATH);
	return fd >= 0 && fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY);
}

static struct mounts_to_add find_mounts(struct pool *pool, const struct late_guards *guards,
					const struct late_jail *jail, const char *path)
{
	struct mounts_to_add mounts = { 0 };
	VECTOR_EACH(entry, &jail->view->entries) {
		const char *const target = view_target(pool, jail->view, entry, path);
		if (!target || !entry->writable || entry->is_layered ||
		    is_read_only(jail->root_fd, target))
			continue;
		VECTOR_PUSH(pool, &mounts.files, target);
		for (const char *dir = path_parent(pool, path); !path_within(entry->source, dir);
		     dir = path_parent(pool, dir)) {
			struct stat info = { 0 };
			if (lstat(dir, &info) == 0 && is_pinned(guards, &info))
				continue;
			VECTOR_PUSH(pool, &mounts.folders,
				    path_rebase(pool, dir, entry->source, entry->target));
			VECTOR_PUSH(pool, &mounts.pinned, info);
		}
	}
	return mounts;
}

bool late_guard_is_needed(const struct late_jail *jail, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	return find_mounts(&pool, &(struct late_guards){ 0 }, jail, path).files.count;
}

static int copy_read_only(int root_fd, const char *from, const char *to)
{
	AUTO_CLOSE int fd = path_open_exact(root_fd, from + 1, O_PATH);
	AUTO_CLOSE int tree_fd = fd < 0 ? -1 : tree_copy(fd, "", TREE_READ_ONLY);
	return tree_fd < 0 ? -1 : tree_attach_exact(tree_fd, root_fd, to);
}

/*
 * In a child, which the owner of the jail's user namespace may take in there. The folders are
 * pinned as in sandbox/masks.c, and the last pin is covered with an empty folder again. Returns 0,
 * or -1 with errno.
 */
static int add_mounts(int namespace_fd, int root_fd, const struct mounts_to_add *mounts)
{
	AUTO_CLOSE int user_fd = ioctl(namespace_fd, NS_GET_USERNS);
	if (user_fd < 0 || setns(user_fd, CLONE_NEWUSER) < 0 ||
	    setns(namespace_fd, CLONE_NEWNS) < 0)
		return -1;
	VECTOR_EACH(folder, &mounts->folders) {
		AUTO_CLOSE int pins_fd = path_open_exact(root_fd, &INSIDE_PINS[1], O_PATH);
		AUTO_CLOSE int cover_fd = pins_fd < 0 ? -1 : tree_copy(pins_fd, "", TREE_READ_ONLY);
		if (cover_fd < 0 || copy_read_only(root_fd, *folder, INSIDE_PINS) < 0 ||
		    tree_attach_exact(cover_fd, root_fd, INSIDE_PINS) < 0)
			return -1;
	}
	VECTOR_EACH(file, &mounts->files)
		if (copy_read_only(root_fd, *file, *file) < 0)
			return -1;
	return 0;
}

static int read_table(struct pool *pool, int mounts_fd, struct bytes *table, struct error *err)
{
	if (lseek(mounts_fd, 0, SEEK_SET) < 0)
		return error_set(err, errno, "cannot read the jail's mounts");
	return file_read_fd(pool, mounts_fd, "the jail's mounts", TABLE_BYTES_MAX, table, err);
}

int late_guard_add(struct pool *pool, struct late_guards *guards, const struct late_jail *jail,
		   const char *path, struct error *err)
{
	AUTO_POOL struct pool scratch = { 0 };
	const struct mounts_to_add mounts = find_mounts(&scratch, guards, jail, path);
	if (!guards->table.data && read_table(pool, jail->mounts_fd, &guards->table, err) < 0)
		return -1;

	const pid_t pid = process_fork_bound();
	if (pid == 0)
		_exit(add_mounts(guards->namespace_fd, jail->root_fd, &mounts) < 0 ? errno : 0);
	const int status = pid < 0 ? -1 : process_reap(pid);
	if (status != 0)
		return error_set(err, status < 0 ? errno : process_shell_status(status),
				 "cannot make %s read-only in the box", path);
	VECTOR_APPEND(pool, &guards->pinned, &mounts.pinned);
	return 0;
}

/* The kernel lists mounts in the order in which they were made. */
bool late_guards_explain(const struct late_guards *guards, int mounts_fd)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes table;
	return guards->table.data && read_table(&pool, mounts_fd, &table, ERROR_IGNORED) == 0 &&
	       table.size >= guards->table.size &&
	       memcmp(table.data, guards->table.data, guards->table.size) == 0;
}
