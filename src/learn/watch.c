#include "learn/watch.h"

#include <fcntl.h>
#include <limits.h>
#include <seccomp.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "plan/environment.h"
#include "plan/inside.h"
#include "sandbox/notify.h"

/* The filter answers these with ENOSYS, though they reach nothing outside the jail. */
#define HARMLESS_CALLS                                                            \
	"cachestat futex_requeue futex_wait futex_wake migrate_pages move_pages " \
	"process_madvise process_mrelease set_mempolicy_home_node"

#define SCRIPT_ENDINGS ".sh .bash .py .js .mjs .cjs .ts .rb .pl .pm .php .lua .R .mk"
#define SCRIPT_NAMES "Makefile makefile GNUmakefile Rakefile package.json"

enum {
	NONE = -1
};

enum use {
	USE_LOOK,
	USE_RUN,
	USE_OPEN,   /* the flags follow the path */
	USE_MAKE,   /* a name that is not there: "mkdir -p" tries those that are */
	USE_CHANGE, /* one that is: "rm -f" tries those that are not */
	USE_WRITE,  /* either */
};

#define CALL(name) #name, SYS_##name

/* Which arguments hold a folder and a path. */
static const struct path_call {
	const char *name;
	int number, dir, path;
	enum use use;
} path_calls[] = {
	{ CALL(openat), 0, 1, USE_OPEN },      { CALL(newfstatat), 0, 1, USE_LOOK },
	{ CALL(statx), 0, 1, USE_LOOK },       { CALL(faccessat), 0, 1, USE_LOOK },
	{ CALL(faccessat2), 0, 1, USE_LOOK },  { CALL(readlinkat), 0, 1, USE_LOOK },
	{ CALL(chdir), NONE, 0, USE_LOOK },    { CALL(execve), NONE, 0, USE_RUN },
	{ CALL(execveat), 0, 1, USE_RUN },     { CALL(mkdirat), 0, 1, USE_MAKE },
	{ CALL(symlinkat), 1, 2, USE_MAKE },   { CALL(linkat), 2, 3, USE_MAKE },
	{ CALL(unlinkat), 0, 1, USE_CHANGE },  { CALL(truncate), NONE, 0, USE_CHANGE },
	{ CALL(renameat), 2, 3, USE_WRITE },   { CALL(renameat2), 2, 3, USE_WRITE },
#ifdef SYS_open
	{ CALL(open), NONE, 0, USE_OPEN },     { CALL(stat), NONE, 0, USE_LOOK },
	{ CALL(lstat), NONE, 0, USE_LOOK },    { CALL(access), NONE, 0, USE_LOOK },
	{ CALL(readlink), NONE, 0, USE_LOOK }, { CALL(creat), NONE, 0, USE_WRITE },
	{ CALL(mkdir), NONE, 0, USE_MAKE },    { CALL(symlink), NONE, 1, USE_MAKE },
	{ CALL(link), NONE, 1, USE_MAKE },     { CALL(unlink), NONE, 0, USE_CHANGE },
	{ CALL(rmdir), NONE, 0, USE_CHANGE },  { CALL(rename), NONE, 1, USE_WRITE },
#endif
};

/* Where a path of the job's leads in the jail. */
struct subject {
	const char *path;
	bool exists, has_parent;
	const struct entry *entry; /* that holds it, or NULL */
};

static const char *read_path(struct pool *pool, int process_fd, const struct seccomp_data *call,
			     const struct path_call *row)
{
	char path[PATH_MAX], base[PATH_MAX] = "";
	if (!notify_read_path(process_fd, call->args[row->path], path) || !path[0])
		return NULL;
	const int dir = row->dir == NONE ? AT_FDCWD : (int)call->args[row->dir];
	const char *const name = dir == AT_FDCWD ? "cwd" : pool_printf(pool, "fd/%d", dir);
	if (path[0] != '/' &&
	    (readlinkat(process_fd, name, base, sizeof(base) - 1) < 0 || base[0] != '/'))
		return NULL;
	return path_join(pool, base, pool_strdup(pool, path));
}

/* Returns false for a path that no grant would mend, such as one that the policy hides. */
static bool find_subject(struct pool *pool, const struct view *view, const char *path,
			 struct subject *subject)
{
	struct resolved found;
	struct error err;
	subject->exists = path_resolve(pool, path, &found, &err) == 0;
	if ((!subject->exists && err.code != ENOENT) || path_within(found.path, "/proc"))
		return false;
	/* These would be the monitor's own descriptors. */
	VECTOR_EACH(link, &found.links)
		if (path_within(link->path, "/proc"))
			return false;
	subject->has_parent = !found.rest[strspn(found.rest, "/")];
	subject->path = path_normalize(pool, pool_printf(pool, "%s%s", found.path, found.rest));
	subject->entry = view_find(view, subject->path);
	return true;
}

static bool is_loaded(const char *path)
{
	const char *const name = path_name(path), *const ending = strrchr(name, '.');
	if (text_ends(name, ".so") || strstr(name, ".so."))
		return !text_starts(name, "ld.so");
	/* The system's scripts mention every variable, and read few. */
	return !path_within(path, "/usr") && (text_has_word(SCRIPT_NAMES, name) ||
					      (ending && text_has_word(SCRIPT_ENDINGS, ending)));
}

/* Returns NOTE_KINDS if there is nothing to note. */
static enum note_kind judge_write(const struct subject *subject, enum use use, bool creates)
{
	const struct entry *const entry = subject->entry;
	const bool can_be_done = subject->exists || (creates && subject->has_parent);
	if (use == (subject->exists ? USE_MAKE : USE_CHANGE) ||
	    path_within(subject->path, "/dev/pts"))
		return NOTE_KINDS;
	if (entry && (entry->kind == ENTRY_SCRATCH || (entry->is_cache && !entry->writable)))
		return can_be_done ? NOTE_MADE : NOTE_WRITE;
	if (entry && (entry->writable || entry->kind == ENTRY_DEVICE))
		return NOTE_KINDS;
	return NOTE_WRITE;
}

