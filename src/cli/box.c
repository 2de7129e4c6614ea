/* sbxrun box: looking after named jails, and reviewing their work. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "box/checkpoint.h"
#include "box/daemon.h"
#include "box/denials.h"
#include "box/git_dir.h"
#include "box/ledger.h"
#include "box/unsaved.h"
#include "cli/box_copies.h"
#include "cli/box_questions.h"
#include "cli/commands.h"
#include "git/display.h"
#include "policy/keys.h"
#include "review/patch.h"
#include "review/review.h"

#define CUT_OFF "an apply was cut off; sbxrun box apply finishes it"

static const char *task_mode(const struct box *box)
{
	return key_find("fs.task")->choices[box->policy.fs.task.value];
}

static const char *state_of(const struct box *box)
{
	return box_is_running(box) ? "running" : "stopped";
}

static json_t *describe(const struct box *box, const struct ledger *ledger)
{
	struct pool *const pool = box->pool;
	return json_pack("{ss ss ss ss ss ss sb s{sI sI sI sf}}", "name", box->name, "state",
			 state_of(box), "created", text_escape(pool, box->created), "dir",
			 text_escape(pool, box->policy.task_dir), "profile",
			 text_escape(pool, box->policy.profile), "task", task_mode(box),
			 "apply_cut_off", review_is_cut_off(&box->policy), "usage", "calls",
			 (json_int_t)ledger->calls, "total_time_ms",
			 (json_int_t)(ledger->time_us / 1000), "cpu_ms",
			 (json_int_t)(ledger->cpu_us / 1000), "ai_spend_usd",
			 (double)ledger->ai_spend / (double)NANODOLLARS_PER_DOLLAR);
}

#define ROW "%-20s %-10s %-7s %6s  %s\n"

static void list_one(const char *name, json_t *rows)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_BOX struct box box = BOX_NONE;
	struct ledger ledger;
	struct error err;
	const int found = box_peek(&pool, name, &box, &err);
	const bool is_sound = found > 0 && ledger_read(box.dir_fd, &ledger, &err) == 0;
	if (found == 0)
		return;
	if (rows)
		json_array_append_new(rows, is_sound ? describe(&box, &ledger)
						     : json_pack("{ss ss ss}", "name", name,
								 "state", "unusable", "error",
								 text_escape(&pool, err.text)));
	else if (is_sound)
		printf(ROW, name, state_of(&box), task_mode(&box),
		       pool_printf(&pool, "%" PRIu64, ledger.calls),
		       pool_printf(&pool, "%s%s", text_escape(&pool, box.policy.task_dir),
				   review_is_cut_off(&box.policy) ? " (" CUT_OFF ")" : ""));
	else
		printf(ROW, name, "unusable", "-", "-", text_escape(&pool, err.text));
}

static int list(struct pool *pool, bool as_json, struct error *err)
{
	struct strings names;
	if (box_list(pool, &names, err) < 0)
		return -1;
	json_t *const rows = as_json ? json_array() : NULL;
	if (!as_json && names.count)
		printf(ROW, "NAME", "STATE", "TASK", "CALLS", "DIR");
	VECTOR_EACH(name, &names)
		list_one(*name, rows);
	return as_json ? command_print_json(json_pack("{si so}", "version", 1, "boxes", rows), err)
		       : 0;
}

/* A limit's spelling is exact, which after a day's work is too long to read. */
static const char *round_spent(struct pool *pool, enum unit unit, uint64_t spent)
{
	const uint64_t seconds = spent / 1000;
	if (unit == UNIT_NANODOLLARS)
		return pool_printf(pool, "$%.4f", (double)spent / NANODOLLARS_PER_DOLLAR);
	if (unit == UNIT_MILLISECONDS && seconds < 60)
		return pool_printf(pool, "%.1fs", (double)spent / 1000);
	if (unit == UNIT_MILLISECONDS)
		return pool_printf(pool, "%" PRIu64 ":%02" PRIu64 ":%02" PRIu64, seconds / 3600,
				   seconds / 60 % 60, seconds % 60);
	return spent ? units_format(pool, unit, spent) : "0";
}

static void print_spent(struct pool *pool, const char *name, enum unit unit, uint64_t spent,
			struct policy_number limit)
{
	printf("%-11s %s", name, round_spent(pool, unit, spent));
	if (limit.value != UNLIMITED)
		printf(" of %s%s", unit == UNIT_NANODOLLARS ? "$" : "",
		       units_describe(pool, unit, limit.value));
	putchar('\n');
}

