/* sbxrun learn: runs a command in its jail, and prints a profile for what it missed. */
#include "learn/learn.h"

#include "cli/commands.h"
#include "plan/inside.h"

int learn_main(struct pool *pool, struct options *options, struct error *err)
{
	if (options->box)
		return error_set(
			err, 0,
			"learn needs a jail of its own; remove --box, and make the box with "
			"the profile that it prints");
	if (inside_is_jail())
		return error_set(err, 0,
				 "learn cannot see the host from inside a jail; run it outside");

	struct learner *const learner =
		learn_new(pool, options->no_shell ? options->words[0] : NULL);
	const struct observer observer = { learner, learn_admit, learn_attach };
	if (options->script)
		learn_add_word(learner, options->script);
	for (char *const *word = options->words; *word; word++)
		learn_add_word(learner, *word);
	const int status = run_observed(pool, options, &observer, err);
	return learn_finish(learner, options->quiet) ? 0 : status;
}
