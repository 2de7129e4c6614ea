/* Redirections: each path is opened in the view that the checker chose, and is a regular file. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "flow/shell.h"

const char *redirect_expand(struct pool *pool, struct shell *shell, const struct word *word)
{
	struct strings fields = { 0 };
	expand_fields(pool, shell, word, true, &fields);
	if (fields.count != 1)
		shell_stop(shell, "%.*s: ambiguous redirect", (int)(word->span.end - word->span.at),
			   shell->program->text.data + word->span.at);
	return fields.items[0];
}

/* All are expanded before any is applied, so that no substitution runs with redirected streams. */
struct strings redirect_expand_all(struct pool *pool, struct shell *shell,
				   const struct redirection *first)
{
	struct strings texts = { 0 };
	LINKED_EACH(redirection, first) {
		const enum redirection_kind kind = redirection->kind;
		const char *const text = kind == REDIRECT_COPY ? NULL
					 : kind == REDIRECT_DOCUMENT || kind == REDIRECT_STRING
						 ? expand_text(pool, shell, redirection->word)
						 : redirect_expand(pool, shell, redirection->word);
		VECTOR_PUSH(pool, &texts,
			    kind == REDIRECT_STRING ? pool_printf(pool, "%s\n", text) : text);
	}
	return texts;
}

/* Files of /proc would show the interpreter, which holds the secrets. */
static bool is_plain(int fd)
{
	struct stat info;
	struct statfs fs;
	return fstat(fd, &info) == 0 && fstatfs(fd, &fs) == 0 &&
	       (S_ISREG(info.st_mode) ? fs.f_type != PROC_SUPER_MAGIC
				      : S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3));
}

int redirect_open(struct pool *pool, struct shell *shell, const char *path, enum subjail_view view,
		  int flags, struct streams_opened *opened)
{
	const char *const normal =
		path_normalize(pool, path_join(pool, shell->variables[VARIABLE_PWD].value, path));
	const bool is_input = (flags & O_ACCMODE) == O_RDONLY;
	/* Only an absolute path names a stream: tainted data may have chosen the folder. */
	if (*path == '/' &&
	    text_has_word(is_input ? "/dev/stdin" : "/dev/stdout /dev/stderr", normal))
		return shell->fds[is_input			      ? STDIN_FILENO
				  : text_equal(normal, "/dev/stdout") ? STDOUT_FILENO
								      : STDERR_FILENO];
	const bool is_null = text_equal(normal, "/dev/null");
	const int fd =
		subjail_open(shell->plan, is_null ? SUBJAIL_FILES : view,
			     view == SUBJAIL_FILES && !is_null ? path : normal, flags | O_NONBLOCK);
	if (fd < 0)
		shell_stop(shell, "cannot open %s: %s%s", path, strerror(errno),
			   errno == EROFS && view == SUBJAIL_FILES
				   ? "; a protected path must be written out, up to its folder"
				   : "");
	if (!is_plain(fd) || fcntl(fd, F_SETFL, flags & O_APPEND) < 0)
		shell_stop(shell, "cannot open %s: it is not a regular file", path);
	VECTOR_PUSH(pool, &opened->fds, fd);
	return fd;
}

static int open_one(struct pool *pool, struct shell *shell, const struct redirection *redirection,
		    const char *text, struct streams_opened *opened)
{
	static const int flags[] = { [REDIRECT_READ] = O_RDONLY,
				     [REDIRECT_WRITE] = O_WRONLY | O_CREAT | O_TRUNC,
				     [REDIRECT_APPEND] = O_WRONLY | O_CREAT | O_APPEND };
	if (redirection->kind == REDIRECT_COPY)
		return shell->fds[redirection->fd == STDOUT_FILENO ? STDERR_FILENO : STDOUT_FILENO];
	if (redirection->kind < ARRAY_SIZE(flags))
		return redirect_open(pool, shell, text, redirection->view, flags[redirection->kind],
				     opened);
	const int fd = file_from_bytes("document", text_bytes(text));
	if (fd < 0)
		shell_stop(shell, "cannot make a here-document: %s", strerror(errno));
	VECTOR_PUSH(pool, &opened->fds, fd);
	return fd;
}

struct streams_opened redirect_apply(struct pool *pool, struct shell *shell,
				     const struct redirection *first, const struct strings *texts)
{
	struct streams_opened opened = { .before = { shell->fds[0], shell->fds[1],
						     shell->fds[2] } };
	const struct redirection *redirection = first;
	shell_exit_if_ended(shell);
	VECTOR_EACH(text, texts) {
		shell->fds[redirection->fd] = open_one(pool, shell, redirection, *text, &opened);
		if (redirection->has_both)
			shell->fds[STDERR_FILENO] = shell->fds[STDOUT_FILENO];
		redirection = redirection->next;
	}
	return opened;
}

void redirect_undo(struct shell *shell, const struct streams_opened *opened)
{
	memcpy(shell->fds, opened->before, sizeof(shell->fds));
	VECTOR_EACH(fd, &opened->fds)
		close(*fd);
}
