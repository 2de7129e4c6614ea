/* The files that take up room only because a jail's processes hold them open. */
#pragma once

#include "limits/watchdog.h"

struct unlinked_file {
	dev_t device;
	ino_t inode;
	uint64_t bytes;
	bool is_memfd;
};

struct unlinked_files VECTOR(struct unlinked_file);

/* Lists those of the processes that were last sampled, each file once, ordered by inode. */
int watchdog_list_unlinked(struct pool *pool, const struct watchdog *watchdog,
			   struct unlinked_files *files, struct error *err);
