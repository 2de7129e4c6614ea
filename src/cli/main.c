#include <fcntl.h>

#include "cli/commands.h"

int main(int argc, char **argv)
{
	/* Never freed: after a fork, freeing it would make the kernel copy each of its pages. */
	static struct pool pool;
	static const struct error no_stdio = { .text = "stdio: cannot examine descriptors 0 to 2" };
	/* Otherwise the first files opened would be taken for stdin, stdout and stderr. */
	for (int fd = 0; fd < 3; fd++)
		/* NOLINTNEXTLINE(android-cloexec-open): the command inherits these. */
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return command_refuse(&pool, &no_stdio);
	/* A copy, because a jail's init overwrites the command line that it inherits. */
	char **const args = pool_alloc(&pool, ((size_t)argc + 2) * sizeof(*args));
	for (int i = 1; i < argc; i++)
		args[i] = pool_strdup(&pool, argv[i]);
	return command_run(&pool, args + 1);
}
