#include "layers/rename.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "layers/rename_lift.h"
#include "sandbox/notify.h"

enum {
	/* A job can leave a thread behind with each process that it kills. */
	MAX_THREADS = 256,
};

const struct syscall_rule rename_rules[] = {
	{ .name = "rename" }, { .name = "renameat" }, { .name = "renameat2" }, { .name = NULL }
};

/* These two are about the process's threads, so there is one of each. */
static atomic_int thread_count;
static pthread_mutex_t remaking = PTHREAD_MUTEX_INITIALIZER;

/* One of a rename's two paths. */
struct side {
	int dir_fd;
	char name[NAME_MAX + 1];
	struct stat info; /* st_mode is 0 if nothing has the name */
};

struct renaming {
	struct lift_caller caller;
	struct side from, to;
	unsigned flags;
};

/* Opens the folder that holds the last part of one of the caller's paths, and looks that part up.
 */
static int side_open(int process_fd, int base, uint64_t address, struct side *side)
{
	char path[PATH_MAX], base_name[32] = "cwd";
	if (!notify_read_path(process_fd, address, path))
		return -1;
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
	char *const slash = strrchr(path, '/');
	char *const name = slash ? slash + 1 : path;
	if (!name[0] || text_equal(name, ".") || text_equal(name, "..") || strlen(name) > NAME_MAX)
		return -1;
	memcpy(side->name, name, strlen(name) + 1);
	memcpy(name, ".", sizeof("."));

	if (base != AT_FDCWD && path[0] != '/')
		snprintf(base_name, sizeof(base_name), "fd/%d", base);
	AUTO_CLOSE int base_fd = openat(process_fd, base_name, O_PATH | O_CLOEXEC);
	/* A link such as /proc/self/cwd would lead to the monitor's folder and not to the caller's.
	 */
	const struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				      .resolve = RESOLVE_NO_MAGICLINKS };
	side->dir_fd = (int)syscall(SYS_openat2, base_fd, path, &how, sizeof(how));
	if (side->dir_fd < 0)
		return -1;
	const int result = fstatat(side->dir_fd, side->name, &side->info, AT_SYMLINK_NOFOLLOW);
	return result < 0 && errno != ENOENT ? -1 : 0;
}

/* Returns whether the call would move a folder. Most calls move a file, and cost one look-up. */
static bool decode(const struct seccomp_data *data, int process_fd, struct renaming *call)
{
	const __u64 *args = data->args;
	bool is_rename = data->nr == SYS_renameat || data->nr == SYS_renameat2;
#ifdef SYS_rename
	const __u64 as_renameat[] = { (__u64)AT_FDCWD, args[0], (__u64)AT_FDCWD, args[1] };
	if (data->nr == SYS_rename) {
		args = as_renameat;
		is_rename = true;
	}
#endif
	if (!is_rename)
		return false;
	call->flags = data->nr == SYS_renameat2 ? (unsigned)data->args[4] : 0;
	if ((call->flags && call->flags != RENAME_NOREPLACE && call->flags != RENAME_EXCHANGE) ||
	    side_open(process_fd, (int)args[0], args[1], &call->from) < 0)
		return false;
	const bool is_folder = S_ISDIR(call->from.info.st_mode);
	if (!is_folder && (call->flags != RENAME_EXCHANGE || !call->from.info.st_mode))
		return false;
	return side_open(process_fd, (int)args[2], args[3], &call->to) == 0 &&
	       (is_folder || S_ISDIR(call->to.info.st_mode));
}

/* Whether the folder at `dir_fd` is `top` or lies below it, in the same file system. */
static bool is_within(int dir_fd, const struct stat *top)
{
	AUTO_CLOSE int fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);
	struct stat info, below = { 0 };
	while (fstat(fd, &info) == 0 && info.st_dev == top->st_dev &&
	       !path_same_file(&info, &below)) {
		if (path_same_file(&info, top))
			return true;
		below = info;
		AUTO_CLOSE int left_fd = fd;
		fd = openat(left_fd, "..", O_PATH | O_CLOEXEC);
	}
	return false;
}

static uint64_t mount_of(int dir_fd, const char *name)
{
	struct statx info;
	const int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW;
	return statx(dir_fd, name, flags, STATX_MNT_ID, &info) < 0 ? 0 : info.stx_mnt_id;
}

static bool may_leave(const struct side *side, const struct side *other)
{
	struct stat dir, other_dir;
	if (faccessat(side->dir_fd, ".", W_OK, AT_EACCESS) < 0 ||
	    (side->info.st_mode &&
	     mount_of(side->dir_fd, side->name) != mount_of(other->dir_fd, "")))
		return false;
	if (!S_ISDIR(side->info.st_mode))
		return true;
	/* A folder that gets another parent has its ".." written. */
	return fstat(side->dir_fd, &dir) == 0 && fstat(other->dir_fd, &other_dir) == 0 &&
	       (path_same_file(&dir, &other_dir) ||
		faccessat(side->dir_fd, side->name, W_OK, AT_EACCESS) == 0) &&
	       !is_within(other->dir_fd, &side->info);
}

