#include "sandbox/shortcut.h"

#include <stdbool.h>

#include "base/text.h"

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

const char *const *shortcut_environment(struct pool *pool, const char *const *environment,
					const char *cwd)
{
	struct strings result = { 0 };
	for (; *environment; environment++) {
		if (concerns_bash(pool, *environment))
			return NULL;
		VECTOR_PUSH(pool, &result, *environment);
	}
	VECTOR_PUSH(pool, &result, pool_printf(pool, "PWD=%s", cwd));
	VECTOR_PUSH(pool, &result, "SHLVL=0");
	VECTOR_PUSH(pool, &result, NULL);
	return result.items;
}
