#include "flow/subjail_view.h"

#include <fcntl.h>
#include <sched.h>

#include "base/cleanup.h"
#include "sandbox/mounts.h"
#include "sandbox/tree.h"

static bool is_in_scratch(const struct zone *zone)
{
	return zone->parent && zone->parent->kind == ZONE_SCRATCH;
}

static bool is_opened(const struct subjail *subjail, const struct zone *zone)
{
	return subjail->view == SUBJAIL_WRITE && zone->kind == ZONE_PROTECTED && zone->is_writable;
}

/* Only the top mount: the guards inside it stay read-only. */
static int make_writable(int tree_fd)
{
	struct mount_attr attr = { .attr_clr = MOUNT_ATTR_RDONLY };
	return mount_setattr(tree_fd, "", AT_EMPTY_PATH, &attr, sizeof(attr));
}

/* The stand-ins for scratch are folders of a skeleton, which has a place for what is shown in them.
 */
static int make_skeleton(struct pool *pool, const struct subjail *subjail, const char *top)
{
	const struct zones *const zones = &subjail->plan->zones;
	VECTOR_EACH(zone, &zones->list)
		if (zone->fd >= 0 && (zone->kind == ZONE_SCRATCH || is_in_scratch(zone)) &&
		    mounts_make_node(zones->store_fd, path_join(pool, top, zone->target + 1),
				     zone->is_dir, NULL) < 0)
			return -1;
	const struct zone *const start = subjail->dir ? zones_find(zones, subjail->dir) : NULL;
	if (start && start->kind == ZONE_SCRATCH)
		mounts_make_node(zones->store_fd, path_join(pool, top, subjail->dir + 1), true,
				 NULL);
	return 0;
}

/* Sets `fd` to what goes at the zone's place, or to -1 if nothing does. */
static int copy_zone(struct pool *pool, const struct subjail *subjail, const char *top,
		     const struct zone *zone, int *fd)
{
	const bool is_scratch = zone->kind == ZONE_SCRATCH;
	*fd = -1;
	if (zone->fd < 0 ||
	    (is_scratch ? is_in_scratch(zone) : !is_in_scratch(zone) && !is_opened(subjail, zone)))
		return 0;
	*fd = is_scratch ? tree_copy(AT_FDCWD,
				     pool_printf(pool, ZONES_STORE "/%s%s", top, zone->target),
				     TREE_READ_ONLY)
			 : tree_copy(zone->fd, "", MOUNT_ATTR_RDONLY);
	return *fd < 0 || (is_opened(subjail, zone) && make_writable(*fd) < 0) ? -1 : 0;
}

static int attach_all(const struct zones *zones, const int *trees, struct error *err)
{
	if (unshare(CLONE_NEWNS) < 0)
		return error_set(err, errno, "cannot make a mount namespace");
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; i < zones->list.count; i++)
		if (trees[i] >= 0 &&
		    tree_attach_exact(trees[i], root_fd, zones->list.items[i].target) < 0)
			return error_set(err, errno, "cannot mount %s",
					 zones->list.items[i].target);
	/* The old current folder is still the one in scratch. */
	return chdir("/") < 0 ? error_set(err, errno, "cannot leave the task dir") : 0;
}

int subjail_view_enter(const struct subjail *subjail, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct zones *const zones = &subjail->plan->zones;
	const char *const top = path_join(&pool, subjail->name, "view");
	if (make_skeleton(&pool, subjail, top) < 0)
		return error_set(err, errno, "cannot make the stand-ins for the scratch folders");

	/* The kernel copies only mounts of the caller's own namespace, so this comes first. */
	int *const trees = pool_alloc(&pool, zones->list.count * sizeof(*trees));
	int result = 0;
	size_t count = 0;
	for (; result == 0 && count < zones->list.count; count++)
		if (copy_zone(&pool, subjail, top, &zones->list.items[count], &trees[count]) < 0)
			result = error_set(err, errno, "cannot bind %s",
					   zones->list.items[count].target);
	if (result == 0)
		result = attach_all(zones, trees, err);
	while (count > 0)
		fd_close(&trees[--count]);
	return result;
}

int subjail_view_finish(const struct subjail *subjail, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const name = path_join(&pool, subjail->name, "home");
	AUTO_CLOSE int fd =
		mounts_make_node(subjail->plan->zones.store_fd, name, true, NULL) < 0
			? -1
			: tree_copy(AT_FDCWD, path_join(&pool, ZONES_STORE, name), TREE_WRITABLE);
	if (fd < 0 || make_writable(fd) < 0 || tree_attach(fd, AT_FDCWD, ZONES_STORE) < 0)
		return error_set(err, errno, "cannot make the command's private folder");
	return fd_take(&fd);
}
