#include "layers/rename_lift.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"

enum {
	/* Each level holds a descriptor. */
	MAX_DEPTH = 256,
	/* How often a folder is emptied while another process keeps adding to it. */
	MAX_ROUNDS = 8,
};

/* A folder that is being remade. `info` is from before the work began. */
struct folder {
	int parent_fd, fd;
	const char *name;
	struct stat info;
};

/* A new, empty folder with a temporary name. */
struct spare {
	char name[40];
};

bool lift_is_awaited(const struct lift_caller *caller)
{
	if (ioctl(caller->listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &caller->id) == 0)
		return true;
	errno = ECANCELED;
	return false;
}

/* Follows no symlink and enters no mount, so hidden and protected paths are never reached. */
static int open_entry(int dir_fd, const char *name, struct stat *info)
{
	const struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
				      .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, dir_fd, name, &how, sizeof(how));
	return fd < 0 || fstat(fd, info) < 0 ? -1 : fd_take(&fd);
}

static int list_names(struct pool *pool, int dir_fd, struct strings *names)
{
	*names = (struct strings){ 0 };
	AUTO_CLOSEDIR DIR *dir = file_open_dir(dir_fd, ".");
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		VECTOR_PUSH(pool, names, pool_strdup(pool, item->d_name));
	return errno ? -1 : 0;
}

static bool is_closed_folder(const struct stat *info)
{
	return S_ISDIR(info->st_mode) && (info->st_mode & S_IRWXU) != S_IRWXU;
}

/* Unlike a rename, remaking a folder needs access to it. Its owner can get that with a chmod. */
static int unlock(int fd, const struct stat *info)
{
	return is_closed_folder(info)
		       ? chmod(path_of_fd(fd).text, (info->st_mode & ALLPERMS) | S_IRWXU)
		       : 0;
}

/* Undoes unlock(). Keeps errno. */
static void relock(int fd, const struct stat *info)
{
	const int code = errno;
	if (is_closed_folder(info))
		chmod(path_of_fd(fd).text, info->st_mode & ALLPERMS);
	errno = code;
}

/* Returns a descriptor for the new folder. */
static int spare_make(int parent_fd, struct spare *spare)
{
	uint64_t number;
	struct stat info;
	if (getrandom(&number, sizeof(number), 0) < 0)
		return -1;
	snprintf(spare->name, sizeof(spare->name), ".sbxrun-rename-%016" PRIx64, number);
	if (mkdirat(parent_fd, spare->name, S_IRWXU) < 0)
		return -1;
	/* The umask or a default ACL may have taken some of that mode. */
	AUTO_CLOSE int fd = open_entry(parent_fd, spare->name, &info);
	if (fd >= 0 && unlock(fd, &info) == 0)
		return fd_take(&fd);
	const int code = errno;
	unlinkat(parent_fd, spare->name, AT_REMOVEDIR);
	errno = code;
	return -1;
}

/*
 * Nothing that the overlay shows tells which layers a folder is in. So this asks for a rename that
 * cannot succeed, onto a folder that is not empty, and looks at which reason comes first.
 */
int lift_is_needed(int parent_fd, const char *name)
{
	struct spare spare;
	AUTO_CLOSE int fd = spare_make(parent_fd, &spare);
	if (fd < 0)
		return -1;
	int code = 0;
	if (symlinkat(".", fd, "filler") < 0 ||
	    renameat(parent_fd, name, parent_fd, spare.name) < 0)
		code = errno;
	else /* Another process has removed the filler. */
		renameat2(parent_fd, spare.name, parent_fd, name, RENAME_NOREPLACE);
	unlinkat(fd, "filler", 0);
	unlinkat(parent_fd, spare.name, AT_REMOVEDIR);
	errno = code;
	return code == EXDEV ? 1 : !code || code == ENOTEMPTY || code == EEXIST ? 0 : -1;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH. */
static int copy_up(const struct lift_caller *caller, int dir_fd, const char *name, unsigned depth)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names;
	struct stat info;
	AUTO_CLOSE int fd = open_entry(dir_fd, name, &info);
	/* This step changes no mode. What it cannot reach is copied later, when it is moved. */
	if (fd < 0)
		return errno == ENOENT || errno == EACCES ? 0 : -1;
	if (depth > MAX_DEPTH) {
		errno = ELOOP;
		return -1;
	}
	/* Any change makes the overlay copy a file up, even setting the time that it has. */
	const struct timespec same[] = { info.st_atim, { .tv_nsec = UTIME_OMIT } };
	if (!lift_is_awaited(caller) || utimensat(AT_FDCWD, path_of_fd(fd).text, same, 0) < 0)
		return -1;
	if (!S_ISDIR(info.st_mode))
		return 0;
	if (list_names(&pool, fd, &names) < 0)
		return errno == EACCES ? 0 : -1;
	VECTOR_EACH(inner, &names)
		if (copy_up(caller, fd, *inner, depth + 1) < 0)
			return -1;
	return 0;
}

