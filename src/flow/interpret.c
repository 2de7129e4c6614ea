/* The interpreter's start, inside the jail of the whole run. */
#include <errno.h>
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "flow/check.h"
#include "flow/flow.h"
#include "flow/parse.h"
#include "flow/shell.h"
#include "flow/zone_mounts.h"

/* What the interpreter and the inits of its subjails call, beside what a command may. */
#define SUBJAIL_SYSCALLS                                                                         \
	"clone3 fsconfig fsmount fsopen mount mount_setattr move_mount open_tree setdomainname " \
	"sethostname setns"

/* The grants are made here, from this jail's own zones, whatever the caller has checked. */
static int prepare(struct pool *pool, struct shell *shell, const struct call *call,
		   struct program *program, struct error *err)
{
	const struct plan *const plan = shell->plan;
	char *const cwd = pool_alloc(pool, PATH_MAX);
	if (subjail_close_others(plan, (int[]){ 0, 1, 2, shell->monitor_fd }, 4) < 0)
		return error_set(err, errno, "cannot close init's descriptors");
	if (!getcwd(cwd, PATH_MAX))
		return error_set(err, errno, "cannot find the current folder");
	shell->start_dir = cwd;
	const struct facts facts = { plan->policy, &plan->zones, cwd, plan->view.home };
	struct rejection rejection;
	if (call->style == CALL_SHELL)
		return error_set(err, 0, "an interactive shell cannot be analysed");
	if (!parse_program(pool, flow_text_of(pool, call->style, call->words), program,
			   &rejection) ||
	    !check_program(pool, &facts, program, &rejection))
		return error_set(err, 0, "E_FLOW(%s): program rejected; nothing was run: %.800s",
				 rejection.code, rejection.sink);
	for (const char *const *word = call->words + 1; call->style == CALL_SCRIPT && *word; word++)
		VECTOR_PUSH(pool, &shell->arguments, *word);
	return shell_open(shell, err);
}

static int interpret(void *context, const struct call *call, int monitor_fd)
{
	AUTO_POOL struct pool pool = { 0 };
	struct program program;
	struct shell shell = {
		.plan = context, .program = &program, .monitor_fd = monitor_fd, .fds = { 0, 1, 2 }
	};
	struct error err = { 0 };
	if (prepare(&pool, &shell, call, &program, &err) < 0) {
		error_in_step(&err, "flow");
		return channel_fail(monitor_fd, &err);
	}
	variables_load(&pool, &shell, call->environment);
	const int status = execute(&shell, program.root);
	/* A lone command's death by a signal is the run's, as when bash replaces itself with it. */
	const struct node *const first = program.root->first;
	shell_end(&shell, first && !first->next && first->kind == NODE_SIMPLE && shell.last_signal
				  ? shell.last_signal
				  : W_EXITCODE(status, 0));
}

void flow_add_interpreter(struct plan *plan)
{
	plan->hooks.prepare = zone_mounts_prepare;
	plan->hooks.interpret = interpret;
	plan->spec.syscalls.for_init = SUBJAIL_SYSCALLS;
}
