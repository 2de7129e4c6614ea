#include <fcntl.h>

#include "base/text.h"
#include "cli/commands.h"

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
	/* Never freed: after a fork, freeing it would make the kernel copy each of its pages. */
	static struct pool pool;
	if (fill_closed_stdio() < 0)
		return command_refuse(
			&pool,
			&(struct error){ .text = "stdio: cannot examine descriptors 0 to 2" });
	/* A copy, because a jail's init overwrites the command line that it inherits. */
	char **const args = pool_alloc(&pool, ((size_t)argc + 2) * sizeof(*args));
	for (int i = 1; i < argc; i++)
		args[i] = pool_strdup(&pool, argv[i]);
	for (const struct subcommand *subcommand = subcommands; args[1] && subcommand->name;
	     subcommand++)
		if (text_equal(args[1], subcommand->name))
			return subcommand->run(&pool, args + 2);
	return run_main(&pool, args + 1);
}
