/*
 * moves_find(): finds the files and folders that the jail has moved, so that they can keep their
 * attributes. The layer shows a move as a removal and a new file. The two belong together if they
 * have the same time and size, and no other removed file has those (or those and the name). A file
 * that was also edited is matched by its name, if its old folder has gone.
 */
#include "base/cleanup.h"
#include "base/text.h"
#include "layers/steps.h"

struct file {
	int64_t time_ns;
	off_t size;
	const char *path;
};

struct files VECTOR(struct file);

static int compare_stamps(const void *a, const void *b)
{
	const struct file *const first = a, *const second = b;
	if (first->time_ns != second->time_ns)
		return first->time_ns < second->time_ns ? -1 : 1;
	return (first->size > second->size) - (first->size < second->size);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(path_name(((const struct file *)a)->path),
		      path_name(((const struct file *)b)->path));
}

static int compare_stamps_and_names(const void *a, const void *b)
{
	const int order = compare_stamps(a, b);
	return order ? order : compare_names(a, b);
}

/* Returns the path of the removed file that matches, or NULL if none or several do. */
static const char *find_only(const struct files *removed, const struct file *wanted,
			     int (*compare)(const void *, const void *))
{
	const struct file *const found =
		bsearch(wanted, removed->items, removed->count, sizeof(*wanted), compare);
	const struct file *const last = &removed->items[removed->count - 1];
	return !found || (found > removed->items && compare(found - 1, wanted) == 0) ||
			       (found < last && compare(found + 1, wanted) == 0)
		       ? NULL
		       : found->path;
}

/* The new folders above a moved file were moved too, as far as the old ones are gone. */
static void follow_folders(struct apply *apply, const struct step *step, const char *origin)
{
	const struct trees *const trees = apply->trees;
	for (; step->folder && !step->folder->moved_from; step = step->folder) {
		origin = path_parent(trees->pool, origin);
		struct stat host, upper;
		struct error unknown;
		if (trees_examine(trees->upper_fd, origin, &upper, &unknown) < 0 ||
		    trees_examine(trees->host_fd, origin, &host, &unknown) < 0 ||
		    S_ISDIR(upper.st_mode) ||
		    ((host.st_mode ^ step->folder->change.new.st_mode) & ACCESSPERMS))
			return;
		apply->steps.items[step->folder - apply->steps.items].moved_from = origin;
	}
}

static void find_edited(struct apply *apply, struct files *removed)
{
	VECTOR_SORT(removed, compare_names);
	VECTOR_EACH(step, &apply->steps) {
		const char *const namesake = find_only(
			removed, &(struct file){ .path = step->change.path }, compare_names);
		if (namesake && !step->moved_from)
			follow_folders(apply, step, namesake);
	}
	VECTOR_EACH(step, &apply->steps) {
		if (step->moved_from || !step->folder || !step->folder->moved_from)
			continue;
		const char *const origin = path_join(apply->trees->pool, step->folder->moved_from,
						     path_name(step->change.path));
		const mode_t type = trees_stat(apply->trees->host_fd, origin).st_mode & S_IFMT;
		if (type != S_IFLNK && type == (step->change.new.st_mode &S_IFMT))
			step->moved_from = origin;
	}
}

void moves_find(struct apply *apply)
{
	struct files removed = { 0 };
	VECTOR_EACH(step, &apply->steps) {
		const struct change *const change = &step->change;
		if (S_ISREG(change->old.st_mode) && !change->new.st_mode)
			VECTOR_PUSH(apply->trees->pool, &removed,
				    (struct file){ trees_ns(change->old.st_mtim),
						   change->old.st_size, change->path });
	}
	if (!removed.count)
		return;
	VECTOR_SORT(&removed, compare_stamps_and_names);
	VECTOR_EACH(step, &apply->steps) {
		const struct change *const change = &step->change;
		const struct file wanted = { trees_ns(change->new.st_mtim), change->new.st_size,
					     change->path };
		if (change->old.st_mode || !S_ISREG(change->new.st_mode))
			continue;
		step->moved_from = find_only(&removed, &wanted, compare_stamps_and_names);
		if (!step->moved_from)
			step->moved_from = find_only(&removed, &wanted, compare_stamps);
		if (step->moved_from)
			follow_folders(apply, step, step->moved_from);
	}
	find_edited(apply, &removed);
}
