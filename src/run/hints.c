#include "run/hints.h"

#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/search.h"
#include "base/text.h"
#include "git/files.h"
#include "plan/environment.h"
#include "plan/plan.h"

#define PREFIXES "! { command do elif else env exec if then time until while"
#define BUILTINS ": [ cd echo exit export false kill printf pwd set test true"
#define GIT_READS "status diff log show describe rev-parse rev-list ls-files grep blame branch tag"
#define GIT_WRITES \
	"add commit stash checkout switch restore reset merge rebase cherry-pick revert mv rm am"

enum {
	MAX_SCRIPT_COMMANDS = 64,
	GIT_FATAL = 128,
	GIT_USAGE = 129, /* also of "git diff" outside a repository */
};

/* Python takes its packages from beside the name that started it, wherever that leads. */
static bool is_in_venv(struct pool *pool, const char *path)
{
	return access(path_join(pool, path_parent(pool, path_parent(pool, path)), "pyvenv.cfg"),
		      F_OK) == 0;
}

static const char *explain_unseen(struct pool *pool, const struct plan *plan, const char *name)
{
	char found[PATH_MAX];
	struct resolved resolved;
	const char *const jail_path = search_variable(plan->environment, "PATH");
	if (!strchr(name, '/') && search_program(jail_path, name, found) == 0 && found[0] == '/' &&
	    view_shows(&plan->view, found))
		return NULL;
	if (search_program(getenv("PATH"), name, found) != 0 || found[0] != '/' ||
	    view_shows(&plan->view, found) ||
	    path_resolve(pool, found, &resolved, ERROR_IGNORED) < 0)
		return NULL;

	if (is_in_venv(pool, found))
		return pool_printf(
			pool,
			"%s is at %s on the host, in a virtual environment that the jail "
			"does not see; use --set fs.toolchains=path or --profile dev",
			name, found);

	/* A symlink on the PATH needs its target too. */
	const char *flags = "";
	const char *const dir = path_parent(pool, found);
	const char *const real_dir = path_parent(pool, resolved.path);
	if (!view_shows(&plan->view, dir))
		flags = pool_printf(pool, " --ro %s", text_shell_quote(pool, dir));
	if (!text_equal(dir, real_dir) && !view_shows(&plan->view, real_dir))
		flags = pool_printf(pool, "%s --ro %s", flags, text_shell_quote(pool, real_dir));
	return pool_printf(pool, "%s is at %s on the host, which the jail does not see%s%s", name,
			   found, flags[0] ? "; grant it with" : "", flags);
}

/* The programs that a call names. For a script it guesses: the first word after a separator. */
static struct strings name_programs(struct pool *pool, const struct call *call)
{
	struct strings names = { 0 };
	if (call->style == CALL_PROGRAM || call->style == CALL_NO_SHELL)
		VECTOR_PUSH(pool, &names, call->words[0]);
	if (call->style != CALL_SCRIPT && (call->style != CALL_PROGRAM || call->words[1]))
		return names;

