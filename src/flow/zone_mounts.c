#include "flow/zone_mounts.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "sandbox/stage.h"
#include "sandbox/tree.h"

static bool is_in_protected(const struct zone *zone)
{
	while ((zone = zone->parent))
		if (zone->kind == ZONE_PROTECTED)
			return true;
	return false;
}

static bool needs_mount(const struct zone *zone)
{
	return zone->kind == ZONE_PROTECTED ||
	       (zone->kind == ZONE_SCRATCH && is_in_protected(zone));
}

/* A zone below a hidden folder is not there. */
static int open_zone(struct zone *zone, int root_fd)
{
	struct statvfs fs;
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(root_fd, zone->target + 1, O_PATH);
	if (fd < 0)
		return zone->kind != ZONE_PROTECTED && errno == ENOENT ? 0 : -1;
	if (fstatvfs(fd, &fs) < 0 || fstat(fd, &info) < 0)
		return -1;
	zone->is_dir = S_ISDIR(info.st_mode);
	zone->is_writable = !(fs.f_flag & ST_RDONLY);
	zone->fd = !needs_mount(zone) ? fd_take(&fd)
				      : tree_copy(fd, "",
						  zone->kind == ZONE_PROTECTED ? TREE_READ_ONLY
									       : TREE_WRITABLE);
	return zone->fd < 0 ? -1 : 0;
}

/* Without a capability nobody can enter it, nor change that on a read-only mount. */
static int close_store(struct zones *zones, int root_fd)
{
	AUTO_CLOSE int fd = path_open_exact(root_fd, &ZONES_STORE[1], O_PATH | O_DIRECTORY);
	zones->store_fd = fd < 0 ? -1 : tree_copy(fd, "", TREE_WRITABLE);
	return zones->store_fd < 0 || fchmodat(fd, ".", 0, 0) < 0 ? -1 : tree_make_read_only(fd);
}

int zone_mounts_prepare(void *context, int root_fd, struct packet_fds *ready, struct error *err)
{
	struct zones *const zones = &((struct plan *)context)->zones;
	(void)ready;
	if (close_store(zones, root_fd) < 0)
		return error_set(err, errno, "cannot prepare " ZONES_STORE);
	/* All copies first, so that scratch inside a protected folder keeps its rights. */
	VECTOR_EACH(zone, &zones->list)
		if (open_zone(zone, root_fd) < 0)
			return error_set(err, errno, "cannot open %s", zone->target);
	VECTOR_EACH(zone, &zones->list)
		if (zone->fd >= 0 && needs_mount(zone) &&
		    tree_attach_exact(zone->fd, root_fd, zone->target) < 0)
			return error_set(err, errno, "cannot protect %s", zone->target);
	return 0;
}

static bool is_in_scratch(const struct zone *zone)
{
	return zone->parent && zone->parent->kind == ZONE_SCRATCH;
}

/* Only the top mount changes, so the guards inside it stay read-only. */
static int make_writable(int tree_fd)
{
	struct mount_attr attr = { .attr_clr = MOUNT_ATTR_RDONLY };
	return mount_setattr(tree_fd, "", AT_EMPTY_PATH, &attr, sizeof(attr));
}

/* Makes the stand-ins for scratch, with a mount point for each zone that is shown inside one. */
static int make_stand_ins(struct pool *pool, const struct zones *zones, const char *top,
			  const char *dir)
{
	VECTOR_EACH(zone, &zones->list)
		if (zone->fd >= 0 && (zone->kind == ZONE_SCRATCH || is_in_scratch(zone)) &&
		    stage_make_node(zones->store_fd, path_join(pool, top, zone->target + 1),
				    zone->is_dir) < 0)
			return -1;
	const struct zone *const start = dir ? zones_find(zones, dir) : NULL;
	if (start && start->kind == ZONE_SCRATCH)
		stage_make_node(zones->store_fd, path_join(pool, top, dir + 1), true);
	return 0;
}

