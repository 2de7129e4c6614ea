#include "sandbox/command.h"

#include <limits.h>
#include <linux/close_range.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "flow/subjail.h"
#include "flow/write_monitor.h"
#include "plan/environment.h"
#include "sandbox/shortcut.h"

struct program {
	const char *path;
	const char *const *argv, *const *environment;
};

/* The child shares init's memory until execve, so it answers by writing here. */
struct launch {
	const struct plan *plan;
	const struct call *call;
	int terminal_fd;
	struct filter filter;
	struct program shortcut, program; /* tried in this order; a NULL path is skipped */
	struct program as_script;	  /* if the kernel cannot tell what the program is */
	struct command *command;
	bool is_standby, is_confined;
	struct error error;
};

static int group_enter(struct launch *launch, struct error *err)
{
	if (!launch->call->keeps_group && setpgid(0, 0) < 0)
		return error_set(err, errno, "cannot make a process group");
	if (launch->terminal_fd >= 0 && tcsetpgrp(launch->terminal_fd, getpgrp()) < 0)
		return error_set(err, errno, "cannot take the terminal");
	return 0;
}

static int lower_limit(__rlimit_resource_t resource, rlim_t value)
{
	struct rlimit limit;
	if (value == RLIM_INFINITY)
		return 0;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = value < limit.rlim_cur ? value : limit.rlim_cur;
	limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
	return setrlimit(resource, &limit);
}

static int limits_set(struct launch *launch, struct error *err)
{
	if (setrlimit(RLIMIT_NOFILE, &launch->plan->open_files) < 0 ||
	    lower_limit(RLIMIT_FSIZE, launch->plan->policy->limits.file_size_bytes.value) < 0 ||
	    lower_limit(RLIMIT_NPROC, launch->plan->max_tasks) < 0)
		return error_set(err, errno, "cannot set the resource limits");
	return 0;
}

static int signals_reset(struct launch *launch, struct error *err)
{
	const int result = launch->is_standby ? process_unblock_signals() : process_reset_signals();
	return result < 0 ? error_set(err, errno, "cannot reset the signals") : 0;
}

static int descriptors_seal(struct launch *launch, struct error *err)
{
	if (syscall(SYS_close_range, launch->call->has_fd_3 ? 4 : 3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return error_set(err, errno, "cannot close init's descriptors");
	return 0;
}

static int seccomp_enter(struct launch *launch, struct error *err)
{
	const struct plan *const plan = launch->plan;
	if (launch->is_standby ||
	    filter_load(&launch->filter, &launch->command->listener_fd, err) == 0) {
		launch->command->started.denials_reported = true;
		return 0;
	}
	if (err->code != EBUSY)
		return -1;
	if (plan->policy->jail.strict.value) {
		error_format(err, 0, "--strict: " COMMAND_UNREPORTED);
		return error_refuse(err);
	}
	return filter_load_unreported(&plan->filter, err);
}

static const struct step {
	const char *name;
	int (*run)(struct launch *launch, struct error *err);
} steps[] = {
	/* While SIGTTOU is still blocked. */
	{ "process-group", group_enter },
	{ "rlimits", limits_set },
	{ "signals", signals_reset },
	/* Marks rather than closes: the table is still init's. */
	{ "descriptors", descriptors_seal },
	/* Last: until execve, init cannot answer a call that the filter sends it. */
	{ "seccomp", seccomp_enter },
};

static void try_exec(const struct program *program)
{
	if (program->path)
		execve(program->path, (char *const *)program->argv,
		       (char *const *)program->environment);
}

static int confine_and_exec(void *argument)
{
	struct launch *const launch = argument;
	struct stopwatch watch = trace_start(launch->plan->trace, "command");
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].run(launch, &launch->error) < 0) {
			error_in_step(&launch->error, steps[i].name);
			return EXIT_REFUSED;
		}
		trace_lap(&watch, steps[i].name);
	}

	launch->is_confined = true;
	int *const code = &launch->command->started.exec_errno;
	if (!*code) {
		try_exec(&launch->shortcut);
		try_exec(&launch->program);
		if (errno == ENOEXEC)
			try_exec(&launch->as_script);
		*code = errno;
	}
	return *code == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

static int confine_standby(void *argument)
{
	struct launch *const launch = argument;
	launch->is_standby = true;
	launch->command->listener_fd = launch->call->standby->listener_fd;
	return confine_and_exec(launch);
}

static pid_t spawn(struct launch *launch)
{
	struct standby *const standby = launch->call->standby;
	/* A process keeps the controlling terminal and the current folder that it was made with. */
	if (standby && (launch->terminal_fd >= 0 || launch->call->start_dir))
		standby_dismiss(standby);
	const pid_t pid = standby ? standby_use(standby, confine_standby, launch) : 0;
	return pid ? pid : process_borrow(confine_and_exec, launch, 0);
}

const char *const *command_shell_argv(struct pool *pool, const struct call *call, bool is_script)
{
	const char *const *words = call->words;

	/* With a socket on stdin, bash would take itself for rsh's and read .bashrc. */
	struct strings argv = { 0 };
	VECTOR_PUSH(pool, &argv, "bash");
	VECTOR_PUSH(pool, &argv, "--norc");
	if (call->style == CALL_SHELL) {
		VECTOR_PUSH(pool, &argv, "-i");
	} else {
		VECTOR_PUSH(pool, &argv, "-c");
		VECTOR_PUSH(pool, &argv, "--");
		VECTOR_PUSH(pool, &argv, is_script ? *words++ : "exec -- \"$@\"");
		VECTOR_PUSH(pool, &argv, "bash");
	}
	do
		VECTOR_PUSH(pool, &argv, *words);
	while (*words++);
	return argv.items;
}

