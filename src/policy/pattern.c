#include "policy/pattern.h"

#include <fnmatch.h>

#include "base/path.h"
#include "base/text.h"

bool pattern_has_wildcard(const char *part)
{
	return strpbrk(part, "*?[");
}

bool pattern_is_any_depth(const char *part)
{
	return text_equal(part, "**");
}

bool pattern_matches_name(const char *part, const char *name)
{
	return text_equal(part, name) ||
	       (pattern_has_wildcard(part) && fnmatch(part, name, 0) == 0);
}

bool pattern_read(struct pool *pool, const char *task_dir, const struct policy_text *item,
		  struct pattern *out)
{
	if (!pattern_has_wildcard(item->text))
		return false;
	const struct strings words = text_words(pool, item->text, "/");
	const char *base = item->text[0] == '/' ? "/" : task_dir;
	struct strings parts = { 0 };
	VECTOR_EACH(word, &words) {
		const char *const next = path_join(pool, base, *word);
		/* The way to the task dir may have a name such as "[id]". */
		const bool is_name = !pattern_has_wildcard(*word) ||
				     (!strchr(*word, '*') && path_within(task_dir, next));
		if (text_equal(*word, "."))
			continue;
		if (!parts.count && is_name)
			base = next;
		else
			VECTOR_PUSH(pool, &parts, *word);
	}
	if (!parts.count)
		return false;
	/* One guard on a folder covers all that is in it, also what comes later. */
	while (parts.count && pattern_is_any_depth(parts.items[parts.count - 1]))
		parts.count--;
	VECTOR_PUSH(pool, &parts, NULL);
	*out = (struct pattern){ base, parts.items, item };
	return true;
}

struct patterns pattern_list(struct pool *pool, const char *task_dir,
			     const struct policy_list *list)
{
	struct patterns patterns = { 0 };
	struct pattern pattern;
	VECTOR_EACH(item, list)
		if (pattern_read(pool, task_dir, item, &pattern))
			VECTOR_PUSH(pool, &patterns, pattern);
	return patterns;
}

const char *pattern_find_flaw(const struct pattern *pattern)
{
	const char *const text = pattern->item->text;
	if (text[0] == '$')
		return "variables do not expand; write ~ or the full path";
	if (text[0] == '!')
		return "a pattern cannot make an exception; write narrower patterns";
	if (fnmatch("*{*,*}*", text, 0) == 0)
		return "braces do not expand; write one pattern for each choice";
	if (strstr(text, ",*") || strstr(text, ", *") || fnmatch("*\\** \\**", text, 0) == 0)
		return "it looks like several patterns; repeat the flag or the key for each";
	for (const char *const *part = pattern->parts; *part; part++) {
		if (text_equal(*part, ".."))
			return "\"..\" cannot follow a wildcard; write the path without it";
		if (strstr(*part, "**") && !pattern_is_any_depth(*part))
			return "** stands only between slashes; write it as in **/*.pem";
	}
	return NULL;
}

static bool covers_part(const char *wide, const char *narrow)
{
	if (!pattern_has_wildcard(narrow))
		return pattern_matches_name(wide, narrow);
	return !pattern_is_any_depth(narrow) && (text_equal(wide, narrow) || text_equal(wide, "*"));
}

/* Whether the parts match the first names. Only the last "**" so far ever needs another try. */
static bool match_start(const char *const *part, const char *const *name,
			bool (*matches)(const char *part, const char *name))
{
	const char *const *retry_part = NULL, *const *retry_name = NULL;
	while (*part) {
		if (pattern_is_any_depth(*part)) {
			retry_part = ++part;
			retry_name = name;
		} else if (*name && matches(*part, *name)) {
			part++;
			name++;
		} else if (retry_part && *retry_name && !text_equal(*retry_name, ".git")) {
			part = retry_part;
			name = ++retry_name;
		} else {
			return false;
		}
	}
	return true;
}

bool patterns_hold(const struct patterns *patterns, const char *path)
{
	VECTOR_EACH(pattern, patterns) {
		AUTO_POOL struct pool pool = { 0 };
		if (!path_within(path, pattern->base))
			continue;
		struct strings names = text_words(&pool, path + strlen(pattern->base), "/");
		VECTOR_PUSH(&pool, &names, NULL);
		if (match_start(pattern->parts, names.items, pattern_matches_name))
			return true;
	}
	return false;
}

bool pattern_covers(const struct pattern *wide, const struct pattern *narrow)
{
	AUTO_POOL struct pool pool = { 0 };
	if (!path_within(narrow->base, wide->base))
		return false;
	struct strings parts = text_words(&pool, narrow->base + strlen(wide->base), "/");
	for (const char *const *part = narrow->parts; *part; part++)
		VECTOR_PUSH(&pool, &parts, *part);
	VECTOR_PUSH(&pool, &parts, NULL);
	return match_start(wide->parts, parts.items, covers_part);
}

bool pattern_has_same_parts(const struct pattern *a, const struct pattern *b)
{
	size_t i = 0;
	while (a->parts[i] && b->parts[i] && text_equal(a->parts[i], b->parts[i]))
		i++;
	return !a->parts[i] && !b->parts[i];
}
