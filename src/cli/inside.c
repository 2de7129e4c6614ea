/* sbxrun inside a jail: a shorter time or output is applied, and any other change is refused. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "jail/inside.h"
#include "policy/ratchet.h"
#include "supervisor/nested.h"

static int refuse_change(const char *what, struct error *err)
{
	return error_set(err, 0,
			 "cannot change %s inside a jail, where only a shorter --time or "
			 "--max-output can be applied; set it on the sbxrun that starts the jail",
			 what);
}

static int compose_in_jail(struct pool *pool, const struct options *options,
			   const struct policy *jail, struct policy *policy, struct error *err)
{
	if (options->box || options->cgroup)
		return refuse_change(options->box ? "the box" : "the cgroup", err);
	if (options_compose_over(pool, options, jail, policy, err) < 0)
		return -1;

	const struct strings changed = policy_differences(pool, policy, jail);
	const char *refused = NULL;
	VECTOR_EACH(name, &changed)
		if (!text_has_word("limits.time limits.output", *name))
			refused = refused ? pool_printf(pool, "%s, %s", refused, *name) : *name;
	if (refused)
		return refuse_change(refused, err);
	return policy_within(pool, policy, jail, err) < 0 ? error_prefix(err, "inside a jail") : 0;
}

int options_compose_here(struct pool *pool, const struct options *options, struct policy *policy,
			 struct error *err)
{
	struct policy jail;
	if (!inside_is_jail())
		return options_compose(pool, options, policy, err);
	return inside_read_policy(pool, &jail, err) < 0
		       ? -1
		       : compose_in_jail(pool, options, &jail, policy, err);
}

static int choose_call(struct pool *pool, const struct options *options, struct request *request,
		       struct error *err)
{
	struct strings words = { 0 };
	if (options->script)
		VECTOR_PUSH(pool, &words, options->script);
	for (char *const *word = options->words; *word; word++)
		VECTOR_PUSH(pool, &words, *word);
	if (!words.count)
		return error_set(err, 0,
				 "no command; this is a jail already, so give one as -- PROGRAM "
				 "[ARG...] or -c SCRIPT");
	VECTOR_PUSH(pool, &words, NULL);
	request->words = words.items;
	request->style = options->script     ? CALL_SCRIPT
			 : options->no_shell ? CALL_NO_SHELL
					     : CALL_PROGRAM;
	return 0;
}

int inside_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct policy jail, policy;
	struct report report;
	struct error err, report_err;
	struct request request = { .policy = &policy, .report = &report };

	const bool is_parsed = options_parse(pool, args, OPTIONS_COMMAND, &options, &err) == 0;
	if (is_parsed && (options.help || options.version))
		return options.help ? help_print(pool) : help_print_version();
	const bool is_accepted = is_parsed && inside_read_policy(pool, &jail, &err) == 0 &&
				 compose_in_jail(pool, &options, &jail, &policy, &err) == 0 &&
				 choose_call(pool, &options, &request, &err) == 0;

	/* This process has no rights that the command lacks, so no path is a trap for it. */
	if (report_open(pool, &report, options.report_path, options.report_fd,
			&(struct strings){ 0 }, &report_err) < 0)
		return supervisor_refuse(pool, &report, is_accepted ? &report_err : &err);
	if (!is_accepted)
		return supervisor_refuse(pool, &report, &err);
	if (options.dir && chdir(options.dir) < 0) {
		error_format(&err, errno, "cannot enter %s", options.dir);
		return supervisor_refuse(pool, &report, &err);
	}
	request.quiet = options.quiet;
	return nested_run(pool, &request, &jail);
}
