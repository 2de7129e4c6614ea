/*
 * MAKEFLAGS is "SWITCHES OPTION... -- NAME=VALUE...", where the switches are letters with no dash,
 * and a backslash keeps a space in a word.
 */
#include "plan/makeflags.h"

#include <stdlib.h>

#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static struct strings split(struct pool *pool, const char *flags)
{
	struct strings words = { 0 };
	do {
		size_t length = 0;
		while (flags[length] && flags[length] != ' ')
			length += flags[length] == '\\' && flags[length + 1] ? 2 : 1;
		VECTOR_PUSH(pool, &words, pool_strndup(pool, flags, length));
		flags += length;
	} while (*flags++);
	return words;
}

static bool is_kept(const struct policy *policy)
{
	VECTOR_EACH(name, &policy->env.keep)
		if (text_equal(name->text, "MAKEFLAGS"))
			return true;
	return false;
}

static bool is_key(const struct policy *policy, const char *name)
{
	VECTOR_EACH(entry, &policy->ai.key_env)
		if (text_equal(strchr(entry->text, '=') + 1, name))
			return true;
	return false;
}

/* Adds the variable, unless env.set has it already. */
static void pass(struct pool *pool, const struct policy *policy, struct strings *variables,
		 const char *name, const char *value)
{
	const char *const start = pool_printf(pool, "%s=", name);
	VECTOR_EACH(entry, &policy->env.set)
		if (text_starts(entry->text, start))
			return;
	if (value)
		VECTOR_PUSH(pool, variables, pool_printf(pool, "%s%s", start, value));
}

struct strings makeflags_pass(struct pool *pool, const struct policy *policy)
{
	struct strings variables = { 0 }, kept = { 0 };
	const char *const flags = getenv("MAKEFLAGS");
	/* An analysed program gets no variable that the analysis does not know. */
	if (!flags || policy_is_flow(policy))
		return variables;

	const struct strings words = split(pool, flags);
	if (!is_kept(policy)) {
		const char *const switches = words.items[0] + (words.items[0][0] == '-');
		if (switches[0] && !switches[strspn(switches, LETTERS)])
			pass(pool, policy, &variables, "MAKEFLAGS", switches);
		return variables;
	}

	bool runs_sbxrun = false, is_variable = false;
	VECTOR_EACH(word, &words)
		runs_sbxrun |= text_starts(*word, "SHELL=") && text_ends(*word, "sbxrun");
	VECTOR_EACH(word, &words) {
		const char *const name = pool_strndup(pool, *word, strcspn(*word, "=:+?!"));
		/* The job server is out of reach, and the inner make needs no second jail. */
		if (text_starts(name, "--jobserver") || is_key(policy, name) ||
		    (runs_sbxrun && text_has_word("SHELL .SHELLFLAGS", name)))
			continue;
		VECTOR_PUSH(pool, &kept, *word);
		/* make exports the command line's variables. The jail keeps its own paths. */
		if (is_variable && !text_has_word("PATH HOME TASK_DIR", name))
			pass(pool, policy, &variables, name, getenv(name));
		is_variable |= text_equal(*word, "--");
	}
	pass(pool, policy, &variables, "MAKEFLAGS", text_list(pool, &kept, " "));
	return variables;
}
