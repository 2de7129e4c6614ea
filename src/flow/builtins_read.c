/* The read builtin. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "flow/shell.h"

struct character {
	char byte;
	bool is_separator, is_blank; /* a blank is a separator too */
};

struct line VECTOR(struct character);

/* One byte at a time, so that the rest stays for the next command. */
static bool read_byte(int fd, char *byte)
{
	ssize_t count;
	while ((count = read(fd, byte, 1)) < 0 && (errno == EAGAIN || errno == EINTR))
		poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1);
	return count == 1;
}

/* Returns whether the line was complete. */
static bool read_line(struct pool *pool, const struct shell *shell, const struct simple *simple,
		      struct line *line)
{
	const char *const separators = simple->separators ? simple->separators : " \t\n";
	bool is_escaped = false;
	for (char byte; read_byte(shell->fds[STDIN_FILENO], &byte);) {
		const bool escapes = byte == '\\' && !simple->is_raw && !is_escaped;
		if (byte == '\n' && !is_escaped)
			return true;
		const bool is_separator = byte && !is_escaped && strchr(separators, byte);
		if (byte && byte != '\n' && !escapes)
			VECTOR_PUSH(pool, line,
				    (struct character){ byte, is_separator,
							is_separator &&
								(byte == ' ' || byte == '\t') });
		is_escaped = escapes;
		if (line->count > SHELL_OUTPUT_BYTES_MAX)
			shell_fail(shell, &(struct error){ .text = "read got a line of more than 1 "
								   "MiB; let a program read it" });
	}
	return false;
}

static size_t skip_blanks(const struct line *line, size_t at)
{
	while (at < line->count && line->items[at].is_blank)
		at++;
	return at;
}

int builtins_read(struct pool *pool, struct shell *shell, const struct simple *simple)
{
	struct line line = { 0 };
	const bool is_complete = read_line(pool, shell, simple, &line);
	while (line.count && line.items[line.count - 1].is_blank)
		line.count--;
	size_t at = skip_blanks(&line, 0);
	LINKED_EACH(target, simple->targets) {
		size_t end = at;
		while (end < line.count && !line.items[end].is_separator)
			end++;
		size_t next = skip_blanks(&line, end);
		if (next < line.count && line.items[next].is_separator)
			next = skip_blanks(&line, next + 1);
		/* The last variable takes the rest, unless that is one field and its separator. */
		if (!target->next && next < line.count)
			end = line.count;
		char *const value = pool_alloc(pool, end - at + 1);
		for (size_t i = at; i < end; i++)
			value[i - at] = line.items[i].byte;
		variables_set(shell, target->variable, value, false);
		at = next;
	}
	return !is_complete;
}
