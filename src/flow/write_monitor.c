#include "flow/write_monitor.h"

#include <fcntl.h>
#include <limits.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "sandbox/bpf.h"
#include "sandbox/notify.h"

#define WRITING (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)

enum {
	NONE = -1
};

enum subject {
	SUBJECT_ANY,	  /* what the path leads to, or the folder where it would be made */
	SUBJECT_NAME,	  /* the same, for a symlink itself */
	SUBJECT_NEW,	  /* only a name that is not there: "mkdir -p" tries those that are */
	SUBJECT_EXISTING, /* only one that is: "rm -f" tries those that are not */
};

/* Which arguments hold a folder, a path and open flags. A call with two paths has two rows. */
static const struct wire {
	int number, dir, path, flags;
	enum subject subject;
} wires[] = {
	{ SYS_openat, 0, 1, 2, SUBJECT_ANY },
	{ SYS_truncate, NONE, 0, NONE, SUBJECT_ANY },
	{ SYS_fchmodat, 0, 1, NONE, SUBJECT_ANY },
	{ SYS_mkdirat, 0, 1, NONE, SUBJECT_NEW },
	{ SYS_mknodat, 0, 1, NONE, SUBJECT_NEW },
	{ SYS_symlinkat, 1, 2, NONE, SUBJECT_NEW },
	{ SYS_linkat, 2, 3, NONE, SUBJECT_NEW },
	{ SYS_unlinkat, 0, 1, NONE, SUBJECT_EXISTING },
	{ SYS_renameat, 0, 1, NONE, SUBJECT_EXISTING },
	{ SYS_renameat, 2, 3, NONE, SUBJECT_NAME },
	{ SYS_renameat2, 0, 1, NONE, SUBJECT_EXISTING },
	{ SYS_renameat2, 2, 3, NONE, SUBJECT_NAME },
#ifdef SYS_open
	{ SYS_open, NONE, 0, 1, SUBJECT_ANY },
	{ SYS_creat, NONE, 0, NONE, SUBJECT_ANY },
	{ SYS_chmod, NONE, 0, NONE, SUBJECT_ANY },
	{ SYS_mkdir, NONE, 0, NONE, SUBJECT_NEW },
	{ SYS_symlink, NONE, 1, NONE, SUBJECT_NEW },
	{ SYS_link, NONE, 1, NONE, SUBJECT_NEW },
	{ SYS_unlink, NONE, 0, NONE, SUBJECT_EXISTING },
	{ SYS_rmdir, NONE, 0, NONE, SUBJECT_EXISTING },
	{ SYS_rename, NONE, 0, NONE, SUBJECT_EXISTING },
	{ SYS_rename, NONE, 1, NONE, SUBJECT_NAME },
#endif
};

#define EMIT(...) VECTOR_PUSH(pool, &program, (struct sock_filter)__VA_ARGS__)
#define LOAD(offset) EMIT(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(offset)))

struct filter write_monitor_filter(struct pool *pool, const struct filter *base)
{
	struct bpf_program program = { 0 };
	LOAD(offsetof(struct seccomp_data, arch));
	EMIT(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0, 0));
	LOAD(offsetof(struct seccomp_data, nr));
	for (const struct wire *wire = wires; wire < wires + ARRAY_SIZE(wires); wire++) {
		EMIT(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)wire->number, 0,
			      wire->flags == NONE ? 1 : 4));
		if (wire->flags != NONE) {
			LOAD(offsetof(struct seccomp_data, args) +
			     sizeof(uint64_t) * (size_t)wire->flags);
			EMIT(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, WRITING, 0, 1));
		}
		EMIT(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
		if (wire->flags != NONE)
			LOAD(offsetof(struct seccomp_data, nr));
	}
	program.items[1].jf = (uint8_t)(program.count - 2);
	for (size_t i = 0; i < base->length; i++)
		VECTOR_PUSH(pool, &program, base->code[i]);
	return (struct filter){ program.items, program.count };
}

/* The path in the view that the call would change, or NULL. */
static const char *find_subject(struct pool *pool, int process_fd, const struct seccomp_data *call,
				const struct wire *wire)
{
	char path[PATH_MAX], real[PATH_MAX] = "";
	if (!notify_read_path(process_fd, call->args[wire->path], path))
		return NULL;
	const int dir = wire->dir == NONE ? AT_FDCWD : (int)call->args[wire->dir];
	AUTO_CLOSE int base_fd =
		path[0] == '/' ? -1
			       : openat(process_fd,
					dir == AT_FDCWD ? "cwd" : pool_printf(pool, "fd/%d", dir),
					O_PATH | O_CLOEXEC);
	AUTO_CLOSE int fd =
		openat(base_fd, path,
		       O_PATH | O_CLOEXEC | (wire->subject == SUBJECT_ANY ? 0 : O_NOFOLLOW));
	const bool exists = fd >= 0;
	if (wire->subject == (exists ? SUBJECT_NEW : SUBJECT_EXISTING))
		return NULL;
	const char *const slash = strrchr(path, '/');
	if (!exists)
		fd = openat(base_fd,
			    slash ? pool_strndup(pool, path, (size_t)(slash - path) + 1) : ".",
			    O_PATH | O_CLOEXEC);
	if (fd < 0 || readlink(path_of_fd(fd).text, real, sizeof(real) - 1) < 0 || real[0] != '/')
		return NULL;
	return exists ? pool_strdup(pool, real) : path_join(pool, real, slash ? slash + 1 : path);
}

bool write_monitor_examine(const struct zones *zones, int process_fd,
			   const struct seccomp_data *call, struct denial_message *denial)
{
	AUTO_POOL struct pool pool = { 0 };
	for (const struct wire *wire = wires; wire < wires + ARRAY_SIZE(wires); wire++) {
		const char *const path = wire->number == call->nr
						 ? find_subject(&pool, process_fd, call, wire)
						 : NULL;
		const struct zone *const zone = path ? zones_find(zones, path) : NULL;
		if (!zone || zone->kind != ZONE_PROTECTED)
			continue;
		denial->number = DENIAL_WRITE;
		snprintf(denial->what, sizeof(denial->what), "%.250s", path);
		return true;
	}
	return false;
}
