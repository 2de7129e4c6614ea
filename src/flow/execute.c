/* Control flow: lists, chains, pipelines, subshells, branches and loops. */
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "flow/shell.h"

/* Runs a node without letting set -e act on its own status. */
static int execute_unchecked(struct shell *shell, const struct node *node);

/* Runs a condition, in which set -e does not apply at all. */
static int execute_tested(struct shell *shell, const struct node *node)
{
	const bool was_tested = shell->is_tested;
	shell->is_tested = true;
	const int status = execute(shell, node);
	shell->is_tested = was_tested;
	return status;
}

const char *execute_for_output(struct pool *pool, struct shell *shell, const struct node *list)
{
	int ends[2];
	shell_pipe(shell, ends);
	AUTO_CLOSE int read_fd = ends[0];
	const pid_t pid = shell_fork(shell);
	if (pid == 0) {
		fd_close(&read_fd);
		shell->fds[STDOUT_FILENO] = ends[1];
		shell->options &= ~(unsigned)OPTION_ERREXIT;
		_exit(execute(shell, list));
	}
	fd_close(&ends[1]);
	struct bytes output;
	struct error err;
	if (file_read_fd(pool, read_fd, "the output of $(...)", SHELL_OUTPUT_BYTES_MAX, &output,
			 &err) < 0) {
		error_add_fix(&err, "send it to a file instead");
		shell_fail(shell, &err);
	}
	shell->status = shell_reap(shell, pid);
	shell_resume(shell);

	size_t size = 0;
	for (size_t i = 0; i < output.size; i++)
		if (output.data[i])
			output.data[size++] = output.data[i];
	while (size && output.data[size - 1] == '\n')
		size--;
	output.data[size] = '\0';
	return output.data;
}

/*
 * Puts a process behind a stage that has a sink, and replaces `*read_fd` with that process's
 * output. It copies the data, and goes on reading when the next stage has gone. Otherwise that
 * stage, which may be tainted, could close the pipe to make the sink fail or be left out.
 */
static pid_t start_drain(const struct shell *shell, int *read_fd)
{
	int ends[2];
	shell_pipe(shell, ends);
	const pid_t pid = shell_fork(shell);
	if (pid == 0) {
		char block[65536];
		shell_hold_signals(true);
		fd_close(&ends[0]);
		for (ssize_t count;
		     (count = TEMP_FAILURE_RETRY(read(*read_fd, block, sizeof(block)))) > 0;)
			if (ends[1] >= 0 && file_write_all(ends[1], block, (size_t)count) < 0)
				fd_close(&ends[1]);
		_exit(0);
	}
	fd_close(read_fd);
	fd_close(&ends[1]);
	*read_fd = ends[0];
	return pid;
}

/* Takes over `*input_fd`, and replaces it with what the next stage reads. */
static pid_t start_stage(struct shell *shell, const struct node *stage, int *input_fd)
{
	int ends[2] = { -1, -1 };
	if (stage->next)
		shell_pipe(shell, ends);
	const pid_t pid = shell_fork(shell);
	if (pid == 0) {
		fd_close(&ends[0]);
		shell->fds[STDIN_FILENO] = *input_fd >= 0 ? *input_fd : shell->fds[STDIN_FILENO];
		shell->fds[STDOUT_FILENO] = stage->next ? ends[1] : shell->fds[STDOUT_FILENO];
		_exit(execute_unchecked(shell, stage));
	}
	fd_close(input_fd);
	fd_close(&ends[1]);
	*input_fd = ends[0];
	return pid;
}

static int execute_stages(struct shell *shell, const struct node *first)
{
	AUTO_POOL struct pool pool = { 0 };
	struct VECTOR(pid_t) stages = { 0 }, drains = { 0 };
	int input_fd = -1, status = 0;
	LINKED_EACH(stage, first) {
		VECTOR_PUSH(&pool, &stages, start_stage(shell, stage, &input_fd));
		if (stage->has_sink && stage->next)
			VECTOR_PUSH(&pool, &drains, start_drain(shell, &input_fd));
	}
	VECTOR_EACH(pid, &stages) {
		const int own = shell_reap(shell, *pid);
		status = own || !(shell->options & OPTION_PIPEFAIL) ? own : status;
	}
	VECTOR_EACH(pid, &drains)
		shell_reap(shell, *pid);
	shell_resume(shell);
	return status;
}

static int execute_pipeline(struct shell *shell, const struct node *node)
{
	const bool was_tested = shell->is_tested;
	shell->is_tested |= node->is_negated;
	const int status = node->first->next ? execute_stages(shell, node->first)
					     : execute(shell, node->first);
	shell->is_tested = was_tested;
	return node->is_negated ? !status : status;
}

static int execute_subshell(struct shell *shell, const struct node *node)
{
	const pid_t pid = shell_fork(shell);
	if (pid == 0)
		_exit(execute(shell, node->body));
	const int status = shell_reap(shell, pid);
	shell_resume(shell);
	return status;
}

static int execute_if(struct shell *shell, const struct node *node)
{
	LINKED_EACH(arm, node->first)
		if (execute_tested(shell, arm->first) == 0)
			return execute(shell, arm->body);
	return node->body ? execute(shell, node->body) : 0;
}

static int execute_for(struct shell *shell, const struct node *node)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings fields = { 0 };
	int status = 0;
	LINKED_EACH(word, node->words)
		expand_fields(&pool, shell, word, true, &fields);
	VECTOR_EACH(field, &fields) {
		variables_set(shell, node->variable, *field, false);
		status = execute(shell, node->body);
	}
	return status;
}

static int execute_compound(struct shell *shell, const struct node *node)
{
	int status = 0;
	switch (node->kind) {
	case NODE_LIST:
		LINKED_EACH(item, node->first)
			status = execute(shell, item);
		return status;
	case NODE_CHAIN:
		LINKED_EACH(link, node->first)
			if (link == node->first || link->is_alternative == (status != 0))
				status = link->next ? execute_tested(shell, link)
						    : execute(shell, link);
		return status;
	case NODE_PIPELINE:
		return execute_pipeline(shell, node);
	case NODE_SUBSHELL:
		return execute_subshell(shell, node);
	case NODE_IF:
		return execute_if(shell, node);
	case NODE_WHILE:
	case NODE_UNTIL:
		while ((execute_tested(shell, node->first) == 0) == (node->kind == NODE_WHILE))
			status = execute(shell, node->body);
		return status;
	case NODE_FOR:
		return execute_for(shell, node);
	default:
		return execute(shell, node->body);
	}
}

static int execute_unchecked(struct shell *shell, const struct node *node)
{
	AUTO_POOL struct pool pool = { 0 };
	shell->last_signal = 0;
	if (node->kind == NODE_SIMPLE)
		return execute_simple(shell, node);
	const struct strings texts = redirect_expand_all(&pool, shell, node->redirections);
	const struct streams_opened opened =
		redirect_apply(&pool, shell, node->redirections, &texts);
	const int status = execute_compound(shell, node);
	redirect_undo(shell, &opened);
	return status;
}

int execute(struct shell *shell, const struct node *node)
{
	const bool can_fail = node->kind == NODE_SIMPLE || node->kind == NODE_SUBSHELL ||
			      (node->kind == NODE_PIPELINE && !node->is_negated);
	shell->status = execute_unchecked(shell, node);
	if (shell->status && can_fail && !shell->is_tested && (shell->options & OPTION_ERREXIT))
		shell_end(shell, W_EXITCODE(shell->status, 0));
	return shell->status;
}
