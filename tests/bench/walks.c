/*
 * walks LIVES JAIL...
 *
 * What a walk over files costs once its process runs. The current folder holds the folders 0 to
 * 999. Four walkers take turns on one core, each time over ten of the folders, which is too short
 * for the machine's speed to drift. Prints the median of each one's time as a share of the first's:
 * for a twin of it, for one under a filter that allows every call, and for one in the JAIL. The
 * walkers are started LIVES times over, since a process's layout in memory counts too.
 */
#include <err.h>
#include <fts.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../harness/launch.h"
#include "base/clock.h"

enum {
	WALKERS = 4,
	TURNS = 200,
	FOLDERS = 1000,
	FOLDERS_A_TURN = 10,
	MILLION = 1000000,
};

static void allow_every_call(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow }) < 0)
		err(1, "cannot load the filter");
}

/* As find does, with a stat of each file. */
static void walk(uint64_t folder)
{
	char name[24];
	(void)snprintf(name, sizeof(name), "%u", (unsigned)folder);
	FTS *const tree = fts_open((char *[]){ name, NULL }, FTS_PHYSICAL, NULL);
	if (!tree)
		err(1, "cannot walk %s", name);
	for (const FTSENT *entry; (entry = fts_read(tree));)
		if (entry->fts_errno)
			errx(1, "cannot walk %s: %s", entry->fts_path, strerror(entry->fts_errno));
	fts_close(tree);
}

/* Reads the first folder of each turn, and writes the turn's microseconds. */
static int be_walker(void)
{
	for (uint64_t first; read(STDIN_FILENO, &first, sizeof(first)) == sizeof(first);) {
		const uint64_t start_us = clock_now_us();
		for (uint64_t i = 0; i < FOLDERS_A_TURN; i++)
			walk((first + i) % FOLDERS);
		const uint64_t time_us = clock_now_us() - start_us;
		if (write(STDOUT_FILENO, &time_us, sizeof(time_us)) != sizeof(time_us))
			err(1, "cannot answer");
	}
	return 0;
}

static void take_turns(const int *fds, uint64_t *seed, uint64_t *times_us)
{
	size_t order[WALKERS];
	launch_shuffle(seed, order, WALKERS);
	for (size_t i = 0; i < WALKERS; i++) {
		const uint64_t first = launch_random(seed, FOLDERS);
		if (write(fds[order[i]], &first, sizeof(first)) != sizeof(first) ||
		    read(fds[order[i]], &times_us[order[i]], sizeof(*times_us)) !=
			    sizeof(*times_us))
			errx(1, "walker %zu does not answer", order[i]);
	}
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--filtered") == 0)
		allow_every_call();
	else if (argc == 2)
		errx(2, "usage: walks LIVES JAIL...");
	if (argc < 3)
		return be_walker();

	const size_t count = launch_parse_count(argv[1]) * TURNS;
	uint64_t *const shares = calloc(WALKERS * count, sizeof(*shares)), seed = 1;
	cpu_set_t here;
	CPU_ZERO(&here);
	CPU_SET((size_t)sched_getcpu(), &here);
	if (!shares || sched_setaffinity(0, sizeof(here), &here) < 0)
		err(2, "cannot prepare");

	/* The jail's words move down by one, to make room for this program after them. */
	memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof(*argv));
	argv[argc - 1] = argv[0];
	char *const bare[] = { argv[0], NULL };
	char *const filtered[] = { argv[0], (char[]){ "--filtered" }, NULL };
	char *const *const commands[WALKERS] = { bare, bare, filtered, argv + 1 };
	for (size_t done = 0; done < count;) {
		int fds[WALKERS];
		pid_t pids[WALKERS];
		for (size_t i = 0; i < WALKERS; i++)
			pids[i] = launch_connected(commands[i], &fds[i]);
		for (size_t turn = 0; turn < TURNS; turn++, done++) {
			uint64_t times_us[WALKERS] = { 0 };
			take_turns(fds, &seed, times_us);
			for (size_t i = 0; i < WALKERS; i++)
				shares[i * count + done] = times_us[i] * MILLION / times_us[0];
		}
		for (size_t i = 0; i < WALKERS; i++)
			if (close(fds[i]) < 0 || launch_wait(pids[i]) != 0)
				errx(1, "walker %zu failed", i);
	}
	for (size_t i = 1; i < WALKERS; i++)
		printf("%f\n", (double)launch_median(shares + i * count, count) / MILLION);
	free(shares);
	return 0;
}
