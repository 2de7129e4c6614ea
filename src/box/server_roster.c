#include "box/server_roster.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"

enum {
	/* A monitor that is stopped again and again gets no time to enforce anything. */
	MOST_STOPS = 100
};

void roster_add(struct roster *roster, pid_t pid, int channel_fd)
{
	/* A monitor can outlive its call by days, and init has only so many descriptors. */
	VECTOR_EACH(entry, &roster->entries)
		if (entry->channel_fd >= 0 &&
		    poll(&(struct pollfd){ .fd = entry->channel_fd }, 1, 0) > 0)
			fd_close(&entry->channel_fd);
	VECTOR_PUSH(&roster->pool, &roster->entries, (struct roster_entry){ pid, channel_fd, 0 });
}

static struct roster_entry *find(const struct roster *roster, pid_t pid)
{
	VECTOR_EACH(entry, &roster->entries)
		if (entry->pid == pid)
			return entry;
	return NULL;
}

static void note_status(struct roster *roster, pid_t pid, int status)
{
	struct roster_entry *const entry = find(roster, pid);
	if (WIFSTOPPED(status)) {
		kill(pid, entry && ++entry->stops <= MOST_STOPS ? SIGCONT : SIGKILL);
	} else if (entry) {
		/* A monitor ends with 0 only once it has no child left. */
		roster->has_strays |= status != 0;
		entry->pid = 0;
	} else {
		roster->strays_reaped++;
	}
}

static bool is_child(pid_t pid)
{
	siginfo_t unused;
	return waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* The children of a killed stray become strays in their turn, so this takes several rounds. */
static int kill_strays(struct roster *roster, struct error *err)
{
	AUTO_CLOSEDIR DIR *proc = file_open_dir(AT_FDCWD, "/proc");
	roster->has_strays = false;
	for (const struct dirent *item; proc && (item = file_next_entry(proc));) {
		const pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
		if (pid > 1 && !find(roster, pid) && is_child(pid)) {
			kill(pid, SIGKILL);
			roster->has_strays = true;
		}
	}
	return errno ? error_set(err, errno, "cannot list the processes of a killed monitor") : 0;
}

static void forget_ended(struct roster *roster)
{
	size_t kept = 0;
	VECTOR_EACH(entry, &roster->entries) {
		if (entry->pid)
			roster->entries.items[kept++] = *entry;
		else
			fd_close(&entry->channel_fd);
	}
	roster->entries.count = kept;
	roster->strays_reaped = 0;
}

int roster_reap(struct roster *roster, struct error *err)
{
	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
		note_status(roster, pid, status);
		if (roster->strays_reaped > roster->most_tasks)
			return error_set(err, 0,
					 "a killed monitor's processes fork faster than they die");
	}
	if (pid < 0)
		roster->has_strays = false;
	else if (roster->has_strays && kill_strays(roster, err) < 0)
		return -1;
	if (!roster->has_strays)
		forget_ended(roster);
	return pid >= 0;
}