	char *rest = pool_strdup(pool, call->words[0]);
	for (int count = 0; rest && count < MAX_SCRIPT_COMMANDS; count++) {
		char *command = strsep(&rest, ";&|()`\n");
		const char *word;
		do
			word = strsep(&command, " \t<>");
		while (word && (!word[0] || strchr(word, '=') || text_has_word(PREFIXES, word)));
		if (word && !text_has_word(BUILTINS, word))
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

static const char *explain_other(struct pool *pool, const struct policy *policy,
				 const char *jail_path, const char *name)
{
	const char *outside, *inside;
	const char *const callers = find_real(pool, getenv("PATH"), NULL, name, &outside);
	if (!callers || text_equal(name, "sbxrun"))
		return NULL;
	/* Every jail sees /usr, so the usual case needs no view. */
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
	const char *fix = "call it by its path, and grant that with --ro";
	if (policy->box_dir)
		fix = "a box has the toolchains that it was made and started with";
	else if (policy->fs.toolchains.value == TOOLCHAINS_SYSTEM &&
		 !view_shows(&plan.view, outside))
		fix = "--set fs.toolchains=path or --profile dev runs yours";
	return pool_printf(pool, "%s is %s in the jail, but %s in your shell; %s", name, inside,
			   outside, fix);
}

const char *hints_other_program(struct pool *pool, const struct policy *policy,
				const struct call *call, const char *jail_path)
{
	if (!jail_path || !getenv("PATH") || environment_is_set(policy, "PATH"))
		return NULL;
	const struct strings names = name_programs(pool, call);
	const char *hint = NULL;
	VECTOR_EACH(name, &names)
		if (!hint && !strchr(*name, '/'))
			hint = explain_other(pool, policy, jail_path, *name);
	return hint;
}

/*
 * Whether the call runs one of these subcommands of git on the repository where it starts. It is a
 * guess, good enough for a hint: the first word after each "git" that is not an option.
 */
static bool runs_git(struct pool *pool, const struct call *call, const char *subcommands)
{
	struct strings words = { 0 };
	for (const char *const *argument = call->words; *argument; argument++) {
		const struct strings parts = text_words(pool, *argument, " \t\n;&|()`");
		VECTOR_APPEND(pool, &words, &parts);
	}
	bool runs = false;
	for (size_t i = 0; i < words.count; i++) {
		if (!text_equal(path_name(words.items[i]), "git"))
			continue;
		for (i++; i < words.count && words.items[i][0] == '-'; i++) {
			if (text_equal(words.items[i], "-C"))
				return false;
			i += text_equal(words.items[i], "-c");
		}
		const char *const name = i < words.count ? words.items[i] : "";
		if (text_has_word("init clone", name))
			return false;
		runs |= text_has_word(subcommands, name);
	}
	return runs;
}

static const char *explain_git(struct pool *pool, const struct policy *policy,
			       const struct call *call, int status)
{
	struct plan plan;
	if (call->style == CALL_SHELL || !runs_git(pool, call, GIT_READS " " GIT_WRITES) ||
	    plan_sketch(pool, policy, &plan, ERROR_IGNORED) < 0 || !plan.view.shows_task)
		return NULL;

	const bool needs_box = runs_git(pool, call, GIT_WRITES) && !policy->box_dir &&
			       policy->fs.task.value >= TASK_TEMP;
	if (plan.git.is_shown)
		return needs_box && status == GIT_FATAL
			       ? "the repository is read-only in a jail; with --box NAME git can "
				 "commit, and `sbxrun box commit NAME` brings the work to the host"
			       : NULL;
	const char *const task_dir = plan.view.task_source;
	const char *const top = git_enclosing_work_tree(pool, task_dir);
	if (!top || policy->fs.repo.value || !text_equal(task_dir, plan.view.task_target) ||
	    !gitfile_git_dir(pool, top) || gitfile_git_dir(pool, task_dir))
		return NULL;
	return pool_printf(pool,
			   "the task dir is inside the repository %s, which the jail does not see; "
			   "--repo shows git all of its history%s",
			   top, needs_box ? ", and with --box NAME git can commit" : "");
}

const char *hints_explain(struct pool *pool, const struct policy *policy, const struct call *call,
			  int wait_status, int exec_errno)
{
	const int status = process_shell_status(wait_status);
	const char *hint = NULL;
	struct plan plan;
	if (status == EXIT_NOT_FOUND && plan_sketch(pool, policy, &plan, ERROR_IGNORED) == 0) {
		const struct strings names = name_programs(pool, call);
		VECTOR_EACH(name, &names)
			hint = hint ? hint : explain_unseen(pool, &plan, *name);
	} else if (status == EXIT_NOT_EXECUTABLE && policy->exec.restricted) {
		hint = "exec.allow limits which programs may start; add one with --allow-exec";
	} else if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGSYS) {
		hint = "the command died of SIGSYS, as a program does that makes 32-bit system "
		       "calls; a jail runs only the host's own ABI";
	} else if (status == GIT_FATAL || status == GIT_USAGE) {
		hint = explain_git(pool, policy, call, status);
	}
	if (!exec_errno)
		return hint;
	return pool_printf(pool, "cannot run %s: %s%s%s", call->words[0], strerror(exec_errno),
			   hint ? "; " : "", hint ? hint : "");
}
