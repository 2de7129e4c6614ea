#include "policy/store.h"

#include <ctype.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/compose.h"
#include "policy/profile.h"

#define MAGIC "sbxrun-policy "
#define HEADER MAGIC "1\n"
#define TRAILER "end\n"

/* The lists of absolute paths that a policy holds beside its keys. */
static const struct path_list {
	const char *name;
	size_t offset;
} path_lists[] = {
	{ "profile-file", offsetof(struct policy, profile_files) },
	{ "profile-dir", offsetof(struct policy, profile_dirs) },
	{ "distrusted", offsetof(struct policy, distrusted) },
};

static const char *escape(struct pool *pool, const char *text)
{
	char *const escaped = pool_alloc(pool, text ? strlen(text) * 4 + 1 : 1);
	for (char *out = escaped; text && *text; text++) {
		const unsigned char byte = (unsigned char)*text;
		if (byte >= ' ' && byte <= '~' && byte != '\\')
			*out++ = *text;
		else
			out += snprintf(out, sizeof("\\xNN"), "\\x%02x", byte);
	}
	return escaped;
}

static void add_line(struct pool *pool, struct strings *lines, const char *name,
		     struct policy_text value)
{
	VECTOR_PUSH(pool, lines,
		    pool_printf(pool, "%s\t%s\t%s%s\n", name, escape(pool, value.text),
				escape(pool, value.origin), value.optional ? "\t?" : ""));
}

struct bytes policy_store(struct pool *pool, const struct policy *policy)
{
	struct strings lines = { 0 };
	VECTOR_PUSH(pool, &lines, HEADER);
	add_line(pool, &lines, "profile", (struct policy_text){ .text = policy->profile });
	add_line(pool, &lines, "dir", (struct policy_text){ .text = policy->task_dir });
	for (size_t i = 0; i < ARRAY_SIZE(path_lists); i++) {
		const struct strings *const paths =
			(const void *)((const char *)policy + path_lists[i].offset);
		VECTOR_EACH(path, paths)
			add_line(pool, &lines, path_lists[i].name,
				 (struct policy_text){ .text = *path });
	}
	for (const struct key *key = key_table; key->name; key++) {
		const struct policy_list values = key_values(pool, key, policy);
		if (!values.count)
			add_line(pool, &lines, key->name,
				 (struct policy_text){ .origin = key_empty_origin(key, policy) });
		VECTOR_EACH(value, &values)
			add_line(pool, &lines, key->name, *value);
	}
	VECTOR_PUSH(pool, &lines, TRAILER);
	return text_bytes(text_list(pool, &lines, ""));
}

/* Undoes escape(), in place. */
static bool unescape(char *text)
{
	char *out = text;
	for (; *text; out++) {
		if (*text != '\\') {
			*out = *text++;
			continue;
		}
		if (text[1] != 'x' || !isxdigit((unsigned char)text[2]) ||
		    !isxdigit((unsigned char)text[3]))
			return false;
		*out = (char)strtol((char[]){ text[2], text[3], '\0' }, NULL, 16);
		if (!*out)
			return false;
		text += 4;
	}
	*out = '\0';
	return true;
}

/* Paths are taken as they are: a second reading would see a "~" or "?" in their names. */
static int restore_key(struct pool *pool, const struct key *key, struct policy_text value,
		       struct policy *policy, struct error *err)
{
	const bool is_path = key_holds_paths(key);
	if (value.optional && !is_path)
		return error_set(err, 0, "it cannot be optional");
	if (key->item == &item_output_file && *value.text && *value.text != '/')
		return error_set(err, 0, "the path is not absolute");
	if (key_is_number(key) ||
	    (key->shape == KEY_LIST_OR_ANY && !value.optional && text_equal(value.text, "any")))
		return compose_literal(pool, policy, key, value.text, value.origin, err);

	if (!*value.text) {
		compose_clear(policy, key, value.origin);
		return 0;
	}
	if (!is_path && key_read_item(pool, key, &value, err) < 0)
		return -1;
	compose_add(pool, policy, key, value);
	return 0;
}

static int restore_other(struct pool *pool, const char *name, const char *text,
			 struct policy *policy, struct error *err)
{
	if (text_equal(name, "profile")) {
		policy->profile = text;
		return 0;
	}
	struct strings *paths = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(path_lists); i++)
		if (text_equal(name, path_lists[i].name))
			paths = (void *)((char *)policy + path_lists[i].offset);
	if (!paths && !text_equal(name, "dir"))
		return error_set(err, 0, "this release does not know the key; use a newer sbxrun");
	if (*text != '/')
		return error_set(err, 0, "the path is not absolute");
	if (paths)
		VECTOR_PUSH(pool, paths, text);
	else
		policy->task_dir = text;
	return 0;
}

/* `seen` has a flag for each key. */
static int restore_line(struct pool *pool, char *line, struct policy *policy, bool *seen,
			struct error *err)
{
	const char *const name = strsep(&line, "\t");
	char *const text = strsep(&line, "\t"), *const origin = strsep(&line, "\t");
	if (!origin || (line && !text_equal(line, "?")) || !unescape(text) || !unescape(origin))
		return error_set(err, 0, "it is malformed");

	const struct key *const key = key_find(name);
	const struct policy_text value = { text, origin, line != NULL };
	if ((key ? restore_key(pool, key, value, policy, err)
		 : restore_other(pool, name, text, policy, err)) < 0)
		return error_prefix(err, "%.80s", name);
	if (key)
		seen[key - key_table] = true;
	return 0;
}

/* A text from an older release lacks the newer keys. They get their defaults. */
static int fill_missing(struct pool *pool, struct policy *policy, const bool *seen,
			struct error *err)
{
	struct policy defaults = { 0 };
	for (const struct key *key = key_table; key->name; key++) {
		if (seen[key - key_table])
			continue;
		if (!defaults.profile && profile_load_defaults(pool, &defaults, err) < 0)
			return -1;
		compose_copy(pool, policy, key, &defaults);
		policy->lacks_keys = true;
	}
	return 0;
}

int policy_restore(struct pool *pool, struct bytes text, struct policy *policy, struct error *err)
{
	char *rest = pool_strndup(pool, text.data ? text.data : "", text.size);
	if (text_starts(rest, MAGIC) && !text_starts(rest, HEADER) && strchr(rest, '\n'))
		return error_set(err, 0,
				 "the stored policy has a format that this release does not know; "
				 "use a newer sbxrun");
	if (strlen(rest) != text.size || !text_starts(rest, HEADER) ||
	    !text_ends(rest, "\n" TRAILER))
		return error_set(err, 0, "the stored policy is damaged or cut short");
	rest[text.size - strlen(TRAILER)] = '\0';
	rest += strlen(HEADER);

	*policy = (struct policy){ 0 };
	bool *const seen = pool_alloc(pool, key_count * sizeof(*seen));
	for (size_t number = 2; rest && *rest; number++)
		if (restore_line(pool, strsep(&rest, "\n"), policy, seen, err) < 0)
			return error_prefix(err, "line %zu of the stored policy", number);
	if (!policy->profile || !policy->task_dir)
		return error_set(err, 0, "the stored policy lacks its profile or its task dir");
	return fill_missing(pool, policy, seen, err);
}
