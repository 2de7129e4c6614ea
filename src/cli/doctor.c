/* sbxrun doctor: what this host can enforce, and the fix for what it cannot. */
#include "diagnose/doctor.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"

static const char *const health_names[] = {
	[HEALTH_OK] = "ok",
	[HEALTH_WEAKER] = "weaker",
	[HEALTH_BROKEN] = "broken",
};

static void print_text(struct pool *pool, const struct findings *findings)
{
	VECTOR_EACH(finding, findings) {
		printf("%-17s %-7s %s\n", finding->name, health_names[finding->health],
		       text_escape(pool, finding->detail));
		if (finding->fix)
			printf("%-17s %-7s %s\n", "", "fix:", text_escape(pool, finding->fix));
	}
}

static json_t *describe(struct pool *pool, const struct findings *findings, enum health worst)
{
	json_t *const checks = json_array();
	VECTOR_EACH(finding, findings)
		json_array_append_new(
			checks, json_pack("{ss ss ss ss?}", "name", finding->name, "status",
					  health_names[finding->health], "detail",
					  text_escape(pool, finding->detail), "fix",
					  finding->fix ? text_escape(pool, finding->fix) : NULL));
	return json_pack("{si ss so}", "version", 1, "status", health_names[worst], "checks",
			 checks);
}

int doctor_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct policy policy;
	const int status = command_begin(pool, args, OPTIONS_JSON, &options, &policy);
	if (status != COMMAND_GO_ON)
		return status;

	/* Temp mode needs the same overlay as review mode, and leaves no box behind. */
	if (policy.fs.task.value == TASK_REVIEW)
		policy.fs.task.value = TASK_TEMP;
	const struct findings findings = doctor_examine(
		pool, &(struct request){ .policy = &policy, .cgroup_dir = options.cgroup });
	enum health worst = HEALTH_OK;
	VECTOR_EACH(finding, &findings)
		worst = finding->health > worst ? finding->health : worst;
	if (!options.json)
		print_text(pool, &findings);
	const int printed = options.json
				    ? command_print_json(pool, describe(pool, &findings, worst))
				    : command_finish_output();
	return printed ? printed : worst == HEALTH_BROKEN;
}
