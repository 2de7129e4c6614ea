/* Which of git's settings are safe. These are allow lists, so what git adds later stays out. */
#pragma once

#include "git/config.h"

/*
 * Whether a setting only shapes what git does by itself: whatever its value, it names no program,
 * no path and no address, and holds no secret.
 */
bool gitallowed_is_plain(const struct git_setting *setting);

/* Whether its value is a remote's name, a URL or the path of another repository. */
bool gitallowed_is_address(const struct git_setting *setting);

/* The settings that git needs to read a repository, with no credential and nothing that runs. */
struct git_settings gitallowed_public(struct pool *pool, const struct git_settings *settings);
