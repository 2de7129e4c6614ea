/*
 * measure [--each] ROUNDS COUNT WIDTH COMMAND [::: COMMAND]...
 *
 * Times a batch of each command, once a round, and prints each one's median in microseconds. A
 * batch is COUNT runs, WIDTH at a time. The order is shuffled every round, because a jail's
 * namespaces are torn down while the next command runs. Any run that fails ends the measurement.
 * With --each it prints a line for each round instead, with the time of each command.
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../harness/launch.h"
#include "base/clock.h"

enum {
	MAX_COMMANDS = 16
};

struct command {
	char **argv;
	uint64_t *samples_us;
};

struct plan {
	size_t rounds, count, width;
	struct command commands[MAX_COMMANDS];
	size_t command_count;
};

static void plan_add_commands(struct plan *plan, char **words)
{
	while (*words) {
		if (plan->command_count == MAX_COMMANDS || strcmp(*words, ":::") == 0)
			errx(2, "an empty command, or more than %d", MAX_COMMANDS);
		struct command *command = &plan->commands[plan->command_count++];
		*command = (struct command){ words, calloc(plan->rounds, sizeof(uint64_t)) };
		if (!command->samples_us)
			err(2, "cannot hold the samples");
		while (*words && strcmp(*words, ":::") != 0)
			words++;
		if (*words)
			*words++ = NULL;
	}
}

static uint64_t time_batch(const struct plan *plan, char *const argv[])
{
	const uint64_t start_us = clock_now_us();
	size_t started = 0, failed = 0;
	int last_failure = 0;

	for (size_t ended = 0; ended < plan->count; ended++) {
		for (; started < plan->count && started - ended < plan->width; started++)
			launch_start(argv, -1);
		const int status = launch_wait(-1);
		if (status != 0) {
			failed++;
			last_failure = status;
		}
	}
	if (failed)
		errx(1, "%zu of %zu runs of %s failed, the last with status %d", failed,
		     plan->count, argv[0], last_failure);
	return clock_now_us() - start_us;
}

static void run_round(const struct plan *plan, size_t round, uint64_t *seed)
{
	size_t order[MAX_COMMANDS] = { 0 };
	launch_shuffle(seed, order, plan->command_count);
	for (size_t i = 0; i < plan->command_count; i++) {
		const struct command *command = &plan->commands[order[i]];
		if (!command->argv || !command->samples_us)
			errx(2, "there is no command %zu", order[i]);
		command->samples_us[round] = time_batch(plan, command->argv);
	}
}

static void print_rounds(const struct plan *plan)
{
	for (size_t round = 0; round < plan->rounds; round++)
		for (size_t i = 0; i < plan->command_count; i++)
			printf("%" PRIu64 "%c", plan->commands[i].samples_us[round],
			       i + 1 < plan->command_count ? ' ' : '\n');
}

int main(int argc, char **argv)
{
	const bool shows_each = argc > 1 && strcmp(argv[1], "--each") == 0;
	argc -= shows_each;
	argv += shows_each;
	if (argc < 5)
		errx(2, "usage: measure [--each] ROUNDS COUNT WIDTH COMMAND [::: COMMAND]...");
	struct plan plan = { .rounds = launch_parse_count(argv[1]),
			     .count = launch_parse_count(argv[2]),
			     .width = launch_parse_count(argv[3]) };
	uint64_t seed = 1;

	plan_add_commands(&plan, argv + 4);
	for (size_t round = 0; round < plan.rounds; round++)
		run_round(&plan, round, &seed);
	if (shows_each)
		print_rounds(&plan);
	for (size_t i = 0; i < plan.command_count; i++) {
		if (!shows_each)
			printf("%" PRIu64 "\n",
			       launch_median(plan.commands[i].samples_us, plan.rounds));
		free(plan.commands[i].samples_us);
	}
	return 0;
}
