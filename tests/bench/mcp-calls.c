/*
 * mcp-calls COUNT SERVER...
 *
 * Calls the server's bash tool with `true` twice, and runs `bash -c true` twice, in turn. A box
 * gets ready for the next call after each, so the second call waits for that, and the first bash
 * runs beside it and is not counted. Prints the medians of the first call, the second call and the
 * second bash in microseconds, then the server's resident kB after a tenth of the rounds and after
 * all.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../harness/launch.h"
#include "base/clock.h"

static long resident_kb(pid_t pid)
{
	char text[128] = "";
	(void)snprintf(text, sizeof(text), "/proc/%d/statm", pid);
	const int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (read(fd, text, sizeof(text) - 1) <= 0)
		err(1, "cannot measure the server");
	close(fd);
	return strtol(strchr(text, ' '), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static uint64_t time_call(int fd)
{
	static const char call[] =
		"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":"
		"{\"name\":\"bash\",\"arguments\":{\"command\":\"true\"}}}\n";
	char reply[1024] = "";
	const uint64_t start_us = clock_now_us();
	if (write(fd, call, strlen(call)) < 0 || read(fd, reply, sizeof(reply) - 1) <= 0 ||
	    !strstr(reply, "\"exit_code\":0,"))
		errx(1, "a call failed: %s", reply);
	return clock_now_us() - start_us;
}

static uint64_t time_bash(void)
{
	const uint64_t start_us = clock_now_us();
	if (launch_wait(launch_start((char *[]){ (char[]){ "/bin/bash" }, (char[]){ "--norc" },
						 (char[]){ "-c" }, (char[]){ "true" }, NULL },
				     -1)) != 0)
		errx(1, "bash failed");
	return clock_now_us() - start_us;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: mcp-calls COUNT SERVER...");
	const size_t count = launch_parse_count(argv[1]);
	uint64_t *const samples_us = calloc(3 * count, sizeof(*samples_us));
	if (!samples_us)
		err(2, "cannot hold the samples");
	int fd;
	const pid_t server = launch_connected(argv + 2, &fd);

	long early_kb = 0;
	for (size_t i = 0; i < count; i++) {
		samples_us[i] = time_call(fd);
		samples_us[count + i] = time_call(fd);
		time_bash();
		samples_us[2 * count + i] = time_bash();
		early_kb = i == count / 10 ? resident_kb(server) : early_kb;
	}
	for (size_t i = 0; i < 3; i++)
		printf("%" PRIu64 " ", launch_median(samples_us + i * count, count));
	printf("%ld %ld\n", early_kb, resident_kb(server));
	free(samples_us);
	close(fd);
	return launch_wait(server);
}
