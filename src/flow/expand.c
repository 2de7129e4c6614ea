/* The interpreter's variables, a jail's environment, and the way from a word to its fields. */
#include <glob.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/search.h"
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

void variables_load(struct shell *shell, const char *const *environment)
{
	struct pool *const pool = shell->pool;
	const struct policy *const policy = shell->plan->policy;
	const struct strings *const named = &shell->program->variables;
	const struct strings usual = environment_names(pool, policy);
	struct strings names = { 0 };
	VECTOR_APPEND(pool, &names, named);
	for (const char *const *entry = environment; *entry; entry++) {
		const char *const name = pool_strndup(pool, *entry, strcspn(*entry, "="));
		if (!text_is_listed(named, name) && !destination_is_secret(policy, name))
			VECTOR_PUSH(pool, &names, name);
	}
	shell->variables = pool_alloc(pool, names.count * sizeof(*shell->variables));
	shell->variable_count = names.count;
	for (uint32_t i = 0; i < names.count; i++) {
		struct shell_variable *const variable = &shell->variables[i];
		const char *const name = variable->name = names.items[i];
		variable->is_in_environment = i >= named->count || text_is_listed(&usual, name);
		const char *const value = search_variable(environment, name);
		variables_set(shell, i, i == VARIABLE_PWD ? shell->start_dir : value, false);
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

const char *const *variables_export(const struct shell *shell, const struct grant *grant)
{
	struct pool *const pool = shell->pool;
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
	const char *const dir = has_files ? shell->variables[VARIABLE_PWD].value : grant->dir;
	VECTOR_PUSH(pool, &all, pool_printf(pool, "PWD=%s", dir ? dir : "/"));
	add_default(pool, &all, "PATH=" ENVIRONMENT_DEFAULT_PATH);
	if (!has_files) {
		add_default(pool, &all, "HOME=" ZONES_STORE);
		add_default(pool, &all, "TMPDIR=" ZONES_STORE);
	}
	VECTOR_PUSH(pool, &all, NULL);
	return all.items;
}

struct expansion {
	struct pool *pool;
	struct strings *fields; /* NULL if it is not split */
	bool expands_globs;
	struct buffer text, pattern; /* of the current field */
	bool has_field, has_glob;
};

/* Like bash, it never gives "." or ".." for a wildcard, and keeps a glob that matches nothing. */
static void end_field(struct expansion *expansion)
{
	if (!expansion->has_field)
		return;
	struct pool *const pool = expansion->pool;
	const char *const text = expansion->text.items, *const pattern = expansion->pattern.items;
	const size_t before = expansion->fields->count;
	glob_t found = { 0 };
	if (expansion->has_glob && glob(pattern, 0, NULL, &found) == 0)
		for (char **path = found.gl_pathv; *path; path++)
			if (text_has_word(". ..", path_name(pattern)) ||
			    !text_has_word(". ..", path_name(*path)))
				VECTOR_PUSH(pool, expansion->fields, pool_strdup(pool, *path));
	globfree(&found);
	if (expansion->fields->count == before)
		VECTOR_PUSH(pool, expansion->fields, text ? text : "");
	expansion->text = expansion->pattern = (struct buffer){ 0 };
	expansion->has_field = expansion->has_glob = false;
}

/* `may_match` is set for the program's own unquoted text, the only place where a glob counts. */
static void add_byte(struct expansion *expansion, char byte, bool may_match)
{
	expansion->has_field = true;
	buffer_add(expansion->pool, &expansion->text, byte);
	if (!expansion->expands_globs)
		return;
	expansion->has_glob |= may_match && strchr("*?[", byte);
	if (byte == '\\' || (!may_match && strchr("*?[]!^-", byte)))
		buffer_add(expansion->pool, &expansion->pattern, '\\');
	buffer_add(expansion->pool, &expansion->pattern, byte);
}

static void add_text(struct expansion *expansion, const struct part *part, const char *text)
{
	const bool splits = expansion->fields && !part->is_quoted && part->kind != PART_TEXT;
	expansion->has_field |= part->is_quoted;
	for (; *text; text++) {
		if (splits && strchr(" \t\n", *text))
			end_field(expansion);
		else
			add_byte(expansion, *text, part->kind == PART_TEXT && !part->is_quoted);
	}
}

/* What a list prints, without NUL bytes and the line feeds at its end. */
static const char *capture(struct shell *shell, const struct node *list)
{
	int ends[2];
	shell_pipe(shell, ends);
	AUTO_CLOSE int read_fd = ends[0];
	const pid_t pid = shell_fork(shell);
	if (pid == 0) {
		fd_close(&read_fd);
		shell->fds[STDOUT_FILENO] = ends[1];
		shell->options &= ~(unsigned)OPTION_ERREXIT;
		_exit(execute(shell, list));
	}
	fd_close(&ends[1]);
	struct bytes output;
	struct error err;
	if (file_read_fd(shell->pool, read_fd, "the output of $(...)", SHELL_OUTPUT_BYTES_MAX,
			 &output, &err) < 0) {
		error_add_fix(&err, "send it to a file instead");
		shell_fail(shell, &err);
	}
	shell->status = shell_reap(shell, pid);
	shell_resume(shell);

	size_t size = 0;
	for (size_t i = 0; i < output.size; i++)
		if (output.data[i])
			output.data[size++] = output.data[i];
	while (size && output.data[size - 1] == '\n')
		size--;
	output.data[size] = '\0';
	return output.data;
}

/* The text of any part but $@. */
static const char *find_value(struct shell *shell, const struct part *part)
{
	const bool is_special = part->kind == PART_SPECIAL;
	if (part->kind == PART_TEXT)
		return part->text;
	if (part->kind == PART_OUTPUT)
		return capture(shell, part->list);
	if (is_special && part->index == '#')
		return pool_printf(shell->pool, "%zu", shell->arguments.count);
	if (is_special && part->index == '?')
		return pool_printf(shell->pool, "%d", shell->status);
	if (is_special && part->index - '1' < shell->arguments.count)
		return shell->arguments.items[part->index - '1'];
	const char *const value = is_special ? NULL : shell->variables[part->index].value;
	if (part->text && !(value && *value))
		return part->text;
	if (!value && (shell->options & OPTION_NOUNSET))
		shell_stop(shell, "%s: unbound variable",
			   is_special ? pool_printf(shell->pool, "$%c", (char)part->index)
				      : shell->variables[part->index].name);
	return value ? value : "";
}

static void add_parts(struct expansion *expansion, struct shell *shell, const struct word *word)
{
	LINKED_EACH(part, word->parts) {
		if (part->kind != PART_SPECIAL || part->index != '@') {
			add_text(expansion, part, find_value(shell, part));
			continue;
		}
		for (size_t i = 0; i < shell->arguments.count; i++) {
			if (i > 0 && expansion->fields)
				end_field(expansion);
			else if (i > 0)
				add_byte(expansion, ' ', false);
			add_text(expansion, part, shell->arguments.items[i]);
		}
	}
}

void expand_fields(struct shell *shell, const struct word *word, bool expands_globs,
		   struct strings *fields)
{
	struct expansion expansion = { shell->pool, fields,
				       .expands_globs = expands_globs && word->has_glob };
	add_parts(&expansion, shell, word);
	end_field(&expansion);
}

const char *expand_text(struct shell *shell, const struct word *word)
{
	struct expansion expansion = { .pool = shell->pool };
	add_parts(&expansion, shell, word);
	return expansion.text.count ? expansion.text.items : "";
}

const char *expand_path(const struct shell *shell, const char *path)
{
	const char *const folder = shell->variables[VARIABLE_PWD].value;
	return path_normalize(shell->pool, path_join(shell->pool, folder, path));
}
