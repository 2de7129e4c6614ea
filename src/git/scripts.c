#include "git/scripts.h"

#include "base/cleanup.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

/* The options of python, perl and ruby that take no value, and so can come before another. */
#define SWITCHES "0BEIOSabdilnpqsuvw"

enum {
	MAX_NESTING = 3 /* of "sh -c" */
};

/* The command line in a setting, or NULL. */
static const char *command_of(const struct git_setting *setting)
{
	static const struct {
		const char *section, *keys; /* NULL for every key */
	} commands[] = {
		{ "core",
		  "fsmonitor editor pager sshcommand askpass gitproxy alternaterefscommand" },
		{ "hook", "command" },
		{ "filter", "clean smudge process" },
		{ "diff", "textconv command external" },
		{ "merge", "driver" },
		{ "difftool", "cmd path" },
		{ "mergetool", "cmd path" },
		{ "sequence", "editor" },
		{ "interactive", "difffilter" },
		{ "pager", NULL },
		{ "credential", "helper" },
		{ "gpg", "program defaultkeycommand" },
		{ "trailer", "cmd command" },
		{ "remote", "uploadpack receivepack" },
		{ "gc", "recentobjectshook" },
		{ "tar", "command" },
		{ "sendemail", "tocmd cccmd headercmd sendmailcmd" },
		{ "lfs", "path clean smudge" },
	};
	const bool has_bang = setting->value[0] == '!';
	if (text_has_word("alias submodule", setting->section))
		return has_bang ? setting->value + 1 : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (text_equal(setting->section, commands[i].section) &&
		    (!commands[i].keys || text_has_word(commands[i].keys, setting->key)))
			return setting->value + has_bang;
	return NULL;
}

/* The length of the first of `prefixes` that the text starts with, or 0. */
static size_t prefix_length(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (text_starts(text, *prefixes))
			return strlen(*prefixes);
	return 0;
}

const char *scripts_fill_in_home(struct pool *pool, const char *word)
{
	static const char *const homes[] = { "~/", "$HOME/", "${HOME}/", NULL };
	const size_t length = prefix_length(word, homes);
	const char *const home = length ? home_dir(pool) : NULL;
	return home ? pool_printf(pool, "%s/%s", home, word + length) : word;
}

struct reading {
	struct pool *pool;
	struct shell_command command;
	const char *folder; /* that the command has changed to, or NULL */
};

/* Copies the shell word at `*text` to `out` without its quotes, and returns the end of the copy. */
static char *take_word(struct reading *reading, const char **text, char *out)
{
	/* Git starts a command at the top of the work tree, so each of these means ".". */
	static const char *const tops[] = { "$(git rev-parse --show-toplevel)",
					    "`git rev-parse --show-toplevel`",
					    "$(pwd)",
					    "$PWD",
					    "${PWD}",
					    NULL };
	const char *next = *text;
	for (char quote = 0; *next; next++) {
		const size_t top = prefix_length(next, tops);
		if (top) {
			*out++ = '.';
			next += top - 1;
		} else if (!quote && strchr(" \t\n;&|()<>`", *next)) {
			break;
		} else if (*next == '\\' && next[1] && quote != '\'') {
			*out++ = *++next;
		} else if (quote ? *next == quote : *next == '\'' || *next == '"') {
			quote = (char)(quote ? 0 : *next);
		} else {
			reading->command.is_compound |= quote == '"' && strchr("`(", *next);
			*out++ = *next;
		}
	}
	*text = next;
	*out = '\0';
	return out;
}

/* What the next word of a command is. */
enum role {
	PROGRAM,
	FOLDER,	      /* after cd */
	SHELL_SCRIPT, /* or an option before it */
	SHELL_OPTION, /* after a shell's -o */
	COMMAND,      /* after a shell's -c */
	SCRIPT,	      /* of another interpreter */
	EXPRESSION,   /* of a tool such as sed, which takes a script only after -f */
	ARGUMENT,
};

static enum role role_after(struct pool *pool, const char *program)
{
	const char *const name = path_name(program);
	const char *const kind = pool_strndup(pool, name, strcspn(name, "0123456789"));
	if (text_has_word(". source sh bash dash zsh ksh fish", kind))
		return SHELL_SCRIPT;
	if (text_has_word("python pypy perl ruby node deno bun php lua tclsh Rscript", kind))
		return SCRIPT;
	return text_has_word("awk gawk sed jq", kind) ? EXPRESSION : ARGUMENT;
}

