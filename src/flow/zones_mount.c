/* zones_mount(): makes the protected zones read-only, and takes hold of every zone. */
#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "plan/zones.h"
#include "sandbox/mounts.h"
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
static int take_hold(struct zone *zone, int root_fd)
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
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	AUTO_CLOSE int fd = path_open_exact(root_fd, &ZONES_STORE[1], O_PATH | O_DIRECTORY);
	zones->store_fd = fd < 0 ? -1 : tree_copy(fd, "", TREE_WRITABLE);
	if (zones->store_fd < 0 || mknodat(fd, MOUNTS_HIDDEN_FILE, S_IFREG, 0) < 0 ||
	    mkdirat(fd, MOUNTS_HIDDEN_DIR, 0) < 0 || fchmodat(fd, ".", 0, 0) < 0)
		return -1;
	return mount_setattr(fd, "", AT_EMPTY_PATH, &read_only, sizeof(read_only));
}

int zones_mount(struct zones *zones, int root_fd, struct error *err)
{
	if (close_store(zones, root_fd) < 0)
		return error_set(err, errno, "cannot prepare " ZONES_STORE);
	/* All copies first, so that scratch inside a protected folder keeps its rights. */
	VECTOR_EACH(zone, &zones->list)
		if (take_hold(zone, root_fd) < 0)
			return error_set(err, errno, "cannot open %s", zone->target);
	VECTOR_EACH(zone, &zones->list)
		if (zone->fd >= 0 && needs_mount(zone) &&
		    tree_attach_exact(zone->fd, root_fd, zone->target) < 0)
			return error_set(err, errno, "cannot protect %s", zone->target);
	return 0;
}
