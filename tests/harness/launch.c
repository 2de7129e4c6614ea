#include "launch.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

size_t launch_parse_count(const char *text)
{
	char *end;
	const unsigned long count = strtoul(text, &end, 10);
	if (*end || count < 1 || count > 1000000)
		errx(2, "\"%s\" is not a number from 1 to 1000000", text);
	return count;
}

pid_t launch_start(char *const argv[], int output_fd)
{
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	if (output_fd < 0)
		posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	else
		posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
	errno = posix_spawn(&pid, argv[0], &actions, NULL, argv, environ);
	if (errno)
		err(2, "cannot start %s", argv[0]);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

pid_t launch_connected(char *const argv[], int *fd)
{
	int ends[2];
	const pid_t pid =
		socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
	if (pid == 0 && dup2(ends[1], STDIN_FILENO) >= 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
		execv(argv[0], argv);
	if (pid <= 0)
		err(2, "cannot start %s", argv[0]);
	close(ends[1]);
	*fd = ends[0];
	return pid;
}

int launch_wait(pid_t pid)
{
	int status;
	if (waitpid(pid, &status, 0) < 0)
		err(2, "cannot wait for a child");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int compare_samples(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

uint64_t launch_median(uint64_t *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), compare_samples);
	return samples[count / 2];
}

uint64_t launch_random(uint64_t *state, uint64_t bound)
{
	/* A linear congruential generator, whose low bits are poor and are dropped. */
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return (*state >> 24) % bound;
}

void launch_shuffle(uint64_t *state, size_t *order, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const size_t other = launch_random(state, i + 1);
		order[i] = other < i ? order[other] : i;
		order[other] = i;
	}
}