static void print_denials(const struct box *box)
{
	json_auto_t *denials = box_denials_read(box->dir);
	if (!json_array_size(denials))
		printf("%-11s %s\n", "denied", "nothing");
	for (size_t i = 0; i < json_array_size(denials); i++) {
		const char *kind, *what, *hint;
		json_int_t count;
		if (json_unpack(json_array_get(denials, i), "{ss ss ss sI}", "kind", &kind, "what",
				&what, "hint", &hint, "count", &count) == 0)
			printf("%-11s %s %s (%lld time%s): %s\n", i ? "" : "denied", kind, what,
			       count, count == 1 ? "" : "s", hint);
	}
}

static int show(struct box *box, const struct options *options, struct error *err)
{
	struct pool *const pool = box->pool;
	const struct policy *const policy = &box->policy;
	struct ledger ledger;
	if (ledger_read(box->dir_fd, &ledger, err) < 0)
		return -1;
	const struct strings unsaved = unsaved_list(box);
	const char *const log = text_escape(pool, path_join(pool, box->dir, AUDIT_BOX_LOG));
	if (options->json) {
		json_t *const result = json_pack("{si}", "version", 1);
		json_t *const phrases = json_array();
		VECTOR_EACH(phrase, &unsaved)
			json_array_append_new(phrases, json_string(text_escape(pool, *phrase)));
		json_object_update_new(result, describe(box, &ledger));
		json_object_update_new(result,
				       json_pack("{so ss so}", "unsaved", phrases, "audit_log", log,
						 "policy", explain_keys(pool, policy)));
		json_object_set_new(result, "denials", box_denials_read(box->dir));
		if (policy->limits.disk_bytes.value != UNLIMITED)
			json_object_set_new(json_object_get(result, "usage"), "disk_bytes",
					    json_integer((json_int_t)ledger.disk.bytes));
		box_copies_show(box, result);
		box_questions_show(box, result);
		return command_print_json(result, err);
	}
	printf("%-11s %s\n%-11s %s\n", "name", box->name, "state", state_of(box));
	printf("%-11s %s\n", "created", text_escape(pool, box->created));
	printf("%-11s %s (%s)\n", "dir", text_escape(pool, policy->task_dir), task_mode(box));
	printf("%-11s %s\n", "profile", text_escape(pool, policy->profile));
	print_spent(pool, "calls", UNIT_COUNT, ledger.calls, policy->limits.calls);
	print_spent(pool, "total-time", UNIT_MILLISECONDS, ledger.time_us / 1000,
		    policy->limits.total_time_ms);
	print_spent(pool, "cpu-time", UNIT_MILLISECONDS, ledger.cpu_us / 1000,
		    (struct policy_number){ .value = ledger_cpu_limit_ms(policy) });
	if (policy->limits.disk_bytes.value != UNLIMITED)
		print_spent(pool, "disk", UNIT_BYTES, ledger.disk.bytes / 1024 * 1024,
			    policy->limits.disk_bytes);
	print_spent(pool, "AI spend", UNIT_NANODOLLARS, ledger.ai_spend, policy->ai.budget);
	print_denials(box);
	printf("%-11s %s\n", "unsaved",
	       unsaved.count ? text_escape(pool, text_list(pool, &unsaved, ", ")) : "nothing");
	if (review_is_cut_off(policy))
		printf("%-11s %s\n", "apply", CUT_OFF);
	box_copies_show(box, NULL);
	box_questions_show(box, NULL);
	printf("%-11s %s\n", "audit log", log);
	return 0;
}

/*
 * Gives the paths that follow the box's name, sorted and relative to the task dir. As in git, they
 * start at the current folder, or at the task dir if the command runs outside it.
 */
static int read_paths(const struct box *box, const struct options *options, struct strings *paths,
		      struct error *err)
{
	struct pool *const pool = box->pool;
	const char *const top = box->policy.task_dir;
	const char *start;
	if (path_absolute(pool, ".", &start, err) < 0 || !path_within(start, top))
		start = top;
	for (size_t i = 1; i < options->operands.count; i++) {
		const char *const word = options->operands.items[i];
		if (!word[0])
			return error_set(err, 0, "a path is empty; write . for the current folder");
		const char *const path = path_normalize(pool, path_join(pool, start, word));
		if (!path_within(path, top))
			return error_set(err, 0, "%.300s is outside the box's task dir, %s", word,
					 top);
		VECTOR_PUSH(pool, paths,
			    text_equal(path, top) ? "." : path + strlen(top) + (top[1] != '\0'));
	}
	VECTOR_SORT(paths, text_compare);
	return 0;
}

