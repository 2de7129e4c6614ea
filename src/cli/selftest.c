/* sbxrun selftest: tries the ways out of a jail, and prints which of them are closed. */
#include "diagnose/selftest.h"

#include <stdio.h>

#include "cli/commands.h"
#include "diagnose/probe.h"

static const char *const result_names[] = {
	[PROBE_HELD] = "held",
	[PROBE_GRANTED] = "granted",
	[PROBE_OPEN] = "open",
	[PROBE_UNTESTED] = "untested",
};

static size_t count(const struct probe_outcomes *outcomes, enum probe_result result)
{
	size_t found = 0;
	VECTOR_EACH(outcome, outcomes)
		found += outcome->result == result;
	return found;
}

#define ROW "%-17s %-9s %-13s %-8s %s\n"

static void print_table(const struct probe_outcomes *outcomes)
{
	printf(ROW, "PROBE", "RESULT", "IN THE JAIL", "CONTROL", "IT TRIES TO");
	VECTOR_EACH(outcome, outcomes)
		printf(ROW, outcome->name, result_names[outcome->result], outcome->in_jail,
		       outcome->control, outcome->tries);
	printf("\n%zu held, %zu granted by the policy, %zu untested, %zu open\n",
	       count(outcomes, PROBE_HELD), count(outcomes, PROBE_GRANTED),
	       count(outcomes, PROBE_UNTESTED), count(outcomes, PROBE_OPEN));
}

static json_t *describe(const struct probe_outcomes *outcomes)
{
	json_t *const probes = json_array();
	VECTOR_EACH(outcome, outcomes)
		json_array_append_new(probes, json_pack("{ss ss ss ss ss}", "name", outcome->name,
							"result", result_names[outcome->result],
							"jail", outcome->in_jail, "control",
							outcome->control, "tries", outcome->tries));
	return json_pack("{si sb so}", "version", 1, "ok", !count(outcomes, PROBE_OPEN), "probes",
			 probes);
}

int selftest_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct policy policy;
	const int status = command_begin(pool, args, OPTIONS_JSON, &options, &policy);
	if (status != COMMAND_GO_ON)
		return status;

	struct probe_outcomes outcomes;
	struct error err;
	if (selftest_run(pool, &(struct request){ .policy = &policy, .cgroup_dir = options.cgroup },
			 &outcomes, &err) < 0)
		return command_refuse(pool, &err);
	if (!options.json)
		print_table(&outcomes);
	const int printed = options.json ? command_print_json(pool, describe(&outcomes))
					 : command_finish_output();
	return printed ? printed : count(&outcomes, PROBE_OPEN) > 0;
}

int selftest_probe_main(struct pool *pool, char *const *args)
{
	return probe_main(pool, args[0]);
}
