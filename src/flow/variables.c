/* The interpreter's variables, and the environment that each jail gets of them. */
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

static bool is_named(const struct program *program, const char *name)
{
	VECTOR_EACH(known, &program->variables)
		if (text_equal(*known, name))
			return true;
	return false;
}

void variables_load(struct pool *pool, struct shell *shell, const char *const *environment)
{
	const struct policy *const policy = shell->plan->policy;
	const struct strings *const names = &shell->program->variables;
	const struct strings usual = environment_names(pool, policy);
	shell->variables = pool_alloc(pool, names->count * sizeof(*shell->variables));
	for (uint32_t i = 0; i < names->count; i++) {
		struct shell_variable *const variable = &shell->variables[i];
		VECTOR_EACH(name, &usual)
			variable->is_in_environment |= text_equal(*name, names->items[i]);
		variables_set(shell, i,
			      i == VARIABLE_PWD ? shell->start_dir
						: environment_get(environment, names->items[i]),
			      false);
		variable->is_passed = check_is_passed(policy, names->items[i]);
	}
	for (; *environment; environment++) {
		const char *const name =
			pool_strndup(pool, *environment, strcspn(*environment, "="));
		if (!is_named(shell->program, name) && !destination_is_secret(policy, name))
			VECTOR_PUSH(pool,
				    check_is_passed(policy, name) ? &shell->passed_environment
								  : &shell->own_environment,
				    *environment);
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
	const struct strings *const names = &shell->program->variables;
	struct strings all = { 0 };
	VECTOR_EACH(assignment, &shell->own_environment)
		VECTOR_PUSH(pool, &all, *assignment);
	for (size_t i = 0; has_files && i < shell->passed_environment.count; i++)
		VECTOR_PUSH(pool, &all, shell->passed_environment.items[i]);
	for (size_t i = 0; i < names->count; i++) {
		const struct shell_variable *const variable = &shell->variables[i];
		if (!variable->value || !variable->is_exported || i == VARIABLE_PWD)
			continue;
		if (has_files ||
		    !(variable->is_passed ||
		      (i == VARIABLE_HOME && text_equal(variable->value, shell->plan->view.home))))
			VECTOR_PUSH(pool, &all,
				    pool_printf(pool, "%s=%s", names->items[i], variable->value));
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
