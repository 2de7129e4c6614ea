#include "sandbox/landlock.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/search.h"
#include "base/text.h"
#include "sandbox/call.h"

struct ruleset {
	uint64_t handled_access_fs, handled_access_net, scoped;
};

#define ACCESS_WRITE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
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

int landlock_begin(struct landlock *landlock, const struct spec *spec, struct error *err)
{
	const int abi = spec->landlock_abi;
	*landlock = (struct landlock){
		.ruleset_fd = -1,
		/* Each right is one bit, so this is all of them up to the newest. */
		.handled = ((abi >= 3 ? ACCESS_TRUNCATE : ACCESS_REFER) << 1) - 1,
		.execute = spec->programs.is_restricted ? 0 : LANDLOCK_ACCESS_FS_EXECUTE,
	};
	if (!abi)
		return spec->programs.is_restricted
			       ? error_set(err, 0, "only Landlock can restrict the programs")
			       : 0;
	const struct ruleset ruleset = { .handled_access_fs = landlock->handled,
					 .scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS
							    : 0 };
	landlock->ruleset_fd =
		(int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0);
	return landlock->ruleset_fd < 0 ? error_set(err, errno, "cannot make a Landlock ruleset")
					: 0;
}

int landlock_allow_access(const struct landlock *landlock, int fd, uint64_t access,
			  struct error *err)
{
	const struct landlock_path_beneath_attr rule = { access & landlock->handled, fd };
	if (landlock->ruleset_fd >= 0 && syscall(SYS_landlock_add_rule, landlock->ruleset_fd,
						 LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return error_set(err, errno, "cannot add a Landlock rule");
	return 0;
}

int landlock_allow(const struct landlock *landlock, int fd, enum rights rights, struct error *err)
{
	const uint64_t access[] = {
		[RIGHTS_READ_FOLDER] = ACCESS_READ | landlock->execute,
		[RIGHTS_WRITE_FILES] = ACCESS_WRITE,
		[RIGHTS_CHANGE_FOLDER] = ~(ACCESS_NEVER | LANDLOCK_ACCESS_FS_EXECUTE),
		[RIGHTS_USE_QUEUES] = ACCESS_READ | ACCESS_WRITE,
	};
	return landlock_allow_access(landlock, fd, access[rights], err);
}

int landlock_allow_stdin(const struct landlock *landlock, int fd, struct error *err)
{
	/* EBADFD is for a file that no folder holds, such as a memfd. That needs no rule. */
	return landlock_allow_access(landlock, fd, LANDLOCK_ACCESS_FS_READ_FILE, err) < 0 &&
			       err->code != EBADFD
		       ? -1
		       : 0;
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

/* The kernel runs the loader that a program names, so that needs the right too. */
static int allow_loader(const struct landlock *landlock, const char *path, struct error *err)
{
	/* A jail may have written the program, so a folder that is named as its loader gets
	 * nothing. */
	char loader[PATH_MAX];
	struct stat info;
	AUTO_CLOSE int fd = find_loader(path, loader) ? open(loader, O_PATH | O_CLOEXEC) : -1;
	if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
		return 0;
	return landlock_allow_access(landlock, fd, LANDLOCK_ACCESS_FS_EXECUTE, err);
}

static int allow_program(const struct landlock *landlock, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot find %s in the jail", path);
	if (landlock_allow_access(landlock, fd, LANDLOCK_ACCESS_FS_EXECUTE, err) < 0)
		return -1;
	return allow_loader(landlock, path, err);
}

static int allow_listed(const struct landlock *landlock, const struct spec *spec,
			const struct program_rule *rule, struct error *err)
{
	char found[PATH_MAX];
	const int code = search_program(spec->programs.search_path, rule->name, found);
	/* The mounts of an inner jail may have covered it. */
	if (code == ENOENT && (rule->is_optional || spec->is_inner))
		return 0;
	if (code && rule->name[0] != '/')
		return error_set(err, 0, "%s is not a program on the jail's PATH; give its path",
				 rule->name);
	return allow_program(landlock, found, err);
}

int landlock_allow_programs(const struct landlock *landlock, const struct spec *spec,
			    bool needs_shell, struct error *err)
{
	if (!spec->programs.is_restricted)
		return 0;
	const bool has_bash = !spec->root || access(CALL_SHELL_PATH, F_OK) == 0;
	const char *const shell = has_bash ? CALL_SHELL_PATH : CALL_OTHER_SHELL_PATH;
	/* The programs in an allowed folder need the system's loader, even with no shell. */
	if ((needs_shell && (has_bash || access(shell, F_OK) == 0) ? allow_program : allow_loader)(
		    landlock, shell, err) < 0)
		return -1;
	VECTOR_EACH(rule, &spec->programs.allowed) {
		if (allow_listed(landlock, spec, rule, err) < 0) {
			error_add_context(err, "%s", rule->origin);
			return error_refuse(err);
		}
	}
	return 0;
}

int landlock_enforce(struct landlock *landlock, struct error *err)
{
	AUTO_CLOSE int fd = fd_take(&landlock->ruleset_fd);
	if (fd < 0 || syscall(SYS_landlock_restrict_self, fd, 0) == 0)
		return 0;
	if (errno == E2BIG)
		return error_set(err, 0, "Landlock stacks at most 16 rulesets; nest fewer jails");
	return error_set(err, errno, "cannot enforce the Landlock ruleset");
}
