/* The hints about programs: one that the jail does not see, may not start, or cannot run. */
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/search.h"
#include "base/text.h"
#include "plan/environment.h"
#include "plan/parts.h"
#include "plan/plan.h"
#include "run/hints.h"

#define PREFIXES "! { command do elif else env exec if then time until while"
#define BUILTINS ": [ } cd done echo exit export false fi kill printf pwd set test true"

enum {
	MAX_SCRIPT_COMMANDS = 64,
	HEAD_BYTES = 256, /* as much as the kernel reads of a script's first line */
	MAKE_FAILED = 2,
	MAKEFILE_BYTES_MAX = 64 << 10,
};

/* Python takes its packages from beside the name that started it, wherever that leads. */
static bool is_in_venv(struct pool *pool, const char *path)
{
	return access(path_join(pool, path_parent(pool, path_parent(pool, path)), "pyvenv.cfg"),
		      F_OK) == 0;
}

/* The programs that a call names, once each. In a script: the first word after a separator. */
static struct strings name_programs(struct pool *pool, const struct call *call)
{
	struct strings names = { 0 };
	if (call->style == CALL_PROGRAM || call->style == CALL_NO_SHELL)
		VECTOR_PUSH(pool, &names, call->words[0]);
	if (call->style != CALL_SCRIPT && call->style != CALL_FLOW_FILE &&
	    (call->style != CALL_PROGRAM || call->words[1]))
		return names;

	char *rest = pool_strdup(pool, call->words[0]);
	for (int count = 0; rest && count < MAX_SCRIPT_COMMANDS; count++) {
		char *command = strsep(&rest, ";&|()`\n");
		const char *word;
		do
			word = strsep(&command, " \t<>");
		while (word && (!word[0] || strchr(word, '=') || text_has_word(PREFIXES, word)));
		if (word && !text_has_word(BUILTINS, word) && !text_is_listed(&names, word))
			VECTOR_PUSH(pool, &names, word);
	}
	return names;
}

/* The file that a name on this PATH comes to, or NULL. With a view, only one that the jail sees. */
static const char *find_real(struct pool *pool, const char *search_path, const struct view *view,
			     const char *name, const char **found)
{
	char *const path = pool_alloc(pool, PATH_MAX);
	char *rest = pool_strdup(pool, search_path);
	struct resolved real;
	for (const char *dir; (dir = strsep(&rest, ":"));)
		if (search_program(dir, name, path) == 0 &&
		    path_absolute(pool, path, found, ERROR_IGNORED) == 0 &&
		    path_resolve(pool, *found, &real, ERROR_IGNORED) == 0 &&
		    (!view || view_shows(view, *found)))
			return is_in_venv(pool, *found) ? *found : real.path;
	return NULL;
}

/* What this name starts in the caller's shell, or NULL. */
static const char *find_on_host(struct pool *pool, const struct policy *policy, const char *name)
{
	char found[PATH_MAX];
	const char *const wanted = strchr(name, '/') ? hints_host_path(pool, policy, name) : name;
	return search_program(getenv("PATH"), wanted, found) == 0
		       ? hints_host_path(pool, policy, found)
		       : NULL;
}

/* The file's first bytes, with zeros after them. The job may have put a FIFO there. */
static char *read_head(struct pool *pool, const char *path)
{
	struct stat info;
	char *const head = pool_alloc(pool, HEAD_BYTES + 1);
	if (!path || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
		return head;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || pread(fd, head, HEAD_BYTES, 0) < 0)
		head[0] = '\0';
	return head;
}

/* Adds what the first line of each script names: its interpreter, and the program after env. */
static void add_interpreters(struct pool *pool, const struct policy *policy, struct strings *names)
{
	for (size_t i = 0; i < names->count && i < MAX_SCRIPT_COMMANDS; i++) {
		char *head = read_head(pool, find_on_host(pool, policy, names->items[i]));
		if (!text_starts(head, "#!"))
			continue;
		const struct strings words = text_words(pool, strsep(&head, "\n") + 2, " \t");
		VECTOR_EACH(word, &words) {
			if (**word == '-' || strchr(*word, '='))
				continue;
			if (!text_is_listed(names, *word))
				VECTOR_PUSH(pool, names, *word);
			if (!text_equal(path_name(*word), "env"))
				break;
		}
	}
}

/* With --mount-at the task dir is seen too, though by another name. */
static bool sees(const struct view *view, const char *path)
{
	struct resolved real;
	return view_shows(view, path) ||
	       (view->shows_task && path_within(path, view->task_source) &&
		path_resolve(view->pool, path, &real, ERROR_IGNORED) == 0 &&
		(path_within(real.path, view->task_source) || view_shows(view, real.path)));
}

