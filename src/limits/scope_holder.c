/*
 * The scope holder: sbxrun-scope RELEASE SUPERVISOR UNIT PID
 *
 * It asks systemd to put itself and PID in a new delegated scope, and stays there for as long as
 * the supervisor lives. It is a program of its own, since a static one cannot load libsystemd.
 *
 * Its stdout is a socket to the supervisor. Each packet that arrives there names a stale unit to
 * stop, or is the path of its own scope, which it is then to share (scope_share.h). For the new
 * scope and for each packet it answers with one NUL-terminated string, which is empty on success
 * and else says what failed.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include "base/file.h"
#include "limits/scope.h"
#include "limits/scope_share.h"

#define LOAD(library, name) ((__typeof__(&(name)))dlsym(library, #name))
#define BUS "org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus"
#define MANAGER \
	"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"

/* The user's manager, or the system's for root. A call can block for as long as the bus does. */
struct manager {
	void *library;
	sd_bus *bus;
	__typeof__(&sd_bus_call_method) call;
};

/* If the bus is in another pid namespace, systemd would move the wrong processes. */
static int check_pids(void *library, const struct manager *manager, struct error *err)
{
	__typeof__(&sd_bus_get_unique_name) const get_name = LOAD(library, sd_bus_get_unique_name);
	__typeof__(&sd_bus_message_read) const read_reply = LOAD(library, sd_bus_message_read);
	const char *name;
	sd_bus_message *reply = NULL;
	uint32_t pid = 0;
	const int result = get_name && read_reply ? get_name(manager->bus, &name) : -ENOSYS;
	if (result < 0)
		return error_set(err, -result, "cannot join the bus");
	sd_bus_error failure = SD_BUS_ERROR_NULL;
	if (manager->call(manager->bus, BUS, "GetConnectionUnixProcessID", &failure, &reply, "s",
			  name) >= 0)
		read_reply(reply, "u", &pid);
	else if (!failure.name || strcmp(failure.name, SD_BUS_ERROR_UNIX_PROCESS_ID_UNKNOWN) != 0)
		return error_set(err, 0, "the bus does not tell our pid: %s",
				 failure.message ? failure.message : "no reason given");
	return (pid_t)pid == getpid() ? 0 : error_set(err, 0, SCOPE_OTHER_PID_NAMESPACE);
}

/* Whether the caller runs under the user's manager, or in a login session that keeps it up. */
static bool holds_manager(void *library)
{
	__typeof__(&sd_pid_get_owner_uid) const get_owner = LOAD(library, sd_pid_get_owner_uid);
	__typeof__(&sd_pid_get_session) const get_session = LOAD(library, sd_pid_get_session);
	__typeof__(&sd_session_get_class) const get_class = LOAD(library, sd_session_get_class);
	uid_t owner;
	if (!get_owner || !get_session || !get_class || get_owner(0, &owner) < 0 ||
	    owner != geteuid())
		return false;
	char *session = NULL, *class = NULL;
	/* A session of the class "background-light", which cron may get, or "user-light" does not.
	 */
	const bool holds = get_session(0, &session) < 0 ||
			   (get_class(session, &class) >= 0 && !strstr(class, "-light"));
	free(session);
	free(class);
	return holds;
}

/*
 * Unless the user lingers, logind stops the user's manager, and every scope in it, soon after the
 * last session ends. A job from cron, Slurm or a CI runner must not hang on someone's login.
 */
static int check_lifetime(void *library, struct error *err)
{
	if (holds_manager(library))
		return 0;
	char path[PATH_MAX];
	const struct passwd *const user = getpwuid(geteuid());
	snprintf(path, sizeof(path), "/var/lib/systemd/linger/%s", user ? user->pw_name : "");
	if (user && access(path, F_OK) == 0)
		return 0;
	return error_set(err, 0, SCOPE_ENDS_AT_LOGOUT "; run: loginctl enable-linger");
}