static enum note_kind judge(const struct subject *subject, enum use use, uint64_t flags)
{
	if (use > USE_OPEN || (use == USE_OPEN && (flags & (O_WRONLY | O_RDWR | O_CREAT))))
		return judge_write(subject, use, use != USE_OPEN || (flags & O_CREAT));
	if (subject->exists && use == USE_RUN)
		return NOTE_RAN;
	if (subject->exists)
		return use == USE_OPEN && is_loaded(subject->path) ? NOTE_LOADED : NOTE_KINDS;
	/* What a folder of the host's lacks here, it lacks there too. */
	if (subject->entry &&
	    (subject->entry->kind == ENTRY_HOST || subject->entry->rank == RANK_TASK))
		return NOTE_KINDS;
	return use == USE_RUN ? NOTE_RUN : use == USE_OPEN ? NOTE_READ : NOTE_LOOK;
}

static void examine(const struct watch *watch, int process_fd, const struct seccomp_data *call,
		    const struct path_call *row)
{
	AUTO_POOL struct pool pool = { 0 };
	struct subject subject;
	const char *const path = read_path(&pool, process_fd, call, row);
	if (!path || !find_subject(&pool, &watch->plan->view, path, &subject))
		return;
	/* This folder is first on the jail's PATH, so every search for a program shows here. */
	if (text_equal(path_parent(&pool, path), INSIDE_BIN)) {
		if (!subject.exists)
			notes_add(watch->notes, NOTE_COMMAND, path_name(path));
		return;
	}
	const enum note_kind kind = judge(&subject, row->use, call->args[row->path + 1]);
	if (kind == NOTE_KINDS)
		return;
	VECTOR_EACH(cache, &watch->caches) {
		if (!path_within(subject.path, *cache) ||
		    (subject.entry && subject.entry->is_cache))
			continue;
		if (kind == NOTE_MADE || kind == NOTE_WRITE)
			notes_add(watch->notes, NOTE_CACHE, *cache);
		return;
	}
	notes_add(watch->notes, kind, subject.path);
}

static bool answer(void *context, int listener_fd, const struct seccomp_notif *request,
		   int process_fd, struct denial_message *denial)
{
	const struct watch *const watch = context;
	VECTOR_EACH(call, &watch->absent) {
		if (call->number == request->data.nr) {
			notes_add(watch->notes, NOTE_SYSCALL, call->name);
			notify_finish(listener_fd, request->id, ENOSYS);
			return false;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(path_calls); i++)
		if (path_calls[i].number == request->data.nr)
			examine(watch, process_fd, &request->data, &path_calls[i]);
	/* The plan's own hook lets any call go on that is none of its business. */
	if (watch->inner.answer)
		return watch->inner.answer(watch->inner.context, listener_fd, request, process_fd,
					   denial);
	notify_continue(listener_fd, request->id);
	return false;
}

static int prepare(void *context, int root_fd, struct packet_fds *ready, struct error *err)
{
	const struct hooks *const inner = &((const struct watch *)context)->inner;
	return inner->prepare ? inner->prepare(inner->context, root_fd, ready, err) : 0;
}

/*
 * The monitor sleeps until the command's first execve is done, so the filter must not send it that
 * one. It is known by the address of its environment, as long as it takes no shortcut past bash
 * (sandbox/exec.c). A variable that bash sets anyway rules that out.
 */
static struct argument_test spare_first_exec(struct pool *pool, struct plan *plan,
					     bool has_no_shell)
{
	if (!has_no_shell)
		plan->environment = environment_update(
			pool, plan->environment, (const char *[]){ "_=" CALL_SHELL_PATH, NULL });
	return (struct argument_test){ ARGUMENT_IS_NOT, LOW_HALF(2),
				       (uint32_t)(uintptr_t)plan->environment };
}

void watch_attach(struct pool *pool, struct watch *watch, struct plan *plan, bool has_no_shell)
{
	struct syscall_lists *const lists = &plan->spec.syscalls;
	struct VECTOR(struct syscall_rule) rules = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(path_calls); i++) {
		struct syscall_rule rule = { .name = path_calls[i].name };
		if (path_calls[i].number == SYS_execve)
			rule.tests[0] = spare_first_exec(pool, plan, has_no_shell);
		VECTOR_PUSH(pool, &rules, rule);
	}
	/* Only an allowed call can be watched. answer() never lets one of these go on. */
	const struct strings harmless = text_words(pool, HARMLESS_CALLS, " ");
	VECTOR_EACH(name, &harmless) {
		if (text_is_listed(&lists->allow, *name) || text_has_word(syscalls_allowed, *name))
			continue;
		VECTOR_PUSH(pool, &lists->allow, *name);
		VECTOR_PUSH(pool, &rules, (struct syscall_rule){ .name = *name });
		VECTOR_PUSH(pool, &watch->absent,
			    (struct absent_call){ *name, seccomp_syscall_resolve_name(*name) });
	}
	VECTOR_PUSH(pool, &rules, (struct syscall_rule){ 0 });
	VECTOR_PUSH(pool, &lists->watched, rules.items);
	plan->spec.needs_listener = "learn";

	watch->plan = plan;
	watch->inner = plan->hooks;
	plan->hooks.context = watch;
	plan->hooks.prepare = prepare;
	plan->hooks.answer = answer;
}