/* Whether the name starts the same program in the jail as in the caller's shell, if any there. */
static bool runs_alike(struct pool *pool, const struct plan *plan, const char *name)
{
	const char *const found = find_on_host(pool, plan->policy, name), *path;
	if (!found || text_equal(name, "sbxrun"))
		return true;
	if (strchr(name, '/') || path_within(found, plan->view.task_source))
		return sees(&plan->view, found);
	const char *const callers = find_real(pool, getenv("PATH"), NULL, name, &path);
	const char *const jails = find_real(pool, search_variable(plan->environment, "PATH"),
					    &plan->view, name, &path);
	return callers && jails && text_equal(callers, jails);
}

/* Whether a jail of this policy would run all the programs alike, and show all the paths. */
static bool would_do(struct pool *pool, const struct policy *policy, const struct strings *names,
		     const struct strings *paths)
{
	struct plan plan;
	bool does = plan_sketch(pool, policy, &plan, ERROR_IGNORED) == 0;
	VECTOR_EACH(name, names)
		does = does && runs_alike(pool, &plan, *name);
	VECTOR_EACH(path, paths)
		does = does && view_shows(&plan.view, *path);
	return does;
}

static const char *try_grants(struct pool *pool, struct policy policy, const struct strings *names,
			      const struct strings *paths)
{
	struct policy_list grants = { 0 };
	const char *flags = "";
	VECTOR_APPEND(pool, &grants, &policy.fs.ro);
	VECTOR_EACH(path, paths) {
		VECTOR_PUSH(pool, &grants, (struct policy_text){ .text = *path, .origin = "--ro" });
		flags = pool_printf(pool, "%s --ro %s", flags, text_shell_quote(pool, *path));
	}
	policy.fs.ro = grants;
	return paths->count && would_do(pool, &policy, names, paths) ? flags + 1 : NULL;
}

/*
 * The flags with which the jail runs these programs, or NULL. Each is tried on a sketch first. The
 * caller typed the first `typed` names, and the rest come from scripts.
 */
static const char *find_flags(struct pool *pool, const struct plan *plan,
			      const struct strings *names, size_t typed)
{
	struct strings paths = { 0 }, programs = { 0 };
	VECTOR_EACH(name, names) {
		if (runs_alike(pool, plan, *name))
			continue;
		const char *const found = find_on_host(pool, plan->policy, *name);
		/* The job can write a script, and so name any folder that has a program. */
		if (name >= names->items + typed && strchr(*name, '/') &&
		    !text_has_word("bin sbin shims", path_name(path_parent(pool, found))))
			return NULL;
		const struct toolchain_paths parts = toolchains_find_for(&plan->view, found);
		VECTOR_PUSH(pool, &programs, found);
		VECTOR_EACH(part, &parts)
			if (!path_within_any(part->path, &paths) &&
			    !view_shows(&plan->view, part->path))
				VECTOR_PUSH(pool, &paths, part->path);
	}
	/* A prefix has many parts, and one key is easier to type than a flag for each. */
	struct policy with_key = *plan->policy;
	with_key.fs.toolchains.value = TOOLCHAINS_PATH;
	if (paths.count > 1 && would_do(pool, &with_key, names, &paths))
		return "--set fs.toolchains=path";
	const char *const flags = try_grants(pool, *plan->policy, names, &paths);
	if (flags || !paths.count)
		return flags;
	/* A grant by the program's own name brings the symlinks on the way to it. */
	VECTOR_APPEND(pool, &paths, &programs);
	return try_grants(pool, *plan->policy, names, &paths);
}

static const char *explain_unseen(struct pool *pool, const struct plan *plan,
				  const struct strings *names, size_t typed)
{
	const char *const jail_path = search_variable(plan->environment, "PATH");
	VECTOR_EACH(name, names) {
		const char *const found = find_on_host(pool, plan->policy, *name), *path;
		if (!found || sees(&plan->view, found) || text_equal(*name, "sbxrun") ||
		    (!strchr(*name, '/') && find_real(pool, jail_path, &plan->view, *name, &path)))
			continue;
		const char *const cause =
			pool_printf(pool, "%s is at %s on the host, which the jail does not see",
				    path_name(*name), found);
		const char *const flags = find_flags(pool, plan, names, typed);
		return flags ? pool_printf(pool, "%s; %s %s", cause, hints_grant_with(plan->policy),
					   flags)
			     : cause;
	}
	return NULL;
}

static const char *explain_unlisted(struct pool *pool, const struct policy *policy,
				    const struct strings *names)
{
	const char *flags = "";
	VECTOR_EACH(name, names) {
		/* Then the status has another cause, such as the file's mode. */
		if (!find_on_host(pool, policy, *name) && strchr(*name, '/'))
			return NULL;
		bool is_listed = !find_on_host(pool, policy, *name);
		VECTOR_EACH(item, &policy->exec.allow)
			is_listed |= text_equal(item->text, *name);
		if (!is_listed)
			flags = pool_printf(pool, "%s --allow-exec %s", flags,
					    text_shell_quote(pool, *name));
	}
	return pool_printf(pool, "exec.allow limits which programs may start; %s%s",
			   hints_grant_with(policy), flags[0] ? flags : " --allow-exec PROGRAM");
}

