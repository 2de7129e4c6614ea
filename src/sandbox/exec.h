/* Which program a call comes to, and with which arguments. No wall depends on this choice. */
#pragma once

#include "base/pool.h"
#include "sandbox/call.h"

struct exec {
	const char *path; /* NULL for none */
	const char *const *argv, *const *environment;
};

struct exec_choice {
	struct exec shortcut; /* tried first; it does what `program` would do, but without bash */
	struct exec program;
	struct exec as_script; /* for when the kernel cannot tell what `program` is */
	int code;	       /* the errno if there is nothing to try, or 0 */
};

/* Looks the program up in this process's own view. */
struct exec_choice exec_choose(struct pool *pool, const struct call *call);

/* Returns the errno if none of them could be run. It makes no system call but execve. */
int exec_try(const struct exec_choice *choice);

/* The arguments that make bash run a call, whose first word is a script or else a program. */
const char *const *exec_shell_argv(struct pool *pool, const struct call *call, bool is_script);
