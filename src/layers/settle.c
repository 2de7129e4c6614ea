#include "layers/settle.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "layers/layer.h"

/* What the upper folder is called once it has been applied. */
#define SPENT "spent"

static struct base make_base(const char *path, const struct stat *host, int64_t since_ns,
			     bool is_replaced)
{
	const bool moves_ctime = S_ISDIR(host->st_mode) || host->st_nlink > 1;
	return (struct base){ path, since_ns, host->st_ino,
			      host->st_mode | (is_replaced ? BASE_REPLACED : 0) |
				      (moves_ctime ? BASE_CTIME_MOVED : 0) };
}

static struct base base_as_checked(const struct change *change, int64_t checked_ns)
{
	const bool is_merged = S_ISDIR(change->old.st_mode) && S_ISDIR(change->new.st_mode) &&
			       !(change->base.mode & BASE_REPLACED);
	return make_base(change->path, &change->old, checked_ns, !is_merged);
}

void settle_before(const struct apply *apply)
{
	struct base_list records = { 0 };
	struct error ignored;
	/* A conflict with no step keeps its base. The steps are in the order of the changes. */
	const struct step *next = apply->steps.items;
	VECTOR_EACH(change, &apply->survey.changes) {
		const bool is_step = next < apply->steps.items + apply->steps.count &&
				     next->change.path == change->path;
		next += is_step;
		if (is_step || !change->is_conflict)
			VECTOR_PUSH(apply->trees->pool, &records,
				    base_as_checked(change, apply->checked_ns));
	}
	bases_amend(apply->trees, records, &ignored);
}

/* Whether this folder of the layer, or one above it, keeps the jail from seeing the host's. */
static bool hides_host(const struct trees *trees, const char *folder)
{
	AUTO_POOL struct pool pool = { 0 };
	for (; !text_equal(folder, "."); folder = path_parent(&pool, folder))
		if (trees_is_marked(trees, folder, "opaque"))
			return true;
	return false;
}

/* The jail then sees the host's path again. A folder that is not empty stays in the layer. */
static void remove_from_layer(const struct trees *trees, const struct step *step)
{
	const char *const path = step->change.path;
	const bool is_folder = S_ISDIR(step->change.new.st_mode);
	AUTO_CLOSE int dir_fd = trees_open_parent(trees->upper_fd, path);
	/* Below an opaque folder the jail could not see the host's file, so the layer's stays. */
	if (dir_fd >= 0 && (step->target != path ||
			    !hides_host(trees, is_folder ? path : path_parent(trees->pool, path))))
		unlinkat(dir_fd, path_name(path), is_folder ? AT_REMOVEDIR : 0);
}

/* The base for a path that may stay in the layer is the file that this apply has written. */
static struct base base_as_written(const struct trees *trees, const struct step *step,
				   int64_t now_ns)
{
	const struct change *const change = &step->change;
	const struct stat host = trees_stat(trees->host_fd, change->path);
	const bool is_folder = S_ISDIR(change->new.st_mode);
	struct base base = make_base(change->path, &host, now_ns,
				     !is_folder || hides_host(trees, change->path));
	if (is_folder)
		base.mode ^= (base.mode ^ change->new.st_mode) & ACCESSPERMS;
	else if (host.st_mode && !trees_same_time(host.st_mtim, change->new.st_mtim))
		base.mode |= BASE_UNSURE;
	return base;
}

int settle_some(const struct apply *apply, struct error *err)
{
	const struct trees *const trees = apply->trees;
	const int64_t now_ns = bases_now_ns();
	struct base_list records = { 0 };
	for (size_t i = apply->steps.count; i-- > 0;) {
		const struct step *const step = &apply->steps.items[i];
		if (!step->is_done)
			continue;
		VECTOR_PUSH(trees->pool, &records, base_as_written(trees, step, now_ns));
		remove_from_layer(trees, step);
	}
	return bases_amend(trees, records, err);
}

int settle_all(const struct trees *trees, struct error *err)
{
	const int fd = trees->layer_fd;
	if (remove_tree(fd, SPENT) < 0 ||
	    (renameat(fd, LAYER_UPPER, fd, SPENT) < 0 && errno != ENOENT) ||
	    remove_tree(fd, BASES_FILE) < 0 || remove_tree(fd, LAYER_SHOWN) < 0 ||
	    remove_tree(fd, SPENT) < 0)
		return error_set(err, errno, "cannot clear the applied changes from the box");
	return journal_end(trees, err);
}
