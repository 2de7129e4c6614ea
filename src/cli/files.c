/* sbxrun view, create and edit. Each is a call of the tool in a jail. */
#include "tools/files.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "plan/inside.h"

/* N, FIRST:LAST, FIRST: or :LAST. */
static int parse_lines(struct pool *pool, const char *text, uint64_t range[2], struct error *err)
{
	char *rest = pool_strdup(pool, text);
	const char *const first = strsep(&rest, ":-,"), *const last = rest ? rest : first;
	if ((first[0] && units_parse(UNIT_COUNT, first, &range[0], err) < 0) ||
	    (last[0] && units_parse(UNIT_COUNT, last, &range[1], err) < 0) || range[0] > range[1])
		return error_set(
			err, 0,
			"--lines: \"%.60s\" is not a range; write one such as 10:20 or 10:", text);
	return 0;
}

/* The texts go by stdin, which keeps them out of the audit log. */
static int hand_over_texts(struct pool *pool, const struct options *options, struct error *err)
{
	if (!options->old_text || !options->new_text)
		return error_set(err, 0, "write sbxrun edit PATH --old TEXT --new TEXT");
	const char *texts[] = { options->old_text, options->new_text };
	AUTO_CLOSE int fd = file_from_bytes(
		"edit", text_join(pool, &(struct strings){ texts, 2, 2 }, "", '\0'));
	return fd < 0 || dup2(fd, STDIN_FILENO) < 0
		       ? error_set(err, errno, "cannot hand over the texts")
		       : 0;
}

static int run_tool(struct pool *pool, char *const *args, const char *verb, unsigned accept)
{
	struct options options;
	struct error err;
	uint64_t range[] = { 1, UINT64_MAX };
	int result = options_parse(pool, args, accept | OPTIONS_OPERANDS, &options, &err);
	if (result == 0 && (options.help || options.version))
		return options.help ? help_print(pool) : help_print_version();
	if (result == 0 && options.operands.count != 1)
		result = error_set(&err, 0, "sbxrun %s takes one path", verb);
	if (result == 0 && options.lines)
		result = parse_lines(pool, options.lines, range, &err);
	if (result == 0 && accept == OPTIONS_EDIT)
		result = hand_over_texts(pool, &options, &err);

	const char *const program = INSIDE_PROGRAM;
	const char *const words[] = { program,
				      FILES_COMMAND,
				      verb,
				      result == 0 ? options.operands.items[0] : NULL,
				      accept == OPTIONS_LINES
					      ? pool_printf(pool, "%" PRIu64, range[0])
					      : NULL,
				      pool_printf(pool, "%" PRIu64, range[1]),
				      NULL };
	return run_request(pool, &options,
			   (struct request){ .style = CALL_NO_SHELL, .words = words },
			   result == 0 ? NULL : &err);
}

int view_main(struct pool *pool, char *const *args)
{
	return run_tool(pool, args, "view", OPTIONS_LINES);
}

int create_main(struct pool *pool, char *const *args)
{
	return run_tool(pool, args, "create", 0);
}

int edit_main(struct pool *pool, char *const *args)
{
	return run_tool(pool, args, "edit", OPTIONS_EDIT);
}

int files_main(struct pool *pool, char *const *args)
{
	struct policy policy;
	struct error err;
	if (inside_read_policy(pool, &policy, &err) < 0)
		return command_refuse(pool, &err);
	if (files_run(pool, policy.task_dir, (const char *const *)args, &err) == 0)
		return command_finish_output();
	command_refuse(pool, &err);
	return 1;
}
