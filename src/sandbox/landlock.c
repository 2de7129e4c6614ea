#include "sandbox/landlock.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/text.h"

/* Newer than the oldest kernel headers that sbxrun builds with. */
#define ACCESS_REFER (UINT64_C(1) << 13)	       /* ABI 2 */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)	       /* ABI 3 */
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS UINT64_C(3) /* ABI 6 */

struct ruleset {
	uint64_t handled_access_fs, handled_access_net, scoped;
};

#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define ACCESS_OF_FILES (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | ACCESS_WRITE)
#define ACCESS_NEVER (LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_CHAR)

int landlock_probe(struct error *err)
{
	const long abi =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	if (abi < 0) {
		const int code = errno;
		error_format(err, code, "Landlock is not available");
		return error_fix(err, code == EOPNOTSUPP
					      ? "add landlock to the kernel's lsm= boot option"
					      : "it needs a kernel with CONFIG_SECURITY_LANDLOCK");
	}
	if (abi < 2)
		return error_set(err, 0,
				 "this kernel's Landlock forbids all renames between folders; "
				 "Linux 5.19 or later has one that does not");
	return (int)abi;
}

int landlock_begin(struct landlock *landlock, int abi, bool restricts_exec, struct error *err)
{
	*landlock = (struct landlock){
		.ruleset_fd = -1,
		.handled = ((abi >= 3 ? ACCESS_TRUNCATE : ACCESS_REFER) << 1) - 1,
		.execute = restricts_exec ? 0 : LANDLOCK_ACCESS_FS_EXECUTE,
	};
	if (!abi)
		return 0;
	const struct ruleset ruleset = { .handled_access_fs = landlock->handled,
					 .scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS
							    : 0 };
	landlock->ruleset_fd =
		(int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0);
	return landlock->ruleset_fd < 0 ? error_set(err, errno, "cannot make a Landlock ruleset")
					: 0;
}

static int allow(const struct landlock *landlock, int fd, bool is_dir, uint64_t access,
		 struct error *err)
{
	const struct landlock_path_beneath_attr rule = {
		.allowed_access =
			access & (is_dir ? landlock->handled : landlock->handled & ACCESS_OF_FILES),
		.parent_fd = fd,
	};
	if (landlock->ruleset_fd >= 0 && syscall(SYS_landlock_add_rule, landlock->ruleset_fd,
						 LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return error_set(err, errno, "cannot add a Landlock rule");
	return 0;
}

static int allow_any(const struct landlock *landlock, int fd, uint64_t access, struct error *err)
{
	struct stat info;
	if (fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot add a Landlock rule");
	return allow(landlock, fd, S_ISDIR(info.st_mode), access, err);
}

int landlock_allow_root(const struct landlock *landlock, int root_fd, struct error *err)
{
	return allow(landlock, root_fd, true, ACCESS_READ | landlock->execute, err);
}

int landlock_allow_entry(const struct landlock *landlock, const struct entry *entry, int fd,
			 struct error *err)
{
	const bool is_scratch = entry->kind == ENTRY_SCRATCH;
	if (entry->kind == ENTRY_DEVICE)
		return allow(landlock, fd, false, ACCESS_WRITE, err);
	if (!entry->writable && !is_scratch)
		return 0;
	return allow(landlock, fd, is_scratch || S_ISDIR(entry->info.st_mode),
		     ~(ACCESS_NEVER | LANDLOCK_ACCESS_FS_EXECUTE), err);
}

int landlock_allow_special(const struct landlock *landlock, int fd, struct error *err)
{
	return allow(landlock, fd, true, ACCESS_WRITE, err);
}

int landlock_allow_queues(const struct landlock *landlock, int fd, struct error *err)
{
	return allow(landlock, fd, true, ACCESS_READ | ACCESS_WRITE, err);
}

int landlock_allow_read(const struct landlock *landlock, int fd, struct error *err)
{
	return allow_any(landlock, fd, ACCESS_READ, err);
}

/* Writes the ELF interpreter that a program names to `loader` (PATH_MAX bytes), if it names one. */
static bool find_loader(const char *path, char *loader)
{
	Elf64_Ehdr header;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr segment;
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header.e_phoff + i * sizeof(segment))) != sizeof(segment))
			return false;
		if (segment.p_type != PT_INTERP || segment.p_filesz >= PATH_MAX)
			continue;
		loader[segment.p_filesz] = '\0';
		return pread(fd, loader, segment.p_filesz, (off_t)segment.p_offset) ==
		       (ssize_t)segment.p_filesz;
	}
	return false;
}

int landlock_allow_program(const struct landlock *landlock, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot find %s in the jail", path);
	if (allow_any(landlock, fd, LANDLOCK_ACCESS_FS_EXECUTE, err) < 0)
		return -1;
	return landlock_allow_loader(landlock, path, err);
}

int landlock_allow_loader(const struct landlock *landlock, const char *path, struct error *err)
{
	/* A jail may have written the program, so a folder named as its loader gets nothing. */
	char loader[PATH_MAX];
	struct stat info;
	AUTO_CLOSE int loader_fd =
		find_loader(path, loader) ? open(loader, O_PATH | O_CLOEXEC) : -1;
	if (loader_fd < 0 || fstat(loader_fd, &info) < 0 || !S_ISREG(info.st_mode))
		return 0;
	return allow(landlock, loader_fd, false, LANDLOCK_ACCESS_FS_EXECUTE, err);
}

int landlock_enforce(struct landlock *landlock, struct error *err)
{
	AUTO_CLOSE int fd = fd_take(&landlock->ruleset_fd);
	if (fd >= 0 && syscall(SYS_landlock_restrict_self, fd, 0) < 0)
		return error_set(err, errno, "cannot enforce the Landlock ruleset");
	return 0;
}
