#include "sandbox/procfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/tree.h"

/* Anyone can read these, and they tell of the host's hardware, kernel, keys or other processes. */
static const char *const masked_files[] = { "cmdline",	     "config.gz", "interrupts",
					    "kallsyms",	     "key-users", "keys",
					    "latency_stats", "modules",	  "sched_debug" };
static const char *const masked_dirs[] = { "acpi", "asound", "bus", "driver", "fs", "irq", "scsi" };

int procfs_create(struct error *err)
{
	const char *const options[] = { NULL };
	return tree_create("proc", options, TREE_WRITABLE | MOUNT_ATTR_NOEXEC, NULL, err);
}

static int protect(int proc_fd, const char *name, struct error *err)
{
	AUTO_CLOSE int tree_fd = tree_copy(proc_fd, name, TREE_READ_ONLY);
	if (tree_fd < 0 || tree_attach(tree_fd, proc_fd, name) < 0)
		return error_set(err, errno, "cannot protect /proc/%s", name);
	return 0;
}

/* A grant may hold that file, so no symlink is followed: it would lead to the host's files. */
static int cover_meminfo(const struct stage *stage, int proc_fd, struct error *err)
{
	AUTO_CLOSE int file_fd = path_open_exact(stage->root_fd, &SPEC_MEMINFO[1], O_PATH);
	if (file_fd < 0)
		return 0;
	AUTO_CLOSE int fd = tree_copy(file_fd, "", TREE_READ_ONLY);
	if (fd < 0 || tree_attach(fd, proc_fd, "meminfo") < 0)
		return error_set(err, errno, "cannot cover /proc/meminfo");
	return 0;
}

/* The current folder is the stage. The copy is read-only because the stage is. */
static int mask(const struct stage *stage, const char *name, bool is_dir, struct error *err)
{
	char target[PATH_MAX];
	snprintf(target, sizeof(target), "%s/proc/%s", stage->root_path, name);
	if (mount(is_dir ? STAGE_HIDDEN_DIR : STAGE_HIDDEN_FILE, target, NULL, MS_BIND, NULL) < 0 &&
	    errno != ENOENT)
		return error_set(err, errno, "cannot mask /proc/%s", name);
	return 0;
}

/* Host uid 0 owns every entry. It could read the private ones, and a chmod would reach the host. */
static int guard_from_owner(const struct stage *stage, int proc_fd, struct error *err)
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
			if (mask(stage, name, S_ISDIR(info.st_mode), err) < 0)
				return -1;
		} else if (protect(proc_fd, name, err) < 0) {
			return -1;
		}
	}
}

int procfs_attach(const struct stage *stage, int proc_fd, bool is_owner, struct error *err)
{
	if (tree_make_read_only(stage->fd) < 0 || fchdir(stage->fd) < 0 ||
	    tree_attach(proc_fd, stage->root_fd, "proc") < 0)
		return error_set(err, errno, "cannot mount /proc");
	if (protect(proc_fd, "sys", err) < 0 || cover_meminfo(stage, proc_fd, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(masked_files); i++)
		if (mask(stage, masked_files[i], false, err) < 0)
			return -1;
	for (size_t i = 0; i < ARRAY_SIZE(masked_dirs); i++)
		if (mask(stage, masked_dirs[i], true, err) < 0)
			return -1;
	return is_owner ? guard_from_owner(stage, proc_fd, err) : 0;
}

int procfs_allow_new(const struct stage *stage, struct error *err)
{
	static const char place[] = "dev/pts/proc";
	AUTO_CLOSE int fd = procfs_create(err);
	if (fd < 0)
		return -1;
	if (mkdirat(stage->root_fd, place, 0) < 0 || tree_attach(fd, stage->root_fd, place) < 0)
		return error_set(err, errno, "cannot mount a second /proc");
	return 0;
}
