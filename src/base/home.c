#include "base/home.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/account.h"

/* Asked once, so that all who guard something in the home folder mean the same one. */
static const struct account *own_account(void)
{
	static struct pool pool;
	static struct account account;
	static bool is_known;
	struct error err;
	if (!is_known && account_of(&pool, geteuid(), &account, &err) < 0) {
		fprintf(stderr, "sbxrun: cannot find the home folder: %s; set HOME\n", err.text);
		_exit(EXIT_REFUSED);
	}
	is_known = true;
	return &account;
}

const char *home_dir(struct pool *pool)
{
	const char *home = getenv("HOME");
	if (!home || home[0] != '/')
		home = own_account()->home;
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
