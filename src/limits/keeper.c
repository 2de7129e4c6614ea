/*
 * sbxrun-scope SUPERVISOR UNIT PID: asks systemd to put this process and PID in a new delegated
 * scope, and holds the scope open for as long as the supervisor lives. It prints one string, with
 * its NUL: why that failed, or nothing. It is a program of its own, since a static one cannot load
 * libsystemd.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

#define LOAD(library, name) ((__typeof__(&(name)))dlsym(library, #name))

/* cron and su leave the variable out, though the user's manager may be running. */
static void assume_runtime_dir(void)
{
	char dir[32];
	snprintf(dir, sizeof(dir), "/run/user/%u", geteuid());
	setenv("XDG_RUNTIME_DIR", dir, 0);
}

/* Of the user's manager, or the system's for root. It can block for as long as the bus does. */
static int request_scope(const char *unit, pid_t other, struct error *err)
{
	void *const library = dlopen("libsystemd.so.0", RTLD_LAZY);
	if (!library)
		return error_set(err, 0, "cannot load libsystemd.so.0");
	const bool is_root = geteuid() == 0;
	__typeof__(&sd_bus_open_user) const open_bus =
		is_root ? LOAD(library, sd_bus_open_system) : LOAD(library, sd_bus_open_user);
	__typeof__(&sd_bus_call_method) const call = LOAD(library, sd_bus_call_method);
	if (!open_bus || !call)
		return error_set(err, 0, "libsystemd.so.0 has no sd-bus");

	sd_bus *bus = NULL;
	assume_runtime_dir();
	int result = open_bus(&bus);
	if (result < 0)
		return error_set(err, -result, "cannot reach the %s bus",
				 is_root ? "system" : "user's");

	sd_bus_error failure = SD_BUS_ERROR_NULL;
	/* clang-format off */
	result = call(bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		      "org.freedesktop.systemd1.Manager", "StartTransientUnit", &failure, NULL,
		      "ssa(sv)a(sa(sv))", unit, "fail", 5,
		      "Description", "s", "sbxrun jail",
		      "Delegate", "b", 1,
		      "CollectMode", "s", "inactive-or-failed",
		      "TasksMax", "t", UINT64_MAX,
		      "PIDs", "au", 2, (uint32_t)getpid(), (uint32_t)other,
		      0);
	/* clang-format on */
	if (result < 0)
		return error_set(err, 0, "systemd made no scope: %s",
				 failure.message ? failure.message : "no reason given");
	return 0;
}

int main(int argc, char **argv)
{
	if (argc != 4 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
	    getppid() != strtol(argv[1], NULL, 10)) {
		fputs("sbxrun-scope: only sbxrun starts this program\n", stderr);
		return EXIT_REFUSED;
	}
	struct error answer = { 0 };
	request_scope(argv[2], (pid_t)strtol(argv[3], NULL, 10), &answer);
	if (file_write_all(STDOUT_FILENO, answer.text, strlen(answer.text) + 1) < 0)
		return EXIT_REFUSED;
	for (;;)
		pause();
}
