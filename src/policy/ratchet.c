#include "policy/ratchet.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/compose.h"
#include "policy/widen_flow.h"
#include "policy/widen_gate.h"

/* Says how the inner policy's value is wider than the outer one's, or gives NULL. */
typedef const char *comparator(const struct comparison *both, const struct key *key);

static const char *show(const struct comparison *both, const struct key *key,
			const struct policy *policy)
{
	const struct policy_list values = key_values(both->pool, key, policy);
	return values.count ? pool_printf(both->pool, "%.200s (%.100s)", values.items[0].text,
					  values.items[0].origin)
			    : "none";
}

static const char *contrast(const struct comparison *both, const struct key *key, const char *verb)
{
	return pool_printf(both->pool, "%s %s %s", show(both, key, both->inner.policy), verb,
			   show(both, key, both->outer.policy));
}

static uint64_t number_of(const struct key *key, const struct reach *reach)
{
	return ((const struct policy_number *)key_field(key, reach->policy))->value;
}

static const char *text_of(const struct key *key, const struct reach *reach)
{
	return ((const struct policy_text *)key_field(key, reach->policy))->text;
}

static const char *widen_limit(const struct comparison *both, const struct key *key)
{
	/* To the kernel, and to much else, a limit of zero means none. */
	const uint64_t inner = number_of(key, &both->inner);
	if (inner == 0)
		return "it has no value";
	return inner > number_of(key, &both->outer) ? contrast(both, key, "is more than") : NULL;
}

static const char *widen_switch(const struct comparison *both, const struct key *key)
{
	return number_of(key, &both->inner) < number_of(key, &both->outer)
		       ? contrast(both, key, "would undo")
		       : NULL;
}

static const char *widen_grant(const struct comparison *both, const struct key *key)
{
	return number_of(key, &both->inner) > number_of(key, &both->outer)
		       ? contrast(both, key, "is more than")
		       : NULL;
}

static const char *widen_fixed(const struct comparison *both, const struct key *key)
{
	const char *const inner = text_of(key, &both->inner);
	const char *const outer = text_of(key, &both->outer);
	return (inner && outer ? text_equal(inner, outer) : inner == outer)
		       ? NULL
		       : contrast(both, key, "would replace");
}

static const char *widen_log(const struct comparison *both, const struct key *key)
{
	const char *const inner = text_of(key, &both->inner);
	const char *const outer = text_of(key, &both->outer);
	if (!outer)
		return NULL;
	if (inner) {
		const struct place a = place_find(both->pool, "/", inner);
		const struct place b = place_find(both->pool, "/", outer);
		if (a.path && b.path && text_equal(a.path, b.path) &&
		    !place_planted_link(&both->outer.territory, &a.links))
			return NULL;
	}
	return widen_fixed(both, key);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(((const struct policy_text *)a)->text, ((const struct policy_text *)b)->text);
}

static struct policy_list sorted(struct pool *pool, const struct policy_list *list)
{
	struct policy_list copy = { 0 };
	VECTOR_EACH(entry, list)
		VECTOR_PUSH(pool, &copy, *entry);
	VECTOR_SORT(&copy, compare_texts);
	return copy;
}

static bool holds(const struct policy_list *sorted_list, const char *text)
{
	const struct policy_text wanted = { .text = text };
	return sorted_list->count && bsearch(&wanted, sorted_list->items, sorted_list->count,
					     sizeof(wanted), compare_texts);
}

static const char *first_missing(struct pool *pool, const struct policy_list *part,
				 const struct policy_list *whole, const char *why)
{
	const struct policy_list known = sorted(pool, whole);
	VECTOR_EACH(entry, part)
		if (!holds(&known, entry->text))
			return pool_printf(pool, "%.200s (%.100s) %s", entry->text, entry->origin,
					   why);
	return NULL;
}

static const char *widen_subset(const struct comparison *both, const struct key *key)
{
	return first_missing(both->pool, key_field(key, both->inner.policy),
			     key_field(key, both->outer.policy), "is not listed");
}

static const char *widen_superset(const struct comparison *both, const struct key *key)
{
	return first_missing(both->pool, key_field(key, both->outer.policy),
			     key_field(key, both->inner.policy), "would be dropped");
}

/* A variable that is passed through has whatever value the caller likes. No value is shown. */
static const char *widen_assignments(const struct comparison *both, const struct key *key)
{
	const struct policy_list *const inner = key_field(key, both->inner.policy);
	const struct policy_list set = sorted(both->pool, key_field(key, both->outer.policy));
	const struct policy_list kept = sorted(both->pool, &both->outer.policy->env.keep);
	VECTOR_EACH(entry, inner) {
		const char *const name =
			pool_strndup(both->pool, entry->text, strcspn(entry->text, "="));
		if (!holds(&set, entry->text) && !holds(&kept, name))
			return pool_printf(both->pool,
					   "%.80s (%.100s) is neither kept nor set to that value",
					   name, entry->origin);
	}
	return NULL;
}

