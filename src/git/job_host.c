/* Running git for a job: on the host, or as a script in a jail. */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/job_steps.h"

#define TEMP "git-temp"

enum {
	MAX_ANSWER_BYTES = 256 << 20,
	MAX_SHOWN_BYTES = 64 << 10,
	MAX_QUOTED_BYTES = 500,
};

bool gitjob_is_id(const char *text)
{
	const size_t length = strspn(text, "0123456789abcdef");
	return (length == 40 || length == 64) && !text[length];
}

bool gitjob_split_lines(struct pool *pool, char *text, struct git_lines *lines)
{
	for (char *line; (line = strsep(&text, "\n")) && line[0];) {
		const char *const id = strsep(&line, " ");
		if (!line || !gitjob_is_id(id))
			return false;
		VECTOR_PUSH(pool, lines, (struct git_line){ id, line });
	}
	return true;
}

int gitjob_read_note(const struct git_job *job, const char *name, struct git_lines *lines,
		     struct error *err)
{
	struct bytes text;
	*lines = (struct git_lines){ 0 };
	if (gitfile_read(job->pool, job->state_fd, name, MAX_ANSWER_BYTES, &text, err) < 0)
		return -1;
	if (!gitjob_split_lines(job->pool, text.data, lines))
		return error_set(err, 0, "%s/%s is damaged", job->state_dir, name);
	return 0;
}

int gitjob_write_note(const struct git_job *job, const char *name, const struct git_lines *lines,
		      struct error *err)
{
	struct pool *const pool = job->pool;
	struct strings texts = { 0 };
	VECTOR_EACH(line, lines)
		VECTOR_PUSH(pool, &texts, pool_printf(pool, "%s %s", line->id, line->name));
	return file_replace(pool, job->state_fd, name, text_join(pool, &texts, "", '\n'), err);
}

static const char *const *host_variables(const struct git_job *job)
{
	struct pool *const pool = job->pool;
	const char *const *list =
		WORDS("GIT_DIR=.",
		      /* The real one is not needed, and a submodule's may be missing. */
		      "GIT_WORK_TREE=.",
		      /* A partial clone would fetch each object that it is asked for and lacks. */
		      "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_COMMITTER_NAME=sbxrun",
		      "GIT_COMMITTER_EMAIL=sbxrun@localhost", "GIT_CONFIG_KEY_0=core.hooksPath",
		      "GIT_CONFIG_VALUE_0=/dev/null");
	unsigned count = 1;
	/* An empty event takes a hook that the settings name off all of its events. */
	VECTOR_EACH(setting, &job->host.settings) {
		if (!text_equal(setting->section, "hook") || !setting->subsection ||
		    !text_equal(setting->key, "event"))
			continue;
		const char *const key = pool_printf(pool, "GIT_CONFIG_KEY_%u=hook.%s.event", count,
						    setting->subsection);
		const char *const value = pool_printf(pool, "GIT_CONFIG_VALUE_%u=", count++);
		list = git_join_words(pool, list, WORDS(key, value));
	}
	return git_join_words(pool, list, WORDS(pool_printf(pool, "GIT_CONFIG_COUNT=%u", count)));
}

int gitjob_run_command(const struct git_job *job, struct git_command command, struct bytes *out,
		       struct error *err)
{
	struct stat owner;
	if (!job->git.path || !job->host.is_shown || stat(job->host.common_dir, &owner) < 0)
		return error_set(err, 0, "git or the repository is missing");
	if (!command.dir)
		command.dir = path_join(job->pool, job->host.common_dir, job->host.own_dir);
	command.variables = host_variables(job);
	command.owner = geteuid() == 0 && owner.st_uid != 0 ? &owner : NULL;
	return git_read(job->pool, &job->git, &command, out, err);
}

int gitjob_run_host(const struct git_job *job, const char *const *words, struct bytes *out,
		    struct error *err)
{
	return gitjob_run_command(job, (struct git_command){ .words = words }, out, err);
}

const char *gitjob_ask_user(const struct git_job *job, const char *const *words, struct error *err)
{
	const struct git_command command = { .words = words,
					     .dir = job->host.work_tree,
					     .as_user = true };
	struct bytes line;
	if (git_read(job->pool, &job->git, &command, &line, err) < 0)
		return NULL;
	return pool_strndup(job->pool, line.data, line.size ? line.size - 1 : 0);
}

bool gitjob_is_on_host(const struct git_job *job, const char *commit)
{
	struct bytes found;
	return gitjob_is_id(commit) &&
	       gitjob_run_host(job, WORDS("for-each-ref", "--count=1", "--contains", commit),
			       &found, ERROR_IGNORED) == 0 &&
	       found.size;
}

int gitjob_open_temp(const struct git_job *job, struct error *err)
{
	unlinkat(job->state_fd, TEMP, 0);
	const int fd = openat(job->state_fd, TEMP, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_set(err, errno, "cannot write in %s", job->state_dir);
	unlinkat(job->state_fd, TEMP, 0);
	return fd;
}

/* The last `size` bytes of a file, without the line ends at its end. */
static char *read_end(struct pool *pool, int fd, off_t size)
{
	char *const text = pool_alloc(pool, (size_t)size + 1);
	const off_t end = lseek(fd, 0, SEEK_END);
	for (ssize_t count = pread(fd, text, (size_t)size, end > size ? end - size : 0);
	     count > 0 && text[count - 1] == '\n'; count--)
		text[count - 1] = '\0';
	return text;
}

int gitjob_run_script(const struct git_job *job, struct git_script script, struct error *err)
{
	struct pool *const pool = job->pool;
	const bool is_shown = script.jail == GIT_JAIL_JOB;
	AUTO_CLOSE int log_fd =
		is_shown ? gitjob_open_temp(job, err) : file_from_bytes("stderr", text_bytes(""));
	if (log_fd < 0)
		return error_set(err, errno, "cannot keep what git says");
	script.fds[2] = log_fd;
	const int status = job->run(job, &script, err);

	char *said = read_end(pool, log_fd, is_shown ? MAX_SHOWN_BYTES : MAX_QUOTED_BYTES);
	for (const char *line; is_shown && said && said[0] && (line = strsep(&said, "\n"));)
		fprintf(stderr, "%s\n", text_escape(pool, line));
	if (status <= 0)
		return status;
	if (is_shown)
		return error_set(err, 0, "git failed in the box with status %d", status);
	return error_set(err, 0, "%s", text_escape(pool, said));
}

int gitjob_read_script(const struct git_job *job, struct git_script script, struct bytes *out,
		       struct error *err)
{
	AUTO_CLOSE int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int fd = file_from_bytes("stdout", text_bytes(""));
	if (null_fd < 0 || fd < 0)
		return error_set(err, errno, "cannot keep what git says");
	script.fds[0] = null_fd;
	script.fds[1] = fd;
	if (gitjob_run_script(job, script, err) < 0)
		return -1;
	lseek(fd, 0, SEEK_SET);
	return file_read_fd(job->pool, fd, "git's answer", MAX_ANSWER_BYTES, out, err);
}