/*
 * Whether the call is in the task dir's overlay and could succeed there. This decides no right: it
 * only spares the work where the kernel is about to refuse, and to say why.
 */
static bool is_worth_lifting(const struct renaming *call, const char *task_dir)
{
	const struct side *const from = &call->from, *const to = &call->to;
	const mode_t target = to->info.st_mode;
	const bool is_target_wrong = call->flags == RENAME_EXCHANGE    ? !target
				     : call->flags == RENAME_NOREPLACE ? target != 0
								       : target && !S_ISDIR(target);
	struct stat task, dir;
	return !is_target_wrong && !path_same_file(&from->info, &to->info) &&
	       stat(task_dir, &task) == 0 && fstat(from->dir_fd, &dir) == 0 &&
	       dir.st_dev == task.st_dev && may_leave(from, to) && may_leave(to, from);
}

static bool has_entries(const struct side *side)
{
	AUTO_CLOSEDIR DIR *dir =
		S_ISDIR(side->info.st_mode) ? file_open_dir(side->dir_fd, side->name) : NULL;
	return dir && file_next_entry(dir);
}

static int lift(const struct lift_caller *caller, const struct side *side)
{
	if (!S_ISDIR(side->info.st_mode))
		return 0;
	const int is_needed = lift_is_needed(side->dir_fd, side->name);
	if (is_needed <= 0)
		return is_needed;

	/* The slow part can be cut off at any point, so rename_settle() need not wait for it. */
	pthread_mutex_unlock(&remaking);
	const int result = lift_copy_files(caller, side->dir_fd, side->name);
	const int code = errno;
	pthread_mutex_lock(&remaking);
	errno = code;
	return result < 0 ? -1 : lift_remake_folders(caller, side->dir_fd, side->name);
}

/* Returns the errno for the caller, or 0 to let its call go on. */
static int prepare(const struct renaming *call)
{
	/* The overlay would say EXDEV before it looked at this. */
	if (call->flags != RENAME_EXCHANGE && has_entries(&call->to))
		return ENOTEMPTY;

	/* One at a time, among all of a box's calls. They share the jail's root and no process. */
	AUTO_CLOSE int lock_fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock_fd < 0 || flock(lock_fd, LOCK_EX) < 0)
		return 0;
	pthread_mutex_lock(&remaking);
	const bool has_failed =
		!lift_is_awaited(&call->caller) || lift(&call->caller, &call->from) < 0 ||
		(call->flags == RENAME_EXCHANGE && lift(&call->caller, &call->to) < 0);
	const int code = has_failed ? errno : 0;
	pthread_mutex_unlock(&remaking);
	/* After any other failure the kernel says EXDEV, upon which mv and the like try a copy. */
	return code == ENOSPC || code == EDQUOT ? code : 0;
}

static void renaming_free(struct renaming *call)
{
	fd_close(&call->caller.listener_fd);
	fd_close(&call->from.dir_fd);
	fd_close(&call->to.dir_fd);
	free(call);
}

static void *answer_in_thread(void *argument)
{
	struct renaming *const call = argument;
	const int code = prepare(call);
	if (code)
		notify_finish(call->caller.listener_fd, call->caller.id, code);
	else
		notify_continue(call->caller.listener_fd, call->caller.id);
	renaming_free(call);
	thread_count--;
	return NULL;
}

/* A thread and not a child, which the job could signal and the end of a call would kill. */
static bool start_thread(int listener_fd, struct renaming *call)
{
	pthread_t thread;
	call->caller.listener_fd = fcntl(listener_fd, F_DUPFD_CLOEXEC, 3);
	if (thread_count++ < MAX_THREADS && call->caller.listener_fd >= 0 &&
	    pthread_create(&thread, NULL, answer_in_thread, call) == 0) {
		pthread_detach(thread);
		return true;
	}
	thread_count--;
	return false;
}

void rename_answer(int listener_fd, const struct seccomp_notif *request, int process_fd,
		   const char *task_dir)
{
	struct renaming *const call = malloc(sizeof(*call));
	if (call) {
		*call = (struct renaming){ .caller = { -1, request->id },
					   .from.dir_fd = -1,
					   .to.dir_fd = -1 };
		if (decode(&request->data, process_fd, call) && is_worth_lifting(call, task_dir) &&
		    start_thread(listener_fd, call))
			return;
		renaming_free(call);
	}
	notify_continue(listener_fd, request->id);
}

void rename_settle(void)
{
	/* A thread that gets the lock after this finds its caller gone, and changes nothing. */
	pthread_mutex_lock(&remaking);
	pthread_mutex_unlock(&remaking);
}
