/* --help and --version. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "policy/keys.h"
#include "policy/profile.h"
#include "policy/source.h"

static const char usage[] =
	"Usage: sbxrun [OPTION...] -- PROGRAM [ARG...]\n"
	"       sbxrun [OPTION...] -c SCRIPT [-- ARG...]\n"
	"       sbxrun SUBCOMMAND [OPTION...]\n"
	"\n"
	"Runs a command in a jail with the task dir, the system's programs, limits, and\n"
	"no network.\n"
	"\n"
	"Subcommands:\n";

static const char notes[] =
	"\n"
	"A SIZE is like 64M or 1.5G, a TIME like 500ms, 30s or 10m; no limit is spelled\n"
	"\"unlimited\". A granted, hidden or protected PATH starts at the task dir or at ~,\n"
	"and a leading ? means \"if it exists\". Repeat a flag to add to its list.\n"
	"\n"
	"Exit status: the command's own, or 128+N for signal N; 124 a limit stopped it;\n"
	"125 sbxrun refused or failed; 126 not executable; 127 not found.\n"
	"\n"
	"See sbxrun(1) and sbxrun-profile(5).\n";

static void print_option(struct pool *pool, const char *flag, const char *argument,
			 const char *help)
{
	printf("  %-26s %s\n", pool_printf(pool, "%s %s", flag, argument ? argument : ""), help);
}

static void print_key(struct pool *pool, const struct key *key, const struct policy *defaults)
{
	const struct policy_list values = key_values(pool, key, defaults);
	const char *const help =
		values.count == 1 ? pool_printf(pool, "%s (%s)", key->help, values.items[0].text)
				  : key->help;
	if (key->flag)
		print_option(pool, key->flag, key->argument, help);
	else
		print_option(pool, "--set", pool_printf(pool, "%s=%s", key->name, key->argument),
			     help);
}

int help_print(struct pool *pool)
{
	struct policy defaults;
	struct error err;
	if (profile_load_defaults(pool, &defaults, &err) < 0)
		return command_refuse(pool, &err);

	fputs(usage, stdout);
	for (const struct subcommand *subcommand = subcommands; subcommand->help; subcommand++) {
		print_option(pool, subcommand->name, subcommand->operands, subcommand->help);
		if (subcommand->verbs)
			print_option(pool, "", "",
				     pool_printf(pool, "VERB: %s", subcommand->verbs));
	}
	printf("\nOptions:\n");
	for (const struct option_spec *spec = option_specs; spec->flag; spec++)
		print_option(pool, spec->flag, spec->argument, spec->help);
	printf("\nPolicy, with the values of the profile " PROFILE_DEFAULT ":\n");
	for (const struct key *key = key_table; key->name; key++)
		print_key(pool, key, &defaults);
	printf("\nShipped profiles: %s\n%s", source_shipped_names(pool, " "), notes);
	return command_finish_output();
}

int help_print_version(void)
{
	puts("sbxrun " PACKAGE_VERSION);
	return command_finish_output();
}
