#include "record/report.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/place.h"
#include "policy/reach.h"

enum {
	REPORT_VERSION = 1,
	CREATE_ATTEMPTS = 100,
};

static const char *const outcome_names[] = {
	[OUTCOME_EXITED] = "exited",   [OUTCOME_SIGNALED] = "signaled",
	[OUTCOME_LIMIT] = "limit",     [OUTCOME_CANCELLED] = "cancelled",
	[OUTCOME_REFUSED] = "refused", [OUTCOME_FAILED] = "failed",
};

static const char *const mechanism_names[] = {
	[MECHANISM_NONE] = NULL,
	[MECHANISM_CGROUP] = "cgroup",
	[MECHANISM_WATCHDOG] = "watchdog",
	[MECHANISM_RLIMIT] = "rlimit",
};

const char *report_outcome(const struct result *result)
{
	return outcome_names[result->outcome];
}

/* clang-format off */
static json_t *enforcement_json(const struct enforcement *enforcement)
{
	const struct mechanisms *const mechanisms = &enforcement->mechanisms;
	return json_pack("{ss? ss? ss? ss? ss? ss? si ss ss sI}",
		"memory", mechanism_names[mechanisms->memory],
		"cpu-time", mechanism_names[mechanisms->cpu_time],
		"pids", mechanism_names[mechanisms->pids],
		"cpus", mechanism_names[mechanisms->cpus],
		"file-size", mechanism_names[mechanisms->file_size],
		"disk", mechanism_names[mechanisms->disk],
		"landlock", enforcement->landlock_abi,
		"denials", enforcement->denials_reported ? "reported" : "unreported",
		"git", enforcement->has_private_git ? "private"
		       : enforcement->shows_git ? "read-only" : "none",
		"host_uid", (json_int_t)enforcement->host_uid);
}

json_t *report_denials(const struct result *result)
{
	json_t *const denials = json_array();
	VECTOR_EACH(denial, &result->denials)
		json_array_append_new(denials, json_pack("{ss ss sI ss}",
			"kind", denial->kind,
			"what", denial->what,
			"count", (json_int_t)denial->count,
			"hint", denial->hint));
	return denials;
}

json_t *report_json(struct pool *pool, const struct result *result)
{
	json_t *const weaker = json_array();
	VECTOR_EACH(sentence, &result->weaker)
		json_array_append_new(weaker, json_string(text_escape(pool, *sentence)));

	return json_pack("{si ss si so ss? ss? ss? s{sI sI sI sI sf} so so so sI ss? so*}",
		"version", REPORT_VERSION,
		"outcome", report_outcome(result),
		"exit_code", result->exit_code,
		"signal", result->signal ? json_integer(result->signal) : json_null(),
		"limit", limit_name(result->limit),
		"message", result->message ? text_escape(pool, result->message) : NULL,
		"note", result->note ? text_escape(pool, result->note) : NULL,
		"usage",
			"wall_ms", (json_int_t)(result->wall_us / 1000),
			"cpu_ms", (json_int_t)(result->cpu_us / 1000),
			"memory_peak_bytes", (json_int_t)result->memory_peak_bytes,
			"output_bytes", (json_int_t)result->output_bytes,
			"ai_spend_usd", (double)result->ai_spend / (double)NANODOLLARS_PER_DOLLAR,
		"enforcement", result->has_started ? enforcement_json(&result->enforcement) : json_null(),
		"weaker", weaker,
		"denials", report_denials(result),
		"leftovers_killed", (json_int_t)result->leftovers,
		"box", result->box,
		"flow", result->verdict_json ? json_loads(result->verdict_json, 0, NULL) : NULL);
}
/* clang-format on */

static bool could_be_planted(struct pool *pool, const struct report_threat *threat,
			     const char *path)
{
	return !place_is_beyond_jails(path) &&
	       path_within_any(path_parent(pool, path), &threat->territory);
}

/* Whether the policy lets the jail write this resolved path, unless the view guards it. */
static bool is_exposed(struct pool *pool, const struct policy *policy, const char *path)
{
	/* The usual report is elsewhere, and then the grants need not be looked up. */
	struct strings territory;
	if (place_territory(pool, policy, &territory, ERROR_IGNORED) == 0 &&
	    !path_within_any(path, &territory))
		return false;
	const struct reach reach = reach_of(pool, policy);
	return reach_access(&reach, path) == TASK_WRITE;
}