static enum role role_after_option(enum role role, const char *option)
{
	const char *const letter = option[1] == '-' ? "-" : strchr(option, '\0') - 1;
	if (role == SHELL_SCRIPT)
		return *letter == 'c' ? COMMAND : *letter == 'o' ? SHELL_OPTION : role;
	/* These are followed by the code itself, or by the name of a module. */
	if (role == SCRIPT && (text_has_word("c e m", option + 1 + strspn(option + 1, SWITCHES)) ||
			       text_equal(option, "--eval")))
		return ARGUMENT;
	return role == EXPRESSION && *letter == 'f' ? SCRIPT : role;
}

/* Fills in the command's `program`, `script` and `files`. */
static void note_word(struct reading *reading, const char *word, enum role role)
{
	struct pool *const pool = reading->pool;
	struct shell_command *const command = &reading->command;
	if (!command->program[0])
		command->program = scripts_fill_in_home(pool, word);
	if (!command->script && (role == SHELL_SCRIPT || role == SCRIPT) && word[0] != '-' &&
	    role_after(pool, command->program) != ARGUMENT)
		command->script = scripts_fill_in_home(pool, word);

	/* A path can follow a name, as in "--key=PATH" and "file:PATH". */
	const char *const mark = strpbrk(word, "=:");
	const char *const file = scripts_fill_in_home(pool, mark ? mark + 1 : word);
	if (strpbrk(file, "/."))
		VECTOR_PUSH(pool, &command->files, file);
}

/* Adds a word to `scripts` if it may be run, and returns the role of the next one. */
static enum role add_word(struct reading *reading, const char *word, enum role role)
{
	struct pool *const pool = reading->pool;
	if (word[0] == '-')
		return role_after_option(role, word);
	if (role == SHELL_OPTION)
		return SHELL_SCRIPT;
	if (role == PROGRAM &&
	    (strchr(word, '=') ||
	     text_has_word("exec env command nice time if then else do ! {", word)))
		return PROGRAM;
	if (role == PROGRAM && text_equal(word, "cd"))
		return FOLDER;
	const char *const path =
		reading->folder && word[0] != '~' ? path_join(pool, reading->folder, word) : word;
	if (role == FOLDER)
		reading->folder = strchr(path, '$') ? NULL : path;
	/* The shell looks for a program without a slash on the PATH. */
	else if (word[0] && !strchr(path, '$') && (role != PROGRAM || strchr(word, '/')))
		VECTOR_PUSH(pool, &reading->command.scripts,
			    (struct named_script){ path, role != ARGUMENT && role != EXPRESSION });
	if (role == EXPRESSION)
		return role;
	/* An interpreter may be another program's argument, as in "uv run python". */
	return role == PROGRAM || role == ARGUMENT ? role_after(pool, word) : ARGUMENT;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING. */
static void split_command(struct reading *reading, const char *text, unsigned depth)
{
	const char *const outer = reading->folder; /* a subshell's cd ends with it */
	enum role role = PROGRAM;
	char *word = pool_alloc(reading->pool, 2 * strlen(text) + 1);
	for (char *end; *(text += strspn(text, " \t")); word = end + 1) {
		const char *const start = text;
		end = take_word(reading, &text, word);
		if (text == start) {
			reading->folder = *text == ')' ? outer : reading->folder;
			role = strchr("<>", *text++) ? ARGUMENT : PROGRAM;
			reading->command.is_compound |= role == PROGRAM;
		} else if (role != COMMAND) {
			note_word(reading, word, role);
			role = add_word(reading, word, role);
		} else if (depth < MAX_NESTING) {
			reading->command.is_compound = true;
			split_command(reading, word, depth + 1);
			role = ARGUMENT;
		}
	}
	reading->folder = outer;
}

struct shell_command scripts_read_command(struct pool *pool, const char *text)
{
	struct reading reading = { .pool = pool, .command.program = "" };
	split_command(&reading, text, 0);
	return reading.command;
}

struct named_scripts scripts_of(struct pool *pool, const struct git_setting *setting)
{
	const char *const text = command_of(setting);
	return text ? scripts_read_command(pool, gitconfig_strip_optional(text)).scripts
		    : (struct named_scripts){ 0 };
}

/* An alias runs only when it is typed, and the user's aliases may be for other repositories. */
bool scripts_is_needed(const struct git_setting *setting, const struct named_script *script)
{
	return script->is_certain && !text_equal(setting->section, "alias") &&
	       strpbrk(script->path, "/.") &&
	       !script->path[strspn(script->path, "abcdefghijklmnopqrstuvwxyz0123456789/._-+@~"
						  "ABCDEFGHIJKLMNOPQRSTUVWXYZ")];
}
