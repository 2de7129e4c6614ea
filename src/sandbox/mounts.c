#include "sandbox/mounts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/tree.h"

/* Room past the memory limit, so that a full /tmp is seen as that limit and not as ENOSPC. */
#define SCRATCH_SLACK_BYTES (UINT64_C(16) << 20)

static int make_node(int dir_fd, const char *name, bool is_dir, const char *text)
{
	if (is_dir)
		return mkdirat(dir_fd, name, 0755);
	if (!text)
		return mknodat(dir_fd, name, S_IFREG | 0644, 0);
	AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	return fd < 0 ? -1 : file_write_all(fd, text, strlen(text));
}

int mounts_make_node(int dir_fd, const char *name, bool is_dir, const char *text)
{
	if (make_node(dir_fd, name, is_dir, text) == 0 || (is_dir && errno == EEXIST))
		return 0;
	if (errno != ENOENT || path_make_parents(dir_fd, name, 0755) < 0)
		return -1;
	return make_node(dir_fd, name, is_dir, text);
}

int mounts_stage(struct mounts *mounts, const char *text, uint64_t attributes)
{
	char name[16];
	snprintf(name, sizeof(name), "%u", mounts->staged++);
	if (make_node(mounts->stage_fd, name, !text, text) < 0)
		return -1;
	return tree_copy(mounts->stage_fd, name, attributes);
}

int mounts_begin(struct mounts *mounts, struct error *err)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_set(err, errno, "cannot make the mounts private");

	const uint64_t memory_bytes = mounts->plan->policy->limits.memory_bytes.value;
	char size[24] = "0", inodes[24] = "0";
	if (memory_bytes != UNLIMITED) {
		snprintf(size, sizeof(size), "%" PRIu64, memory_bytes + SCRATCH_SLACK_BYTES);
		snprintf(inodes, sizeof(inodes), "%" PRIu64,
			 (memory_bytes + SCRATCH_SLACK_BYTES) / POLICY_INODE_BYTES);
	}
	const char *const options[] = { "mode", "755", "size", size, "nr_inodes", inodes, NULL };
	mounts->stage_fd = tree_create("tmpfs", options, TREE_WRITABLE, err);
	if (mounts->stage_fd < 0)
		return -1;

	if (tree_attach(mounts->stage_fd, AT_FDCWD, MOUNTS_STAGE) < 0 ||
	    mknodat(mounts->stage_fd, MOUNTS_HIDDEN_FILE, S_IFREG, 0) < 0 ||
	    mkdirat(mounts->stage_fd, MOUNTS_HIDDEN_DIR, 0) < 0)
		return error_set(err, errno, "cannot prepare the new root");
	mounts->root_fd = mounts_stage(mounts, NULL, TREE_WRITABLE);
	if (mounts->root_fd < 0 || tree_attach(mounts->root_fd, mounts->stage_fd, "0") < 0)
		return error_set(err, errno, "cannot mount the new root");
	return landlock_allow_root(mounts->landlock, mounts->root_fd, err);
}

static int make_link(const struct mounts *mounts, const struct entry *entry)
{
	const char *const name = entry->target + 1;
	if (symlinkat(entry->source, mounts->root_fd, name) == 0)
		return 0;
	if (errno != ENOENT || path_make_parents(mounts->root_fd, name, 0755) < 0)
		return -1;
	return symlinkat(entry->source, mounts->root_fd, name);
}

/* Only ever on the stage, which holds nothing yet that a jail has written. */
static int make_target(const struct mounts *mounts, const struct entry *entry)
{
	if (entry->on_host)
		return 0;
	if (entry->kind == ENTRY_LINK)
		return make_link(mounts, entry);
	const bool is_dir = entry->kind == ENTRY_SCRATCH || entry->kind == ENTRY_FOLDER ||
			    S_ISDIR(entry->info.st_mode);
	return mounts_make_node(mounts->root_fd, entry->target + 1, is_dir,
				entry->kind == ENTRY_FILE ? entry->source : NULL);
}

static int open_scratch(struct mounts *mounts, const struct entry *entry, struct error *err)
{
	const bool is_shared =
		entry->rank != RANK_TASK && !text_equal(entry->target, mounts->plan->view.home);
	AUTO_CLOSE int fd = mounts_stage(mounts, NULL, TREE_WRITABLE);
	if (fd < 0 || fchmodat(fd, ".", is_shared ? 01777 : 0700, 0) < 0)
		return error_set(err, errno, "cannot make %s", entry->target);
	return fd_take(&fd);
}

