#include "learn/draft.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "record/redact.h"

#define FROM_OPTIONS "from the options"

enum {
	/* More than this nobody would read, and each path costs a mount at every start. */
	GRANTED_MAX = 200,
	OFFERED_MAX = 100,
	REMARKS_MAX = 20,
	VALUE_BYTES_MAX = 512,
	COMMENT_BYTES_MAX = 200,
};

const char *draft_short_path(struct pool *pool, const char *path)
{
	const char *const home = home_dir(pool);
	return home && home[1] && !text_ends(home, "/") && path_within(path, home)
		       ? pool_printf(pool, "~%s", path + strlen(home))
		       : path;
}

static const char *section_of(struct pool *pool, const char *name)
{
	return pool_strndup(pool, name, (size_t)(strrchr(name, '.') - name));
}

static struct draft_line spell(struct pool *pool, const struct key *key,
			       const struct policy_text *item, const char *why)
{
	const char *name = key->name, *text = item->text;
	if (key->named) {
		name = pool_printf(pool, "%.*s.%s%s", (int)strcspn(name, "."), name,
				   item_name(pool, text), strrchr(name, '.'));
		text = item_value(text);
	}
	if (key_holds_paths(key))
		text = draft_short_path(pool, text);
	if (key->shape != KEY_CHOICE)
		text = value_quote(pool, text);
	return (struct draft_line){ name,
				    pool_printf(pool, "%s%s", item->optional ? "?" : "", text), why,
				    false };
}

/* Reads a line as a profile's would be read. */
static int apply(struct pool *pool, const struct draft_line *line, struct policy *policy,
		 struct error *err)
{
	if (!text_equal(line->value, text_escape(pool, line->value)))
		return error_set(err, 0, "it holds a control character");
	const char *const text = pool_printf(pool, "[%s]\n%s = %s\n", section_of(pool, line->name),
					     strrchr(line->name, '.') + 1, line->value);
	return profile_apply(pool, "learn", text_bytes(text), policy, err);
}

static int keep(struct draft *draft, struct draft_line line, struct error *err)
{
	if (apply(draft->pool, &line, &draft->policy, err) < 0)
		return error_prefix(err, "a profile cannot hold the value of %s", line.name);
	VECTOR_PUSH(draft->pool, &draft->lines, line);
	return 0;
}

static bool has_value(const struct policy_list *list, const struct policy_text *wanted)
{
	VECTOR_EACH(item, list)
		if (text_equal(item->text, wanted->text) && item->optional <= wanted->optional)
			return true;
	return false;
}

/* Empties the key, or its part in a section, if it has a value that the policy lacks. */
static int take_back(struct draft *draft, const struct key *key, const struct policy *policy,
		     struct error *err)
{
	struct pool *const pool = draft->pool;
	const struct policy_list wanted = key_values(pool, key, policy);
	for (size_t i = 0; !key_is_number(key);) {
		const struct policy_list given = key_values(pool, key, &draft->policy);
		if (i >= given.count)
			break;
		if (has_value(&wanted, &given.items[i++]))
			continue;
		struct draft_line line = spell(pool, key, &given.items[i - 1], FROM_OPTIONS);
		line.value = "none";
		if (keep(draft, line, err) < 0)
			return -1;
		i = 0;
	}
	return 0;
}

static int keep_key(struct draft *draft, const struct key *key, const struct policy *policy,
		    const struct policy *redacted, struct error *err)
{
	struct pool *const pool = draft->pool;
	if (key_is_alike(pool, key, &draft->policy, policy))
		return 0;
	if (take_back(draft, key, policy, err) < 0)
		return -1;
	const struct policy_list given = key_values(pool, key, &draft->policy);
	const struct policy_list wanted = key_values(pool, key, policy);
	const struct policy_list shown = key_values(pool, key, redacted);
	for (size_t i = 0; i < wanted.count; i++) {
		if (has_value(&given, &wanted.items[i]))
			continue;
		struct draft_line line = spell(pool, key, &shown.items[i], FROM_OPTIONS);
		if (!text_equal(shown.items[i].text, wanted.items[i].text)) {
			line.why = FROM_OPTIONS ", but it looks like a credential";
			line.is_off = true;
			VECTOR_PUSH(pool, &draft->lines, line);
		} else if (keep(draft, line, err) < 0) {
			return -1;
		}
	}
	compose_finish(&draft->policy);
	return 0;
}

