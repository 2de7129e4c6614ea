#include "policy/autorun.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"

enum {
	NUMBERED_NAMES = 100,
	MAX_KEPT_NAME = 200, /* so that the suffix fits */
};

const char *autorun_choose_name(struct pool *pool, int dir_fd, const char *name)
{
	struct stat info;
	const char *const first = pool_printf(pool, "%.*s" AUTORUN_ASIDE, MAX_KEPT_NAME, name);
	const char *aside = first;
	/*
	 * NFS lacks RENAME_NOREPLACE, so this looks for a free name. A jail could take every small
	 * number in advance, but it cannot guess the clock.
	 */
	for (uint64_t number = 2; fstatat(dir_fd, aside, &info, AT_SYMLINK_NOFOLLOW) == 0; number++)
		aside = pool_printf(pool, "%s-%" PRIu64, first,
				    number <= NUMBERED_NAMES ? number : clock_now_us());
	return aside;
}
