#include "git/driver.h"

#include "base/cleanup.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

/* Git starts a filter at the top of the work tree, so this is the current folder. */
#define TOP_OF_TREE "$(git rev-parse --show-toplevel)"

const struct git_driver *driver_find(const struct git_drivers *drivers, const char *name)
{
	VECTOR_EACH(driver, drivers)
		if (text_equal(driver->name, name))
			return driver;
	return NULL;
}

static const char *find_command(const struct git_settings *settings, const char *name,
				const char *key)
{
	const char *const command = gitconfig_get(settings, "filter", name, key);
	return command && command[0] ? command : NULL;
}

struct git_drivers driver_list(struct pool *pool, const struct git_settings *settings)
{
	struct git_drivers drivers = { 0 };
	VECTOR_EACH(setting, settings) {
		const char *const name = setting->subsection;
		if (!name || !text_equal(setting->section, "filter") || driver_find(&drivers, name))
			continue;
		const struct git_driver driver = { name, find_command(settings, name, "clean"),
						   find_command(settings, name, "smudge"),
						   find_command(settings, name, "process") };
		if (driver.clean || driver.smudge || driver.process)
			VECTOR_PUSH(pool, &drivers, driver);
	}
	return drivers;
}

struct strings driver_commands(struct pool *pool, const struct git_driver *driver)
{
	const char *const all[] = { driver->clean, driver->smudge, driver->process };
	struct strings commands = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i])
			VECTOR_PUSH(pool, &commands, all[i]);
	return commands;
}

bool driver_is_program(struct pool *pool, const struct git_driver *driver, const char *program)
{
	const struct strings commands = driver_commands(pool, driver);
	VECTOR_EACH(command, &commands) {
		const struct driver_names names = driver_read_command(pool, *command);
		if (names.is_compound || !text_equal(path_name(names.program), program))
			return false;
	}
	return true;
}

/* Always in single quotes, as git does it: a command may count on that. */
static char *put_quoted(char *out, const char *path)
{
	*out++ = '\'';
	for (; *path; path++)
		out = *path == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, path, 1);
	return stpcpy(out, "'");
}

const char *driver_expand(struct pool *pool, const char *command, const char *path)
{
	size_t size = strlen(command) + 1;
	for (const char *mark = command; (mark = strchr(mark, '%')); mark++)
		size += 4 * strlen(path) + 2;
	char *const text = pool_alloc(pool, size);
	for (char *out = text; *command; command++) {
		if (text_starts(command, "%f")) {
			out = put_quoted(out, path);
			command++;
		} else {
			*out++ = *command;
			command += text_starts(command, "%%");
		}
	}
	return text;
}

/* The words without their quotes. An operator such as "|" or ">" only ends a word. */
static struct strings split_words(struct pool *pool, const char *command, bool *is_compound)
{
	struct strings words = { 0 };
	char *word = pool_alloc(pool, strlen(command) + 1), *out = word, quote = '\0';
	for (const char *next = command;; next++) {
		if (text_starts(next, TOP_OF_TREE)) {
			*out++ = '.';
			next += strlen(TOP_OF_TREE) - 1;
			continue;
		}
		*is_compound |= *next && quote != '\'' && strchr(quote ? "`(" : "`(|;&\n", *next);
		if (!*next || (!quote && strchr(" \t\n`()|;&<>", *next))) {
			if (out > word) {
				VECTOR_PUSH(pool, &words, word);
				word = ++out;
			}
			if (!*next)
				return words;
		} else if (quote ? *next == quote : *next == '\'' || *next == '"') {
			quote = (char)(quote ? '\0' : *next);
		} else {
			*out++ = *next;
		}
	}
}

static const char *fill_in_home(struct pool *pool, const char *word)
{
	static const char *const spellings[] = { "~/", "$HOME/", "${HOME}/" };
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		const char *const home = text_starts(word, spellings[i]) ? home_dir(pool) : NULL;
		if (home)
			return pool_printf(pool, "%s/%s", home, word + strlen(spellings[i]));
	}
	return word;
}

static const char *find_script(struct pool *pool, const struct strings *words)
{
	const char *const program = path_name(words->items[0]);
	const char *const kind = pool_strndup(pool, program, strcspn(program, "0123456789"));
	const bool takes_operand = text_has_word("sh bash dash zsh python perl ruby node", kind);
	const bool takes_option = text_has_word("sed awk gawk jq", kind);
	for (size_t i = 1; i < words->count; i++) {
		const char *const word = words->items[i];
		if (takes_operand ? word[0] != '-'
				  : takes_option && text_equal(words->items[i - 1], "-f"))
			return takes_operand && text_has_word("-c -e -m", words->items[i - 1])
				       ? NULL
				       : fill_in_home(pool, word);
	}
	return NULL;
}

struct driver_names driver_read_command(struct pool *pool, const char *command)
{
	struct driver_names names = { .program = "" };
	const struct strings words = split_words(pool, command, &names.is_compound);
	if (!words.count)
		return names;
	names.program = fill_in_home(pool, words.items[0]);
	names.script = find_script(pool, &words);
	VECTOR_EACH(word, &words) {
		/* As in "--key=PATH" and "file:PATH". */
		const char *const mark = strpbrk(*word, "=:");
		const char *const file = fill_in_home(pool, mark ? mark + 1 : *word);
		if (strpbrk(file, "/."))
			VECTOR_PUSH(pool, &names.files, file);
	}
	return names;
}