static comparator *const comparators[] = {
	[ORDER_LIMIT] = widen_limit,
	[ORDER_SWITCH] = widen_switch,
	[ORDER_GRANT] = widen_grant,
	[ORDER_FIXED] = widen_fixed,
	[ORDER_LOG] = widen_log,
	[ORDER_SUBSET] = widen_subset,
	[ORDER_SUPERSET] = widen_superset,
	[ORDER_ASSIGNMENTS] = widen_assignments,
	[ORDER_HOSTS] = widen_hosts,
	[ORDER_HOST_MAP] = widen_host_map,
	[ORDER_RANGES] = widen_ranges,
	[ORDER_URLS] = widen_urls,
	[ORDER_PRICES] = widen_prices,
	[ORDER_DESTINATIONS] = widen_destinations,
	[ORDER_FLOW_MODE] = widen_flow_mode,
	[ORDER_TRUSTED] = widen_labelled,
	[ORDER_TAINTED] = widen_labelled,
	[ORDER_TASK] = widen_task,
	[ORDER_READ_GRANTS] = widen_grants,
	[ORDER_WRITE_GRANTS] = widen_grants,
	[ORDER_HIDDEN] = widen_guards,
	[ORDER_PROTECTED] = widen_guards,
	[ORDER_DEVICES] = widen_devices,
	[ORDER_ETC] = widen_etc,
	[ORDER_PROGRAMS] = widen_programs,
};

bool policy_can_compare(const struct key *key)
{
	return key->order < ARRAY_SIZE(comparators) && comparators[key->order];
}

static const char *how_wider(const struct comparison *both, const struct key *key)
{
	return policy_can_compare(key) ? comparators[key->order](both, key)
				       : "it cannot be compared";
}

static struct comparison compare(struct pool *pool, const struct policy *inner,
				 const struct policy *outer)
{
	return (struct comparison){ pool, reach_of(pool, inner), reach_of(pool, outer) };
}

static bool is_spelled_alike(struct pool *pool, const struct key *key, const struct policy *a,
			     const struct policy *b)
{
	if (key_is_number(key))
		return ((const struct policy_number *)key_field(key, a))->value ==
		       ((const struct policy_number *)key_field(key, b))->value;
	const struct policy_list left = key_values(pool, key, a), right = key_values(pool, key, b);
	bool is_alike = left.count == right.count;
	for (size_t i = 0; is_alike && i < left.count; i++)
		is_alike = text_equal(left.items[i].text, right.items[i].text) &&
			   left.items[i].optional == right.items[i].optional;
	return is_alike;
}

/* The usual call into a box changes nothing, and then no path needs to be looked up. */
static bool are_alike(struct pool *pool, const struct policy *a, const struct policy *b)
{
	for (const struct key *key = key_table; key->name; key++)
		if (!is_spelled_alike(pool, key, a, b))
			return false;
	return text_equal(a->task_dir, b->task_dir);
}

struct refusal {
	const char *names, *reasons;
};

static void note(struct pool *pool, struct refusal *refusal, const char *name, const char *why)
{
	if (why && refusal->names)
		*refusal = (struct refusal){ pool_printf(pool, "%s, %s", refusal->names, name),
					     pool_printf(pool, "%s; %s", refusal->reasons, why) };
	else if (why)
		*refusal = (struct refusal){ name, why };
}

int policy_within(struct pool *pool, const struct policy *inner, const struct policy *outer,
		  struct error *err)
{
	if (are_alike(pool, inner, outer))
		return 0;
	const struct comparison both = compare(pool, inner, outer);
	struct refusal refusal = { 0 };
	note(pool, &refusal, "dir", widen_dir(&both));
	for (const struct key *key = key_table; key->name; key++)
		note(pool, &refusal, key->name, how_wider(&both, key));

	/* The names come first: the reasons may not all fit. */
	return refusal.names ? error_set(err, 0, "cannot widen %s: %.500s", refusal.names,
					 refusal.reasons)
			     : 0;
}

struct strings policy_differences(struct pool *pool, const struct policy *a, const struct policy *b)
{
	struct strings names = { 0 };
	if (are_alike(pool, a, b))
		return names;
	const struct comparison forth = compare(pool, a, b);
	const struct comparison back = { pool, forth.outer, forth.inner };
	const bool has_moved = !text_equal(forth.inner.task.path, forth.outer.task.path);
	if (has_moved)
		VECTOR_PUSH(pool, &names, "dir");
	for (const struct key *key = key_table; key->name; key++)
		if (((has_moved && key_is_list(key)) || !is_spelled_alike(pool, key, a, b)) &&
		    (how_wider(&forth, key) || how_wider(&back, key)))
			VECTOR_PUSH(pool, &names, key->name);
	return names;
}