static struct mount mount_of_tree(const char *target, int tree_fd)
{
	return (struct mount){ .kind = MOUNT_BIND,
			       .target = target,
			       .source.tree_fd = tree_fd,
			       .target_exists = true };
}

int zone_mounts_list(struct pool *pool, const struct plan *plan, enum subjail_view view,
		     const char *name, const char *dir, struct mounts *mounts, struct error *err)
{
	if (view == SUBJAIL_FILES)
		return 0;
	const char *const top = path_join(pool, name, "view");
	const mode_t mask = umask(0);
	const int made = make_stand_ins(pool, &plan->zones, top, dir);
	umask(mask);
	if (made < 0)
		return error_set(err, errno, "cannot make the stand-ins for the scratch folders");

	VECTOR_EACH(zone, &plan->zones.list) {
		const bool is_scratch = zone->kind == ZONE_SCRATCH;
		const bool is_opened =
			view == SUBJAIL_WRITE && zone->kind == ZONE_PROTECTED && zone->is_writable;
		/* A stand-in covers all scratch inside it. Any other zone there is shown again. */
		if (zone->fd < 0 ||
		    (is_scratch ? is_in_scratch(zone) : !is_in_scratch(zone) && !is_opened))
			continue;
		const char *const stand_in =
			pool_printf(pool, ZONES_STORE "/%s%s", top, zone->target);
		const int fd = is_scratch ? tree_copy(AT_FDCWD, stand_in, TREE_READ_ONLY)
					  : tree_copy(zone->fd, "", MOUNT_ATTR_RDONLY);
		VECTOR_PUSH(pool, mounts, mount_of_tree(zone->target, fd));
		if (fd < 0 || (is_opened && make_writable(fd) < 0))
			return error_set(err, errno, "cannot bind %s", zone->target);
	}
	return 0;
}

/* It covers the store, which holds the private folders of other subjails. */
static int add_private_folder(struct pool *pool, const struct zones *zones, const char *name,
			      struct mounts *mounts, struct error *err)
{
	const char *const home = path_join(pool, name, "home");
	const mode_t mask = umask(0);
	const int made = stage_make_node(zones->store_fd, home, true);
	umask(mask);
	struct mount item = mount_of_tree(
		ZONES_STORE,
		made < 0 ? -1
			 : tree_copy(AT_FDCWD, path_join(pool, ZONES_STORE, home), TREE_WRITABLE));
	item.is_dir = item.is_writable = true;
	VECTOR_PUSH(pool, mounts, item);
	if (item.source.tree_fd < 0 || make_writable(item.source.tree_fd) < 0)
		return error_set(err, errno, "cannot make the command's private folder");
	return 0;
}

int zone_mounts_add_rights(struct pool *pool, const struct plan *plan, enum subjail_view view,
			   const char *name, struct mounts *mounts, struct error *err)
{
	const enum zone_kind open_kind = view == SUBJAIL_FILES ? ZONE_SCRATCH : ZONE_PROTECTED;
	VECTOR_EACH(zone, &plan->zones.list) {
		const struct entry *const holder = view_find(&plan->view, zone->target);
		const bool is_device = holder && holder->kind == ENTRY_DEVICE;
		struct mount item = mount_of_tree(zone->target, zone->fd);
		item.kind = is_device ? MOUNT_DEVICE : MOUNT_BIND;
		item.is_inherited = true;
		item.is_dir = zone->is_dir;
		item.is_writable =
			view != SUBJAIL_CLEAN && zone->kind == open_kind && zone->is_writable;
		if (zone->fd >= 0 && (item.is_writable || is_device))
			VECTOR_PUSH(pool, mounts, item);
	}
	return view == SUBJAIL_FILES ? 0
				     : add_private_folder(pool, &plan->zones, name, mounts, err);
}

void zone_mounts_close(const struct mounts *mounts)
{
	VECTOR_EACH(item, mounts)
		if (!item->is_inherited)
			fd_close(&item->source.tree_fd);
}