/* `found` has PATH_MAX bytes. */
static void choose_program(struct pool *pool, struct launch *launch, char *found)
{
	const struct call *const call = launch->call;
	const char *const *const environment =
		call->environment ? call->environment : launch->plan->environment;
	const bool names_program = call->style == CALL_PROGRAM || call->style == CALL_NO_SHELL;
	const int code = names_program
				 ? environment_find_program(environment_get(environment, "PATH"),
							    call->words[0], found)
				 : ENOENT;
	if (call->style == CALL_NO_SHELL) {
		/* As a shell does for a script without a "#!" line. */
		if (call->is_in_subjail) {
			struct strings argv = { 0 };
			VECTOR_PUSH(pool, &argv, "bash");
			for (const char *const *word = call->words; word == call->words || word[-1];
			     word++)
				VECTOR_PUSH(pool, &argv, word == call->words ? found : *word);
			launch->as_script = (struct program){ PLAN_SHELL, argv.items, environment };
		}
		launch->program = (struct program){ found, call->words, environment };
		launch->command->started.exec_errno = code;
		return;
	}

	const bool is_script =
		call->style == CALL_SCRIPT || (names_program && code == ENOENT && !call->words[1]);
	launch->program = (struct program){ PLAN_SHELL, command_shell_argv(pool, call, is_script),
					    environment };

	/* bash makes a relative path absolute, which a script sees in $0. */
	const char *const *const as_from_bash =
		code == 0 && found[0] == '/'
			? shortcut_environment(pool, environment,
					       plan_start_dir(pool, launch->plan, call->start_dir))
			: NULL;
	if (as_from_bash)
		launch->shortcut = (struct program){ found, call->words, as_from_bash };
}

static int load_filter_only(void *argument)
{
	struct launch *const launch = argument;
	launch->is_confined = seccomp_enter(launch, &launch->error) == 0;
	return 0;
}

/* Only under an outer filter can the subjails' denials go unreported. */
static int try_listener(struct launch *launch, struct error *err)
{
	launch->is_confined = prctl(PR_GET_SECCOMP) == 0;
	launch->command->started.denials_reported = launch->is_confined;
	const pid_t pid = launch->is_confined ? 0 : process_borrow(load_filter_only, launch, 0);
	if (pid > 0)
		process_reap(pid);
	fd_close(&launch->command->listener_fd);
	if (launch->is_confined)
		return 0;
	*err = launch->error;
	return err->text[0] ? -1 : error_set(err, errno, "cannot try the filter");
}

static int become_interpreter(struct launch *launch, int monitor_fd)
{
	struct message failed = { .kind = MESSAGE_FAILED };
	struct error *const err = &failed.error;
	if (group_enter(launch, err) == 0 && limits_set(launch, err) == 0 &&
	    signals_reset(launch, err) == 0) {
		if (subjail_close_others(launch->plan, (int[]){ 0, 1, 2, monitor_fd }, 4) == 0)
			return launch->plan->interpret(launch->plan, launch->call, monitor_fd);
		error_format(err, errno, "cannot close init's descriptors");
	}
	channel_send(monitor_fd, &failed, NULL, &(struct error){ 0 });
	return EXIT_REFUSED;
}

static int start_interpreter(struct launch *launch, struct error *err)
{
	int ends[2];
	if (!launch->plan->interpret)
		return error_set(err, 0, "this call cannot run with flow.mode = required");
	if (try_listener(launch, err) < 0 || packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int monitor_fd = ends[1];
	struct command *const command = launch->command;
	command->interpreter_fd = ends[0];
	command->pid = fork();
	if (command->pid == 0)
		_exit(become_interpreter(launch, monitor_fd));
	return command->pid < 0 ? error_set(err, errno, "cannot start the interpreter") : 0;
}

int command_enter_start(const struct plan *plan, const struct call *call,
			int (*enter)(const char *path), struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	char cwd[PATH_MAX];
	if (!call->start_dir)
		return 0;
	const char *const path = plan_start_dir(&pool, plan, call->start_dir);
	if (enter(path) == 0 && getcwd(cwd, sizeof(cwd))) {
		if (text_equal(cwd, path))
			return 0;
		/* The box has put a symlink where the caller has a folder. */
		errno = ENOTDIR;
	}
	error_format(err, errno, "cannot start in the box's %s", call->start_dir);
	error_add_fix(err, "call from the top of the task dir");
	return error_refuse(err);
}

int command_start(const struct plan *plan, const struct call *call, int terminal_fd,
		  struct command *command, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	char found[PATH_MAX];
	struct launch launch = { .plan = plan,
				 .call = call,
				 .terminal_fd = terminal_fd,
				 .filter = call->has_write_monitor
						   ? write_monitor_filter(&pool, &plan->filter)
						   : plan->filter,
				 .command = command };
	*command = (struct command){ .listener_fd = -1, .interpreter_fd = -1 };
	if (policy_is_flow(plan->policy) && !call->is_in_subjail)
		return start_interpreter(&launch, err);
	if (command_enter_start(plan, call, chdir, err) < 0)
		return -1;
	choose_program(&pool, &launch, found);
	command->pid = spawn(&launch);
	if (command->pid < 0)
		return error_set(err, errno, "cannot start the command");
	if (!launch.is_confined) {
		*err = launch.error;
		return err->text[0] ? -1
				    : error_set(err, 0, "the command was killed during set-up");
	}
	if (call->style != CALL_NO_SHELL && command->started.exec_errno)
		return error_set(err, command->started.exec_errno, "cannot run " PLAN_SHELL);
	return 0;
}
