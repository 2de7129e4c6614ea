/* The table of subcommands, --help, and how every subcommand begins and ends. */
#include "cli/commands.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "box/transfer.h"
#include "diagnose/selftest.h"
#include "plan/git_filters.h"
#include "policy/keys.h"
#include "policy/profile.h"
#include "tools/files.h"
#include "tools/log.h"

#define TOOL (OPTIONS_CALL | OPTIONS_OPERANDS)
#define BOX_OPTIONS (OPTIONS_FORCE | OPTIONS_DELETE | OPTIONS_STAT | OPTIONS_MESSAGE)

static const char box_usage[] =
	"Usage: sbxrun --box NAME [OPTION...] -- PROGRAM [ARG...]\n"
	"       sbxrun box VERB [OPTION...] ...\n"
	"\n"
	"The first call makes the box. sbxrun-box(1) describes these verbs:\n"
	"  list                       print every box\n"
	"  show NAME                  print its spend, denials, questions and unsaved work\n"
	"  stop NAME                  end its processes, and keep the rest\n"
	"  rm NAME                    remove it\n"
	"  diff NAME [-- PATH...]     print the changes that it holds\n"
	"  apply NAME [-- PATH...]    write them to the task dir\n"
	"  commit NAME                put its work on the git branch sbx/NAME\n"
	"  checkpoint NAME LABEL      save its files\n"
	"  restore NAME LABEL         go back to those\n"
	"  fork NAME NEW              make a new box with its files\n"
	"  put NAME HOST_PATH PATH    copy a file or a folder in\n"
	"  get NAME PATH HOST_PATH    copy one out\n"
	"  allow NAME HOST[:PORT]     answer yes to a question of --ask-host\n"
	"  deny NAME HOST[:PORT]      answer no\n";

static const char cache_usage[] =
	"Usage: sbxrun cache list [--json]\n"
	"       sbxrun cache rm [--json] [--dir DIR | --gone | --all]\n"
	"\n"
	"Lists or removes what --cache has kept for task dirs; see sbxrun(1).\n";

static const char image_usage[] =
	"Usage: sbxrun image import [--max-size SIZE] [--quiet] NAME SOURCE\n"
	"       sbxrun image list [--json]\n"
	"       sbxrun image rm NAME...\n"
	"\n"
	"SOURCE is a folder, a tar, - for a tar on stdin, or docker://REFERENCE. Run in\n"
	"the image with --image NAME; see sbxrun-image(1).\n";

const struct subcommand subcommands[] = {
	{ "explain", explain_main, OPTIONS_JSON, "[--json]",
	  "print the policy, each value with its origin", .verbs = NULL },
	{ "learn", learn_main, OPTIONS_CALL | OPTIONS_COMMAND | OPTIONS_LEARN, "-- PROGRAM ...",
	  "run it in the jail, and print a profile for what it missed", .verbs = NULL },
	{ "doctor", doctor_main, OPTIONS_JSON, "[--json]",
	  "say what this host can enforce, and how to fix it", .verbs = NULL },
	{ "selftest", selftest_main, OPTIONS_JSON, "[--json]",
	  "probe the jail's boundary under the policy", .verbs = NULL },
	{ "box", box_main, OPTIONS_UNREAD, "VERB [NAME]",
	  "look after named jails, and review their work",
	  "list show stop rm diff commit apply checkpoint restore fork put get allow deny",
	  box_usage, BOX_OPTIONS | OPTIONS_JSON },
	{ "cache", cache_main, OPTIONS_UNREAD, "VERB", "look after what --cache has kept",
	  "list rm", cache_usage, OPTIONS_CACHES },
	{ "image", image_main, OPTIONS_UNREAD, "VERB [NAME]",
	  "look after the root file systems for --image", "import list rm", image_usage,
	  OPTIONS_IMPORT },
	{ "fetch", fetch_main, TOOL, "URL", "print one URL that --allow-fetch grants",
	  .verbs = NULL },
	{ "guard", guard_main, OPTIONS_OPERANDS, "[PATH...]",
	  "say which paths lead into the task dir", .verbs = NULL },
	{ "view", view_main, TOOL | OPTIONS_LINES, "PATH",
	  "show a file or a folder, as the jail sees it", .verbs = NULL },
	{ "create", create_main, TOOL, "PATH", "write stdin to a file", .verbs = NULL },
	{ "edit", edit_main, TOOL | OPTIONS_EDIT, "PATH", "replace the text --old with --new",
	  .verbs = NULL },
	{ "mcp", mcp_main, 0, "", "serve an agent's tools on stdio", .verbs = NULL },
	{ "flow", flow_main, OPTIONS_UNREAD, "VERB -c PROGRAM",
	  "analyse where a program's tainted data goes", .verbs = "check run" },
	{ SELFTEST_PROBE_COMMAND, selftest_probe_main, .accept = OPTIONS_UNREAD },
	{ LOG_COMMAND, log_main, .accept = OPTIONS_UNREAD },
	{ FILES_COMMAND, files_main, .accept = OPTIONS_UNREAD },
	{ TRANSFER_COMMAND, transfer_main, .accept = OPTIONS_UNREAD },
	{ GIT_FILTERS_COMMAND, git_filter_main, .accept = OPTIONS_UNREAD },
	{ NULL, run_main, .accept = OPTIONS_CALL | OPTIONS_COMMAND },
};

