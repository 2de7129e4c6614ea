#include "sandbox/procfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/tree.h"

/* Readable by anyone, and about the host's hardware, kernel, keys or other processes. */
static const char *const masked_files[] = { "cmdline",	     "config.gz", "interrupts",
					    "kallsyms",	     "key-users", "keys",
					    "latency_stats", "modules",	  "sched_debug" };
static const char *const masked_dirs[] = { "acpi", "asound", "bus", "driver", "fs", "irq", "scsi" };

int procfs_create(struct error *err)
{
	const char *const options[] = { NULL };
	return tree_create("proc", options, TREE_WRITABLE | MOUNT_ATTR_NOEXEC, err);
}

static int protect(int proc_fd, const char *name, struct error *err)
{
	AUTO_CLOSE int tree_fd = tree_copy(proc_fd, name, TREE_READ_ONLY);
	if (tree_fd < 0 || tree_attach(tree_fd, proc_fd, name) < 0)
		return error_set(err, errno, "cannot protect /proc/%s", name);
	return 0;
}

/* In the new /proc, which is the current folder. The copy is read-only because the stage is. */
static int mask(const struct mounts *mounts, const char *name, bool is_dir, struct error *err)
{
	char stub[64];
	snprintf(stub, sizeof(stub), "%s/%s", mounts->stage,
		 is_dir ? MOUNTS_HIDDEN_DIR : MOUNTS_HIDDEN_FILE);
	if (mount(stub, name, NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
		return error_set(err, errno, "cannot mask /proc/%s", name);
	return 0;
}

/* Host uid 0 owns every entry: it could read the private ones, and a chmod would reach the host. */
static int guard_from_owner(const struct mounts *mounts, int proc_fd, struct error *err)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(proc_fd, ".");
	if (!dir)
		return error_set(err, errno, "cannot list /proc");
	for (;;) {
		const struct dirent *const item = file_next_entry(dir);
		if (!item)
			return errno ? error_set(err, errno, "cannot list /proc") : 0;
		const char *const name = item->d_name;
		if (name[0] == '.' || isdigit((unsigned char)name[0]) || item->d_type == DT_LNK)
			continue;
		struct stat info;
		if (fstatat(proc_fd, name, &info, 0) < 0)
			return error_set(err, errno, "cannot examine /proc/%s", name);
		if (!(info.st_mode & S_IROTH) || text_has_word("tty iomem ioports", name)) {
			if (mask(mounts, name, S_ISDIR(info.st_mode), err) < 0)
				return -1;
		} else if (protect(proc_fd, name, err) < 0) {
			return -1;
		}
	}
}

int procfs_attach(struct mounts *mounts, int proc_fd, struct error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	if (tree_attach(proc_fd, mounts->root_fd, "proc") < 0 || fchdir(proc_fd) < 0 ||
	    mount_setattr(mounts->stage_fd, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0)
		return error_set(err, errno, "cannot mount /proc");
	if (protect(proc_fd, "sys", err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(masked_files); i++)
		if (mask(mounts, masked_files[i], false, err) < 0)
			return -1;
	for (size_t i = 0; i < ARRAY_SIZE(masked_dirs); i++)
		if (mask(mounts, masked_dirs[i], true, err) < 0)
			return -1;
	if (mounts->plan->identity.host_uid == 0 && guard_from_owner(mounts, proc_fd, err) < 0)
		return -1;
	return landlock_allow_special(mounts->landlock, proc_fd, err);
}
