#include "run/capture.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/process.h"

enum {
	CAPTURE_SIZE_MAX = 256 << 20
};

static int supervise(struct pool *pool, struct request request, const int fds[3], int report_fd)
{
	struct report report = { .given_fd = report_fd };
	request.report = &report;
	request.audit = NULL;
	request.quiet = true;
	for (int i = 0; i < 3; i++)
		if (dup2(fds[i], i) < 0)
			return EXIT_REFUSED;
	return supervisor_run(pool, &request);
}

static int read_back(struct pool *pool, int fd, struct bytes *bytes, struct error *err)
{
	if (lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, errno, "cannot read a jail's output");
	return file_read_fd(pool, fd, "a jail's output", CAPTURE_SIZE_MAX, bytes, err);
}

int capture_run(struct pool *pool, const struct request *request, int input_fd,
		struct capture *capture, struct error *err)
{
	*capture = (struct capture){ .report = NULL };
	AUTO_CLOSE int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int out_fd = memfd_create("stdout", MFD_CLOEXEC);
	AUTO_CLOSE int errors_fd = memfd_create("stderr", MFD_CLOEXEC);
	AUTO_CLOSE int report_fd = memfd_create("report", MFD_CLOEXEC);
	if (null_fd < 0 || out_fd < 0 || errors_fd < 0 || report_fd < 0)
		return error_set(err, errno, "cannot make room for a jail's output");

	const pid_t pid = process_fork_bound();
	if (pid == 0)
		_exit(supervise(pool, *request,
				(int[]){ input_fd < 0 ? null_fd : input_fd, out_fd, errors_fd },
				report_fd));
	const int status = pid < 0 ? -1 : process_reap(pid);
	if (status < 0)
		return error_set(err, errno, "cannot run a supervisor");
	capture->status = process_shell_status(status);

	struct bytes report;
	if (read_back(pool, out_fd, &capture->out, err) < 0 ||
	    read_back(pool, errors_fd, &capture->errors, err) < 0 ||
	    read_back(pool, report_fd, &report, err) < 0)
		return -1;
	capture->report = json_loadb(report.data, report.size, 0, NULL);
	if (!capture->report)
		return error_set(err, 0, "a supervisor ended with status %d and no report: %.400s",
				 capture->status, capture->errors.data);
	return 0;
}

const char *capture_text(const struct capture *capture, const char *name)
{
	const char *const text = json_string_value(json_object_get(capture->report, name));
	return text ? text : "";
}

void capture_free(const struct capture *capture)
{
	json_decref(capture->report);
}
