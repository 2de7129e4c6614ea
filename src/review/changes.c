#include "review/changes.h"

#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"

/* A path that is yet to be compared. */
struct spot {
	const char *path;
	bool hides_host; /* a folder above it replaces the host's whole */
	bool is_git;
};

struct search {
	const struct trees *trees;
	const struct bases *bases;
	struct VECTOR(struct spot) stack;
	struct changes changes;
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
		/* The layer has a copy of every folder above a change, with its mode of that time.
		 */
		const struct base *const base = bases_find(search->bases, change->path);
		const bool is_untouched =
			base && S_ISDIR(base->mode) && !((base->mode ^ new) & ACCESSPERMS);
		return ((old ^ new) & ACCESSPERMS) && !is_untouched;
	}
	if (S_ISLNK(new))
		return compare_links(search->trees, change, err);
	if (((old ^ new) & ACCESSPERMS) || change->old.st_size != change->new.st_size)
		return 1;
	return new ? compare_files(search->trees, change->path, err) : 0;
}

static bool has_host_changed(const struct search *search, const struct change *change)
{
	const struct base *const base = bases_find(search->bases, change->path);
	const struct stat *const old = &change->old;
	if (!old->st_mode)
		return base && base->inode;
	/* What is moved into a folder keeps its own time, but changes that of the folder. */
	if (S_ISDIR(old->st_mode) && S_ISDIR(change->new.st_mode))
		return false;
	const int64_t changed_ns = (int64_t)old->st_ctim.tv_sec * 1000000000 + old->st_ctim.tv_nsec;
	return changed_ns > bases_since_ns(search->bases, change->path) ||
	       (base && base->inode != old->st_ino);
}

/* Whether the folder will have this name in it once the changes are applied. */
static bool will_have(const struct search *search, const struct spot *dir, const char *name)
{
	const struct trees *const trees = search->trees;
	const char *const path = trees_join(trees->pool, dir->path, name);
	struct stat info;
	struct error unknown;
	if (trees_examine(trees->upper_fd, path, &info, &unknown) < 0)
		return true;
	if (info.st_mode || dir->hides_host)
		return info.st_mode && !trees_is_whiteout(&info);
	return trees_examine(trees->host_fd, path, &info, &unknown) < 0 || info.st_mode;
}

/* Git takes any such folder for a repository, whatever its name, and obeys its config. */
static bool will_be_git_dir(const struct search *search, const struct spot *dir)
{
	return will_have(search, dir, "HEAD") &&
	       (will_have(search, dir, "commondir") ||
		(will_have(search, dir, "objects") && will_have(search, dir, "refs")));
}

static bool is_git_dir_on_host(const struct search *search, const struct spot *dir)
{
	struct trees host = *search->trees;
	host.upper_fd = host.host_fd;
	return will_be_git_dir(&(struct search){ .trees = &host }, dir);
}

static int descend(struct search *search, struct spot dir, const struct change *change,
		   struct error *err)
{
	const struct trees *const trees = search->trees;
	const bool is_kept = S_ISDIR(change->new.st_mode);
	dir.hides_host |= !is_kept || trees_is_marked(trees, dir.path, "opaque");
	dir.is_git |=
		(is_kept && will_be_git_dir(search, &dir)) || is_git_dir_on_host(search, &dir);

	struct strings names = { 0 }, host_names = { 0 };
	if ((is_kept && trees_list(trees->pool, trees->upper_fd, dir.path, &names, err) < 0) ||
	    (dir.hides_host &&
	     trees_list(trees->pool, trees->host_fd, dir.path, &host_names, err) < 0))
		return -1;
	VECTOR_EACH(name, &host_names)
		VECTOR_PUSH(trees->pool, &names, *name);
	VECTOR_SORT(&names, text_compare);
	for (size_t i = names.count; i-- > 0;)
		if (i == 0 || !text_equal(names.items[i], names.items[i - 1]))
			VECTOR_PUSH(
				trees->pool, &search->stack,
				(struct spot){ trees_join(trees->pool, dir.path, names.items[i]),
					       dir.hides_host,
					       dir.is_git ||
						       strcasecmp(names.items[i], ".git") == 0 });
	return 0;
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

	const int is_changed = differs(search, &change, err);
	if (is_changed < 0)
		return -1;
	change.is_conflict = is_changed && has_host_changed(search, &change);
	if (is_changed)
		VECTOR_PUSH(trees->pool, &search->changes, change);
	return S_ISDIR(change.old.st_mode) || S_ISDIR(change.new.st_mode)
		       ? descend(search, spot, &change, err)
		       : 0;
}

int changes_find(const struct trees *trees, const struct bases *bases, struct changes *changes,
		 struct error *err)
{
	struct search search = { .trees = trees, .bases = bases };
	VECTOR_PUSH(trees->pool, &search.stack, (struct spot){ .path = "." });
	while (search.stack.count)
		if (visit(&search, search.stack.items[--search.stack.count], err) < 0)
			return -1;
	*changes = search.changes;
	return 0;
}