/*
 * The pager has all of the user's rights, as under git. It starts in /, since in the task dir
 * "./pager" could be a jail's program. LESS and LV are set as git sets them.
 */
static _Noreturn void become_pager(const struct git_display *display, int fd)
{
	struct pool pool = { 0 };
	if (dup2(fd, STDIN_FILENO) == STDIN_FILENO && chdir("/") == 0 &&
	    git_narrow_variables(&pool, &display->git) &&
	    setenv("PATH", display->git.search_path, true) == 0 &&
	    setenv("LESS", "FRX", false) == 0 && setenv("LV", "-c", false) == 0 &&
	    process_reset_signals() == 0)
		execl("/bin/sh", "sh", "-c", display->pager, NULL);
	_exit(EXIT_NOT_EXECUTABLE);
}

/* Returns false if the pager failed before it read anything. */
static bool page(const struct git_display *display, int fd)
{
	/* Ctrl-C is for the pager. The shell must not get the terminal back before it ends. */
	signal(SIGINT, SIG_IGN);
	signal(SIGQUIT, SIG_IGN);
	const pid_t pid = process_fork_bound();
	if (pid == 0)
		become_pager(display, fd);
	const int status = pid < 0 ? -1 : process_reap(pid);
	signal(SIGINT, SIG_DFL);
	signal(SIGQUIT, SIG_DFL);
	return status == 0 || lseek(fd, 0, SEEK_CUR) > 0;
}

static int print(const struct git_display *display, int fd, struct error *err)
{
	if (lseek(fd, 0, SEEK_END) == 0 ||
	    (display->pager && lseek(fd, 0, SEEK_SET) == 0 && page(display, fd)))
		return 0;
	char block[16384];
	ssize_t size;
	for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) != 0; at += size)
		if (size < 0 || file_write_all(STDOUT_FILENO, block, (size_t)size) < 0)
			return error_set(err, errno, "cannot print the patch");
	return 0;
}

static int diff(struct box *box, const struct options *options, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("patch", MFD_CLOEXEC);
	struct patch_request request = { .is_stat = options->stat,
					 .is_for_terminal = isatty(STDOUT_FILENO),
					 .out_fd = fd };
	if (fd < 0)
		return error_set(err, errno, "cannot make room for the patch");
	if (read_paths(box, options, &request.paths, err) < 0)
		return -1;
	if (box->policy.fs.task.value == TASK_WRITE)
		fprintf(stderr,
			"sbxrun: box %s writes to its task dir at once, so it holds no changes; "
			"git diff there shows them\n",
			box->name);
	if (request.is_for_terminal)
		request.display = git_display_find(box->pool, &box->policy);
	const int result = review_diff(&box->policy, &request, err);
	/* Calls into the box need not wait while the user reads. */
	box_unlock(box);
	return print(&request.display, fd, err) < 0 ? -1 : result;
}

static int note_written(void *box, struct error *err)
{
	return git_dir_note_written(box, err);
}

static int print_result(const struct box *box, const char *name, json_t *value, struct error *err)
{
	return command_print_json(
		json_pack("{si ss so}", "version", 1, "name", box->name, name, value), err);
}

static int apply(struct box *box, const struct options *options, struct error *err)
{
	struct applied applied;
	struct apply_request request = { .overwrites = options->force,
					 .before_writing = note_written,
					 .context = box };
	const char *const how = options->force ? "forced" : NULL;
	/* The box is stopped last. One that is refused, or that has no layer, goes on running. */
	if (read_paths(box, options, &request.paths, err) < 0 ||
	    (box_is_running(box) && review_check(&box->policy, &request, err) < 0) ||
	    audit_write(&box->audit, "apply", how, true, NULL, err) < 0 ||
	    (review_has_layer(&box->policy) && box_stop(box, err) < 0))
		return -1;
	const int result = review_apply(box->pool, &box->policy, &request, &applied, err);
	if (checkpoint_settle(box, &applied.settled, result < 0 ? ERROR_IGNORED : err) < 0 ||
	    result < 0)
		return -1;
	const uint64_t count = applied.count;
	if (options->json)
		return print_result(box, "applied", json_integer((json_int_t)count), err);
	printf("applied %" PRIu64 " change%s to %s\n", count, count == 1 ? "" : "s",
	       text_escape(box->pool, box->policy.task_dir));
	return 0;
}

