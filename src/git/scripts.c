#include "git/scripts.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"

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

/* How long the spelling of the work tree's top is that the text starts with, or 0. */
static size_t top_length(const char *text)
{
	static const char *const spellings[] = { "$(git rev-parse --show-toplevel)",
						 "`git rev-parse --show-toplevel`", "$(pwd)",
						 "$PWD", "${PWD}" };
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (text_starts(text, spellings[i]))
			return strlen(spellings[i]);
	return 0;
}

/* Copies the shell word at `*text` to `out` without its quotes, and returns the end of the copy. */
static char *take_word(const char **text, char *out)
{
	const char *next = *text;
	for (char quote = 0;
	     *next && (quote || !strchr(" \t\n;&|()<>`", *next) || top_length(next)); next++) {
		if (top_length(next)) {
			*out++ = '.';
			next += top_length(next) - 1;
		} else if (*next == '\\' && next[1] && quote != '\'') {
			*out++ = *++next;
		} else if (quote ? *next == quote : *next == '\'' || *next == '"') {
			quote = (char)(quote ? 0 : *next);
		} else {
			*out++ = *next;
		}
	}
	*text = next;
	*out = '\0';
	return out;
}

static bool is_interpreter(struct pool *pool, const char *word)
{
	const char *const name = path_name(word);
	return text_equal(name, ".") ||
	       text_has_word("source sh bash dash zsh ksh fish python pypy perl ruby node deno bun "
			     "php lua tclsh Rscript awk gawk sed jq",
			     pool_strndup(pool, name, strcspn(name, "0123456789")));
}

/* What the next word of a command is. */
enum role {
	PROGRAM,
	SCRIPT,	 /* of an interpreter */
	COMMAND, /* after an interpreter's -c */
	ARGUMENT,
};

/* Adds a word if it may be a file, and returns the role of the next one. */
static enum role add_word(struct pool *pool, const char *word, enum role role,
			  struct named_scripts *scripts)
{
	if (word[0] == '-')
		return role == SCRIPT && text_equal(word, "-c") ? COMMAND : role;
	if (role == PROGRAM &&
	    (strchr(word, '=') ||
	     text_has_word("exec env command nice time if then else do ! {", word)))
		return PROGRAM;
	/* The shell looks for a program without a slash on the PATH. */
	if (word[0] && !strchr(word, '$') && (role != PROGRAM || strchr(word, '/')))
		VECTOR_PUSH(pool, scripts, (struct named_script){ word, role != ARGUMENT });
	return role == PROGRAM && is_interpreter(pool, word) ? SCRIPT : ARGUMENT;
}

/* A guess at the shell's reading, which is enough for the commands that people write. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING. */
static void split_command(struct pool *pool, const char *text, unsigned depth,
			  struct named_scripts *scripts)
{
	enum role role = PROGRAM;
	char *word = pool_alloc(pool, 2 * strlen(text) + 1);
	for (char *end; *(text += strspn(text, " \t")); word = end + 1) {
		const char *const start = text;
		end = take_word(&text, word);
		if (text == start) {
			role = strchr("<>", *text++) ? ARGUMENT : PROGRAM;
		} else if (role != COMMAND) {
			role = add_word(pool, word, role, scripts);
		} else if (depth < MAX_NESTING) {
			split_command(pool, word, depth + 1, scripts);
			role = ARGUMENT;
		}
	}
}

struct named_scripts scripts_of(struct pool *pool, const struct git_setting *setting)
{
	struct named_scripts scripts = { 0 };
	const char *const command = command_of(setting);
	if (command)
		split_command(
			pool,
			command + (text_starts(command, GIT_OPTIONAL) ? strlen(GIT_OPTIONAL) : 0),
			0, &scripts);
	return scripts;
}
