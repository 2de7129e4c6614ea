#include "flow/write_monitor.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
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

#define CALL(name) #name, SYS_##name

/* Which arguments hold a folder, a path and open flags. A call with two paths has two rows. */
static const struct write_call {
	const char *name;
	int number, dir, path, flags;
	enum subject subject;
} write_calls[] = {
	{ CALL(openat), 0, 1, 2, SUBJECT_ANY },
	{ CALL(truncate), NONE, 0, NONE, SUBJECT_ANY },
	{ CALL(fchmodat), 0, 1, NONE, SUBJECT_ANY },
	{ CALL(mkdirat), 0, 1, NONE, SUBJECT_NEW },
	{ CALL(mknodat), 0, 1, NONE, SUBJECT_NEW },
	{ CALL(symlinkat), 1, 2, NONE, SUBJECT_NEW },
	{ CALL(linkat), 2, 3, NONE, SUBJECT_NEW },
	{ CALL(unlinkat), 0, 1, NONE, SUBJECT_EXISTING },
	{ CALL(renameat), 0, 1, NONE, SUBJECT_EXISTING },
	{ CALL(renameat), 2, 3, NONE, SUBJECT_NAME },
	{ CALL(renameat2), 0, 1, NONE, SUBJECT_EXISTING },
	{ CALL(renameat2), 2, 3, NONE, SUBJECT_NAME },
#ifdef SYS_open
	{ CALL(open), NONE, 0, 1, SUBJECT_ANY },
	{ CALL(creat), NONE, 0, NONE, SUBJECT_ANY },
	{ CALL(chmod), NONE, 0, NONE, SUBJECT_ANY },
	{ CALL(mkdir), NONE, 0, NONE, SUBJECT_NEW },
	{ CALL(symlink), NONE, 1, NONE, SUBJECT_NEW },
	{ CALL(link), NONE, 1, NONE, SUBJECT_NEW },
	{ CALL(unlink), NONE, 0, NONE, SUBJECT_EXISTING },
	{ CALL(rmdir), NONE, 0, NONE, SUBJECT_EXISTING },
	{ CALL(rename), NONE, 0, NONE, SUBJECT_EXISTING },
	{ CALL(rename), NONE, 1, NONE, SUBJECT_NAME },
#endif
};

const struct syscall_rule *write_monitor_rules(struct pool *pool)
{
	struct syscall_rule *const rules =
		pool_alloc(pool, (ARRAY_SIZE(write_calls) + 1) * sizeof(*rules));
	for (size_t i = 0; i < ARRAY_SIZE(write_calls); i++) {
		rules[i].name = write_calls[i].name;
		if (write_calls[i].flags != NONE)
			rules[i].tests[0] = (struct argument_test){
				ARGUMENT_HAS_ANY, LOW_HALF((unsigned)write_calls[i].flags), WRITING
			};
	}
	return rules;
}

/* The path in the view that the call would change, or NULL. */
static const char *find_subject(struct pool *pool, int process_fd, const struct seccomp_data *call,
				const struct write_call *row)
{
	char path[PATH_MAX], real[PATH_MAX] = "";
	if (!notify_read_path(process_fd, call->args[row->path], path))
		return NULL;
	const int dir = row->dir == NONE ? AT_FDCWD : (int)call->args[row->dir];
	const char *const base = dir == AT_FDCWD ? "cwd" : pool_printf(pool, "fd/%d", dir);
	AUTO_CLOSE int base_fd = path[0] == '/' ? -1 : openat(process_fd, base, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int fd = openat(
		base_fd, path, O_PATH | O_CLOEXEC | (row->subject == SUBJECT_ANY ? 0 : O_NOFOLLOW));
	const bool exists = fd >= 0;
	if (row->subject == (exists ? SUBJECT_NEW : SUBJECT_EXISTING))
		return NULL;
	if (!exists)
		fd = openat(base_fd, path_parent(pool, path), O_PATH | O_CLOEXEC);
	if (fd < 0 || readlink(path_of_fd(fd).text, real, sizeof(real) - 1) < 0 || real[0] != '/')
		return NULL;
	return exists ? pool_strdup(pool, real) : path_join(pool, real, path_name(path));
}

bool write_monitor_examine(const struct zones *zones, int process_fd,
			   const struct seccomp_data *call, struct denial_message *denial)
{
	AUTO_POOL struct pool pool = { 0 };
	for (const struct write_call *row = write_calls;
	     row < write_calls + ARRAY_SIZE(write_calls); row++) {
		const char *const path =
			row->number == call->nr ? find_subject(&pool, process_fd, call, row) : NULL;
		const struct zone *const zone = path ? zones_find(zones, path) : NULL;
		if (!zone || zone->kind != ZONE_PROTECTED)
			continue;
		denial->number = DENIAL_WRITE;
		snprintf(denial->what, sizeof(denial->what), "%.250s", path);
		return true;
	}
	return false;
}