static int stop(struct box *box, const struct options *options, struct error *err)
{
	const bool was_running = box_is_running(box);
	if (box_stop(box, err) < 0)
		return -1;
	return options->json ? print_result(box, "stopped", json_boolean(was_running), err) : 0;
}

static int remove_box(struct box *box, const struct options *options, struct error *err)
{
	if (unsaved_remove_box(box, options->force, err) < 0)
		return -1;
	return options->json ? print_result(box, "removed", json_true(), err) : 0;
}

static int commit(struct box *box, const struct options *options, struct error *err)
{
	const char *const branch = pool_printf(box->pool, "sbx/%s", box->name);
	if (audit_write(&box->audit, "commit", branch, true, NULL, err) < 0)
		return -1;
	return unsaved_commit(box, options->message, err) < 0 ? -1 : 0;
}

static const struct verb {
	const char *name;
	int (*run)(struct box *box, const struct options *options, struct error *err);
	unsigned accept;
	bool takes_paths;
	const char *operands; /* those that must follow the box's name */
} verbs[] = {
	{ "list", NULL, OPTIONS_JSON, false, "" },
	{ "show", show, OPTIONS_JSON, false, "" },
	{ "stop", stop, OPTIONS_JSON, false, "" },
	{ "rm", remove_box, OPTIONS_JSON | OPTIONS_FORCE, false, "" },
	{ "diff", diff, OPTIONS_STAT, true, "" },
	{ "commit", commit, OPTIONS_MESSAGE, false, "" },
	{ "apply", apply, OPTIONS_JSON | OPTIONS_FORCE, true, "" },
	{ "checkpoint", box_copies_checkpoint, OPTIONS_JSON | OPTIONS_FORCE | OPTIONS_DELETE, false,
	  " LABEL" },
	{ "restore", box_copies_restore, OPTIONS_JSON, false, " LABEL" },
	{ "fork", box_copies_fork, OPTIONS_JSON, false, " NEW" },
	{ "put", box_copies_put, 0, false, " HOST_PATH JAIL_PATH" },
	{ "get", box_copies_get, 0, false, " JAIL_PATH HOST_PATH" },
	{ "allow", box_questions_allow, 0, false, " HOST[:PORT]" },
	{ "deny", box_questions_deny, 0, false, " HOST[:PORT]" },
};

static int run_verb(struct pool *pool, const struct verb *verb, const struct options *options,
		    struct error *err)
{
	const size_t count = (verb->run != NULL) + text_words(pool, verb->operands, " ").count;
	if ((verb->takes_paths ? options->operands.count < count
			       : options->operands.count != count) ||
	    (count > 1 && text_is_listed(&options->operands, "")))
		return error_set(err, 0, "write sbxrun box %s%s%s%s", verb->name,
				 verb->run ? " NAME" : ", with no name", verb->operands,
				 verb->takes_paths ? " [-- PATH...]" : "");
	if (!verb->run)
		return list(pool, options->json, err);

	AUTO_BOX struct box box = BOX_NONE;
	const char *const name = options->operands.items[0];
	/* These two must work on a damaged box, and on one whose jail keeps the box locked. */
	const bool is_urgent = verb->run == stop || (verb->run == remove_box && options->force);
	if (is_urgent) {
		box_peek(pool, name, &box, err);
		if (box.dir_fd < 0 || (verb->run != stop && box_stop(&box, err) < 0))
			return -1;
		if (verb->run == stop)
			return stop(&box, options, err);
		box_close(&box);
	}
	if (box_open(pool, name, &box, err) <= 0 && !(is_urgent && box.dir_fd >= 0))
		return -1;
	box.cgroup_dir = options->cgroup;
	const int status = verb->run(&box, options, err);
	if (status < 0)
		audit_write(&box.audit, "refusal", verb->name, false, err->text, ERROR_IGNORED);
	return status;
}

int box_main(struct pool *pool, struct options *options, struct error *err)
{
	char *const *const args = options->args;
	for (size_t i = 0; args[0] && i < ARRAY_SIZE(verbs); i++) {
		if (!text_equal(args[0], verbs[i].name))
			continue;
		const int status = command_read(
			pool, args + 1, verbs[i].accept | OPTIONS_OPERANDS | OPTIONS_NO_POLICY,
			options, err);
		return status > 0 ? run_verb(pool, &verbs[i], options, err) : status;
	}
	struct strings names = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		VECTOR_PUSH(pool, &names, verbs[i].name);
	return error_set(err, 0, "sbxrun box needs one of %s", text_list(pool, &names, ", "));
}
