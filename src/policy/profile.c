#include "policy/profile.h"

#include <strings.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/compose.h"
#include "policy/nearest.h"
#include "policy/reader.h"
#include "policy/source.h"

/* This section is about the file rather than the jail, so it has no row in the key table. */
#define OWN_SECTION "profile"

static bool in_own_section(const struct statement *statement)
{
	return strcasecmp(statement->section, OWN_SECTION) == 0;
}

static int check_section(struct pool *pool, const char *section, struct error *err)
{
	for (const struct key *key = key_table; key->name; key++)
		if (key_in_section(key, section))
			return 0;

	struct nearest nearest = { .word = section };
	nearest_offer(&nearest, OWN_SECTION);
	for (const struct key *key = key_table; key->name; key++) {
		const char *const head = pool_strndup(pool, key->name, strcspn(key->name, "."));
		if (strcasecmp(section, head) == 0)
			return error_set(err, 0, "[%s] needs a name, as in [%s.docs]", section,
					 head);
		nearest_offer(&nearest, head);
	}
	return error_set(err, 0, "unknown section [%s]; the nearest is [%s]", section,
			 nearest.best);
}

static const struct key *find_key(const struct statement *statement, const char *full_name,
				  struct error *err)
{
	const char *const section = statement->section, *const name = statement->name;
	const struct key *const whole = key_find(name);
	if (strcasecmp(name, "extends") == 0) {
		error_format(err, 0, "%s is outside its section; put it under [" OWN_SECTION "]",
			     name);
	} else if (whole) {
		const char *const dot = strrchr(whole->name, '.');
		error_format(err, 0, "a profile spells %s as \"%s\" under [%.*s]", name, dot + 1,
			     (int)(dot - whole->name), whole->name);
	} else if (!*section) {
		key_require(name, err);
		error_add_context(err, "no [section] above this line");
	} else {
		return key_require(full_name, err);
	}
	return NULL;
}

static int apply_statement(struct pool *pool, const struct statement *statement,
			   struct policy *policy, struct error *err)
{
	if (in_own_section(statement))
		return 0;
	if (!statement->name)
		return check_section(pool, statement->section, err);

	const char *const name = pool_printf(pool, "%s.%s", statement->section, statement->name);
	const struct key *const key = find_key(statement, name, err);
	if (!key)
		return -1;
	struct value value;
	if (value_parse(pool, statement->value, key_takes_commas(key), &value, err) < 0 ||
	    compose_value(pool, policy, key, name, &value, statement->origin, err) < 0)
		return error_prefix(err, "%s", key->named ? name : key->name);
	return 0;
}

static int apply_statements(struct pool *pool, const struct statements *statements,
			    struct policy *policy, struct error *err)
{
	VECTOR_EACH(statement, statements)
		if (apply_statement(pool, statement, policy, err) < 0)
			return error_prefix(err, "%s", statement->origin);
	return 0;
}

static int read_own_key(struct pool *pool, const struct statement *statement,
			struct policy_text *parent, struct error *err)
{
	if (strcasecmp(statement->name, "extends") != 0)
		return error_set(err, 0,
				 "unknown key \"" OWN_SECTION
				 ".%s\"; the only one there is " OWN_SECTION ".extends",
				 statement->name);

	struct value value;
	if (value_parse(pool, statement->value, true, &value, err) < 0)
		return -1;
	if (parent->text || value.items.count != 1)
		return error_set(err, 0,
				 "a profile extends exactly one other; give one name or file");
	*parent = (struct policy_text){ value.items.items[0].text, statement->origin, false };
	return 0;
}

/* What the profile extends; the text is NULL if it does not say. */
static int find_parent(struct pool *pool, const struct statements *statements,
		       struct policy_text *parent, struct error *err)
{
	*parent = (struct policy_text){ 0 };
	VECTOR_EACH(statement, statements)
		if (statement->name && in_own_section(statement) &&
		    read_own_key(pool, statement, parent, err) < 0)
			return error_prefix(err, "%s", statement->origin);
	return 0;
}

/* Records the file, so that no jail can change it. */
static int note_file(struct pool *pool, const char *path, struct policy *policy, struct error *err)
{
	if (text_starts(path, "./"))
		path += 1 + strspn(path + 1, "/");
	if (path_absolute(pool, path, &path, err) < 0)
		return -1;
	VECTOR_PUSH(pool, &policy->profile_files, path);
	return 0;
}

struct profiles VECTOR(struct statements);

/* Follows "extends" from `name` down to the defaults, which are left out. */
static int read_chain(struct pool *pool, const char *name, struct policy *policy,
		      struct profiles *profiles, struct error *err)
{
	struct source_chain chain = { 0 };
	for (struct policy_text next = { .text = name }; next.text;) {
		struct source source;
		if (source_read(pool, &policy->profile_dirs, &chain, next.text, &source, err) < 0)
			return next.origin ? error_prefix(err, "%s", next.origin) : -1;
		if (source.shipped && text_equal(source.shipped->name, PROFILE_DEFAULT))
			break;
		if (chain.count == PROFILE_DEPTH_MAX)
			return error_set(err, 0, "%s: profiles extend each other more than %d deep",
					 next.origin, PROFILE_DEPTH_MAX);

		struct statements statements;
		if (reader_parse(pool, source.label, source.data, source.size, &statements, err) <
			    0 ||
		    find_parent(pool, &statements, &next, err) < 0 ||
		    (source.regular && note_file(pool, source.label, policy, err) < 0))
			return -1;
		VECTOR_PUSH(pool, &chain, source);
		VECTOR_PUSH(pool, profiles, statements);
	}
	return 0;
}

int profile_load_defaults(struct pool *pool, struct policy *policy, struct error *err)
{
	*policy = (struct policy){ .profile = PROFILE_DEFAULT, .task_dir = "." };
	struct source source;
	struct statements statements;
	if (!source_shipped(pool, PROFILE_DEFAULT, &source))
		return error_set(err, 0, "this build lacks the profile " PROFILE_DEFAULT);
	if (reader_parse(pool, source.label, source.data, source.size, &statements, err) < 0)
		return -1;
	return apply_statements(pool, &statements, policy, err);
}

int profile_load(struct pool *pool, const char *name, struct policy *policy, struct error *err)
{
	if (profile_load_defaults(pool, policy, err) < 0)
		return -1;
	policy->profile = name;
	policy->profile_dirs = source_dirs(pool);

	struct profiles profiles = { 0 };
	if (read_chain(pool, name, policy, &profiles, err) < 0)
		return -1;
	for (size_t i = profiles.count; i-- > 0;)
		if (apply_statements(pool, &profiles.items[i], policy, err) < 0)
			return -1;
	return 0;
}
