/* sbxrun flow check and sbxrun flow run. */
#include "flow/flow.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "plan/inside.h"

#define USAGE "write sbxrun flow check|run [OPTION...] -c PROGRAM | FILE [-- ARG...]"

/* A larger one is cut, which still has it rejected for its size. */
static int read_program(struct pool *pool, const char *path, struct bytes *text, struct error *err)
{
	FILE *const file = text_equal(path, "-") ? stdin : fopen(path, "re");
	if (!file)
		return error_set(err, errno, "cannot read the program %s", path);
	text->data = pool_alloc(pool, PROGRAM_BYTES_MAX + 2);
	text->size = fread(text->data, 1, PROGRAM_BYTES_MAX + 1, file);
	const int code = ferror(file) ? errno : 0;
	if (file != stdin)
		fclose(file);
	return code ? error_set(err, code, "cannot read the program %s", path) : 0;
}

static int choose_call(struct pool *pool, struct options *options, struct request *request,
		       struct error *err)
{
	const struct strings *const operands = &options->operands;
	struct strings words = { 0 };
	if (options->no_shell || (!options->script && !operands->count))
		return error_set(err, 0, USAGE);
	if (options->script)
		request->program = text_bytes(options->script);
	else if (read_program(pool, operands->items[0], &request->program, err) < 0)
		return -1;
	VECTOR_PUSH(pool, &words, request->program.data);
	for (size_t i = !options->script; i < operands->count; i++)
		VECTOR_PUSH(pool, &words, operands->items[i]);
	VECTOR_PUSH(pool, &words, NULL);
	request->words = words.items;
	VECTOR_PUSH(pool, &options->settings, (struct setting){ "--set", "flow.mode=required" });
	return 0;
}

static int check(struct pool *pool, const struct options *options, struct bytes text)
{
	struct policy policy;
	struct analysis analysis;
	struct error err;
	if (command_preview(pool, options, &policy, &err) < 0 ||
	    flow_analyse(pool, &policy, text, &analysis, &err) < 0)
		return command_refuse(pool, &err);
	if (analysis.rejection.code) {
		struct result result = { 0 };
		flow_set_result(pool, &analysis, &result);
		fputs(result_describe(pool, &result, false), stderr);
	} else if (!options->json) {
		const struct strings lines = flow_list_grants(pool, &analysis.program);
		printf("accept\n%s", text_join(pool, &lines, "  ", '\n').data);
	}
	const int status = options->json ? command_print_json(pool, flow_json(pool, &analysis))
					 : command_finish_output();
	return analysis.rejection.code ? EXIT_REFUSED : status;
}

int flow_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct request request = { .style = CALL_SCRIPT };
	struct error err;
	const bool has_verb = args[0] && text_has_word("check run", args[0]);
	int result =
		options_parse(pool, args + has_verb,
			      OPTIONS_COMMAND | OPTIONS_JSON | OPTIONS_OPERANDS, &options, &err);
	if (result == 0 && (options.help || options.version))
		return options.help ? help_print(pool) : help_print_version();
	if (!has_verb)
		result = error_set(&err, 0, USAGE);
	if (result == 0 && inside_is_jail())
		result = error_set(&err, 0,
				   "sbxrun flow cannot be used inside a jail; use it on the sbxrun "
				   "that starts the jail");
	if (result == 0)
		result = choose_call(pool, &options, &request, &err);
	if (!has_verb || text_equal(args[0], "check"))
		return result < 0 ? command_refuse(pool, &err)
				  : check(pool, &options, request.program);
	return run_request(pool, &options, request, result < 0 ? &err : NULL);
}
