#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/commands.h"
#include "diagnose/selftest.h"
#include "tools/files.h"

static const struct subcommand {
	const char *name;
	int (*run)(struct pool *pool, char *const *args);
} subcommands[] = {
	{ "explain", explain_main },
	{ "box", box_main },
	{ "fetch", fetch_main },
	{ "doctor", doctor_main },
	{ "selftest", selftest_main },
	{ "guard", guard_main },
	{ "view", view_main },
	{ "create", create_main },
	{ "edit", edit_main },
	{ "mcp", mcp_main },
	{ "flow", flow_main },
	/* What sbxrun starts in a jail. */
	{ SELFTEST_PROBE_COMMAND, selftest_probe_main },
	{ FILES_COMMAND, files_main },
};

/* Otherwise the first files opened would be taken for stdin, stdout and stderr. */
static int fill_closed_stdio(void)
{
	for (int fd = 0; fd < 3; fd++)
		/* NOLINTNEXTLINE(android-cloexec-open): the command inherits these. */
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return -1;
	return 0;
}

int main(int argc, char **argv)
{
	/* Never freed: after a fork that would only copy each of its pages once more. */
	static struct pool pool;
	if (fill_closed_stdio() < 0)
		return command_refuse(
			&pool,
			&(struct error){ .text = "stdio: cannot examine descriptors 0 to 2" });
	/* A jail's init overwrites the command line that it inherits, and goes on using the policy.
	 */
	char **const args = pool_alloc(&pool, ((size_t)argc + 2) * sizeof(*args));
	for (int i = 1; i < argc; i++)
		args[i] = pool_strdup(&pool, argv[i]);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(subcommands); i++)
		if (text_equal(args[1], subcommands[i].name))
			return subcommands[i].run(&pool, args + 2);
	return run_main(&pool, args + 1);
}
