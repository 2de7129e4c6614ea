/* sbxrun box: looking after named jails. */
#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/unsaved.h"
#include "cli/box_verbs.h"
#include "cli/commands.h"

#define VERBS "list, show, stop, rm, diff, commit or apply"

static int finish(struct box *box, const struct options *options, json_t *details)
{
	json_t *const result = json_pack("{si ss}", "version", 1, "name", box->name);
	json_object_update_new(result, details);
	if (options->json)
		return command_print_json(box->pool, result);
	json_decref(result);
	return command_finish_output();
}

/* Each returns the exit status, or -1. */
static int stop(struct box *box, const struct options *options, struct error *err)
{
	const bool was_running = box_is_running(box);
	return box_stop(box, err) < 0
		       ? -1
		       : finish(box, options, json_pack("{sb}", "stopped", was_running));
}

static int remove_box(struct box *box, const struct options *options, struct error *err)
{
	return unsaved_remove_box(box, options->force, err) < 0
		       ? -1
		       : finish(box, options, json_pack("{sb}", "removed", true));
}

static int commit(struct box *box, const struct options *options, struct error *err)
{
	if (audit_write(&box->audit, "commit", pool_printf(box->pool, "sbx/%s", box->name), true,
			NULL, err) < 0)
		return -1;
	return unsaved_commit(box, options->message, err) < 0 ? -1 : command_finish_output();
}

static int apply(struct box *box, const struct options *options, struct error *err)
{
	uint64_t count;
	if (box_apply(box, options, &count, err) < 0)
		return -1;
	if (!options->json)
		printf("applied %" PRIu64 " change%s to %s\n", count, count == 1 ? "" : "s",
		       text_escape(box->pool, box->policy.task_dir));
	return finish(box, options, json_pack("{sI}", "applied", (json_int_t)count));
}

static const struct verb {
	const char *name;
	int (*run)(struct box *box, const struct options *options, struct error *err);
	unsigned accept;
	bool takes_paths;
} verbs[] = {
	{ "list", NULL, OPTIONS_JSON, false },
	{ "show", box_show_one, OPTIONS_JSON, false },
	{ "stop", stop, OPTIONS_JSON, false },
	{ "rm", remove_box, OPTIONS_JSON | OPTIONS_FORCE, false },
	{ "diff", box_diff, OPTIONS_STAT, true },
	{ "commit", commit, OPTIONS_MESSAGE, false },
	{ "apply", apply, OPTIONS_JSON | OPTIONS_FORCE, true },
};

static int run_verb(struct pool *pool, const struct verb *verb, const struct options *options,
		    struct error *err)
{
	if (verb->takes_paths ? !options->operands.count
			      : options->operands.count != (verb->run != NULL))
		return error_set(err, 0, "write sbxrun box %s%s%s", verb->name,
				 verb->run ? " NAME" : ", with no name",
				 verb->takes_paths ? " [-- PATH...]" : "");
	if (!verb->run)
		return box_show_all(pool, options->json, err);

	AUTO_BOX struct box box = BOX_NONE;
	const char *const name = options->operands.items[0];
	/* These two must work on a damaged box, and on one whose jail keeps the box locked. */
	const bool is_urgent = verb->run == stop || (verb->run == remove_box && options->force);
	if (is_urgent) {
		box_peek(pool, name, &box, err);
		if (box.dir_fd < 0 || (verb->run != stop && box_stop(&box, err) < 0))
			return -1;
		if (verb->run == stop)
			return stop(&box, options, err);
		box_close(&box);
	}
	if (box_open(pool, name, &box, err) <= 0 && !(is_urgent && box.dir_fd >= 0))
		return -1;
	box.cgroup_dir = options->cgroup;
	const int status = verb->run(&box, options, err);
	struct error ignored;
	if (status < 0)
		audit_write(&box.audit, "refusal", verb->name, false, err->text, &ignored);
	return status;
}

int box_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct error err;
	for (size_t i = 0; args[0] && i < ARRAY_SIZE(verbs); i++) {
		if (!text_equal(args[0], verbs[i].name))
			continue;
		int status = command_begin(pool, args + 1,
					   verbs[i].accept | OPTIONS_OPERANDS | OPTIONS_NO_POLICY,
					   &options, NULL);
		if (status == COMMAND_GO_ON)
			status = run_verb(pool, &verbs[i], &options, &err);
		return status < 0 ? command_refuse(pool, &err) : status;
	}
	if (args[0] && text_has_word("--help -h", args[0]))
		return help_print(pool);
	error_format(&err, 0, "sbxrun box needs one of " VERBS);
	return command_refuse(pool, &err);
}
