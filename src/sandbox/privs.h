/* Giving up privileges, and checking that they are gone. */
#pragma once

#include "base/error.h"

/* Puts the permitted capabilities into effect, or takes them all out of it. Sets errno. */
int privs_use(bool is_on);

/* Empties every capability set and sets no_new_privs. */
int privs_drop(struct error *err);

/* Overwrites this process's arguments and environment, which /proc would show. */
void privs_forget_caller(void);

/* Stops other processes of the same user from tracing or reading this one. */
int privs_forbid_tracing(struct error *err);
