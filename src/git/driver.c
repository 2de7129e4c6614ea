#include "git/driver.h"

#include "base/path.h"
#include "base/text.h"
#include "git/scripts.h"

static const char *const keys[DRIVER_COMMANDS] = { "clean", "smudge", "process" };

const struct git_driver *driver_find(const struct git_drivers *drivers, const char *name)
{
	VECTOR_EACH(driver, drivers)
		if (text_equal(driver->name, name))
			return driver;
	return NULL;
}

struct git_drivers driver_list(struct pool *pool, const struct git_settings *settings)
{
	struct git_drivers drivers = { 0 };
	VECTOR_EACH(setting, settings) {
		const char *const name = setting->subsection;
		if (!name || !text_equal(setting->section, "filter") || driver_find(&drivers, name))
			continue;
		struct git_driver driver = { .name = name };
		bool has_command = false;
		for (int i = 0; i < DRIVER_COMMANDS; i++) {
			const char *const command =
				gitconfig_get(settings, "filter", name, keys[i]);
			driver.commands[i] = command && command[0] ? command : NULL;
			has_command |= driver.commands[i] != NULL;
		}
		if (has_command)
			VECTOR_PUSH(pool, &drivers, driver);
	}
	return drivers;
}

void driver_add_required(struct pool *pool, struct git_settings *settings,
			 const struct git_driver *driver)
{
	/* A required filter needs a command for both directions. */
	for (int i = 0; i < DRIVER_COMMANDS; i++)
		gitconfig_add(pool, settings, "filter", driver->name, keys[i],
			      driver->commands[i] || i == DRIVER_PROCESS ? driver->commands[i]
									 : "cat");
	/* Otherwise git would store the content as it is when the filter fails. */
	gitconfig_add(pool, settings, "filter", driver->name, "required", "true");
}

bool driver_is_program(struct pool *pool, const struct git_driver *driver, const char *program)
{
	for (int i = 0; i < DRIVER_COMMANDS; i++) {
		if (!driver->commands[i])
			continue;
		const struct shell_command command =
			scripts_read_command(pool, driver->commands[i]);
		if (command.is_compound || !text_equal(path_name(command.program), program))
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
