#include "layers/layer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"

struct line {
	char text[128];
};

/* Returns "PID START-TIME", a line break and the boot id. No two processes have the same. */
static struct line name_process(pid_t pid)
{
	char path[32], text[1024], boot[64];
	file_read_control(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file_read_control(AT_FDCWD, path, text, sizeof(text));
	const char *field = strrchr(text, ')');
	for (int i = 0; field && i < 20; i++)
		field = strchr(field + 1, ' ');
	struct line name;
	snprintf(name.text, sizeof(name.text), "%d %llu\n%.64s", pid,
		 field ? strtoull(field, NULL, 10) : 0, boot);
	return name;
}

int layer_note_user(const char *layer_path, pid_t init_pid, struct error *err)
{
	const struct line name = name_process(init_pid);
	AUTO_CLOSE int layer_fd = path_open_exact(AT_FDCWD, layer_path, O_PATH | O_DIRECTORY);
	AUTO_CLOSE int fd =
		layer_fd < 0 ? -1
			     : path_open_exact(layer_fd, LAYER_USER, O_WRONLY | O_CREAT | O_TRUNC);
	if (fd < 0 || file_write_all(fd, name.text, strlen(name.text)) < 0)
		return error_set(err, errno, "cannot write %s/" LAYER_USER, layer_path);
	return 0;
}

int layer_wait_unused(int layer_fd, int timeout_ms, struct error *err)
{
	struct line noted;
	file_read_control(layer_fd, LAYER_USER, noted.text, sizeof(noted.text));
	const pid_t pid = (pid_t)strtol(noted.text, NULL, 10);
	if (pid <= 0)
		return 0;
	AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	const int code = errno;
	if (!text_equal(name_process(pid).text, noted.text))
		return 0;
	if (fd < 0)
		return error_set(err, code, "cannot wait for process %d", pid);

	/* The init of a pid namespace ends last, and the mounts go with their last process. */
	struct pollfd ended = { .fd = fd, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) > 0)
		return 0;
	return error_set(err, 0,
			 "an earlier jail (process %d) still has the held changes mounted; try "
			 "again when it has ended",
			 pid);
}

static int check_file_system(int layer_fd, const char *layer_path, struct error *err)
{
	struct statfs fs;
	if (fstatfs(layer_fd, &fs) < 0)
		return error_set(err, errno, "cannot examine %s", layer_path);
	const bool has_attributes =
		getxattr(path_of_fd(layer_fd).text, "user.overlay.opaque", NULL, 0) >= 0 ||
		errno != EOPNOTSUPP;
	if (has_attributes && fs.f_type != OVERLAYFS_SUPER_MAGIC && fs.f_type != NFS_SUPER_MAGIC)
		return 0;
	return error_set(
		err, 0,
		"the file system of %s cannot keep a jail's changes; set XDG_STATE_HOME to "
		"a folder on one with user attributes, such as ext4, XFS or Btrfs",
		layer_path);
}

/* For a root caller, the layer has the owner that the same files would have in the task dir. */
static int give_away(int layer_fd, const char *name, const struct stat *task)
{
	const bool keeps_group = task->st_uid != 0 || (task->st_mode & S_ISGID);
	if (geteuid() != 0)
		return fchownat(layer_fd, name, (uid_t)-1, getegid(), AT_SYMLINK_NOFOLLOW);
	return fchownat(layer_fd, name, task->st_uid, keeps_group ? task->st_gid : 0,
			AT_SYMLINK_NOFOLLOW);
}

/*
 * The overlay shows the upper folder's mode and times as the task dir's. So that a kill cannot
 * leave wrong ones, the folder is prepared under another name.
 */
static int make_upper(int layer_fd, const struct stat *task)
{
	const struct timespec times[] = { task->st_atim, task->st_mtim };
	if (faccessat(layer_fd, LAYER_UPPER, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	if (mkdirat(layer_fd, LAYER_WORK, 0700) < 0 || give_away(layer_fd, LAYER_WORK, task) < 0 ||
	    fchmodat(layer_fd, LAYER_WORK, task->st_mode & ALLPERMS, 0) < 0 ||
	    utimensat(layer_fd, LAYER_WORK, times, 0) < 0)
		return -1;
	return renameat(layer_fd, LAYER_WORK, layer_fd, LAYER_UPPER);
}

int layer_make(int layer_fd, const char *layer_path, const struct stat *task, struct error *err)
{
	if (check_file_system(layer_fd, layer_path, err) < 0)
		return -1;
	/* The kernel refuses a work folder that a volatile mount has used. */
	if (give_away(layer_fd, ".", task) < 0 || remove_tree(layer_fd, LAYER_WORK) < 0 ||
	    make_upper(layer_fd, task) < 0 || mkdirat(layer_fd, LAYER_WORK, 0700) < 0 ||
	    give_away(layer_fd, LAYER_WORK, task) < 0)
		return error_set(err, errno, "cannot prepare %s", layer_path);
	return 0;
}
