#include "base/home.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/account.h"

const char *home_dir(struct pool *pool)
{
	const char *home = getenv("HOME");
	if (!home || home[0] != '/')
		home = account_of(pool, geteuid()).home;
	return home && home[0] == '/' ? pool_strdup(pool, home) : NULL;
}

const char *home_xdg_dir(struct pool *pool, const char *variable, const char *fallback)
{
	const char *const dir = getenv(variable);
	if (dir && dir[0] == '/')
		return pool_strdup(pool, dir);
	const char *const home = home_dir(pool);
	return home ? pool_printf(pool, "%s/%s", home, fallback) : NULL;
}
