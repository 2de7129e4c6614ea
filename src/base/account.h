/*
 * The password database. A static program cannot load libc's name services, so what /etc/passwd
 * lacks is asked of getent(1).
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"

/* `name` is NULL if there is no such account. */
struct account {
	const char *name, *home;
	gid_t gid;
};

/* From the local file alone: the rest of the database can be a network away. */
struct account account_listed(struct pool *pool, uid_t uid);

/* These fail if the database gives no answer, which is not the same as having no such account. */
int account_of(struct pool *pool, uid_t uid, struct account *account, struct error *err);
int account_named(struct pool *pool, const char *name, struct account *account, struct error *err);