int draft_begin(struct pool *pool, struct draft *draft, const struct policy *policy,
		struct error *err)
{
	*draft = (struct draft){ .pool = pool, .parent = policy->profile };
	if (strchr(draft->parent, '/')) {
		/* The new file may lie anywhere. A pipe cannot be read again, so its keys are
		 * copied. */
		struct stat info;
		if (item_expand_home(pool, &draft->parent, err) < 0)
			return -1;
		AUTO_FREE char *dir = realpath(path_parent(pool, draft->parent), NULL);
		const bool lasts = dir && !path_within(dir, "/proc") && !text_equal(dir, "/dev") &&
				   stat(draft->parent, &info) == 0 && S_ISREG(info.st_mode);
		draft->parent =
			lasts ? path_join(pool, dir, path_name(draft->parent)) : PROFILE_DEFAULT;
	}
	if (!text_equal(draft->parent, text_escape(pool, draft->parent)))
		return error_set(err, 0, "no profile can extend %s; rename it", draft->parent);
	if (profile_load(pool, draft->parent, &draft->policy, err) < 0)
		return -1;
	compose_finish(&draft->policy);
	const struct policy redacted = redact_policy(pool, policy, false);
	for (const struct key *key = key_table; key->name; key++)
		if (keep_key(draft, key, policy, &redacted, err) < 0)
			return -1;
	return 0;
}

void draft_remark(struct draft *draft, const char *text)
{
	if (draft->remarks.count < REMARKS_MAX && !text_is_listed(&draft->remarks, text))
		VECTOR_PUSH(draft->pool, &draft->remarks, pool_strdup(draft->pool, text));
}

bool draft_is_full(const struct draft *draft)
{
	return draft->granted >= GRANTED_MAX;
}

static bool add(struct draft *draft, const char *name, const char *value, const char *why,
		bool is_off)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct key *const key = key_find(name);
	const struct policy_text item = { .text = value };
	if (!key)
		return false;
	const struct policy_list given = key_values(&pool, key, &draft->policy);
	const struct draft_line line = spell(&pool, key, &item, why);
	if (has_value(&given, &item))
		return false;
	VECTOR_EACH(known, &draft->lines)
		if (text_equal(known->name, name) && text_equal(known->value, line.value))
			return false;
	if (strlen(value) > VALUE_BYTES_MAX ||
	    apply(&pool, &line, &(struct policy){ 0 }, ERROR_IGNORED) < 0) {
		draft_remark(draft, "It missed names that a profile cannot hold.");
		return false;
	}

	size_t *const count = is_off ? &draft->offered : &draft->granted;
	const size_t most = is_off ? OFFERED_MAX : GRANTED_MAX;
	if (*count == most)
		return false;
	if (++*count == most)
		draft_remark(draft, "It missed more than is listed; grant whole folders yourself.");
	VECTOR_PUSH(draft->pool, &draft->lines,
		    (struct draft_line){ key->name, pool_strdup(draft->pool, line.value),
					 pool_strdup(draft->pool, why), is_off });
	return true;
}

bool draft_grant(struct draft *draft, const char *key, const char *value, const char *why)
{
	return add(draft, key, value, why, false);
}

void draft_offer(struct draft *draft, const char *key, const char *value, const char *why)
{
	add(draft, key, value, why, true);
}

const char *draft_summary(const struct draft *draft)
{
	const char *const added = draft->granted
					  ? pool_printf(draft->pool, "%zu line%s", draft->granted,
							draft->granted > 1 ? "s" : "")
					  : "nothing";
	return draft->offered ? pool_printf(draft->pool,
					    "the profile adds %s, and lists %zu commented out",
					    added, draft->offered)
			      : pool_printf(draft->pool, "the profile adds %s", added);
}

static const char *comment(struct pool *pool, const char *text)
{
	return text_escape(pool, pool_strndup(pool, text, strnlen(text, COMMENT_BYTES_MAX)));
}

void draft_print(const struct draft *draft)
{
	struct pool *const pool = draft->pool;
	VECTOR_EACH(remark, &draft->remarks)
		printf("; %s\n", comment(pool, *remark));
	printf("\n[profile]\nextends = %s\n",
	       value_quote(pool, draft_short_path(pool, draft->parent)));

	const char *section = "";
	for (const struct key *key = key_table; key->name; key++) {
		VECTOR_EACH(line, &draft->lines) {
			if (key_find(line->name) != key)
				continue;
			if (!text_equal(section, section_of(pool, line->name))) {
				section = section_of(pool, line->name);
				printf("\n[%s]\n", section);
			}
			printf("%-39s ; %s\n",
			       pool_printf(pool, "%s%s = %s", line->is_off ? "; " : "",
					   strrchr(line->name, '.') + 1,
					   text_escape(pool, line->value)),
			       comment(pool, line->why));
		}
	}
}