static const char usage[] =
	"Usage: sbxrun [OPTION...] -- PROGRAM [ARG...]\n"
	"       sbxrun [OPTION...] -c SCRIPT [-- ARG...]\n"
	"       sbxrun SUBCOMMAND [OPTION...]\n"
	"\n"
	"Runs a command in a jail with the task dir, the system's programs, limits, and\n"
	"no network. For example:\n"
	"\n"
	"  sbxrun --profile dev --allow-host example.org -- make\n"
	"  sbxrun --profile claude --budget 5 -- claude\n"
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
	"box, cache and image have a --help of their own. See sbxrun(1) and\n"
	"sbxrun-profile(5).\n";

static void print_option(struct pool *pool, const char *flag, const char *argument,
			 const char *help)
{
	printf("  %-26s %s\n", pool_printf(pool, "%s %s", flag, argument ? argument : ""), help);
}

static int print_help(struct pool *pool, struct error *err)
{
	struct policy defaults;
	if (profile_load_defaults(pool, &defaults, err) < 0)
		return -1;

	fputs(usage, stdout);
	for (const struct subcommand *subcommand = subcommands; subcommand->help; subcommand++) {
		print_option(pool, subcommand->name, subcommand->operands, subcommand->help);
		if (subcommand->verbs)
			printf("  %-26s VERB: %s\n", "", subcommand->verbs);
	}
	printf("\nOptions:\n");
	for (const struct option_spec *spec = option_specs; spec->flag; spec++)
		if (!(spec->needs & (BOX_OPTIONS | OPTIONS_CACHES | OPTIONS_IMPORT)))
			print_option(pool, spec->flag, spec->argument, spec->help);
	printf("\nPolicy, with the values of the profile " PROFILE_DEFAULT ":\n");
	for (const struct key *key = key_table; key->name; key++) {
		const struct policy_list values = key_values(pool, key, &defaults);
		const char *argument = key->argument, *help = key->help;
		if (!key->flag)
			argument = pool_printf(pool, "%s=%s", key->name, argument);
		if (values.count == 1)
			help = pool_printf(pool, "%s (%s)", help, values.items[0].text);
		print_option(pool, key->flag ? key->flag : "--set", argument, help);
	}
	printf("\nShipped profiles: %s\n%s", profile_shipped_names(pool, " "), notes);
	return 0;
}

static int print_own_help(struct pool *pool, const struct subcommand *subcommand)
{
	printf("%s\nOptions:\n", subcommand->usage);
	for (const struct option_spec *spec = option_specs; spec->flag; spec++)
		if (spec->needs & subcommand->own_options)
			print_option(pool, spec->flag, spec->argument, spec->help);
	return 0;
}

/* In place of the verb, or just after it, the word can be no option's value. */
static bool asks_for_help(char *const *args)
{
	for (size_t i = 0; i < 2 && args[i]; i++)
		if (text_has_word("--help -h", args[i]))
			return true;
	return false;
}

int command_read(struct pool *pool, char *const *args, unsigned accept, struct options *options,
		 struct error *err)
{
	if (options_parse(pool, args, accept, options, err) < 0)
		return -1;
	if (options->help)
		return print_help(pool, err);
	if (options->version)
		puts("sbxrun " PACKAGE_VERSION);
	return !options->version;
}

/* Any other word, or none, gives the one that runs a command. */
static const struct subcommand *find_subcommand(const char *word)
{
	const struct subcommand *found = subcommands;
	while (found->name && !(word && text_equal(word, found->name)))
		found++;
	return found;
}

int command_run(struct pool *pool, char *const *args)
{
	/* "help" is "--help", and "help box" and "box help" are "box --help". */
	char *help[] = { NULL, (char *)"--help", NULL };
	if (args[0] && text_equal(args[0], "help")) {
		help[0] = args[1];
		args = find_subcommand(args[1])->usage ? help : help + 1;
	} else if (find_subcommand(args[0])->verbs && args[1] && text_equal(args[1], "help")) {
		help[0] = args[0];
		args = help;
	}
	const struct subcommand *const chosen = find_subcommand(args[0]);

	struct options options;
	struct error err;
	char *const *const rest = chosen->name ? args + 1 : args;
	int status = chosen->usage && asks_for_help(rest)
			     ? print_own_help(pool, chosen)
			     : command_read(pool, rest, chosen->accept, &options, &err);
	if (status > 0)
		status = chosen->run(pool, &options, &err);
	if (status < 0 && (chosen->accept & OPTIONS_CALL))
		return run_request(pool, &options, (struct request){ 0 }, &err);
	if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		status = error_set(&err, errno, "cannot write to stdout");
	return status < 0 ? command_refuse(pool, &err) : status;
}

int command_refuse(struct pool *pool, const struct error *err)
{
	fprintf(stderr, "sbxrun: %s\n", text_escape(pool, err->text));
	return EXIT_REFUSED;
}

int command_print_json(json_t *value, struct error *err)
{
	if (!value)
		return error_set(err, 0, "out of memory");
	json_dumpf(value, stdout, JSON_INDENT(2) | REPORT_NUMBERS);
	json_decref(value);
	putchar('\n');
	return 0;
}
