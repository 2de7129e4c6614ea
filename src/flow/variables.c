/* The interpreter's variables, and the environment that each jail gets of them. */
#include "base/search.h"
#include "base/text.h"
#include "flow/check.h"
#include "flow/shell.h"
#include "plan/environment.h"
#include "policy/destination.h"

void variables_set(struct shell *shell, uint32_t index, const char *value, bool exports)
{
	struct shell_variable *const variable = &shell->variables[index];
	char *const copy = value ? strdup(value) : NULL;
	if (value && !copy)
		shell_fail(shell, &(struct error){ .text = "out of memory" });
	free(variable->value);
	variable->value = copy;
	variable->is_exported |= exports || variable->is_in_environment;
	variable->is_passed = false;
}

static bool is_listed(const struct strings *names, const char *name)
{
	VECTOR_EACH(known, names)
		if (text_equal(*known, name))
			return true;
	return false;
}

void variables_load(struct pool *pool, struct shell *shell, const char *const *environment)
{
	const struct policy *const policy = shell->plan->policy;
	const struct strings *const named = &shell->program->variables;
	const struct strings usual = environment_names(pool, policy);
	struct strings names = { 0 };
	VECTOR_EACH(name, named)
		VECTOR_PUSH(pool, &names, *name);
	for (const char *const *entry = environment; *entry; entry++) {
		const char *const name = pool_strndup(pool, *entry, strcspn(*entry, "="));
		if (!is_listed(named, name) && !destination_is_secret(policy, name))
			VECTOR_PUSH(pool, &names, name);
	}
	shell->variables = pool_alloc(pool, names.count * sizeof(*shell->variables));
	shell->variable_count = names.count;
	for (uint32_t i = 0; i < names.count; i++) {
		struct shell_variable *const variable = &shell->variables[i];
		const char *const name = variable->name = names.items[i];
		variable->is_in_environment = i >= named->count || is_listed(&usual, name);
		variables_set(shell, i,
			      i == VARIABLE_PWD ? shell->start_dir
						: search_variable(environment, name),
			      false);
		variable->is_passed = check_is_passed(policy, name);
	}
}

static void add_default(struct pool *pool, struct strings *all, const char *assignment)
{
	VECTOR_EACH(known, all)
		if (strncmp(*known, assignment, strcspn(assignment, "=") + 1) == 0)
			return;
	VECTOR_PUSH(pool, all, assignment);
}

const char *const *variables_export(struct pool *pool, const struct shell *shell,
				    const struct grant *grant)
{
	const bool has_files = grant->view == SUBJAIL_FILES;
	struct strings all = { 0 };
	for (size_t i = 0; i < shell->variable_count; i++) {
		const struct shell_variable *const variable = &shell->variables[i];
		if (!variable->value || !variable->is_exported || i == VARIABLE_PWD)
			continue;
		/* The caller's values are tainted, and the jail's home is scratch. */
		const bool needs_files =
			variable->is_passed ||
			(i == VARIABLE_HOME && text_equal(variable->value, shell->plan->view.home));
		if (has_files || !needs_files)
			VECTOR_PUSH(pool, &all,
				    pool_printf(pool, "%s=%s", variable->name, variable->value));
	}
	VECTOR_PUSH(pool, &all,
		    pool_printf(pool, "PWD=%s",
				has_files    ? shell->variables[VARIABLE_PWD].value
				: grant->dir ? grant->dir
					     : "/"));
	add_default(pool, &all, "PATH=" ENVIRONMENT_DEFAULT_PATH);
	if (!has_files) {
		add_default(pool, &all, "HOME=" ZONES_STORE);
		add_default(pool, &all, "TMPDIR=" ZONES_STORE);
	}
	VECTOR_PUSH(pool, &all, NULL);
	return all.items;
}
