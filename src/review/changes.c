#include "review/changes.h"

#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"

/* A path that is yet to be compared. */
struct spot {
	const char *path;
	bool hides_host; /* a folder above it replaces the host's whole */
	bool is_git;
	struct base_folder above;
	bool is_displaced; /* the host has swapped its folder since the box changed it */
};

struct search {
	const struct trees *trees;
	const struct bases *bases;
	struct VECTOR(struct spot) stack;
	struct survey survey;
};

/* Returns 1 if the two files differ. They have the same size. */
static int compare_files(const struct trees *trees, const char *path, struct error *err)
{
	AUTO_CLOSE int old_fd = trees_open_file(trees->host_fd, path, err);
	AUTO_CLOSE int new_fd = old_fd < 0 ? -1 : trees_open_file(trees->upper_fd, path, err);
	return new_fd < 0 ? -1 : trees_compare(old_fd, new_fd, path, err);
}

static int compare_links(const struct trees *trees, const struct change *change, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes old, new;
	if (trees_read(&pool, trees->host_fd, change->path, &change->old, &old, err) < 0 ||
	    trees_read(&pool, trees->upper_fd, change->path, &change->new, &new, err) < 0)
		return -1;
	return !text_equal(old.data, new.data);
}

/* Returns 1 if there is a change. */
static int differs(const struct search *search, const struct change *change, struct error *err)
{
	const mode_t old = change->old.st_mode, new = change->new.st_mode;
	if ((old & S_IFMT) != (new &S_IFMT))
		return 1;
	if (S_ISDIR(new)) {
		/* The layer has a copy of every folder above a change, with the mode it had then.
		 */
		const unsigned base = change->base.mode;
		const bool is_untouched = S_ISDIR(base) && !((base ^ new) & ACCESSPERMS);
		return ((old ^ new) & ACCESSPERMS) && !is_untouched;
	}
	if (S_ISLNK(new))
		return compare_links(search->trees, change, err);
	if (((old ^ new) & ACCESSPERMS) || change->old.st_size != change->new.st_size)
		return 1;
	return new ? compare_files(search->trees, change->path, err) : 0;
}

static bool has_host_changed(const struct change *change)
{
	const struct base *const base = &change->base;
	const struct stat *const old = &change->old;
	if (!S_ISDIR(old->st_mode) || !S_ISDIR(change->new.st_mode))
		return bases_is_outdated(base, old);
	/* Only its mode is at stake. What is in the folder is judged by itself. */
	return base->inode != old->st_ino || (base->mode & BASE_MODE_UNSURE) ||
	       ((base->mode ^ old->st_mode) & ACCESSPERMS);
}

/* Whether either side has this name in the folder: an apply of some paths can give any mixture. */
static bool may_have(const struct trees *trees, const char *dir, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const path = trees_join(&pool, dir, name);
	struct stat upper, host;
	struct error unknown;
	return trees_examine(trees->upper_fd, path, &upper, &unknown) < 0 ||
	       trees_examine(trees->host_fd, path, &host, &unknown) < 0 || host.st_mode ||
	       (upper.st_mode && !trees_is_whiteout(&upper));
}

/* Git takes any such folder for a repository, whatever its name, and obeys its config. */
static bool may_be_git_dir(const struct trees *trees, const char *dir)
{
	return may_have(trees, dir, "HEAD") &&
	       (may_have(trees, dir, "commondir") ||
		(may_have(trees, dir, "objects") && may_have(trees, dir, "refs")));
}

static bool is_empty_file_or_missing(const struct stat *info)
{
	return !info->st_mode || (S_ISREG(info->st_mode) && !info->st_size);
}

/* An empty file of that name leads git nowhere. Caches have one, to keep git out. */
static bool is_dot_git(const struct change *change)
{
	return strcasecmp(path_name(change->path), ".git") == 0 &&
	       !(strchr(change->path, '/') && is_empty_file_or_missing(&change->old) &&
		 is_empty_file_or_missing(&change->new));
}