int lift_copy_files(const struct lift_caller *caller, int parent_fd, const char *name)
{
	return copy_up(caller, parent_fd, name, 0);
}

static int move_entry(int from_fd, int to_fd, const char *name)
{
	struct stat info;
	if (renameat2(from_fd, name, to_fd, name, RENAME_NOREPLACE) == 0 || errno == ENOENT)
		return 0;
	/* A folder must be writable to get another parent. */
	AUTO_CLOSE int fd = errno == EACCES ? open_entry(from_fd, name, &info) : -1;
	if (fd < 0 || unlock(fd, &info) < 0)
		return -1;
	const int result = renameat2(from_fd, name, to_fd, name, RENAME_NOREPLACE);
	relock(fd, &info);
	return result;
}

/* Keeps errno. Whatever cannot go back stays in the spare folder, which then stays too. */
static void move_back(const struct folder *folder, int spare_fd, const struct spare *spare)
{
	AUTO_POOL struct pool pool = { 0 };
	const int code = errno;
	struct strings names;
	list_names(&pool, spare_fd, &names);
	VECTOR_EACH(name, &names)
		move_entry(spare_fd, folder->fd, *name);
	unlinkat(folder->parent_fd, spare->name, AT_REMOVEDIR);
	errno = code;
}

static int move_in(const struct folder *folder, int spare_fd, const struct spare *spare)
{
	for (int round = 0; round < MAX_ROUNDS; round++) {
		AUTO_POOL struct pool pool = { 0 };
		struct strings names;
		if (list_names(&pool, folder->fd, &names) < 0)
			return -1;
		VECTOR_EACH(name, &names)
			if (move_entry(folder->fd, spare_fd, *name) < 0)
				return -1;
		/* The kernel replaces only an empty folder, so this can lose nothing. */
		if (renameat(folder->parent_fd, spare->name, folder->parent_fd, folder->name) == 0)
			return 0;
		if (errno != ENOTEMPTY)
			break;
	}
	return -1;
}

/* On success `folder->fd` is the new folder. It is still unlocked, and lacks its times. */
static int replace(struct folder *folder)
{
	struct spare spare;
	AUTO_CLOSE int fd = spare_make(folder->parent_fd, &spare);
	if (fd < 0)
		return -1;
	if (attributes_copy(folder->fd, fd) <= 0 ||
	    chmod(path_of_fd(fd).text, (folder->info.st_mode & ALLPERMS) | S_IRWXU) < 0 ||
	    move_in(folder, fd, &spare) < 0) {
		move_back(folder, fd, &spare);
		return -1;
	}
	fd_close(&folder->fd);
	folder->fd = fd_take(&fd);
	return 0;
}

static int remake(const struct lift_caller *caller, int parent_fd, const char *name,
		  unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH. */
static int remake_inside(const struct lift_caller *caller, int dir_fd, unsigned depth)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names;
	if (depth > MAX_DEPTH) {
		errno = ELOOP;
		return -1;
	}
	if (list_names(&pool, dir_fd, &names) < 0)
		return -1;
	VECTOR_EACH(name, &names) {
		struct stat info;
		if (fstatat(dir_fd, *name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISDIR(info.st_mode))
			continue;
		const int is_needed = lift_is_awaited(caller) ? lift_is_needed(dir_fd, *name) : -1;
		if (is_needed < 0 || (is_needed && remake(caller, dir_fd, *name, depth + 1) < 0))
			return -1;
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH. */
static int remake(const struct lift_caller *caller, int parent_fd, const char *name, unsigned depth)
{
	struct folder folder = { .parent_fd = parent_fd, .name = name };
	folder.fd = lift_is_awaited(caller) ? open_entry(parent_fd, name, &folder.info) : -1;
	if (folder.fd < 0)
		return -1;
	const bool is_done = unlock(folder.fd, &folder.info) == 0 &&
			     remake_inside(caller, folder.fd, depth) == 0 &&
			     lift_is_awaited(caller) && replace(&folder) == 0;
	const int code = errno;
	relock(folder.fd, &folder.info);
	utimensat(AT_FDCWD, path_of_fd(folder.fd).text,
		  (const struct timespec[]){ folder.info.st_atim, folder.info.st_mtim }, 0);
	fd_close(&folder.fd);
	errno = code;
	return is_done ? 0 : -1;
}

int lift_remake_folders(const struct lift_caller *caller, int parent_fd, const char *name)
{
	return remake(caller, parent_fd, name, 0);
}
