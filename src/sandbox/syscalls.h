/* Which system calls a jail may make, as data. Any call not named here gets ENOSYS. */
#pragma once

#include <stdint.h>

/* Names, with spaces between. Those that this architecture lacks are ignored. */
extern const char *const syscalls_allowed[];
extern const char *const syscalls_dangerous[]; /* EPERM, and a denial in the report */

/* Allowing one of these lets a jail make set-id files, as the filter cannot see their modes. */
#define SYSCALLS_WITH_HIDDEN_MODES "openat2 fchmodat2 io_uring_setup"

enum argument_test {
	ARGUMENT_ANY,
	ARGUMENT_MASKED, /* (argument & mask) == value */
	ARGUMENT_IS_NOT,
	ARGUMENT_ABOVE,
};

struct argument_rule {
	enum argument_test test;
	unsigned index;
	uint64_t value, mask;
};

/* An allowed call that goes to init instead when both tests hold. */
struct syscall_exception {
	const char *name;
	struct argument_rule tests[2];
	unsigned code; /* if not 0, it gets this errno and init never sees it */
};

/* Both end with a NULL name. syscalls.allow lifts only the first kind. */
extern const struct syscall_exception syscalls_exceptions[];
extern const struct syscall_exception syscalls_fixed_exceptions[];
