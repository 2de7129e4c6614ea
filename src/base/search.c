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

static int check_program(const char *path)
{
	struct stat info;
	if (stat(path, &info) < 0)
		return ENOENT;
	if (S_ISDIR(info.st_mode))
		return EISDIR;
	return access(path, X_OK) < 0 ? errno : 0;
}

int search_program(const char *search_path, const char *name, char *found)
{
	if (strchr(name, '/'))
		return snprintf(found, PATH_MAX, "%s", name) < PATH_MAX ? check_program(found)
									: ENOENT;

	int result = ENOENT;
	for (const char *dir = search_path; dir && name[0];) {
		const int length = (int)strcspn(dir, ":");
		const int code = snprintf(found, PATH_MAX, "%.*s/%s", length ? length : 1,
					  length ? dir : ".", name) < PATH_MAX
					 ? check_program(found)
					 : ENOENT;
		if (code == 0)
			return 0;
		if (code != ENOENT && code != EISDIR)
			result = code;
		dir = dir[length] ? dir + length + 1 : NULL;
	}
	return result;
}