static int descend(struct search *search, struct spot dir, const struct change *change,
		   struct error *err)
{
	const struct trees *const trees = search->trees;
	const bool is_kept = S_ISDIR(change->new.st_mode);
	dir.hides_host |= !is_kept || trees_is_marked(trees, dir.path, "opaque");
	dir.is_git = change->is_git || may_be_git_dir(trees, dir.path);
	dir.above = bases_enter(&dir.above, &change->base, &change->old);
	dir.is_displaced = S_ISDIR(change->old.st_mode) && !(change->base.mode & BASE_COVERS) &&
			   change->base.inode != change->old.st_ino;
	if (is_kept && !dir.is_git && may_have(trees, dir.path, ".git"))
		VECTOR_PUSH(trees->pool, &search->survey.work_trees, dir.path);

	struct strings names = { 0 }, host_names = { 0 };
	if ((is_kept && trees_list(trees->pool, trees->upper_fd, dir.path, &names, err) < 0) ||
	    (dir.hides_host &&
	     trees_list(trees->pool, trees->host_fd, dir.path, &host_names, err) < 0))
		return -1;
	VECTOR_EACH(name, &host_names)
		if (!text_starts(*name, CHANGES_STAGE_PREFIX))
			VECTOR_PUSH(trees->pool, &names, *name);
	VECTOR_SORT(&names, text_compare);
	for (size_t i = names.count; i-- > 0;)
		if (i == 0 || !text_equal(names.items[i], names.items[i - 1]))
			VECTOR_PUSH(
				trees->pool, &search->stack,
				(struct spot){ trees_join(trees->pool, dir.path, names.items[i]),
					       dir.hides_host, dir.is_git, dir.above,
					       dir.is_displaced });
	return 0;
}

/* For a file whose content and mode are the same on both sides. */
static bool is_touched(const struct change *change)
{
	return S_ISREG(change->new.st_mode) && !change->is_git &&
	       (change->new.st_nlink > 1 ||
		(!trees_same_time(change->old.st_mtim, change->new.st_mtim) &&
		 !change->is_conflict));
}

static int compare(struct search *search, struct change change, struct error *err)
{
	const int is_changed = differs(search, &change, err);
	change.is_conflict |= has_host_changed(&change);
	if (is_changed > 0) {
		VECTOR_PUSH(search->trees->pool, &search->survey.changes, change);
	} else if (is_changed == 0 && is_touched(&change)) {
		change.is_conflict = false;
		VECTOR_PUSH(search->trees->pool, &search->survey.touched, change);
	}
	return is_changed;
}

static int visit(struct search *search, struct spot spot, struct error *err)
{
	const struct trees *const trees = search->trees;
	struct change change = { .path = spot.path, .is_git = spot.is_git };
	if (trees_examine(trees->host_fd, spot.path, &change.old, err) < 0 ||
	    trees_examine(trees->upper_fd, spot.path, &change.new, err) < 0)
		return -1;
	const mode_t mode = change.new.st_mode;
	/* A running box has just taken it out of the layer. */
	if (!mode && !spot.hides_host)
		return 0;
	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
		if (mode && !trees_is_whiteout(&change.new) && mode == change.old.st_mode)
			return 0;
		change.new = (struct stat){ 0 };
	}

	const struct base *const base = bases_find(search->bases, spot.path);
	change.base = base ? *base : bases_infer(&spot.above, spot.path, &change.old, &change.new);
	change.is_conflict = spot.is_displaced;
	change.is_git |= is_dot_git(&change);
	change.is_new_git = change.is_git && !spot.is_git && !change.old.st_mode;
	if (compare(search, change, err) < 0)
		return -1;
	return !change.is_new_git && (S_ISDIR(change.old.st_mode) || S_ISDIR(change.new.st_mode))
		       ? descend(search, spot, &change, err)
		       : 0;
}

int changes_survey(const struct trees *trees, const struct bases *bases, struct survey *survey,
		   struct error *err)
{
	struct search search = { .trees = trees, .bases = bases };
	VECTOR_PUSH(trees->pool, &search.stack,
		    (struct spot){ .path = ".", .above = bases_outside(bases) });
	while (search.stack.count)
		if (visit(&search, search.stack.items[--search.stack.count], err) < 0)
			return -1;
	*survey = search.survey;
	return 0;
}

int changes_find(const struct trees *trees, const struct bases *bases, struct changes *changes,
		 struct error *err)
{
	struct survey survey;
	if (changes_survey(trees, bases, &survey, err) < 0)
		return -1;
	*changes = survey.changes;
	return 0;
}
