/* Profiles, the value of every key, the command line, and a policy's stored form. */
#include "cli/options.h"
#include "fuzz.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "policy/store.h"

static void read_options(struct pool *pool, struct bytes text)
{
	struct strings args = { 0 };
	struct options options;
	struct error err;
	for (char *rest = pool_strdup(pool, text.data); rest;)
		VECTOR_PUSH(pool, &args, strsep(&rest, "\n"));
	VECTOR_PUSH(pool, &args, NULL);
	options_parse(pool, (char *const *)args.items, (unsigned)text.size, &options, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct pool lasting;
	static struct policy defaults;
	AUTO_POOL struct pool pool = { 0 };
	const struct bytes text = fuzz_bytes(&pool, data, size);
	struct policy policy, again;
	struct error err;
	require(defaults.profile || profile_load_defaults(&lasting, &defaults, &err) == 0);
	read_options(&pool, text);
	if (policy_restore(&pool, text, &policy, &err) < 0) {
		policy = compose_clone(&pool, &defaults);
		policy.task_dir = "/task";
		profile_apply(&pool, "fuzz", text, &policy, &err);
	}
	compose_finish(&policy);
	compose_check(&pool, &policy, &err);

	/* What was taken once can be stored, and then reads back as itself. */
	const struct bytes stored = policy_store(&pool, &policy);
	require(policy_restore(&pool, stored, &again, &err) == 0);
	require(text_equal(policy_store(&pool, &again).data, stored.data));
	return 0;
}
