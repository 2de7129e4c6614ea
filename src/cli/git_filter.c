/* What git in a jail starts in place of a filter that may hold a key. See plan/git_filters.h. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/text.h"
#include "cli/commands.h"
#include "plan/git_filters.h"

/* "clean" or "smudge", the filter's name in hex, and the path. */
static int read_arguments(char *const *args, struct filter_request *request, struct error *err)
{
	if (!args[0] || !args[1] || !args[2] || args[3] || !text_has_word("clean smudge", args[0]))
		return error_set(err, 0, "only git in a jail starts " GIT_FILTERS_COMMAND);
	if (strlen(args[1]) / 2 >= sizeof(request->name) ||
	    strlen(args[2]) >= sizeof(request->path))
		return error_set(err, 0, "the name of a git filter or of its file is too long");
	request->is_smudge = text_equal(args[0], "smudge");
	for (size_t i = 0; i < strlen(args[1]) / 2; i++)
		request->name[i] = (char)strtoul(
			(char[]){ args[1][2 * i], args[1][2 * i + 1], '\0' }, NULL, 16);
	memcpy(request->path, args[2], strlen(args[2]));
	if (!getcwd(request->dir, sizeof(request->dir)))
		return error_set(err, errno, "cannot find the current folder");
	return 0;
}

/* Returns a file in memory that holds stdin. */
static int read_content(struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes content;
	if (file_read_fd(&pool, STDIN_FILENO, "the content", GIT_FILTERS_MAX_BYTES, &content,
			 err) == 0) {
		const int fd = file_from_bytes("content", content);
		return fd < 0 ? error_set(err, errno, "cannot hold the content") : fd;
	}
	if (err->code == EFBIG)
		error_format(err, 0,
			     "a filter that may hold a key takes at most %d MiB; run git on the "
			     "host for this file",
			     GIT_FILTERS_MAX_BYTES >> 20);
	return -1;
}

/* All of the content is read first, so a slow git keeps no other waiting. */
static int convert(struct pool *pool, const struct filter_request *request, struct error *err)
{
	const struct sockaddr_un address = { AF_UNIX, GIT_FILTERS_SOCKET };
	AUTO_CLOSE int content_fd = read_content(err);
	if (content_fd < 0)
		return -1;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return error_set(err, errno, "cannot reach the filter outside the jail");
	struct error reply;
	struct packet_fds fds = { { content_fd }, 1 };
	if (packet_send(fd, request, sizeof(*request), &fds, err) < 0)
		return -1;
	fds.count = 0;
	if (packet_receive(fd, &reply, sizeof(reply), &fds, err) <= 0)
		return error_set(err, 0, "the filter outside the jail gave no answer");
	error_sanitize(&reply);
	if (!fds.count)
		return error_set(err, 0, "%s", reply.text);
	fd_close(&fd);
	fd_close(&content_fd);

	AUTO_CLOSE int result_fd = fds.fds[0];
	struct bytes result;
	if (file_read_fd(pool, result_fd, "the result", GIT_FILTERS_MAX_BYTES, &result, err) < 0)
		return -1;
	if (file_write_all(STDOUT_FILENO, result.data, result.size) < 0)
		return error_set(err, errno, "cannot write the result");
	return 0;
}

int git_filter_main(struct pool *pool, struct options *options, struct error *err)
{
	struct filter_request request = { 0 };
	if (read_arguments(options->args, &request, err) < 0)
		return -1;
	if (convert(pool, &request, err) < 0)
		return error_prefix(err, "git's filter %s cannot %s %s", request.name,
				    options->args[0], request.path);
	return 0;
}
