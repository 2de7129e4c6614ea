/* A policy and zones that need no file, for the checker's tests, fuzzer and benchmark. */
#pragma once

#include "cli/options.h"
#include "flow/check.h"

static inline struct facts make_facts(struct pool *pool)
{
	static const char *const args[] = {
		"--profile=flow",
		"--env=PASSED",
		"--env=FIXED=1",
		"--allow-host=*.wild.test",
		"--set=dest.docs.hosts=docs.example.org:443",
		"--set=dest.api.hosts=api.example.org:443",
		"--set=dest.api.secrets=API_TOKEN",
		"--set=dest.notes.hosts=notes.example.org:443",
		"--set=dest.notes.accept=stdin",
		"--set=dest.notes.secrets=NOTES_TOKEN",
		"--set=dest.registry.hosts=registry.example.org:443",
		"--set=dest.registry.accept=all",
		"--set=dest.registry.secrets=REGISTRY_TOKEN",
		"--set=dest.registry.commands=npm ci, npm install, pip install",
		"--set=dest.retry.hosts=retry.example.org:443",
		"--set=dest.retry.accept=control",
		"--set=ai.model.api=openai",
		"--set=ai.model.url=https://model.example.org",
		NULL,
	};
	static struct zone list[] = {
		{ .kind = ZONE_SCRATCH, .target = "/data" },
		{ .kind = ZONE_PROTECTED, .target = "/out", .is_writable = true },
		{ .kind = ZONE_SCRATCH, .target = "/task", .is_writable = true },
		{ .kind = ZONE_PROTECTED, .target = "/task/.github", .is_writable = true },
		{ .kind = ZONE_SCRATCH, .target = "/tmp", .is_writable = true },
	};
	static const struct zones zones = { .list = { list, 5, 5 } };
	struct policy *const policy = pool_alloc(pool, sizeof(*policy));
	struct options options;
	struct error err;
	if (options_parse(pool, (char *const *)args, 0, &options, &err) < 0 ||
	    options_compose(pool, &options, policy, &err) < 0)
		abort();
	return (struct facts){ policy, &zones, "/task", "/home/me" };
}