static int reach_manager(struct manager *manager, struct error *err)
{
	void *const library = manager->library = dlopen("libsystemd.so.0", RTLD_LAZY);
	if (!library)
		return error_set(err, 0, "cannot load libsystemd.so.0");
	const bool is_root = geteuid() == 0;
	__typeof__(&sd_bus_open_user) const open_bus =
		is_root ? LOAD(library, sd_bus_open_system) : LOAD(library, sd_bus_open_user);
	manager->call = LOAD(library, sd_bus_call_method);
	if (!open_bus || !manager->call)
		return error_set(err, 0, "libsystemd.so.0 has no sd-bus");

	/* cron and su leave the variable out, though the user's manager may be running. */
	char dir[32];
	snprintf(dir, sizeof(dir), "/run/user/%u", geteuid());
	setenv("XDG_RUNTIME_DIR", dir, 0);
	const int result = open_bus(&manager->bus);
	if (result < 0)
		return error_set(err, -result, "cannot reach the %s bus",
				 is_root ? "system" : "user's");
	if (check_pids(library, manager, err) < 0)
		return -1;
	return is_root ? 0 : check_lifetime(library, err);
}

static int request_scope(const struct manager *manager, const char *unit, pid_t other,
			 struct error *err)
{
	sd_bus_error failure = SD_BUS_ERROR_NULL;
	/* clang-format off */
	const int result = manager->call(manager->bus, MANAGER, "StartTransientUnit", &failure, NULL,
		"ssa(sv)a(sa(sv))", unit, "fail", 6,
		"Description", "s", "sbxrun jail",
		"Slice", "s", scope_share_slice(),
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

static int answer(const struct error *err)
{
	return file_write_all(STDOUT_FILENO, err->text, strlen(err->text) + 1);
}

/* The holder may live for days, and libsystemd with its libraries is most of its memory. */
static void leave_manager(const struct manager *manager)
{
	__typeof__(&sd_bus_close) const close_bus = LOAD(manager->library, sd_bus_close);
	if (close_bus)
		close_bus(manager->bus);
	dlclose(manager->library);
}

/* From here on the holder is apart from the caller, so that no run depends on another's life. */
static _Noreturn void share(const struct manager *manager, const char *scope)
{
	struct scope_locks locks;
	if (prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0) < 0 || setsid() < 0 || chdir("/") < 0 ||
	    scope_share_open(scope, &locks) < 0)
		_exit(EXIT_REFUSED);
	answer(&(struct error){ 0 });
	leave_manager(manager);
	scope_share_keep(&locks);
	_exit(0);
}

/* Serves the supervisor's requests until it closes the socket. */
static void serve(const struct manager *manager)
{
	for (;;) {
		char unit[PATH_MAX] = "";
		struct error err = { 0 };
		if (read(STDOUT_FILENO, unit, sizeof(unit) - 1) <= 0)
			return;
		if (unit[0] == '/')
			share(manager, unit);
		const int result = manager->call(manager->bus, MANAGER, "StopUnit", NULL, NULL,
						 "ss", unit, "replace");
		/* A unit that systemd does not know has stopped already. */
		if (result < 0 && result != -ENOENT)
			error_format(&err, -result, "cannot stop %s", unit);
		answer(&err);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5 || strcmp(argv[1], PACKAGE_VERSION) != 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
	    getppid() != strtol(argv[2], NULL, 10)) {
		fputs("sbxrun-scope: only sbxrun " PACKAGE_VERSION " starts this program\n",
		      stderr);
		return EXIT_REFUSED;
	}
	struct manager manager = { 0 };
	struct error err = { 0 };
	const bool has_scope =
		reach_manager(&manager, &err) == 0 &&
		request_scope(&manager, argv[3], (pid_t)strtol(argv[4], NULL, 10), &err) == 0;
	if (answer(&err) < 0)
		return EXIT_REFUSED;
	if (has_scope) {
		serve(&manager);
		leave_manager(&manager);
	}
	for (;;)
		pause();
}
