#include "supervisor/report.h"

#include <fcntl.h>
#include <jansson.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/grants.h"

enum {
	REPORT_VERSION = 1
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

/* clang-format off */
static json_t *enforcement_json(const struct enforcement *enforcement)
{
	const struct mechanisms *const mechanisms = &enforcement->mechanisms;
	return json_pack("{ss? ss? ss? ss? ss? si ss ss sI}",
		"memory", mechanism_names[mechanisms->memory],
		"cpu-time", mechanism_names[mechanisms->cpu_time],
		"pids", mechanism_names[mechanisms->pids],
		"cpus", mechanism_names[mechanisms->cpus],
		"file-size", mechanism_names[mechanisms->file_size],
		"landlock", enforcement->landlock_abi,
		"denials", enforcement->denials_reported ? "reported" : "unreported",
		"git", enforcement->shows_git ? "read-only" : "none",
		"host_uid", (json_int_t)enforcement->host_uid);
}

static json_t *result_json(struct pool *pool, const struct result *result)
{
	json_t *const weaker = json_array(), *const denials = json_array();
	VECTOR_EACH(sentence, &result->weaker)
		json_array_append_new(weaker, json_string(text_escape(pool, *sentence)));
	VECTOR_EACH(denial, &result->denials)
		json_array_append_new(denials, json_pack("{ss ss sI ss}",
			"kind", "syscall",
			"what", denial->what,
			"count", (json_int_t)denial->count,
			"hint", denial->hint));

	return json_pack("{si ss si so ss? ss? s{sI sI sI sI} so so so sI}",
		"version", REPORT_VERSION,
		"outcome", outcome_names[result->outcome],
		"exit_code", result->exit_code,
		"signal", result->signal ? json_integer(result->signal) : json_null(),
		"limit", limits_name(result->limit),
		"message", result->message ? text_escape(pool, result->message) : NULL,
		"usage",
			"wall_ms", (json_int_t)(result->wall_us / 1000),
			"cpu_ms", (json_int_t)(result->cpu_us / 1000),
			"memory_peak_bytes", (json_int_t)result->memory_peak_bytes,
			"output_bytes", (json_int_t)result->output_bytes,
		"enforcement", result->has_started ? enforcement_json(&result->enforcement) : json_null(),
		"weaker", weaker,
		"denials", denials,
		"leftovers_killed", (json_int_t)result->leftovers);
}
/* clang-format on */

static bool is_in_territory(const struct report *report, const char *path)
{
	VECTOR_EACH(dir, &report->territory)
		if (path_within(path, *dir))
			return true;
	return false;
}

static int resolve_folder(struct pool *pool, const struct report *report, struct resolved *folder,
			  struct error *err)
{
	if (path_resolve(pool, path_parent(pool, report->path), folder, err) < 0)
		return -1;
	const char *const link = grants_planted_link(&report->territory, &folder->links);
	if (link)
		return error_set(
			err, 0,
			"%s is a symlink in a folder that jails can write, so it is not followed",
			link);
	return 0;
}

/* Whatever a jail left under that name (a symlink, a hard link, a FIFO) is removed, not opened. */
static int clear_name(struct pool *pool, const struct report *report, struct error *err)
{
	struct resolved folder;
	if (resolve_folder(pool, report, &folder, err) < 0)
		return -1;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, folder.path, O_PATH | O_DIRECTORY);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0 ||
	    (unlinkat(fd, path_name(report->path), 0) < 0 && errno != ENOENT))
		return error_set(err, errno, "cannot write %s", report->path);
	return fd_take(&fd);
}

