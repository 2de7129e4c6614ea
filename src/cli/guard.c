/* sbxrun guard: which of these paths lead into the task dir. */
#include "tools/guard.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/commands.h"
#include "plan/inside.h"
#include "policy/place.h"

static bool check_path(const char *task_dir, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	const char *inner;
	const bool is_inside = guard_resolve(&pool, task_dir, path, &inner, &err) == 0;
	json_t *const line =
		json_pack("{ss sb ss*}", "path", text_escape(&pool, path), "ok", is_inside,
			  "reason", is_inside ? NULL : text_escape(&pool, err.text));
	json_dumpf(line, stdout, 0);
	json_decref(line);
	putchar('\n');
	return is_inside;
}

/* Each answer is flushed at once, so that a wrapper can keep one guard open. */
static int check_input(struct pool *pool, const char *task_dir, bool *are_inside)
{
	AUTO_FREE char *path = NULL;
	size_t capacity = 0;
	if (isatty(STDIN_FILENO))
		return command_refuse(
			pool,
			&(struct error){
				.text = "give paths as arguments, or NUL-separated on stdin" });
	while (getdelim(&path, &capacity, '\0', stdin) > 0) {
		*are_inside &= check_path(task_dir, path);
		fflush(stdout);
	}
	return ferror(stdin) ? command_refuse(pool, &(struct error){ .text = "cannot read stdin" })
			     : 0;
}

/* Runs the guard inside the box, because symlinks that are held for review show only there. */
static int check_in_box(struct pool *pool, const struct options *options)
{
	struct strings words = { 0 };
	VECTOR_PUSH(pool, &words, INSIDE_PROGRAM);
	VECTOR_PUSH(pool, &words, "guard");
	VECTOR_PUSH(pool, &words, "--");
	VECTOR_EACH(path, &options->operands)
		VECTOR_PUSH(pool, &words, *path);
	VECTOR_PUSH(pool, &words, NULL);
	return run_request(pool, options,
			   (struct request){ .style = CALL_NO_SHELL, .words = words.items }, NULL);
}

int guard_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct policy policy;
	struct error err;
	int status = command_begin(pool, args, OPTIONS_OPERANDS, &options, &policy);
	if (status != COMMAND_GO_ON)
		return status;
	if (options.box)
		return check_in_box(pool, &options);
	if (policy_anchor(pool, &policy, &err) < 0)
		return command_refuse(pool, &err);

	bool are_inside = true;
	VECTOR_EACH(path, &options.operands)
		are_inside &= check_path(policy.task_dir, *path);
	status = options.operands.count ? 0 : check_input(pool, policy.task_dir, &are_inside);
	status = status ? status : command_finish_output();
	return status ? status : !are_inside;
}
