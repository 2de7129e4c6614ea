#include "review/broker.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/packet.h"
#include "base/text.h"
#include "layers/worker.h"
#include "review/aside.h"

enum {
	LIST_BYTES_MAX = 1 << 30
};

/*
 * A request is one of these, with two descriptors unless it is the last. For a list they are a file
 * of strings that each end with a NUL, and an empty file for the answer. The reply is a struct
 * error, whose text is empty on success.
 */
enum request {
	REQUEST_LIST_AUTORUN,
	REQUEST_LIST_IGNORED,
	REQUEST_COPY_ATTRIBUTES,
	REQUEST_BEFORE_WRITING,
};

static int read_list(struct pool *pool, int fd, struct strings *list, struct error *err)
{
	struct bytes text;
	if (lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, errno, "cannot read a list of paths");
	if (file_read_fd(pool, fd, "a list of paths", LIST_BYTES_MAX, &text, err) < 0)
		return -1;
	*list = text_split(pool, text);
	return 0;
}

static int write_list(struct pool *pool, int fd, const struct strings *list, struct error *err)
{
	const struct bytes text = text_join(pool, list, "", '\0');
	return fd < 0 || file_write_all(fd, text.data, text.size) < 0
		       ? error_set(err, errno, "cannot write a list of paths")
		       : 0;
}

/*
 * Git obeys the repository that it runs in, so the worker must not lead it to one in the layer.
 * Returns the absolute path of a folder that is in the task dir, with no symlink on the way.
 * Otherwise it returns NULL with errno.
 */
static const char *find_folder(const struct broker *broker, struct pool *pool, const char *name)
{
	const char *const top = broker->policy->task_dir;
	const char *const path = path_normalize(pool, path_join(pool, top, name));
	errno = EINVAL;
	AUTO_CLOSE int fd =
		path_within(path, top) ? path_open_exact(AT_FDCWD, path, O_PATH | O_DIRECTORY) : -1;
	return fd < 0 ? NULL : path;
}

static int list_autorun(const struct broker *broker, const int fds[2], struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names, work_trees = { 0 }, paths;
	if (read_list(&pool, fds[0], &names, err) < 0)
		return -1;
	VECTOR_EACH(name, &names) {
		const char *const path = find_folder(broker, &pool, *name);
		if (path)
			VECTOR_PUSH(&pool, &work_trees, path);
		/* These three mean that only the layer has the folder. */
		else if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
			return error_set(err, errno, "cannot tell where the hooks of %s are",
					 *name);
	}
	if (aside_list_autorun(&pool, broker->policy, &work_trees, &paths, err) < 0)
		return -1;
	return write_list(&pool, fds[1], &paths, err);
}

struct ignored_request {
	const struct broker *broker;
	const int *fds;
};

/* In a folder that git does not take for a work tree, nothing is ignored. */
static int run_git_for_ignored(void *context, struct worker_shared *shared)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct ignored_request *const request = context;
	const struct broker *const broker = request->broker;
	struct error *const err = &shared->error;
	struct strings list, ignored = { 0 };
	struct git_folder nested;
	if (read_list(&pool, request->fds[0], &list, err) < 0)
		return -1;
	const char *const dir = list.count ? find_folder(broker, &pool, list.items[0]) : NULL;
	if (!dir)
		return 0;
	const struct git_folder *folder = broker->task;
	if (!text_equal(dir, broker->policy->task_dir))
		folder =
			git_folder_open(&pool, broker->git, dir, &nested, err) < 0 ? NULL : &nested;
	if (!folder)
		return 0;

	const struct strings paths = { list.items + 1, list.count - 1, list.count - 1 };
	bool *const is_ignored = pool_alloc(&pool, list.count);
	if (git_find_ignored(folder, &paths, is_ignored, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++)
		if (is_ignored[i])
			VECTOR_PUSH(&pool, &ignored, paths.items[i]);
	VECTOR_SORT(&ignored, text_compare);
	return write_list(&pool, request->fds[1], &ignored, err);
}

/*
 * Git gets names that a jail has chosen, so it runs in a worker too. The user's settings can be
 * anywhere, so this one may read every file. It may write none.
 */
