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
		for (int i = 0; i < DRIVER_COMMANDS; i++) {
			const char *const text = gitconfig_get(settings, "filter", name, keys[i]);
			driver.commands[i] = text && text[0] ? text : NULL;
		}
		if (driver.commands[DRIVER_CLEAN] || driver.commands[DRIVER_SMUDGE] ||
		    driver.commands[DRIVER_PROCESS])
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

const char *driver_expand(struct pool *pool, const char *command, const char *path)
{
	/* Always in single quotes, as git does it: a command may count on that. */
	const char *const quoted =
		pool_printf(pool, "'%s'", text_replace(pool, path, "'", "'\\''"));
	struct strings parts = { 0 };
	for (; *command; command++) {
		const bool is_path = text_starts(command, "%f");
		VECTOR_PUSH(pool, &parts, is_path ? quoted : pool_strndup(pool, command, 1));
		command += is_path || text_starts(command, "%%");
	}
	return text_list(pool, &parts, "");
}