static int open_outside(struct report *report, struct error *err)
{
	/* /dev/stdout names a file that is already open, and may hold output. */
	const char *const path = report->path;
	const bool is_stream = path_within(path, "/proc") ||
			       (path_within(path, "/dev") && !path_within(path, "/dev/shm"));
	struct stat info;
	report->path_fd = open(
		path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC | (is_stream ? O_APPEND : 0), 0666);
	if (report->path_fd < 0 || fstat(report->path_fd, &info) < 0)
		return error_set(err, errno, "cannot write %s", path);
	if (is_stream || !S_ISREG(info.st_mode) || !info.st_size)
		return 0;

	/* ext4 flushes a truncated file when it is next closed, so let that be while it is empty.
	 */
	AUTO_CLOSE int fd = open(path_of_fd(report->path_fd).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
	return fd < 0 ? error_set(err, errno, "cannot write %s", path) : 0;
}

static int open_path(struct pool *pool, struct report *report, const char *path, struct error *err)
{
	struct resolved folder, file;
	struct error missing;
	if (path_absolute(pool, path, &report->path, err) < 0 ||
	    resolve_folder(pool, report, &folder, err) < 0)
		return -1;
	if (!is_in_territory(report, folder.path)) {
		/* The caller's own symlink may lead into the territory. */
		path_resolve(pool, report->path, &file, &missing);
		const char *const link = grants_planted_link(&report->territory, &file.links);
		if (link || is_in_territory(report, path_parent(pool, file.path))) {
			report->path = link ? link : file.path;
		} else {
			return open_outside(report, err);
		}
	}
	AUTO_CLOSE int folder_fd = clear_name(pool, report, err);
	return folder_fd < 0 ? -1 : 0;
}

int report_open(struct pool *pool, struct report *report, const char *path, int fd,
		struct strings territory, struct error *err)
{
	*report = (struct report){ .territory = territory, .path_fd = -1, .given_fd = fd };
	const int flags = fd < 0 ? O_WRONLY : fcntl(fd, F_GETFL);
	int result = 0;
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
		report->given_fd = -1;
		result = error_set(
			err, 0, "--report-fd: descriptor %d is not open for writing; add %d>FILE",
			fd, fd);
	}
	if (path && open_path(pool, report, path, err) < 0) {
		report->path = NULL;
		result = error_prefix(err, "--report");
	}
	return result;
}

static int write_path(struct pool *pool, struct report *report, const char *text, struct error *err)
{
	AUTO_CLOSE int fd = fd_take(&report->path_fd);
	if (fd < 0) {
		AUTO_CLOSE int folder_fd = clear_name(pool, report, err);
		if (folder_fd < 0)
			return -1;
		/* Runs that share a report may race here; the last one wins. */
		fd = path_open_exact(folder_fd, path_name(report->path),
				     O_WRONLY | O_CREAT | O_EXCL);
		for (int attempt = 0; fd < 0 && errno == EEXIST && attempt < 100; attempt++) {
			unlinkat(folder_fd, path_name(report->path), 0);
			fd = path_open_exact(folder_fd, path_name(report->path),
					     O_WRONLY | O_CREAT | O_EXCL);
		}
	}
	/* Some file systems only admit to a full disk on close. */
	if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0 || close(fd_take(&fd)) < 0)
		return error_set(err, errno, "cannot write %s", report->path);
	return 0;
}

int report_write(struct pool *pool, struct report *report, const struct result *result,
		 struct error *err)
{
	if (!report->path && report->given_fd < 0)
		return 0;
	/* The default seed costs a read of /dev/urandom, and no key here comes from outside. */
	json_object_seed(1);
	json_t *const json = result_json(pool, result);
	AUTO_FREE char *dumped = json_dumps(json, 0);
	json_decref(json);
	if (!dumped)
		return error_set(err, ENOMEM, "cannot make the report");

	const char *const text = pool_printf(pool, "%s\n", dumped);
	int status = 0;
	if (report->path && write_path(pool, report, text, err) < 0)
		status = error_prefix(err, "report");
	if (report->given_fd >= 0 && file_write_all(report->given_fd, text, strlen(text)) < 0)
		status = error_set(err, errno, "report: cannot write to descriptor %d",
				   report->given_fd);
	return status;
}
