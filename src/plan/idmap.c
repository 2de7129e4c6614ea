#include "plan/idmap.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "sandbox/ids.h"
#include "sandbox/tree.h"

bool idmap_has_all_groups(void)
{
	char map[64];
	file_read_control(AT_FDCWD, "/proc/self/gid_map", map, sizeof(map));
	return text_has_word(map, "4294967295");
}

/* The last user namespace made: most grants have the same owner. */
struct swapper {
	uid_t uid, owner_uid;
	gid_t gid, owner_gid;
	int namespace_fd;
};

static int leave_at_once(void *unused)
{
	(void)unused;
	return 0;
}

static int swapper_select(struct swapper *swapper, uid_t owner_uid, gid_t owner_gid,
			  struct error *err)
{
	if (swapper->namespace_fd >= 0 && swapper->owner_uid == owner_uid &&
	    swapper->owner_gid == owner_gid)
		return 0;
	fd_close(&swapper->namespace_fd);
	swapper->owner_uid = owner_uid;
	swapper->owner_gid = owner_gid;

	/* Until it is reaped, the child keeps its namespace within reach. */
	const pid_t pid = process_borrow(leave_at_once, NULL, CLONE_NEWUSER);
	if (pid < 0)
		return error_set(err, errno, "cannot make a user namespace");
	if (ids_write_maps(pid, ids_swap(owner_uid, swapper->uid).text,
			   ids_swap(owner_gid, swapper->gid).text, false, err) == 0) {
		char path[32];
		snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
		swapper->namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
		if (swapper->namespace_fd < 0)
			error_format(err, errno, "cannot open a user namespace");
	} else {
		error_format(err, err->code, "cannot map ids");
	}
	process_reap(pid);
	return swapper->namespace_fd < 0 ? -1 : 0;
}

static int swap_owner(struct swapper *swapper, const struct entry *entry, struct error *err)
{
	/* The group that root's own new files would get. */
	const bool keeps_group = entry->info.st_uid != 0 || (entry->info.st_mode & S_ISGID);
	if (swapper_select(swapper, entry->info.st_uid, keeps_group ? entry->info.st_gid : 0, err) <
	    0)
		return -1;
	struct mount_attr attr = { .attr_set = MOUNT_ATTR_IDMAP,
				   .userns_fd = (unsigned)swapper->namespace_fd };
	if (mount_setattr(entry->tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof(attr)) <
	    0)
		return error_set(err, errno, "the file system of %s cannot be idmapped",
				 entry->source);
	return 0;
}

static int open_tree_of(struct swapper *swapper, struct entry *entry, struct error *why_not,
			struct error *err)
{
	const bool needs_map = entry->as_owner && entry->info.st_uid != swapper->uid;
	const struct host_path source = view_source(entry);
	entry->tree_fd = tree_of_source(&source,
					entry->kind == ENTRY_DEVICE ? TREE_DEVICE
					: entry->writable	    ? TREE_WRITABLE
								    : TREE_READ_ONLY,
					err);
	if (entry->tree_fd < 0) {
		/* Without CAP_SYS_ADMIN on the host, init opens it with the rights it has. */
		if (err->code != EPERM && !entry->is_optional)
			return -1;
		if (needs_map)
			*why_not = *err;
		return 0;
	}
	if (needs_map && swapper->uid != 0)
		swap_owner(swapper, entry, why_not);
	return 0;
}

int idmap_open_trees(struct view *view, uid_t uid, gid_t gid, bool must_map, struct error *why_not,
		     struct error *err)
{
	struct swapper swapper = { .uid = uid, .gid = gid, .namespace_fd = -1 };
	int result = 0;
	idmap_close_trees(view);

	/* This also finds out whether the spare ids exist in the caller's user namespace. */
	if (must_map && swapper_select(&swapper, 0, 0, why_not) < 0)
		return 0;
	VECTOR_EACH(entry, &view->entries) {
		struct error why = { 0 };
		if (entry->rank < RANK_READ_GRANT || entry->kind == ENTRY_SCRATCH)
			continue;
		result = open_tree_of(&swapper, entry, &why, err);
		if (result < 0)
			break;
		if (must_map && why.text[0] && entry->rank >= RANK_WRITE_GRANT &&
		    entry->info.st_uid == 0 &&
		    !(entry->writable && (entry->info.st_mode & S_IWOTH)))
			*why_not = why;
	}
	fd_close(&swapper.namespace_fd);
	return result;
}

void idmap_close_trees(struct view *view)
{
	VECTOR_EACH(entry, &view->entries)
		fd_close(&entry->tree_fd);
}