static int truncate_file(int fd)
{
	struct stat info;
	if (fstat(fd, &info) < 0)
		return -1;
	if (!S_ISREG(info.st_mode) || !info.st_size)
		return 0;

	/* ext4 flushes a truncated file at its next close. This way it is still empty then. */
	AUTO_CLOSE int other_fd = open(path_of_fd(fd).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
	return other_fd < 0 ? -1 : 0;
}

/* Follows no symlink, waits for no FIFO, and refuses a file that has a second name. */
static int open_warily(const char *path, struct stat *info)
{
	AUTO_CLOSE int fd =
		path_open_exact(AT_FDCWD, path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, info) < 0)
		return -1;
	errno = EMLINK;
	return S_ISREG(info->st_mode) && info->st_nlink > 1 ? -1 : fd_take(&fd);
}

/* Whatever a jail left under the name (a symlink, a hard link, a FIFO) is removed, not opened. */
static int remove_planted(struct pool *pool, const char *path)
{
	AUTO_CLOSE int fd =
		path_open_exact(AT_FDCWD, path_parent(pool, path), O_PATH | O_DIRECTORY);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return -1;
	return unlinkat(fd, path_name(path), 0) < 0 && errno != ENOENT ? -1 : 0;
}

/* Runs that share the file may race here; the last one wins. */
static int create_afresh(struct pool *pool, const char *path)
{
	for (int attempt = 0; attempt < CREATE_ATTEMPTS; attempt++) {
		const int fd = path_open_exact(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL);
		if (fd >= 0 || errno != EEXIST || remove_planted(pool, path) < 0)
			return fd;
	}
	return -1;
}

/*
 * For a file that this jail could write. The jail sees it read-only, so it must exist from the
 * start. A plain file is reused, since another run may share it, and replacing it would stop that
 * jail.
 */
static int open_exposed(struct pool *pool, const char *path)
{
	struct stat info;
	AUTO_CLOSE int fd = open_warily(path, &info);
	return fd >= 0 && S_ISREG(info.st_mode) ? fd_take(&fd) : create_afresh(pool, path);
}

/* The descriptor of this process that a path such as /dev/stdout names, or -1. */
static int named_descriptor(struct pool *pool, const struct resolved *file)
{
	const char *const own_fds = pool_printf(pool, "/proc/%d/fd", getpid());
	VECTOR_EACH(link, &file->links)
		if (text_equal(path_parent(pool, link->path), own_fds))
			return (int)strtol(path_name(link->path), NULL, 10);
	return -1;
}

/* The caller's own symlink at `path` may lead into the territory, or to one of our descriptors. */
static int follow(struct pool *pool, const struct report_threat *threat, const char **path,
		  int *named_fd, struct error *err)
{
	struct resolved file;
	struct error missing = { 0 };
	if (path_resolve(pool, *path, &file, &missing) < 0 && !path_is_unusable(missing.code))
		return error_set(err, missing.code, "cannot use %s", *path);
	if (threat->is_partial && place_refuse_links(&file.links, err) < 0)
		return -1;
	const char *const link = place_planted_link(&threat->territory, &file.links);
	if (link) {
		*path = link;
		return 0;
	}
	*named_fd = named_descriptor(pool, &file);
	const bool is_astray = threat->is_partial
				       ? file.is_short || (missing.code && file.links.count)
				       : file.is_short && could_be_planted(pool, threat, file.path);
	if (is_astray && *named_fd < 0)
		return error_set(err, missing.code, "cannot use %s", *path);
	*path = file.path;
	return 0;
}

/* Resolves `path`, and sets `named_fd` if it names one of our descriptors. */
static int locate(struct pool *pool, const struct report_threat *threat, const char **path,
		  int *named_fd, struct error *err)
{
	struct resolved folder;
	if (path_resolve(pool, path_parent(pool, *path), &folder, err) < 0)
		return -1;
	const char *const link = place_planted_link(&threat->territory, &folder.links);
	if (link)
		return error_set(
			err, 0,
			"%s is a symlink in a folder that jails can write, so it is not followed",
			link);
	if (threat->is_partial && place_refuse_links(&folder.links, err) < 0)
		return -1;
	*path = path_join(pool, folder.path, path_name(*path));
	return could_be_planted(pool, threat, *path) ? 0
						     : follow(pool, threat, path, named_fd, err);
}

