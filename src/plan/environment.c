#include "plan/environment.h"

#include <stdlib.h>

#include "base/text.h"
#include "plan/inside.h"
#include "plan/makeflags.h"
#include "policy/route.h"

#define OWN_VARIABLES "PATH HOME USER LOGNAME TERM LANG TASK_DIR"

static void put(struct pool *pool, struct strings *variables, const char *assignment)
{
	const size_t name_length = strcspn(assignment, "=") + 1;
	VECTOR_EACH(variable, variables) {
		if (strncmp(*variable, assignment, name_length) == 0) {
			*variable = assignment;
			return;
		}
	}
	VECTOR_PUSH(pool, variables, assignment);
}

static void put_value(struct pool *pool, struct strings *variables, const char *name,
		      const char *value)
{
	if (value)
		put(pool, variables, pool_printf(pool, "%s=%s", name, value));
}

static const char *visible_path(struct pool *pool, const struct view *view)
{
	const char *const host_path = getenv("PATH");
	const char *kept = NULL;
	bool has_system = false;
	char *rest = pool_strdup(pool, host_path ? host_path : "");
	for (const char *dir; (dir = strsep(&rest, ":"));) {
		if (dir[0] != '/')
			continue;
		if (view->shows_task && path_within(dir, view->task_source))
			dir = path_rebase(pool, dir, view->task_source, view->task_target);
		else if (!view_shows(pool, view, dir))
			continue;
		has_system |= text_equal(dir, "/usr/bin") || text_equal(dir, "/bin");
		kept = kept ? pool_printf(pool, "%s:%s", kept, dir) : dir;
	}
	if (!kept)
		return INSIDE_BIN ":" ENVIRONMENT_DEFAULT_PATH;
	return pool_printf(pool, INSIDE_BIN ":%s%s", kept,
			   has_system ? "" : ":" ENVIRONMENT_DEFAULT_PATH);
}

/* The SDKs' own variables go to the first route of each kind. */
static void put_routes(struct pool *pool, struct strings *variables, const struct policy *policy)
{
	const struct routes routes = routes_of(pool, policy);
	for (size_t i = routes.count; i-- > 0;) {
		const struct route *const route = &routes.items[i];
		const bool is_openai = route->api == API_OPENAI;
		const char *const url =
			pool_printf(pool, "http://" NET_GATE_ADDRESS ":%d" NET_AI_PATH "%s",
				    NET_AI_PORT, route->name);
		put_value(pool, variables, route_url_variable(pool, route->name), url);
		put_value(pool, variables, is_openai ? "OPENAI_BASE_URL" : "ANTHROPIC_BASE_URL",
			  url);
		put_value(pool, variables, is_openai ? "OPENAI_API_KEY" : "ANTHROPIC_API_KEY",
			  "sbxrun-adds-the-key");
	}
}

static void put_make_variables(struct pool *pool, struct strings *variables,
			       const struct policy *policy)
{
	const struct strings passed = makeflags_pass(pool, policy);
	VECTOR_EACH(assignment, &passed)
		put(pool, variables, *assignment);
}

/* They are for the interpreter, which keeps them from every subjail's environment. */
static void put_secrets(struct pool *pool, struct strings *variables, const struct policy *policy)
{
	VECTOR_EACH(entry, &policy->dest.secrets) {
		const char *const name = strchr(entry->text, '=') + 1;
		put_value(pool, variables, name, policy_is_flow(policy) ? getenv(name) : NULL);
	}
}

const char *const *environment_build(struct pool *pool, const struct policy *policy,
				     const struct view *view, const struct identity *identity)
{
	const char *const terminal = getenv("TERM");
	struct strings variables = { 0 };
	put_value(pool, &variables, "PATH", visible_path(pool, view));
	put_value(pool, &variables, "HOME", view->home);
	put_value(pool, &variables, "USER", identity->name);
	put_value(pool, &variables, "LOGNAME", identity->name);
	put_value(pool, &variables, "TERM", terminal ? terminal : "dumb");
	put_value(pool, &variables, "LANG", "C.UTF-8");
	put_value(pool, &variables, "TASK_DIR", view->task_target);
	put_routes(pool, &variables, policy);
	VECTOR_EACH(name, &policy->env.keep)
		put_value(pool, &variables, name->text, getenv(name->text));
	VECTOR_EACH(assignment, &policy->env.set)
		put(pool, &variables, pool_strdup(pool, assignment->text));
	/* In a box each call brings its own. */
	if (!policy->box_dir) {
		put_make_variables(pool, &variables, policy);
		put_secrets(pool, &variables, policy);
	}
	VECTOR_PUSH(pool, &variables, NULL);
	return variables.items;
}

struct strings environment_names(struct pool *pool, const struct policy *policy)
{
	struct strings names = { 0 };
	char *rest = pool_strdup(pool, OWN_VARIABLES);
	for (const char *name; (name = strsep(&rest, " "));)
		VECTOR_PUSH(pool, &names, name);
	put_routes(pool, &names, policy);
	VECTOR_EACH(entry, &policy->env.keep)
		VECTOR_PUSH(pool, &names, entry->text);
	VECTOR_EACH(entry, &policy->env.set)
		VECTOR_PUSH(pool, &names, entry->text);
	VECTOR_EACH(name, &names)
		*name = pool_strndup(pool, *name, strcspn(*name, "="));
	return names;
}

struct strings environment_of_caller(struct pool *pool, const struct policy *policy)
{
	struct strings changes = { 0 };
	bool sets_terminal = false;
	VECTOR_EACH(assignment, &policy->env.set)
		sets_terminal |= text_starts(assignment->text, "TERM=");
	if (!sets_terminal)
		put_value(pool, &changes, "TERM", getenv("TERM") ? getenv("TERM") : "dumb");
	VECTOR_EACH(name, &policy->env.keep) {
		if (getenv(name->text))
			put_value(pool, &changes, name->text, getenv(name->text));
		else if (!text_has_word(OWN_VARIABLES, name->text))
			VECTOR_PUSH(pool, &changes, name->text);
	}
	put_make_variables(pool, &changes, policy);
	put_secrets(pool, &changes, policy);
	return changes;
}

const char *const *environment_update(struct pool *pool, const char *const *variables,
				      const char *const *changes)
{
	struct strings result = { 0 };
	for (; *variables; variables++) {
		const size_t length = strcspn(*variables, "=");
		bool is_unset = false;
		for (const char *const *change = changes; *change; change++)
			is_unset |= strlen(*change) == length &&
				    strncmp(*change, *variables, length) == 0;
		if (!is_unset)
			VECTOR_PUSH(pool, &result, *variables);
	}
	for (; *changes; changes++)
		if (strchr(*changes, '='))
			put(pool, &result, *changes);
	VECTOR_PUSH(pool, &result, NULL);
	return result.items;
}