static int add_entry(struct mounts *mounts, const struct entry *entry, struct error *err)
{
	if (entry->kind == ENTRY_LAYER)
		return 0;
	if (make_target(mounts, entry) < 0)
		return error_set(err, errno, "cannot make a place for %s", entry->target);
	if (entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK)
		return 0;

	AUTO_CLOSE int tree_fd = entry->is_layered		? overlay_mount(mounts, entry, err)
				 : entry->tree_fd >= 0		? entry->tree_fd
				 : entry->kind == ENTRY_SCRATCH ? open_scratch(mounts, entry, err)
								: tree_of_host(entry, err);
	if (tree_fd < 0)
		return entry->is_optional ? 0 : -1;
	if (tree_attach_exact(tree_fd, mounts->root_fd, entry->target) < 0)
		return error_set(err, errno, "cannot mount %s", entry->target);
	return landlock_allow_entry(mounts->landlock, entry, tree_fd, err);
}

/* The system's own files, in the root itself: no jail can have planted anything on the way. */
static bool is_plain(const struct entry *entry)
{
	return entry->rank == RANK_SYSTEM && !entry->is_nested;
}

/* A mount() for each, then one change for all, takes a third of the time of going by descriptor. */
static int add_plain_entries(struct mounts *mounts, enum entry_kind kind, uint64_t attributes,
			     struct error *err)
{
	VECTOR_EACH(entry, &mounts->plan->view.entries)
		if (entry->kind == kind && is_plain(entry) &&
		    (make_target(mounts, entry) < 0 ||
		     mount(entry->source, entry->target + 1, NULL, MS_BIND | MS_REC, NULL) < 0))
			return error_set(err, errno, "cannot mount %s", entry->target);

	struct mount_attr all = { .attr_set = attributes },
			  root = { .attr_clr = MOUNT_ATTR_RDONLY };
	if (mount_setattr(mounts->root_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &all, sizeof(all)) <
		    0 ||
	    mount_setattr(mounts->root_fd, "", AT_EMPTY_PATH, &root, sizeof(root)) < 0)
		return error_set(err, errno, "cannot make the system's files read-only");
	return 0;
}

int mounts_add_entries(struct mounts *mounts, struct error *err)
{
	/* Devices come second, since they must stay usable. */
	if (fchdir(mounts->root_fd) < 0)
		return error_set(err, errno, "cannot enter the new root");
	if (add_plain_entries(mounts, ENTRY_HOST, TREE_READ_ONLY, err) < 0 ||
	    add_plain_entries(mounts, ENTRY_DEVICE, TREE_DEVICE, err) < 0)
		return -1;
	VECTOR_EACH(entry, &mounts->plan->view.entries)
		if (!is_plain(entry) && add_entry(mounts, entry, err) < 0)
			return -1;

	/* One rule for the devices and terminals. The mount keeps the rest of /dev read-only. */
	AUTO_CLOSE int dev_fd = openat(mounts->root_fd, "dev", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dev_fd < 0)
		return error_set(err, errno, "cannot open /dev");
	return landlock_allow_special(mounts->landlock, dev_fd, err);
}

int mounts_allow_queues(struct mounts *mounts, struct error *err)
{
	AUTO_CLOSE int fd = tree_create("mqueue", (const char *const[]){ NULL }, 0, err);
	if (fd < 0)
		return err->code == ENODEV ? 0 : -1;
	/* On the stage it goes with the host's mounts. Dropped alone, it would wait for RCU too. */
	if (tree_attach(fd, mounts->stage_fd, MOUNTS_HIDDEN_DIR) < 0)
		return error_set(err, errno, "cannot mount the message queues");
	return landlock_allow_queues(mounts->landlock, fd, err);
}

int mounts_add_terminals(struct mounts *mounts, struct error *err)
{
	/* Ptys come from one pool for the whole host, so a jail gets a bounded share. */
	const char *const options[] = { "ptmxmode", "666", "mode", "620", "max", "256", NULL };
	AUTO_CLOSE int fd =
		tree_create("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, err);
	if (fd < 0)
		return -1;
	if (tree_attach(fd, mounts->root_fd, "dev/pts") < 0)
		return error_set(err, errno, "cannot mount /dev/pts");
	return 0;
}

int mounts_enter(struct mounts *mounts, struct error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	if (mount_setattr(mounts->root_fd, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0)
		return error_set(err, errno, "cannot make the root read-only");
	fd_close(&mounts->stage_fd);

	/* This stacks the old root on the new one, where "." then names it. */
	if (fchdir(mounts->root_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
		return error_set(err, errno, "cannot change the root");
	if (umount2(".", MNT_DETACH) < 0)
		return error_set(err, errno, "cannot drop the host's mounts");
	return 0;
}
