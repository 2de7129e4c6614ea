#include "sandbox/exec.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/search.h"
#include "base/text.h"

/* Adds the words, and the NULL after them. */
static const char *const *finish_argv(struct pool *pool, struct strings *argv,
				      const char *const *words)
{
	do
		VECTOR_PUSH(pool, argv, *words);
	while (*words++);
	return argv->items;
}

const char *const *exec_shell_argv(struct pool *pool, const struct call *call, bool is_script)
{
	const char *const *words = call->words;

	/* With a socket on stdin, bash would think that rsh had started it, and read .bashrc. */
	struct strings argv = { 0 };
	VECTOR_PUSH(pool, &argv, "bash");
	VECTOR_PUSH(pool, &argv, "--norc");
	if (call->style == CALL_SHELL) {
		VECTOR_PUSH(pool, &argv, "-i");
	} else {
		VECTOR_PUSH(pool, &argv, "-c");
		VECTOR_PUSH(pool, &argv, "--");
		VECTOR_PUSH(pool, &argv, is_script ? *words++ : "exec -- \"$@\"");
		VECTOR_PUSH(pool, &argv, "bash");
	}
	return finish_argv(pool, &argv, words);
}

/* Whether bash acts on this variable as it starts, changes it, or drops it. */
static bool concerns_bash(struct pool *pool, const char *variable)
{
	const char *const name = pool_strndup(pool, variable, strcspn(variable, "="));
	/* bash expands a tilde in PATH. */
	if (text_equal(name, "PATH"))
		return strchr(variable, '~');
	return text_starts(name, "BASH") ||
	       text_has_word("_ COMP_WORDBREAKS DIRSTACK ENV EPOCHREALTIME EPOCHSECONDS EUID "
			     "EXECIGNORE FUNCNAME GROUPS HISTCMD IFS LINENO OLDPWD OPTERR OPTIND "
			     "POSIXLY_CORRECT POSIX_PEDANTIC PPID PS1 PS2 PS4 PWD RANDOM SECONDS "
			     "SHELLOPTS SHLVL SRANDOM UID",
			     name);
}

/*
 * Loading bash is a quarter of a start. So where it would only hand over to the program, the
 * program is run at once, with the two variables that bash would have added.
 */
static struct exec find_shortcut(struct pool *pool, const struct call *call, const char *path)
{
	char cwd[PATH_MAX];
	struct strings variables = { 0 };
	/* bash makes a relative path absolute, which a script sees in $0. */
	if (path[0] != '/' || !getcwd(cwd, sizeof(cwd)))
		return (struct exec){ 0 };
	for (const char *const *variable = call->environment; *variable; variable++) {
		if (concerns_bash(pool, *variable))
			return (struct exec){ 0 };
		VECTOR_PUSH(pool, &variables, *variable);
	}
	VECTOR_PUSH(pool, &variables, pool_printf(pool, "PWD=%s", cwd));
	VECTOR_PUSH(pool, &variables, "SHLVL=0");
	VECTOR_PUSH(pool, &variables, NULL);
	return (struct exec){ path, call->words, variables.items };
}

static struct exec by_bash(const struct call *call, const char *const *argv)
{
	return (struct exec){ CALL_SHELL_PATH, argv, call->environment };
}

struct exec_choice exec_choose(struct pool *pool, const struct call *call)
{
	struct exec_choice choice = { .code = 0 };
	if (call->style == CALL_SCRIPT || call->style == CALL_SHELL) {
		choice.program = by_bash(call, exec_shell_argv(pool, call, true));
		return choice;
	}

	char *const found = pool_alloc(pool, PATH_MAX);
	const int code =
		search_program(search_variable(call->environment, "PATH"), call->words[0], found);
	if (call->style == CALL_PROGRAM) {
		const bool is_script = code == ENOENT && !call->words[1];
		choice.program = by_bash(call, exec_shell_argv(pool, call, is_script));
		if (code == 0)
			choice.shortcut = find_shortcut(pool, call, found);
		return choice;
	}

	choice.code = code;
	choice.program = (struct exec){ found, call->words, call->environment };
	if (call->style == CALL_EXECVP) {
		struct strings argv = { 0 };
		VECTOR_PUSH(pool, &argv, "bash");
		VECTOR_PUSH(pool, &argv, found);
		choice.as_script = by_bash(call, finish_argv(pool, &argv, call->words + 1));
	}
	return choice;
}

static void try_one(const struct exec *exec)
{
	if (exec->path)
		execve(exec->path, (char *const *)exec->argv, (char *const *)exec->environment);
}

int exec_try(const struct exec_choice *choice)
{
	if (choice->code)
		return choice->code;
	try_one(&choice->shortcut);
	try_one(&choice->program);
	if (errno == ENOEXEC)
		try_one(&choice->as_script);
	return errno;
}
