#include "review/hostgit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/place.h"

enum {
	/* A pipe planted among a repository's objects would keep git waiting. */
	MAX_SECONDS = 600,
};

const char *hostgit_find(struct pool *pool, const struct policy *policy, struct error *err)
{
	static const char *const places[] = { "/usr/bin/git", "/usr/local/bin/git", "/bin/git" };
	struct strings territory;
	if (place_territory(pool, policy, &territory, err) < 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		struct resolved git;
		if (path_resolve(pool, places[i], &git, err) == 0 &&
		    !place_planted_link(&territory, &git.links) &&
		    !place_in_territory(&territory, git.path))
			return git.path;
	}
	error_format(err, 0,
		     "there is no git in /usr/bin or /usr/local/bin that the box cannot write; "
		     "install git");
	return NULL;
}

static _Noreturn void become_git(const char *git, int dir_fd, const char *const *words,
				 const int fds[3])
{
	static const char *const environment[] = { "GIT_DIR=.",
						   "GIT_CONFIG_NOSYSTEM=1",
						   "GIT_ATTR_NOSYSTEM=1",
						   "GIT_NO_REPLACE_OBJECTS=1",
						   "PATH=/nonexistent",
						   "LC_ALL=C",
						   NULL };
	sigset_t none;
	sigemptyset(&none);
	bool is_ready = fchdir(dir_fd) == 0 && signal(SIGALRM, SIG_DFL) != SIG_ERR &&
			sigprocmask(SIG_SETMASK, &none, NULL) == 0;

	/* By way of higher numbers, in case one of the three is itself below 3. */
	int moved[3];
	for (int i = 0; i < 3; i++)
		moved[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 3);
	for (int i = 0; i < 3; i++)
		is_ready &= moved[i] >= 0 && dup2(moved[i], i) == i;
	alarm(MAX_SECONDS);
	if (is_ready)
		execve(git, (char *const *)words, (char *const *)environment);
	_exit(EXIT_NOT_EXECUTABLE);
}

const char *hostgit_read_start(struct pool *pool, int fd, size_t size)
{
	char *const text = pool_alloc(pool, size + 1);
	for (ssize_t end = pread(fd, text, size, 0); end > 0 && text[end - 1] == '\n'; end--)
		text[end - 1] = '\0';
	return text;
}

int hostgit_run(const char *git, int dir_fd, const char *const *words, int stdin_fd,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int stdout_fd = memfd_create("stdout", MFD_CLOEXEC);
	AUTO_CLOSE int stderr_fd = memfd_create("stderr", MFD_CLOEXEC);
	const pid_t pid = stdout_fd < 0 || stderr_fd < 0 ? -1 : process_fork_bound();
	if (pid == 0)
		become_git(git, dir_fd, words, (int[]){ stdin_fd, stdout_fd, stderr_fd });
	const int status = pid < 0 ? -1 : process_reap(pid);
	if (status < 0 || lseek(stdout_fd, 0, SEEK_SET) < 0)
		return error_set(err, errno, "cannot run %s", git);
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		return error_set(err, 0, "git %s took more than %d seconds", words[1], MAX_SECONDS);
	if (status != 0)
		return error_set(err, 0, "git %s failed with status %d: %s", words[1],
				 process_shell_status(status),
				 text_escape(&pool, hostgit_read_start(&pool, stderr_fd, 500)));
	return fd_take(&stdout_fd);
}
