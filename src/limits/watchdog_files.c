#include "limits/watchdog_files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

struct lister {
	struct pool *pool;
	int root_fd;
	struct unlinked_files *files;
	int fault; /* the errno of a failure that may have left a file out, or 0 */
};

/*
 * Adds the file behind a descriptor's link in /proc, if it has no name left. The link is read
 * first, since stat could wait for a network file system's server.
 */
static void examine(struct lister *lister, int dir_fd, const char *name)
{
	char link[PATH_MAX];
	struct stat info;
	const ssize_t length = readlinkat(dir_fd, name, link, sizeof(link) - 1);
	link[length < 0 ? 0 : length] = '\0';
	if (length >= 0 && !text_ends(link, " (deleted)"))
		return;
	if (length < 0 || fstatat(dir_fd, name, &info, 0) < 0)
		watchdog_note_fault(&lister->fault);
	else if (info.st_nlink == 0)
		VECTOR_PUSH(lister->pool, lister->files,
			    (struct unlinked_file){ info.st_dev, info.st_ino,
						    (uint64_t)info.st_blocks * 512,
						    text_starts(link, "/memfd:") });
}

/* A process has the same pid namespace and innermost pid in every /proc that shows it. */
static ino_t namespace_of(int dir_fd, pid_t pid)
{
	struct stat info;
	return fstatat(dir_fd, watchdog_path(pid, "ns/pid").text, &info, 0) < 0 ? 0 : info.st_ino;
}

static long innermost_pid(int dir_fd, pid_t pid)
{
	char text[4096];
	long found = 0;
	file_read_control(dir_fd, watchdog_path(pid, "status").text, text, sizeof(text));
	char *next = strstr(text, "\nNSpid:");
	for (next = next ? strchr(next, '\t') : NULL; next && *next == '\t';)
		found = strtol(next, &next, 10);
	return found;
}

/* Returns a pidfd for the jail's process `pid`, by finding its pid on the host; or -1. */
static int open_process(int root_fd, pid_t pid)
{
	const ino_t namespace = namespace_of(root_fd, pid);
	if (!namespace)
		return -1;
	const long inner_pid = innermost_pid(root_fd, pid);
	AUTO_CLOSE int host_fd = open("/", O_PATH | O_CLOEXEC);
	AUTO_CLOSEDIR DIR *proc = file_open_dir(host_fd, "proc");
	for (const struct dirent *item; proc && (item = file_next_entry(proc));) {
		const pid_t other = (pid_t)strtol(item->d_name, NULL, 10);
		if (other > 0 && namespace_of(host_fd, other) == namespace &&
		    innermost_pid(host_fd, other) == inner_pid)
			return (int)syscall(SYS_pidfd_open, other, 0);
	}
	return -1;
}

/*
 * The "fd" folder of a process that is not dumpable belongs to the host's root. The owner of the
 * jail's user namespace can still list "fdinfo", and take a copy of each descriptor.
 */
static void list_by_copies(struct lister *lister, pid_t pid)
{
	AUTO_CLOSE int process_fd = open_process(lister->root_fd, pid);
	AUTO_CLOSEDIR DIR *dir =
		process_fd < 0 ? NULL
			       : file_open_dir(lister->root_fd, watchdog_path(pid, "fdinfo").text);
	for (const struct dirent *item; dir && (item = file_next_entry(dir));) {
		AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_getfd, process_fd,
						 strtol(item->d_name, NULL, 10), 0);
		if (fd >= 0)
			examine(lister, AT_FDCWD, path_of_fd(fd).text);
	}
}

static void list_process(struct lister *lister, const struct process_sample *sample)
{
	AUTO_CLOSEDIR DIR *dir =
		file_open_dir(lister->root_fd, watchdog_path(sample->live_thread, "fd").text);
	if (!dir && errno == EACCES && sample->size_bytes) {
		list_by_copies(lister, sample->pid);
		return;
	}
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		examine(lister, dirfd(dir), item->d_name);
	watchdog_note_fault(&lister->fault);
}

static int compare_files(const void *left, const void *right)
{
	const struct unlinked_file *const a = left, *const b = right;
	if (a->inode != b->inode)
		return a->inode > b->inode ? 1 : -1;
	return (a->device > b->device) - (a->device < b->device);
}

int watchdog_list_unlinked(struct pool *pool, const struct watchdog *watchdog,
			   struct unlinked_files *files, struct error *err)
{
	struct unlinked_files all = { 0 };
	struct lister lister = { pool, watchdog->root_fd, &all, 0 };
	VECTOR_EACH(sample, &watchdog->processes)
		if (sample->pid != 1)
			list_process(&lister, sample);
	if (lister.fault)
		return error_set(err, lister.fault, "cannot measure the jail's open files");
	VECTOR_SORT(&all, compare_files);
	*files = (struct unlinked_files){ 0 };
	VECTOR_EACH(file, &all)
		if (file == all.items || compare_files(file, file - 1))
			VECTOR_PUSH(pool, files, *file);
	return 0;
}