const char *hints_not_started(struct pool *pool, const struct policy *policy,
			      const struct call *call, int status)
{
	/* The host's programs say nothing of an image's. */
	if (policy->fs.image.text)
		return NULL;
	struct plan plan;
	struct strings names = name_programs(pool, call);
	const size_t typed = names.count;
	add_interpreters(pool, policy, &names);
	if (plan_sketch(pool, policy, &plan, ERROR_IGNORED) < 0)
		return NULL;
	const char *const unseen = explain_unseen(pool, &plan, &names, typed);
	if (unseen)
		return unseen;
	if (status == EXIT_NOT_EXECUTABLE && policy->exec.restricted)
		return explain_unlisted(pool, policy, &names);

	/* A name that fails on the host too is a slip, and no grant would help. */
	bool may_learn = names.count && !policy->box_dir && !policy_is_flow(policy);
	VECTOR_EACH(name, &names)
		may_learn = may_learn && find_on_host(pool, policy, *name);
	return may_learn ? "if this works outside the jail, `sbxrun learn` finds what it missed"
			 : NULL;
}

/* Only the kinds that this host's kernel may run count, and not a cross compiler's output. */
static bool is_32_bit(const char *head)
{
	Elf32_Ehdr header;
	memcpy(&header, head, sizeof(header));
#ifdef __x86_64__
	const bool is_kin = header.e_machine == EM_386 || header.e_machine == EM_X86_64;
#else
	const bool is_kin = header.e_machine == EM_ARM;
#endif
	return text_starts(head, ELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS32 && is_kin;
}

const char *hints_32_bit(struct pool *pool, const struct policy *policy, const struct call *call,
			 int status)
{
	/* The kernel tells only the parent of a killed process, and make keeps it to itself. */
	struct strings names = name_programs(pool, call);
	struct bytes makefile;
	if (status == MAKE_FAILED && text_is_listed(&names, "make") &&
	    file_read_regular(pool, AT_FDCWD, hints_host_path(pool, policy, "Makefile"),
			      MAKEFILE_BYTES_MAX, &makefile, ERROR_IGNORED) == 0) {
		const struct strings words = text_words(pool, makefile.data, " \t\n;&|()=:@");
		VECTOR_EACH(word, &words)
			VECTOR_PUSH(pool, &names,
				    strchr(*word, '/') ? *word : path_join(pool, ".", *word));
	}
	VECTOR_EACH(name, &names) {
		AUTO_POOL struct pool scratch = { 0 };
		if (is_32_bit(read_head(&scratch, find_on_host(&scratch, policy, *name))))
			return pool_printf(
				pool, "%s is a 32-bit program, and a jail runs only 64-bit ones",
				*name);
	}
	return status == 128 + SIGSYS ? "a process died of SIGSYS, as a 32-bit program does; a "
					"jail runs only 64-bit ones"
				      : NULL;
}

static const char *explain_other(struct pool *pool, const struct policy *policy,
				 const char *jail_path, const char *name)
{
	const char *outside, *inside;
	const char *const callers = find_real(pool, getenv("PATH"), NULL, name, &outside);
	if (!callers || text_equal(name, "sbxrun"))
		return NULL;
	/* Every jail sees /usr, so the usual case needs no view. */
	char first[PATH_MAX];
	if (path_within(callers, "/usr") && search_program(jail_path, name, first) == 0 &&
	    text_equal(first, outside))
		return NULL;
	const char *jails = find_real(pool, jail_path, NULL, name, &inside);
	if (!jails || (text_equal(jails, callers) && path_within(callers, "/usr")))
		return NULL;

	struct plan plan;
	if (plan_sketch(pool, policy, &plan, ERROR_IGNORED) < 0 ||
	    (policy->fs.mount_at.text && path_within(outside, plan.view.task_source)))
		return NULL;
	jails = find_real(pool, jail_path, &plan.view, name, &inside);
	if (!jails || text_equal(jails, callers))
		return NULL;
	const char *const cause = pool_printf(pool, "%s is %s in the jail, but %s in your shell",
					      name, inside, outside);
	if (policy->box_dir)
		return pool_printf(pool,
				   "%s; a box has the toolchains that it was made and started with",
				   cause);
	struct strings names = { 0 };
	VECTOR_PUSH(pool, &names, name);
	add_interpreters(pool, policy, &names);
	const char *const flags = find_flags(pool, &plan, &names, 1);
	return flags ? pool_printf(pool, "%s; %s runs yours", cause, flags) : cause;
}

const char *hints_other_program(struct pool *pool, const struct policy *policy,
				const struct call *call, const char *jail_path)
{
	if (!jail_path || policy->fs.image.text || !getenv("PATH") ||
	    environment_is_set(policy, "PATH"))
		return NULL;
	const struct strings names = name_programs(pool, call);
	const char *hint = NULL;
	VECTOR_EACH(name, &names)
		if (!hint && !strchr(*name, '/'))
			hint = explain_other(pool, policy, jail_path, *name);
	return hint;
}
