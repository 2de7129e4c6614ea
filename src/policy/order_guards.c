/* The comparison of fs.hide and fs.protect. */
#include "base/text.h"
#include "policy/matcher.h"
#include "policy/order.h"

/* A required guard stops the run while its path is missing. An optional one does not. */
static bool is_as_strict(const struct reach_path *guard, const struct reach_path *old)
{
	return guard && (guard->place.exists || old->item->optional || !guard->item->optional);
}

/* Whether one of `guards` is at the place of an old guard, or above it. */
static bool guard_is_kept(const struct comparison *both, const struct reach_paths *guards,
			  const struct reach_path *old)
{
	if (is_as_strict(reach_find_same(&both->outer, guards, &old->place), old))
		return true;
	if (!old->place.path || reach_planted_link(&both->outer, &old->place))
		return false;
	const struct reach_path *const above =
		reach_above(&both->inner, guards, path_parent(both->pool, old->place.path));
	return is_as_strict(above, old) && !reach_planted_link(&both->outer, &above->place);
}

/* The inner policy's guards that can stand in for an old one. */
struct heirs {
	const struct comparison *both;
	struct reach_paths hide, protect;
	struct patterns patterns; /* only those whose base no jail can have redirected */
};

/* The pattern's base as it is spelled, with the symlinks on the way. */
static struct place find_base(const struct reach *reach, const struct pattern *pattern)
{
	struct pattern spelled = *pattern;
	pattern_read(reach->pool, reach->task.path, pattern->item, &spelled);
	return place_find(reach->pool, "/", spelled.base);
}

static bool path_is_kept(const struct heirs *heirs, const struct reach_path *old)
{
	const struct place *const place = &old->place;
	return guard_is_kept(heirs->both, &heirs->hide, old) ||
	       guard_is_kept(heirs->both, &heirs->protect, old) ||
	       (place->path && (place->exists || old->item->optional) &&
		!reach_planted_link(&heirs->both->outer, place) &&
		patterns_hold(&heirs->patterns, place->path));
}

static bool has_twin(const struct comparison *both, const struct patterns *patterns,
		     const struct pattern *old, const struct place *base)
{
	VECTOR_EACH(pattern, patterns)
		if (pattern_has_same_parts(pattern, old) &&
		    text_equal(find_base(&both->inner, pattern).spelled, base->spelled))
			return true;
	return false;
}

/* Whether other guards cover every name that it could match, and all that it matches now. */
static bool pattern_is_covered(const struct heirs *heirs, const struct pattern *old,
			       const struct place *base)
{
	const struct reach *const outer = &heirs->both->outer;
	const struct policy_text optional = { .optional = true };
	bool is_covered = path_is_kept(heirs, &(struct reach_path){ *base, &optional });
	VECTOR_EACH(pattern, &heirs->patterns)
		is_covered |= pattern_covers(pattern, old);
	if (!is_covered || !base->path || base->failure || reach_planted_link(outer, base))
		return false;

	/* Through a symlink it may match a file of any name, and "*" enters .git, unlike "**". */
	struct matcher matcher = { .pool = outer->pool, .territory = &outer->territory };
	matcher_add(&matcher, old, &(struct resolved){ .path = base->path });
	if (matcher_run(&matcher, ERROR_IGNORED) < 0)
		return false;
	VECTOR_EACH(match, &matcher.matches) {
		const struct place file = { match->file.path, match->file.path, .exists = true };
		if ((match->file.links.count || strstr(file.path, "/.git/")) &&
		    !path_is_kept(heirs, &(struct reach_path){ file, &optional }))
			return false;
	}
	return true;
}

/* A path that becomes hidden needs no protection any more. */
static const struct policy_text *find_dropped(const struct comparison *both, bool hides)
{
	const struct reach *const inner = &both->inner, *const outer = &both->outer;
	struct heirs heirs = { .both = both, .hide = inner->hide };
	struct patterns patterns = { 0 };
	VECTOR_APPEND(both->pool, &patterns, &inner->hide_patterns);
	if (!hides) {
		heirs.protect = inner->protect;
		VECTOR_APPEND(both->pool, &patterns, &inner->protect_patterns);
	}
	VECTOR_EACH(pattern, &patterns) {
		const struct place base = find_base(inner, pattern);
		if (base.path && !reach_planted_link(outer, &base))
			VECTOR_PUSH(both->pool, &heirs.patterns, *pattern);
	}

	VECTOR_EACH(old, hides ? &outer->hide : &outer->protect) {
		struct pattern unused;
		if ((old->place.exists ||
		     !pattern_read(both->pool, outer->task.path, old->item, &unused)) &&
		    !path_is_kept(&heirs, old))
			return old->item;
	}
	VECTOR_EACH(old, hides ? &outer->hide_patterns : &outer->protect_patterns) {
		const struct place base = find_base(outer, old);
		if (!has_twin(both, &patterns, old, &base) &&
		    !pattern_is_covered(&heirs, old, &base))
			return old->item;
	}
	return NULL;
}

const char *order_guards(const struct comparison *both, const struct key *key)
{
	const bool hides = key->offset == offsetof(struct policy, fs.hide);
	return order_blame(both, find_dropped(both, hides),
			   hides ? "would no longer be hidden" : "would no longer be protected");
}
