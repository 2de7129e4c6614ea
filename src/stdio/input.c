#include "stdio/input.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/process.h"
#include "sandbox/tree.h"
#include "stdio/output.h"

enum {
	PEEK_BYTES_MAX = 64 * 1024
};

struct reopening {
	char path[PATH_MAX];
	const struct stat *info;
	int fd;
};

static int reopen_read_only(void *argument)
{
	struct reopening *const reopening = argument;
	struct stat info;
	AUTO_CLOSE int file_fd = path_open_exact(AT_FDCWD, reopening->path, O_PATH);
	if (file_fd < 0 || fstat(file_fd, &info) < 0 || !path_same_file(&info, reopening->info))
		return 1;
	AUTO_CLOSE int tree_fd = tree_copy(file_fd, "", TREE_READ_ONLY);
	if (tree_fd >= 0)
		reopening->fd = open(path_of_fd(tree_fd).text, O_RDONLY | O_CLOEXEC);
	return 0;
}

/*
 * Given the caller's own descriptor, the jail could chmod the file or reopen it for writing. This
 * one is on a read-only mount, which a short-lived child makes in namespaces of its own.
 */
static bool open_file(struct input *input, const struct stat *info, uid_t owner)
{
	struct reopening reopening = { .info = info, .fd = -1 };
	const bool can_reopen = owner == geteuid() || (info->st_mode & S_IROTH);
	if (!can_reopen || input->start < 0 || info->st_size == 0 ||
	    readlink(path_of_fd(STDIN_FILENO).text, reopening.path, sizeof(reopening.path) - 1) < 0)
		return false;
	const pid_t pid = process_borrow(reopen_read_only, &reopening, CLONE_NEWUSER | CLONE_NEWNS);
	if (pid > 0)
		process_reap(pid);
	AUTO_CLOSE int fd = reopening.fd;
	if (fd < 0 || lseek(fd, input->start, SEEK_SET) < 0)
		return false;
	input->jail_fd = fd_take(&fd);
	input->kind = INPUT_FILE;
	return true;
}

int input_open(struct input *input, uid_t owner, bool may_share, struct error *err)
{
	struct stat info;
	const int flags = fcntl(STDIN_FILENO, F_GETFL);
	if (flags < 0 || fstat(STDIN_FILENO, &info) < 0)
		return error_set(err, errno, "cannot examine stdin");
	if (S_ISDIR(info.st_mode))
		return error_set(
			err, 0,
			"stdin is a folder, which would be a way out of the jail; redirect it "
			"from a file or /dev/null");

	const bool is_null = S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3);
	if (is_null || (flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY)
		return 0;
	input->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
	if (may_share && S_ISREG(info.st_mode) && open_file(input, &info, owner))
		return 0;

	/* Passed on directly, a socket would open the host's network, and a device its driver. */
	int ends[2];
	if (output_make_pipe(ends, owner, err) < 0)
		return -1;
	input->kind = S_ISFIFO(info.st_mode) ? INPUT_PIPE : INPUT_RELAY;
	input->jail_fd = ends[0];
	input->feed.from_fd = STDIN_FILENO;
	input->feed.to_fd = ends[1];
	/* A pipe of one page is writable exactly when the jail has read all of it. */
	if (fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 ||
	    (input->kind == INPUT_PIPE && fcntl(ends[1], F_SETPIPE_SZ, 1) < 0))
		return error_set(err, errno, "cannot set up stdin");
	return 0;
}

/* Takes what the jail has read out of the caller's pipe. `unread` bytes stay there. */
static void consume_peeked(struct input *input, size_t unread)
{
	char discarded[PEEK_BYTES_MAX];
	if (input->peeked_bytes > unread) {
		/* Another reader may have taken the bytes meanwhile, so do not wait for them. */
		signals_interrupt(input->feed.signals, true);
		if (read(STDIN_FILENO, discarded, input->peeked_bytes - unread) < 0 &&
		    errno != EAGAIN && errno != EINTR)
			input->feed.from_fd = -1;
		signals_interrupt(input->feed.signals, false);
	}
	input->peeked_bytes = 0;
}

/*
 * Given the caller's pipe itself, the jail could reopen it through /proc and write to whoever reads
 * it next. So tee() copies a page without consuming it, and the page is consumed once it is read.
 */
static void peek_pipe(struct input *input)
{
	struct relay *const feed = &input->feed;
	consume_peeked(input, 0);
	const ssize_t count = tee(feed->from_fd, feed->to_fd, PEEK_BYTES_MAX, SPLICE_F_NONBLOCK);
	const bool must_wait = count < 0 && (errno == EAGAIN || errno == EINTR);
	/* EAGAIN does not say which end, so wait for the one that was not just ready. */
	feed->is_blocked = count > 0 || (must_wait && !feed->is_blocked);
	if (count > 0)
		input->peeked_bytes = (size_t)count;
	else if (!must_wait)
		feed->from_fd = -1;
}

void input_pump(struct input *input)
{
	if (input->kind == INPUT_PIPE)
		peek_pipe(input);
	else
		relay_pump(&input->feed, UINT64_MAX);
	if (relay_poll(&input->feed).fd < 0)
		fd_close(&input->feed.to_fd);
}

/* Never seeks back past `start`, since the caller may be a shell that reads its script there. */
static void seek_to(off_t offset, off_t start)
{
	lseek(STDIN_FILENO, offset > start ? offset : start, SEEK_SET);
}

void input_close(struct input *input)
{
	int unread = 0;
	if (input->kind == INPUT_PIPE && ioctl(input->jail_fd, FIONREAD, &unread) == 0)
		consume_peeked(input, (size_t)unread);
	else if (input->kind == INPUT_FILE)
		seek_to(lseek(input->jail_fd, 0, SEEK_CUR), input->start);
	else if (input->kind == INPUT_RELAY && ioctl(input->jail_fd, FIONREAD, &unread) == 0)
		seek_to(lseek(STDIN_FILENO, 0, SEEK_CUR) -
				(off_t)(relay_held(&input->feed) + (size_t)unread),
			input->start);
	fd_close(&input->jail_fd);
	fd_close(&input->feed.to_fd);
	*input = (struct input){ .jail_fd = CALL_NULL, .feed = RELAY_NONE };
}
