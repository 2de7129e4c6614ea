/* sbxrun with no subcommand: runs a command in a jail. */
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "jail/grants.h"
#include "supervisor/supervisor.h"

static int choose_call(struct pool *pool, const struct options *options, struct request *request,
		       struct error *err)
{
	struct strings words = { 0 };
	if (options->script)
		VECTOR_PUSH(pool, &words, options->script);
	for (char *const *word = options->words; *word; word++)
		VECTOR_PUSH(pool, &words, *word);
	if (!words.count && (options->no_shell || !isatty(STDIN_FILENO)))
		return error_set(err, 0,
				 "no command; give one as -- PROGRAM [ARG...] or -c SCRIPT, or see "
				 "sbxrun --help");
	request->style = !words.count	     ? CALL_SHELL
			 : options->script   ? CALL_SCRIPT
			 : options->no_shell ? CALL_NO_SHELL
					     : CALL_PROGRAM;
	VECTOR_PUSH(pool, &words, NULL);
	request->words = words.items;
	return 0;
}

/* What is known of the writable folders when the policy is not, so that the report is safe. */
static struct policy guess_policy(struct pool *pool, const struct options *options)
{
	struct policy policy = { .task_dir = options->dir ? options->dir : "." };
	VECTOR_EACH(setting, &options->settings)
		if (text_equal(setting->flag, "--rw") && setting->value)
			VECTOR_PUSH(pool, &policy.fs.rw,
				    (struct policy_text){ .text = setting->value });
	return policy;
}

int run_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct policy policy;
	struct report report;
	struct error err, report_err;
	struct request request = { .policy = &policy, .report = &report, .trace = trace_open() };
	struct stopwatch watch = trace_start(request.trace, "supervisor");

	const bool is_parsed = options_parse(pool, args, OPTIONS_COMMAND, &options, &err) == 0;
	if (is_parsed && (options.help || options.version))
		return options.help ? help_print(pool) : help_print_version();
	const bool has_policy = is_parsed && options_compose(pool, &options, &policy, &err) == 0;
	if (!has_policy)
		policy = guess_policy(pool, &options);
	trace_lap(&watch, "policy");

	const struct strings territory =
		options.report_path ? grants_territory(pool, &policy) : (struct strings){ 0 };
	if (report_open(pool, &report, options.report_path, options.report_fd, &territory,
			&report_err) < 0)
		return supervisor_refuse(pool, &report, has_policy ? &report_err : &err);
	if (!has_policy || choose_call(pool, &options, &request, &err) < 0)
		return supervisor_refuse(pool, &report, &err);
	trace_lap(&watch, "report");

	request.cgroup_dir = options.cgroup;
	request.quiet = options.quiet;
	const int status = supervisor_run(pool, &request);
	trace_print(request.trace);
	return status;
}
