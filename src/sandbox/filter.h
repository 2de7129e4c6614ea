/* The seccomp filter: compiling it from syscalls.h and the policy, and loading it. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#include "base/error.h"
#include "policy/policy.h"

struct filter {
	const struct sock_filter *code;
	size_t length;
};

/* The verdict for an allowed rename that init must see first. The kernel ignores the low bits. */
#define FILTER_RENAME (SECCOMP_RET_USER_NOTIF | 1)

/* Compiled when sbxrun is built. A cross build leaves it empty. */
extern const struct filter filter_default;

int filter_compile(struct pool *pool, const struct policy_list *allow,
		   const struct policy_list *deny, struct filter *filter, struct error *err);

/* The default filter if the policy changes nothing, else a new one. Only an overlaid task dir
 * brings FILTER_RENAME. */
int filter_choose(struct pool *pool, const struct policy *policy, struct filter *filter,
		  struct strings *weaker, struct error *err);

/*
 * Confines the calling thread, and gives the descriptor where its denied calls arrive. Fails with
 * code EBUSY, having done nothing, where an outer filter already has a listener.
 */
int filter_load(const struct filter *filter, int *listener_fd, struct error *err);

/* The same with plain EPERM for those calls, and no listener. Renames are simply allowed. */
int filter_load_unreported(const struct filter *filter, struct error *err);
