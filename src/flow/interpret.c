/* flow_interpret(): the interpreter's start, inside the jail of the whole run. */
#include <sys/wait.h>

#include "flow/check.h"
#include "flow/flow.h"
#include "flow/parse.h"
#include "flow/shell.h"
#include "sandbox/channel.h"
#include "sandbox/command.h"

/* The grants are made here, from this jail's own zones, whatever the caller has checked. */
static int prepare(struct pool *pool, struct shell *shell, const struct call *call,
		   struct program *program, struct error *err)
{
	const struct plan *const plan = shell->plan;
	const struct facts facts = { plan->policy, &plan->zones, shell->start_dir,
				     plan->view.home };
	struct rejection rejection;
	if (call->style == CALL_SHELL)
		return error_set(err, 0, "an interactive shell cannot be analysed");
	if (!parse_program(pool, flow_text_of(pool, call->style, call->words), program,
			   &rejection) ||
	    !check_program(pool, &facts, program, &rejection))
		return error_set(err, 0, "E_FLOW(%s): program rejected; nothing was run: %.800s",
				 rejection.code, rejection.sink);
	if (command_enter_start(plan, call, subjail_enter_folder, err) < 0)
		return -1;
	for (const char *const *word = call->words + 1; call->style == CALL_SCRIPT && *word; word++)
		VECTOR_PUSH(pool, &shell->arguments, *word);
	return shell_open(shell, err);
}

int flow_interpret(const struct plan *plan, const struct call *call, int monitor_fd)
{
	AUTO_POOL struct pool pool = { 0 };
	struct program program;
	struct shell shell = { .plan = plan,
			       .start_dir = plan_start_dir(&pool, plan, call->start_dir),
			       .program = &program,
			       .monitor_fd = monitor_fd,
			       .fds = { 0, 1, 2 } };
	struct message failed = { .kind = MESSAGE_FAILED };
	if (prepare(&pool, &shell, call, &program, &failed.error) < 0) {
		error_in_step(&failed.error, "flow");
		channel_send(monitor_fd, &failed, NULL, &(struct error){ 0 });
		return EXIT_REFUSED;
	}
	variables_load(&pool, &shell, call->environment ? call->environment : plan->environment);
	const int status = execute(&shell, program.root);
	/* A lone command's death by a signal is the run's, as when bash replaces itself with it. */
	const struct node *const first = program.root->first;
	shell_end(&shell, first && !first->next && first->kind == NODE_SIMPLE && shell.last_signal
				  ? shell.last_signal
				  : W_EXITCODE(status, 0));
}