static int list_ignored(const struct broker *broker, const int fds[2], struct error *err)
{
	struct worker worker = {
		.run = run_git_for_ignored,
		.context = &(struct ignored_request){ broker, fds },
		.confinement = { .readable = { (const char *[]){ "/" }, 1, 1 },
				 .runs_programs = true },
		.fds = { fds[0], fds[1] },
	};
	return worker_start(&worker, err) < 0 ? -1 : worker_wait(&worker, NULL, err);
}

static int answer(const struct broker *broker, enum request request, const struct packet_fds *fds,
		  struct error *err)
{
	const bool is_apply = broker->before_writing != NULL;
	if (request == REQUEST_LIST_AUTORUN && fds->count == 2)
		return list_autorun(broker, fds->fds, err);
	if (request == REQUEST_LIST_IGNORED && fds->count == 2 && broker->git)
		return list_ignored(broker, fds->fds, err);
	if (request == REQUEST_COPY_ATTRIBUTES && fds->count == 2 && is_apply)
		return attributes_copy(fds->fds[0], fds->fds[1]) < 0
			       ? error_set(err, errno, "cannot copy a file's attributes")
			       : 0;
	if (request == REQUEST_BEFORE_WRITING && is_apply)
		return broker->before_writing(broker->context, err);
	return error_set(err, EPERM, "request %d is not for this worker", (int)request);
}

bool broker_serve(const struct broker *broker, int socket_fd)
{
	struct packet_fds fds = { .count = 0 };
	enum request request;
	struct error reply;
	if (packet_receive(socket_fd, &request, sizeof(request), &fds, &reply) <= 0)
		return false;
	if (answer(broker, request, &fds, &reply) == 0)
		reply = (struct error){ 0 };
	packet_close_fds(&fds);
	return packet_send(socket_fd, &reply, sizeof(reply), NULL, &reply) == 0;
}

static int ask(const struct broker *broker, enum request request, const struct packet_fds *fds,
	       struct error *err)
{
	if (packet_send(broker->worker_fd, &request, sizeof(request), fds, err) < 0 ||
	    packet_receive(broker->worker_fd, err, sizeof(*err), NULL, err) <= 0)
		return error_set(err, EPIPE, "the worker's parent gave no answer");
	return err->text[0] ? -1 : 0;
}

static int ask_for_list(const struct broker *broker, struct pool *pool, enum request request,
			const struct strings *question, struct strings *list, struct error *err)
{
	AUTO_CLOSE int question_fd = memfd_create("question", MFD_CLOEXEC);
	AUTO_CLOSE int list_fd = memfd_create("answer", MFD_CLOEXEC);
	if (write_list(pool, question_fd, question, err) < 0 ||
	    ask(broker, request, &(struct packet_fds){ { question_fd, list_fd }, 2 }, err) < 0)
		return -1;
	return read_list(pool, list_fd, list, err);
}

int broker_list_autorun(const struct broker *broker, struct pool *pool,
			const struct strings *work_trees, struct strings *paths, struct error *err)
{
	return ask_for_list(broker, pool, REQUEST_LIST_AUTORUN, work_trees, paths, err);
}

int broker_list_ignored(const struct broker *broker, struct pool *pool, const struct strings *paths,
			struct strings *ignored, struct error *err)
{
	return ask_for_list(broker, pool, REQUEST_LIST_IGNORED, paths, ignored, err);
}

/* Most files have the caller's group and no attribute. An unmapped group never reads as that. */
static bool is_plain(int fd)
{
	struct stat info;
	return fstat(fd, &info) == 0 && info.st_gid == getegid() &&
	       listxattr(path_of_fd(fd).text, NULL, 0) == 0;
}

/*
 * A file's group and ACL may have ids that the worker's user namespace does not map. Root's worker
 * always asks: root also copies the owner, and attributes that only CAP_SYS_ADMIN can see.
 */
int broker_copy_attributes(const void *broker, int old_fd, int new_fd)
{
	struct error err;
	const struct packet_fds fds = { { old_fd, new_fd }, 2 };
	if ((geteuid() != 0 && is_plain(old_fd) && is_plain(new_fd)) ||
	    ask(broker, REQUEST_COPY_ATTRIBUTES, &fds, &err) == 0)
		return 0;
	errno = err.code;
	return -1;
}

int broker_before_writing(const void *broker, struct error *err)
{
	return ask(broker, REQUEST_BEFORE_WRITING, NULL, err);
}
