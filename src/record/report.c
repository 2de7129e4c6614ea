#include "record/report.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"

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

int report_open(struct pool *pool, struct report *report, const char *path, int fd,
		const struct report_threat *threat, struct error *err)
{
	*report = (struct report){ .given_fd = fd };
	const int flags = fd < 0 ? O_WRONLY : fcntl(fd, F_GETFL);
	int result = 0;
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
		report->given_fd = -1;
		result = error_set(
			err, 0, "--report-fd: descriptor %d is not open for writing; add %d>FILE",
			fd, fd);
	}
	if (path && report_file_prepare(pool, &report->file, path, threat, err) < 0) {
		report->file.path = NULL;
		result = error_prefix(err, "--report");
	}
	return result;
}

struct strings report_list_exposed(struct pool *pool, const struct report *report,
				   const struct policy *policy)
{
	const int fds[] = { report->file.path ? report->file.fd : -1, report->given_fd };
	struct strings paths = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		char path[PATH_MAX] = "";
		struct stat info;
		if (fds[i] >= 0 && fstat(fds[i], &info) == 0 && S_ISREG(info.st_mode) &&
		    info.st_nlink &&
		    readlink(path_of_fd(fds[i]).text, path, sizeof(path) - 1) > 0 &&
		    report_file_is_exposed(pool, policy, path))
			VECTOR_PUSH(pool, &paths, pool_strdup(pool, path));
	}
	return paths;
}

static int write_file(struct pool *pool, struct report_file *file, const char *text,
		      report_writer *writer, void *context, struct error *err)
{
	AUTO_CLOSE int fd = report_file_open(pool, file, err);
	if (fd < 0)
		return -1;
	/* Some file systems only admit to a full disk on close. */
	if (writer(context, fd, text) < 0 || close(fd_take(&fd)) < 0)
		return error_set(err, errno, "cannot write %s", file->path);
	return 0;
}

int report_write(struct pool *pool, struct report *report, const struct result *result,
		 report_writer *writer, void *context, struct error *err)
{
	if (!report->file.path && report->given_fd < 0)
		return 0;
	json_t *const json = report_json(pool, result);
	AUTO_FREE char *dumped = json_dumps(json, REPORT_NUMBERS);
	json_decref(json);
	if (!dumped)
		return error_set(err, ENOMEM, "cannot make the report");

	const char *const text = pool_printf(pool, "%s\n", dumped);
	int status = 0;
	if (report->file.path && write_file(pool, &report->file, text, writer, context, err) < 0)
		status = error_prefix(err, "report");
	if (report->given_fd >= 0 && writer(context, report->given_fd, text) < 0)
		status = error_set(err, errno, "report: cannot write to descriptor %d",
				   report->given_fd);
	return status;
}
