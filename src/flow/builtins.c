/* All builtins except read. */
#include <ctype.h>
#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "flow/shell.h"

struct buffer VECTOR(char);

/* As in bash, a subshell ends when its reader has gone. start_drain() spares one with a sink. */
static int print(const struct shell *shell, const char *data, size_t size)
{
	if (!shell_write(shell, shell->fds[STDOUT_FILENO], data, size))
		_exit(128 + SIGPIPE);
	return 0;
}

static unsigned take_digits(const char **text, int base, size_t most)
{
	char digits[9] = "";
	const size_t count = strspn(*text, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
	memcpy(digits, *text, count < most ? count : most);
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
static bool add_unescaped(struct pool *pool, struct buffer *out, const char *text)
{
	static const char letters[] = "abeEfnrtv\\", bytes[] = "\a\b\033\033\f\n\r\t\v\\";
	while (*text) {
		const char letter = (char)(*text == '\\' ? text[1] : '\0');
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

static int echo(struct pool *pool, const struct shell *shell, const struct strings *fields)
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
	for (size_t i = first; i < fields->count; i++) {
		if (i > first)
			VECTOR_PUSH(pool, &out, ' ');
		for (const char *next = fields->items[i]; !unescapes && *next; next++)
			VECTOR_PUSH(pool, &out, *next);
		if (unescapes && !add_unescaped(pool, &out, fields->items[i]))
			return print(shell, out.items, out.count);
	}
	if (ends_line)
		VECTOR_PUSH(pool, &out, '\n');
	return print(shell, out.items, out.count);
}

/* It resolves ".." by the path's text and not through symlinks, as the checker has assumed. */
static int change_folder(struct pool *pool, struct shell *shell, const struct simple *simple,
			 const struct strings *fields)
{
	const char *const home = shell->variables[VARIABLE_HOME].value;
	if (fields->count > 2 || (fields->count == 1 && (simple->words->next || !home)))
		shell_stop(shell, "cd needs one folder; quote its name");
	const char *const name = fields->count == 2 ? fields->items[1] : home;
	const char *const path =
		path_normalize(pool, path_join(pool, shell->variables[VARIABLE_PWD].value, name));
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

/* As in bash, all the values are expanded before any is assigned. */
static int export(struct pool *pool, struct shell *shell, const struct simple *simple)
{
	struct strings values = { 0 };
	LINKED_EACH(target, simple->targets)
		VECTOR_PUSH(pool, &values,
			    target->value ? expand_text(pool, shell, target->value) : NULL);
	const struct assignment *target = simple->targets;
	VECTOR_EACH(value, &values) {
		variables_set(shell, target->variable,
			      *value ? *value : shell->variables[target->variable].value, true);
		target = target->next;
	}
	return 0;
}

int builtins_run(struct pool *pool, struct shell *shell, const struct simple *simple,
		 const struct strings *fields)
{
	switch (simple->builtin) {
	case BUILTIN_CD:
		return change_folder(pool, shell, simple, fields);
	case BUILTIN_PWD: {
		const char *const line =
			pool_printf(pool, "%s\n", shell->variables[VARIABLE_PWD].value);
		return print(shell, line, strlen(line));
	}
	case BUILTIN_EXPORT:
		return export(pool, shell, simple);
	case BUILTIN_READ:
		return builtins_read(pool, shell, simple);
	case BUILTIN_ECHO:
		return echo(pool, shell, fields);
	case BUILTIN_SET:
		shell->options = (shell->options | simple->turns_on) & ~simple->turns_off;
		return 0;
	case BUILTIN_EXIT:
		exit_run(shell, fields);
	default:
		return simple->builtin == BUILTIN_FALSE;
	}
}