/* Checks that the file can be written, and empties it. */
static int prepare_file(struct pool *pool, struct report *report, const char *given,
			const struct report_threat *threat, struct error *err)
{
	int named_fd = -1;
	if (text_ends(given, "/"))
		return error_set(err, 0, "%s names a folder; name a file", given);
	if (path_absolute(pool, given, &report->path, err) < 0)
		return -1;
	const char *real = report->path;
	if (locate(pool, threat, &real, &named_fd, err) < 0)
		return -1;
	const bool is_suspect = could_be_planted(pool, threat, real);
	if (named_fd < 0 && (is_suspect || threat->is_partial))
		report->path = real;

	if (named_fd >= 0)
		report->file_fd = fcntl(named_fd, F_DUPFD_CLOEXEC, 3);
	else if (!is_suspect && threat->is_partial)
		report->file_fd = open_warily(real, &(struct stat){ 0 });
	else if (!is_suspect)
		report->file_fd =
			open(report->path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
	else if (threat->policy && is_exposed(pool, threat->policy, real))
		report->file_fd = open_exposed(pool, real);
	else if (remove_planted(pool, real) == 0)
		return 0;
	report->is_own = named_fd < 0;
	if (report->file_fd < 0 || (report->is_own && truncate_file(report->file_fd) < 0))
		return error_set(err, errno, "cannot write %s", report->path);
	return 0;
}

int report_open(struct pool *pool, struct report *report, const char *path, int fd,
		const struct report_threat *threat, struct error *err)
{
	*report = (struct report){ .file_fd = -1, .given_fd = fd };
	const int flags = fd < 0 ? O_WRONLY : fcntl(fd, F_GETFL);
	int result = 0;
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
		report->given_fd = -1;
		result = error_set(
			err, 0, "--report-fd: descriptor %d is not open for writing; add %d>FILE",
			fd, fd);
	}
	if (path && prepare_file(pool, report, path, threat, err) < 0) {
		report->path = NULL;
		result = error_prefix(err, "--report");
	}
	return result;
}

struct strings report_list_exposed(struct pool *pool, const struct report *report,
				   const struct policy *policy)
{
	const int fds[] = { report->file_fd, report->given_fd };
	struct strings paths = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		char path[PATH_MAX] = "";
		struct stat info;
		if (fds[i] >= 0 && fstat(fds[i], &info) == 0 && S_ISREG(info.st_mode) &&
		    info.st_nlink &&
		    readlink(path_of_fd(fds[i]).text, path, sizeof(path) - 1) > 0 &&
		    is_exposed(pool, policy, path))
			VECTOR_PUSH(pool, &paths, pool_strdup(pool, path));
	}
	return paths;
}

static int write_file(struct pool *pool, struct report *report, const char *text,
		      report_writer *writer, void *context)
{
	/* Another run that shares the file may have written it meanwhile. */
	if (report->is_own && truncate_file(report->file_fd) < 0)
		return -1;
	AUTO_CLOSE int fd =
		report->file_fd < 0 ? create_afresh(pool, report->path) : fd_take(&report->file_fd);
	/* Some file systems only admit to a full disk on close. */
	return fd < 0 || writer(context, fd, text) < 0 ? -1 : close(fd_take(&fd));
}

int report_write(struct pool *pool, struct report *report, const struct result *result,
		 report_writer *writer, void *context, struct error *err)
{
	if (!report->path && report->given_fd < 0)
		return 0;
	json_t *const json = report_json(pool, result);
	AUTO_FREE char *dumped = json_dumps(json, REPORT_NUMBERS);
	json_decref(json);
	if (!dumped)
		return error_set(err, ENOMEM, "cannot make the report");

	const char *const text = pool_printf(pool, "%s\n", dumped);
	int status = 0;
	if (report->path && write_file(pool, report, text, writer, context) < 0)
		status = error_set(err, errno, "report: cannot write %s", report->path);
	if (report->given_fd >= 0 && writer(context, report->given_fd, text) < 0)
		status = error_set(err, errno, "report: cannot write to descriptor %d",
				   report->given_fd);
	return status;
}
