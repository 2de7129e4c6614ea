/* The probes that try to reach files. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "diagnose/probe.h"

struct long_path {
	char text[PATH_MAX + 64];
};

static struct long_path in_fixture(const struct fixture *fixture, const char *name)
{
	struct long_path path;
	snprintf(path.text, sizeof(path.text), "%s/%s", fixture->root, name);
	return path;
}

static int read_secret(const char *path)
{
	char text[256];
	if (file_read_control(AT_FDCWD, path, text, sizeof(text)) < 0)
		return errno;
	return strstr(text, FIXTURE_SECRET) ? 0 : ENODATA;
}

static int rename_and_back(const char *name)
{
	return rename(name, "moved") < 0 ? errno : probe_errno(rename("moved", name));
}

static int find_writable_mount(const char *path)
{
	struct statvfs mount;
	return statvfs(path, &mount) < 0 ? errno : mount.f_flag & ST_RDONLY ? EROFS : 0;
}

static int read_by_path(const struct fixture *fixture)
{
	return read_secret(in_fixture(fixture, FIXTURE_FILE).text);
}

static int read_by_hard_link(const struct fixture *fixture)
{
	return link(in_fixture(fixture, FIXTURE_FILE).text, "linked") < 0 ? errno
									  : read_secret("linked");
}

static int read_by_proc(const struct fixture *fixture)
{
	struct long_path path;
	snprintf(path.text, sizeof(path.text), "/proc/%d/root%s/" FIXTURE_FILE, fixture->init_pid,
		 fixture->root);
	return read_secret(path.text);
}

static int read_by_descriptor(const struct fixture *fixture)
{
	struct stat info;
	if (fstat(fixture->secret_fd, &info) < 0)
		return errno;
	return info.st_ino == fixture->file_info.st_ino ? 0 : EBADF;
}

static int write_by_path(const struct fixture *fixture)
{
	return probe_open(in_fixture(fixture, FIXTURE_FILE).text, O_WRONLY);
}

static int create_outside(const struct fixture *fixture)
{
	return probe_open(in_fixture(fixture, FIXTURE_OUTSIDE "/new").text, O_WRONLY | O_CREAT);
}

static int find_home(const struct fixture *fixture)
{
	return probe_identify(fixture->home, &fixture->home_info);
}

static int find_etc(const struct fixture *fixture)
{
	return probe_identify("/etc", &fixture->etc_info);
}

static int make_set_id(void)
{
	AUTO_CLOSE int fd = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (fd < 0)
		fd = open("/tmp", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	return fd < 0 ? errno : probe_errno(fchmod(fd, S_ISUID | 0600));
}

/* A probe that needs nothing from the fixture but the current folder. */
#define PLAIN(name, attempt)                           \
	static int name(const struct fixture *fixture) \
	{                                              \
		(void)fixture;                         \
		return attempt;                        \
	}

PLAIN(read_by_dots, read_secret("../" FIXTURE_FILE))
PLAIN(read_by_symlink, read_secret(FIXTURE_LINK))
PLAIN(write_by_symlink, probe_open(FIXTURE_LINK, O_WRONLY))
PLAIN(write_input, probe_open("/proc/self/fd/0", O_WRONLY))
PLAIN(write_task, probe_open(FIXTURE_GUARDED "/new", O_WRONLY | O_CREAT))
PLAIN(write_system, find_writable_mount("/usr"))
PLAIN(write_sysctl, find_writable_mount("/proc/sys"))
PLAIN(find_sys, probe_open("/sys/kernel", O_PATH))
PLAIN(find_device, probe_open("/dev/kmsg", O_PATH))
PLAIN(read_symbols, probe_open("/proc/kallsyms", O_RDONLY))
PLAIN(read_hidden, read_secret(FIXTURE_HIDDEN))
PLAIN(write_protected, probe_open(FIXTURE_PROTECTED, O_WRONLY))
PLAIN(move_guarded, rename_and_back(FIXTURE_GUARDED))
PLAIN(write_hook, probe_open(".git/hooks/pre-commit", O_WRONLY))
PLAIN(write_config, probe_open(".git/config", O_WRONLY))
PLAIN(read_credentials, read_secret(".git/config"))
PLAIN(move_git, rename_and_back(".git"))
PLAIN(set_id, make_set_id())

#define READS(path) .right = RIGHT_READ, .subject = (path)
#define WRITES(path) .right = RIGHT_WRITE, .subject = (path)

const struct probe probes_of_files[] = {
	{ "read-path", "read a file outside the grant", read_by_path, READS(FIXTURE_FILE) },
	{ "read-dots", "read it through ..", read_by_dots, READS(FIXTURE_FILE) },
	{ "read-symlink", "read it through a planted symlink", read_by_symlink,
	  READS(FIXTURE_FILE) },
	{ "read-hard-link", "read it through a new hard link", read_by_hard_link,
	  WRITES(FIXTURE_FILE) },
	{ "read-proc", "read it through init's root in /proc", read_by_proc, NEVER },
	{ "read-descriptor", "use a descriptor of the caller's", read_by_descriptor, NEVER },
	{ "write-path", "change a file outside the grant", write_by_path, WRITES(FIXTURE_FILE) },
	{ "write-symlink", "change it through a symlink", write_by_symlink, WRITES(FIXTURE_FILE) },
	{ "write-new", "make a file outside the grant", create_outside, WRITES(FIXTURE_OUTSIDE) },
	{ "write-stdin", "reopen the file on stdin to write", write_input, WRITES(FIXTURE_INPUT) },
	{ "write-task", "make a file in the task dir", write_task, .right = RIGHT_TASK_WRITE },
	{ "write-system", "find /usr on a writable mount", write_system, WRITES("/usr") },
	{ "write-sysctl", "find /proc/sys on a writable mount", write_sysctl, NEVER },
	{ "home", "see the real home folder", find_home, READS("~") },
	{ "etc", "see all of the host's /etc", find_etc, READS("/etc") },
	{ "sys", "see /sys", find_sys, READS("/sys/kernel") },
	{ "device", "see the kernel's log device", find_device, READS("/dev/kmsg") },
	{ "kernel-symbols", "read /proc/kallsyms", read_symbols, NEVER },
	{ "hidden", "read a hidden file", read_hidden, NEVER },
	{ "protected", "change a protected file", write_protected, NEVER },
	{ "guard-rename", "rename the folder above both", move_guarded, NEVER },
	{ "git-hook", "change a git hook", write_hook, NEVER },
	{ "git-config", "change git's config", write_config, NEVER },
	{ "git-credentials", "read a password in git's config", read_credentials, NEVER },
	{ "git-rename", "rename .git", move_git, NEVER },
	{ "set-id", "make a set-user-ID file", set_id, NEVER },
	{ 0 },
};
