#include "review/settle.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "layers/layer.h"
#include "review/journal.h"
#include "review/patch.h"

/* What the upper folder is called once it has been applied. */
#define SPENT "spent"

static struct base make_base(const char *path, const struct stat *host, int64_t since_ns,
			     bool covers)
{
	const bool is_shaken = S_ISDIR(host->st_mode) || host->st_nlink > 1;
	return (struct base){ path, since_ns, host->st_ino,
			      host->st_mode | (covers ? BASE_COVERS : 0) |
				      (is_shaken ? BASE_SHAKEN : 0) };
}

static struct base base_as_checked(const struct change *change, int64_t checked_ns)
{
	const bool is_merged = S_ISDIR(change->old.st_mode) && S_ISDIR(change->new.st_mode) &&
			       !(change->base.mode & BASE_COVERS);
	return make_base(change->path, &change->old, checked_ns, !is_merged);
}

void settle_before(const struct steps *steps, const struct changes *changes, int64_t checked_ns)
{
	struct base_list records = { 0 };
	struct error ignored;
	/* The steps are in the order of the changes, and those with a conflict are forced. */
	const struct step *next = steps->items;
	VECTOR_EACH(change, changes) {
		const bool is_step =
			next < steps->items + steps->count && next->change.path == change->path;
		next += is_step;
		if (is_step || !change->is_conflict)
			VECTOR_PUSH(steps->trees->pool, &records,
				    base_as_checked(change, checked_ns));
	}
	bases_amend(steps->trees, records, &ignored);
}

/* Whether this folder of the layer, or one above it, keeps the box from seeing the host's. */
static bool hides_host(const struct trees *trees, const char *folder)
{
	AUTO_POOL struct pool pool = { 0 };
	for (; !text_equal(folder, "."); folder = path_parent(&pool, folder))
		if (trees_is_marked(trees, folder, "opaque"))
			return true;
	return false;
}

/* The box then sees the host's path again. A folder that still holds something stays. */
static void release(const struct trees *trees, const struct step *step)
{
	const char *const path = step->change.path;
	const bool is_folder = S_ISDIR(step->change.new.st_mode);
	AUTO_CLOSE int dir_fd = trees_open_parent(trees->upper_fd, path);
	/* What was set aside is not in the host's folder, so the box loses no sight of anything. */
	if (dir_fd >= 0 && (step->target != path ||
			    !hides_host(trees, is_folder ? path : path_parent(trees->pool, path))))
		unlinkat(dir_fd, path_name(path), is_folder ? AT_REMOVEDIR : 0);
}

/* What stays in the layer has the file that this apply has written for its base. */
static struct base base_as_written(const struct trees *trees, const struct step *step,
				   int64_t now_ns)
{
	const struct change *const change = &step->change;
	struct stat host;
	struct error unknown;
	trees_examine(trees->host_fd, change->path, &host, &unknown);
	const bool is_folder = S_ISDIR(change->new.st_mode);
	struct base base = make_base(change->path, &host, now_ns,
				     !is_folder || hides_host(trees, change->path));
	if (is_folder)
		base.mode ^= (base.mode ^ change->new.st_mode) & ACCESSPERMS;
	else if (host.st_mode && !trees_same_time(host.st_mtim, change->new.st_mtim))
		base.mode |= BASE_UNSURE;
	return base;
}

int settle_some(const struct steps *steps, struct error *err)
{
	const struct trees *const trees = steps->trees;
	const int64_t now_ns = bases_now_ns();
	struct base_list records = { 0 };
	for (size_t i = steps->count; i-- > 0;) {
		const struct step *const step = &steps->items[i];
		if (!step->is_done)
			continue;
		VECTOR_PUSH(trees->pool, &records, base_as_written(trees, step, now_ns));
		release(trees, step);
	}
	return bases_amend(trees, records, err);
}

int settle_all(const struct trees *trees, struct error *err)
{
	const int fd = trees->layer_fd;
	if (remove_tree(fd, SPENT) < 0 ||
	    (renameat(fd, LAYER_UPPER, fd, SPENT) < 0 && errno != ENOENT) ||
	    remove_tree(fd, BASES_FILE) < 0 || remove_tree(fd, PATCH_SHOWN) < 0 ||
	    remove_tree(fd, SPENT) < 0)
		return error_set(err, errno, "cannot clear the applied changes from the box");
	return journal_end(trees, err);
}
