/* The table of subcommands, behind main(), --help and the shells' completion. */
#include "cli/commands.h"
#include "diagnose/selftest.h"
#include "plan/git_filters.h"
#include "tools/files.h"

const struct subcommand subcommands[] = {
	{ "explain", explain_main, NULL, "[--json]",
	  "print the policy, each value with its origin" },
	{ "doctor", doctor_main, NULL, "[--json]",
	  "say what this host can enforce, and how to fix it" },
	{ "selftest", selftest_main, NULL, "[--json]",
	  "probe the jail's boundary under the policy" },
	{ "box", box_main, "list show stop rm diff commit apply", "VERB [NAME]",
	  "look after named jails, and review their work" },
	{ "fetch", fetch_main, NULL, "URL", "print one URL that --allow-fetch grants" },
	{ "guard", guard_main, NULL, "[PATH...]", "say which paths lead into the task dir" },
	{ "view", view_main, NULL, "PATH", "show a file or a folder, as the jail sees it" },
	{ "create", create_main, NULL, "PATH", "write stdin to a file" },
	{ "edit", edit_main, NULL, "PATH", "replace the text --old with --new" },
	{ "mcp", mcp_main, NULL, "", "serve an agent's tools on stdio" },
	{ "flow", flow_main, "check run", "VERB -c PROGRAM",
	  "analyse where a program's tainted data goes" },
	{ SELFTEST_PROBE_COMMAND, selftest_probe_main, NULL, NULL, NULL },
	{ FILES_COMMAND, files_main, NULL, NULL, NULL },
	{ GIT_FILTERS_COMMAND, git_filter_main, NULL, NULL, NULL },
	{ 0 },
};
