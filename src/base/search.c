#include "base/search.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

const char *search_variable(const char *const *variables, const char *name)
{
	for (; *variables; variables++)
		if (text_starts(*variables, name) && (*variables)[strlen(name)] == '=')
			return *variables + strlen(name) + 1;
	return NULL;
}

/* Tries the first `length` bytes of `dir`, then `separator` and `name`. */
static int try_path(char *found, const char *dir, int length, const char *separator,
		    const char *name)
{
	struct stat info;
	if (snprintf(found, PATH_MAX, "%.*s%s%s", length, dir, separator, name) >= PATH_MAX ||
	    stat(found, &info) < 0)
		return ENOENT;
	if (S_ISDIR(info.st_mode))
		return EISDIR;
	return access(found, X_OK) < 0 ? errno : 0;
}

int search_program(const char *search_path, const char *name, char *found)
{
	if (strchr(name, '/'))
		return try_path(found, "", 0, "", name);

	int result = ENOENT;
	for (const char *dir = search_path; dir && name[0] && result;) {
		const int length = (int)strcspn(dir, ":");
		const int code = try_path(found, dir, length, length ? "/" : "./", name);
		if (code != ENOENT && code != EISDIR)
			result = code;
		dir = dir[length] ? dir + length + 1 : NULL;
	}
	return result;
}
