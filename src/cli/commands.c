/* How every subcommand begins and ends. */
#include "cli/commands.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "box/box.h"
#include "plan/inside.h"
#include "policy/ratchet.h"

int command_preview(struct pool *pool, const struct options *options, struct policy *policy,
		    struct error *err)
{
	struct policy jail;
	if (inside_is_jail())
		return inside_read_policy(pool, &jail, err) < 0
			       ? -1
			       : options_compose_in_jail(pool, options, &jail, policy, err);
	AUTO_BOX struct box box = BOX_NONE;
	const int found = options->box ? box_peek(pool, options->box, &box, err) : 0;
	if (found <= 0)
		return found < 0 ? -1 : options_compose(pool, options, policy, err);
	if (options_compose_in_box(pool, options, &box.policy, policy, err) < 0)
		return -1;
	policy->box_dir = NULL;
	return policy_within(pool, policy, &box.policy, err) < 0
		       ? error_prefix(err, "box %s", box.name)
		       : 0;
}

int command_begin(struct pool *pool, char *const *args, unsigned accept, struct options *options,
		  struct policy *policy)
{
	struct error err;
	if (options_parse(pool, args, accept, options, &err) < 0)
		return command_refuse(pool, &err);
	if (options->help || options->version)
		return options->help ? help_print(pool) : help_print_version();
	if (policy && command_preview(pool, options, policy, &err) < 0)
		return command_refuse(pool, &err);
	return COMMAND_GO_ON;
}

int command_refuse(struct pool *pool, const struct error *err)
{
	fprintf(stderr, "sbxrun: %s\n", text_escape(pool, err->text));
	return EXIT_REFUSED;
}

int command_finish_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	error_format(&err, errno, "cannot write to stdout");
	return command_refuse(&pool, &err);
}

int command_print_json(struct pool *pool, json_t *value)
{
	if (!value)
		return command_refuse(pool, &(struct error){ .text = "out of memory" });
	json_dumpf(value, stdout, JSON_INDENT(2) | REPORT_NUMBERS);
	json_decref(value);
	putchar('\n');
	return command_finish_output();
}