const char *policy_lasting_changes(struct pool *pool, const struct policy *a,
				   const struct policy *b)
{
	const struct strings changed = policy_differences(pool, a, b);
	struct strings lasting = { 0 };
	VECTOR_EACH(name, &changed)
		if (!text_has_word("limits.time limits.output", *name))
			VECTOR_PUSH(pool, &lasting, *name);
	return lasting.count ? text_list(pool, &lasting, ", ") : NULL;
}

static struct strings united(struct pool *pool, const struct strings *a, const struct strings *b)
{
	struct strings all = { 0 };
	VECTOR_EACH(text, a)
		VECTOR_PUSH(pool, &all, *text);
	VECTOR_EACH(text, b) {
		bool is_new = true;
		VECTOR_EACH(other, &all)
			is_new = is_new && !text_equal(*text, *other);
		if (is_new)
			VECTOR_PUSH(pool, &all, *text);
	}
	return all;
}

int policy_inherit(struct pool *pool, struct policy *inner, const struct policy *outer,
		   struct error *err)
{
	struct strings territory;
	const int result = place_territory(pool, outer, &territory, err);
	inner->distrusted = united(pool, &inner->distrusted, &territory);
	inner->profile_files = united(pool, &inner->profile_files, &outer->profile_files);
	inner->profile_dirs = united(pool, &inner->profile_dirs, &outer->profile_dirs);
	return result;
}

void policy_move(struct pool *pool, struct policy *policy, const char *task_dir)
{
	if (text_equal(policy->task_dir, task_dir))
		return;
	const struct place from = place_of_task(pool, policy);
	policy->task_dir = task_dir;
	const struct place to = place_of_task(pool, policy);
	if (!from.path || (to.path && text_equal(from.path, to.path)))
		return;
	for (const struct key *key = key_table; key->name; key++) {
		if (key->type != KEY_PATHS && key->type != KEY_PROGRAMS)
			continue;
		VECTOR_EACH(entry, compose_list(policy, key))
			if (key->type == KEY_PATHS || strchr(entry->text, '/'))
				entry->text = path_join(pool, from.path, entry->text);
	}
}

/* Adds the ceiling's entries that restrict, at the places that they name there. */
static void fit_restrictions(const struct comparison *both, struct policy *policy,
			     const struct key *key)
{
	const bool has_moved = !text_equal(both->inner.task.path, both->outer.task.path);
	const struct policy_list *const list = key_field(key, both->outer.policy);
	VECTOR_EACH(entry, list) {
		struct policy_text copy = *entry;
		if (key->type == KEY_PATHS) {
			const struct reach_item item = {
				place_find(both->pool, both->outer.task.path, entry->text), entry
			};
			if (key->order == ORDER_READ_GRANTS && !widen_lifts(both, &item))
				continue;
			copy.text = has_moved ? item.place.spelled : entry->text;
		}
		compose_add(both->pool, policy, key, copy);
	}
}

/* Keeps the entries that pass alone. */
static void fit_grants(const struct comparison *both, struct policy *policy, const struct key *key)
{
	struct policy_list *const list = compose_list(policy, key);
	const struct policy_list all = *list;
	struct policy_list kept = { 0 };
	VECTOR_EACH(entry, &all) {
		*list = (struct policy_list){ entry, 1, 1 };
		if (!how_wider(both, key))
			VECTOR_PUSH(both->pool, &kept, *entry);
	}
	*list = kept;
}

void policy_fit(struct pool *pool, struct policy *policy, const struct policy *ceiling)
{
	struct comparison both = compare(pool, policy, ceiling);
	for (const struct key *key = key_table; key->name; key++) {
		/* The map grants nothing, and says what the names mean that a later flag grants. */
		if (!how_wider(&both, key) && key->order != ORDER_HOST_MAP)
			continue;
		if (!key_is_list(key) || key->order == ORDER_HOST_MAP ||
		    (key->type == KEY_PROGRAMS && !policy->exec.restricted))
			compose_copy(pool, policy, key, ceiling);
		else if (key->order == ORDER_SUPERSET || key->order == ORDER_HIDDEN ||
			 key->order == ORDER_PROTECTED || key->order == ORDER_TRUSTED ||
			 key->order == ORDER_TAINTED || key->order == ORDER_READ_GRANTS)
			fit_restrictions(&both, policy, key);
		else if (key->type != KEY_PATHS)
			fit_grants(&both, policy, key);
		both.inner = reach_of(pool, policy);
	}
}
