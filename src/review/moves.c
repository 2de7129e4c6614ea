/*
 * moves_find(). The layer has a move as a removal and a new file. They belong together if both have
 * the same time and size, and either the same name or no rival. A file that was edited too is known
 * by its name, if its folder has gone.
 */
#include "base/cleanup.h"
#include "base/text.h"
#include "review/steps.h"

struct trace {
	int64_t time_ns;
	off_t size;
	const char *path;
};

struct traces VECTOR(struct trace);

static int compare_stamps(const void *a, const void *b)
{
	const struct trace *const first = a, *const second = b;
	if (first->time_ns != second->time_ns)
		return first->time_ns < second->time_ns ? -1 : 1;
	return (first->size > second->size) - (first->size < second->size);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(path_name(((const struct trace *)a)->path),
		      path_name(((const struct trace *)b)->path));
}

static int compare_traces(const void *a, const void *b)
{
	const int order = compare_stamps(a, b);
	return order ? order : compare_names(a, b);
}

static const char *find_only(const struct traces *removed, const struct trace *wanted,
			     int (*compare)(const void *, const void *))
{
	const struct trace *const found =
		bsearch(wanted, removed->items, removed->count, sizeof(*wanted), compare);
	const struct trace *const last = &removed->items[removed->count - 1];
	return !found || (found > removed->items && compare(found - 1, wanted) == 0) ||
			       (found < last && compare(found + 1, wanted) == 0)
		       ? NULL
		       : found->path;
}

/* The new folders above a moved file were moved too, as far as the old ones are gone. */
static void follow_folders(struct steps *steps, const struct step *step, const char *origin)
{
	const struct trees *const trees = steps->trees;
	for (; step->folder && !step->folder->origin; step = step->folder) {
		origin = path_parent(trees->pool, origin);
		struct stat host, upper;
		struct error unknown;
		if (trees_examine(trees->upper_fd, origin, &upper, &unknown) < 0 ||
		    trees_examine(trees->host_fd, origin, &host, &unknown) < 0 ||
		    S_ISDIR(upper.st_mode) ||
		    ((host.st_mode ^ step->folder->change.new.st_mode) & ACCESSPERMS))
			return;
		steps->items[step->folder - steps->items].origin = origin;
	}
}

static void find_edited(struct steps *steps, struct traces *removed)
{
	VECTOR_SORT(removed, compare_names);
	VECTOR_EACH(step, steps) {
		const char *const namesake = find_only(
			removed, &(struct trace){ .path = step->change.path }, compare_names);
		if (namesake && !step->origin)
			follow_folders(steps, step, namesake);
	}
	VECTOR_EACH(step, steps) {
		struct stat host;
		struct error unknown;
		if (step->origin || !step->folder || !step->folder->origin)
			continue;
		const char *const origin = path_join(steps->trees->pool, step->folder->origin,
						     path_name(step->change.path));
		if (trees_examine(steps->trees->host_fd, origin, &host, &unknown) == 0 &&
		    !S_ISLNK(host.st_mode) && !((host.st_mode ^ step->change.new.st_mode) & S_IFMT))
			step->origin = origin;
	}
}

void moves_find(struct steps *steps)
{
	struct traces removed = { 0 };
	VECTOR_EACH(step, steps) {
		const struct change *const change = &step->change;
		if (S_ISREG(change->old.st_mode) && !change->new.st_mode)
			VECTOR_PUSH(steps->trees->pool, &removed,
				    (struct trace){ trees_ns(change->old.st_mtim),
						    change->old.st_size, change->path });
	}
	if (!removed.count)
		return;
	VECTOR_SORT(&removed, compare_traces);
	VECTOR_EACH(step, steps) {
		const struct change *const change = &step->change;
		const struct trace wanted = { trees_ns(change->new.st_mtim), change->new.st_size,
					      change->path };
		if (change->old.st_mode || !S_ISREG(change->new.st_mode))
			continue;
		step->origin = find_only(&removed, &wanted, compare_traces);
		if (!step->origin)
			step->origin = find_only(&removed, &wanted, compare_stamps);
		if (step->origin)
			follow_folders(steps, step, step->origin);
	}
	find_edited(steps, &removed);
}
