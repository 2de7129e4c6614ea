/* The part of the view that every jail has: /usr, /etc, /dev and the scratch folders. */
#pragma once

#include "plan/git.h"
#include "plan/identity.h"
#include "plan/view.h"
#include "policy/policy.h"

#define SYSTEM_HOST_NAME "sbxrun"
/* A second loopback address: glibc's AI_ADDRCONFIG finds no IPv4 if there is only 127.0.0.1. */
#define SYSTEM_HOST_ADDRESS "127.0.1.1"

/* Also sets view->home. */
int system_add(struct pool *pool, const struct policy *policy, struct view *view,
	       struct error *err);

/* The files of /etc that describe the jail instead of the host. */
void system_add_generated(struct pool *pool, const struct git_summary *git, struct view *view);

/* Fills in passwd and group. The identity depends on the finished view, so this comes after it. */
void system_name_user(struct pool *pool, const struct identity *identity, struct view *view);
