/* The builtins. */
#include <ctype.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "flow/shell.h"

static unsigned take_digits(const char **text, int base, size_t limit)
{
	char digits[9] = "";
	const size_t count = strspn(*text, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
	memcpy(digits, *text, least(count, limit));
	*text += strlen(digits);
	return (unsigned)strtoul(digits, NULL, base);
}

/* Adds a code point as UTF-8. */
static void add_character(struct pool *pool, struct buffer *out, unsigned code)
{
	const unsigned more = (unsigned)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	VECTOR_PUSH(pool, out, (char)(more ? 0xff80U >> more | code >> 6 * more : code));
	for (unsigned i = more; i-- > 0;)
		VECTOR_PUSH(pool, out, (char)(0x80 | (code >> 6 * i & 0x3f)));
}

/* Returns false at \c, which ends the output. */
static bool add_word(struct pool *pool, struct buffer *out, const char *text, bool unescapes)
{
	static const char letters[] = "abeEfnrtv\\", bytes[] = "\a\b\033\033\f\n\r\t\v\\";
	while (*text) {
		const char letter = (char)(unescapes && *text == '\\' ? text[1] : '\0');
		const bool is_hex =
			letter && strchr("xuU", letter) && isxdigit((unsigned char)text[2]);
		if (letter == 'c')
			return false;
		if (!letter || !(strchr(letters, letter) || letter == '0' || is_hex)) {
			VECTOR_PUSH(pool, out, *text++);
			continue;
		}
		text += 2;
		if (letter == 'u' || letter == 'U')
			add_character(pool, out, take_digits(&text, 16, letter == 'u' ? 4 : 8));
		else if (letter == '0' || is_hex)
			VECTOR_PUSH(pool, out,
				    (char)take_digits(&text, is_hex ? 16 : 8, is_hex ? 2 : 3));
		else
			VECTOR_PUSH(pool, out, bytes[strchr(letters, letter) - letters]);
	}
	return true;
}

static int echo(const struct shell *shell, const struct strings *fields)
{
	struct buffer out = { 0 };
	bool ends_line = true, unescapes = false;
	size_t first = 1;
	for (; first < fields->count; first++) {
		const char *letter = fields->items[first];
		if (letter[0] != '-' || !letter[1] || letter[1 + strspn(letter + 1, "neE")])
			break;
		while (*++letter) {
			ends_line &= *letter != 'n';
			unescapes = *letter == 'n' ? unescapes : *letter == 'e';
		}
	}
	bool goes_on = true;
	for (size_t i = first; goes_on && i < fields->count; i++) {
		if (i > first)
			VECTOR_PUSH(shell->pool, &out, ' ');
		goes_on = add_word(shell->pool, &out, fields->items[i], unescapes);
	}
	if (goes_on && ends_line)
		VECTOR_PUSH(shell->pool, &out, '\n');
	/* As in bash, a subshell ends if its reader has gone. start_drain() spares one with a sink.
	 */
	if (!shell_write(shell, shell->fds[STDOUT_FILENO], out.items, out.count))
		_exit(128 + SIGPIPE);
	return 0;
}

static int change_folder(struct shell *shell, const struct simple *simple,
			 const struct strings *fields)
{
	const char *const home = shell->variables[VARIABLE_HOME].value;
	if (fields->count > 2 || (fields->count == 1 && (simple->words->next || !home)))
		shell_stop(shell, "cd needs one folder; quote its name");
	const char *const name = fields->count == 2 ? fields->items[1] : home;
	const char *const path = expand_path(shell, name);
	if (subjail_enter_folder(path) < 0)
		shell_stop(shell, "cannot enter %s: %s", name, strerror(errno));
	variables_set(shell, VARIABLE_PWD, path, false);
	return 0;
}

static _Noreturn void exit_run(const struct shell *shell, const struct strings *fields)
{
	char *end = NULL;
	const long long status =
		fields->count > 1 ? strtoll(fields->items[1], &end, 10) : shell->status;
	if (fields->count > 2 || (end && (end == fields->items[1] || end[strspn(end, " \t")])))
		shell_stop(shell, "exit needs one number");
	shell_end(shell, W_EXITCODE((int)(status & 0xff), 0));
}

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
static bool read_line(const struct shell *shell, const struct simple *simple, struct line *line)
{
	const char *const separators = simple->separators ? simple->separators : " \t\n";
	bool is_escaped = false;
	for (char byte; read_byte(shell->fds[STDIN_FILENO], &byte);) {
		const bool escapes = byte == '\\' && !simple->is_raw && !is_escaped;
		if (byte == '\n' && !is_escaped)
			return true;
		const bool is_separator = byte && !is_escaped && strchr(separators, byte);
		const bool is_blank = is_separator && (byte == ' ' || byte == '\t');
		if (byte && byte != '\n' && !escapes)
			VECTOR_PUSH(shell->pool, line,
				    (struct character){ byte, is_separator, is_blank });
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

static int read_variables(struct shell *shell, const struct simple *simple)
{
	struct line line = { 0 };
	const bool is_complete = read_line(shell, simple, &line);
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
		char *const value = pool_alloc(shell->pool, end - at + 1);
		for (size_t i = at; i < end; i++)
			value[i - at] = line.items[i].byte;
		variables_set(shell, target->variable, value, false);
		at = next;
	}
	return !is_complete;
}

int builtins_run(struct shell *shell, const struct simple *simple, const struct strings *fields)
{
	const char *const folder = shell->variables[VARIABLE_PWD].value;
	switch (simple->builtin) {
	case BUILTIN_CD:
		return change_folder(shell, simple, fields);
	case BUILTIN_PWD:
		return echo(shell, &(struct strings){ (const char *[]){ "echo", folder }, 2, 2 });
	case BUILTIN_READ:
		return read_variables(shell, simple);
	case BUILTIN_ECHO:
		return echo(shell, fields);
	case BUILTIN_SET:
		shell->options = (shell->options | simple->turns_on) & ~simple->turns_off;
		return 0;
	case BUILTIN_EXIT:
		exit_run(shell, fields);
	default:
		return simple->builtin == BUILTIN_FALSE;
	}
}
