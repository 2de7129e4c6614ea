#include "base/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/account.h"
#include "base/path.h"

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

const char *home_state_dir(struct pool *pool)
{
	const char *const state = home_xdg_dir(pool, "XDG_STATE_HOME", ".local/state");
	return state ? path_join(pool, state, "sbxrun") : NULL;
}

int home_make_dir(struct pool *pool, const char *dir)
{
	struct stat info;
	const char *nearest = dir;
	while (stat(nearest, &info) < 0) {
		if (errno != ENOENT)
			return -1;
		nearest = path_parent(pool, nearest);
	}
	if (info.st_uid != geteuid() && (nearest == dir || !(info.st_mode & S_ISVTX))) {
		errno = EACCES;
		return -1;
	}
	return nearest == dir ? 0 : path_make_parents(AT_FDCWD, path_join(pool, dir, ""), 0700);
}

int home_make_cache_dir(struct pool *pool, const char *dir)
{
	const char *const home = home_dir(pool);
	return home && path_within(dir, home) && access(home, F_OK) < 0 ? -1
									: home_make_dir(pool, dir);
}
