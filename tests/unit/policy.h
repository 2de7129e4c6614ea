/* Shared by the policy's unit tests. Each runs in an empty folder, with its home at ./home. */
#pragma once

#include <check.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/options.h"
#include "policy/keys.h"

#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define assert_contains(text, part)                                                         \
	do {                                                                                \
		const char *const text_ = (text);                                           \
		ck_assert_msg(strstr(text_, (part)), "no '%s' in '%.900s'", (part), text_); \
	} while (0)

/* Freed after each test. */
extern struct pool pool;

/* Makes the folders above it too. */
void write_bytes(const char *path, const char *data, size_t size);
void write_file(const char *path, const char *text);

/* Writes p.ini and returns the options that load it. */
const char *const *with_profile(const char *text);

/* The policy of these options, which must be accepted. */
struct policy compose(const char *const *args);

/* The message for these options, or NULL if they are accepted. */
const char *try_compose(const char *const *args, struct policy *policy);

/* The message for these options, which must be refused. */
const char *refusal(const char *const *args);

/* The values of one key, joined with "|". */
const char *shown(const char *const *args, const char *name);

/* Every value of a policy, without origins. */
const char *describe(struct policy policy);

void add_key_tests(TCase *tests);
void add_option_tests(TCase *tests);
void add_profile_tests(TCase *tests);
void add_ratchet_tests(TCase *tests);
