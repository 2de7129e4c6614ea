#include "layers/held.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/text.h"

/* The frozen layers that make up one path. */
struct holders {
	uint64_t layers; /* a bit for each */
	bool is_folder, is_opaque;
};

/* `within` has the layers whose folders above `path` show. */
static struct holders look_up(const struct trees *trees, uint64_t within, const char *path)
{
	struct holders found = { 0 };
	for (size_t i = 0; i < trees->frozen.count && !found.is_opaque; i++) {
		const int top_fd = trees->frozen_fds[i];
		struct stat info;
		if (!(within >> i & 1))
			continue;
		/* After a failure the caller gets that layer, and so meets the failure itself. */
		if (trees_examine(top_fd, path, &info, ERROR_IGNORED) == 0 && !info.st_mode)
			continue;
		if (!found.layers || S_ISDIR(info.st_mode))
			found.layers |= UINT64_C(1) << i;
		found.is_folder |= S_ISDIR(info.st_mode);
		found.is_opaque = !S_ISDIR(info.st_mode) || trees_is_marked(top_fd, path, "opaque");
	}
	return found;
}

/* Frozen layers never change, and a walk asks for a folder's names in turn, so one is remembered.
 */
static struct holders find_frozen(const struct trees *trees, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	struct trees_memo *const memo = trees->memo;
	if (text_equal(path, "."))
		return (struct holders){ UINT64_MAX, .is_folder = true };
	const char *const folder = path_parent(&pool, path);
	if (!text_equal(memo->folder, folder)) {
		memo->layers = UINT64_MAX;
		for (const char *end = path; memo->layers && (end = strchr(end, '/')); end++) {
			const struct holders above =
				look_up(trees, memo->layers,
					pool_strndup(&pool, path, (size_t)(end - path)));
			memo->layers = above.is_folder ? above.layers : 0;
		}
		if (snprintf(memo->folder, sizeof(memo->folder), "%s", folder) >= PATH_MAX)
			memo->folder[0] = '\0';
	}
	return look_up(trees, memo->layers, path);
}

/* Whether something in the upper layer, above `path`, hides what the frozen layers have there. */
static bool is_covered(const struct trees *trees, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	for (const char *end = path; (end = strchr(end, '/')); end++) {
		const char *const folder = pool_strndup(&pool, path, (size_t)(end - path));
		const mode_t mode = trees_stat(trees->upper_fd, folder).st_mode;
		if (!mode)
			return false;
		if (!S_ISDIR(mode) || trees_is_marked(trees->upper_fd, folder, "opaque"))
			return true;
	}
	return false;
}

static struct holders find_below(const struct trees *trees, const char *path)
{
	return trees->frozen.count && !is_covered(trees, path) ? find_frozen(trees, path)
							       : (struct holders){ 0 };
}

int held_layer(const struct trees *trees, const char *path)
{
	struct stat info;
	if (!trees->frozen.count ||
	    trees_examine(trees->upper_fd, path, &info, ERROR_IGNORED) < 0 || info.st_mode)
		return trees->upper_fd;
	const uint64_t layers = find_below(trees, path).layers;
	return layers ? trees->frozen_fds[__builtin_ctzll(layers)] : trees->upper_fd;
}

int held_list(struct pool *pool, const struct trees *trees, const char *path, struct strings *paths,
	      struct error *err)
{
	if (!trees->frozen.count)
		return trees_list(pool, trees->upper_fd, path, paths, err);
	const mode_t mode = trees_stat(trees->upper_fd, path).st_mode;
	const bool ends_here =
		mode && (!S_ISDIR(mode) || trees_is_marked(trees->upper_fd, path, "opaque"));
	const uint64_t layers = ends_here ? 0 : find_below(trees, path).layers;
	struct strings all = { 0 };
	if (trees_list(pool, trees->upper_fd, path, &all, err) < 0)
		return -1;
	for (size_t i = 0; i < trees->frozen.count; i++)
		if ((layers >> i & 1) &&
		    trees_list(pool, trees->frozen_fds[i], path, &all, err) < 0)
			return -1;
	VECTOR_SORT(&all, text_compare);
	VECTOR_EACH(item, &all)
		if (item == all.items || !text_equal(item[-1], *item))
			VECTOR_PUSH(pool, paths, *item);
	return 0;
}

bool held_is_opaque(const struct trees *trees, const char *path)
{
	const bool is_marked = trees_is_marked(trees->upper_fd, path, "opaque");
	if (is_marked || !trees->frozen.count)
		return is_marked;
	/* A folder that is made over a frozen whiteout or file gets no mark, and needs none. */
	const mode_t mode = trees_stat(trees->upper_fd, path).st_mode;
	const struct holders below = find_below(trees, path);
	return below.is_opaque && (mode ? S_ISDIR(mode) : below.is_folder);
}

bool held_has_origin(const struct trees *trees, const char *path)
{
	return trees_is_marked(held_layer(trees, path), path, "origin");
}

static struct held_stamp stamp_of(const struct stat *info)
{
	return (struct held_stamp){ info->st_ino, trees_ns(info->st_ctim) };
}

struct held_stamp held_read_stamp(const struct trees *trees, const char *path,
				  const struct stat *info)
{
	const int layer_fd = held_layer(trees, path);
	if (layer_fd == trees->upper_fd || !S_ISREG(info->st_mode))
		return stamp_of(info);
	struct held_stamp saved;
	AUTO_CLOSE int fd = path_open_exact(layer_fd, path, O_PATH);
	const ssize_t size =
		fd < 0 ? -1 : getxattr(path_of_fd(fd).text, HELD_STAMP, &saved, sizeof(saved));
	return size == sizeof(saved) ? saved : stamp_of(info);
}

void held_save_stamp(int dir_fd, const char *name, const struct stat *info)
{
	const struct held_stamp stamp = stamp_of(info);
	AUTO_CLOSE int fd = S_ISREG(info->st_mode) ? path_open_exact(dir_fd, name, O_PATH) : -1;
	if (fd >= 0)
		setxattr(path_of_fd(fd).text, HELD_STAMP, &stamp, sizeof(stamp), XATTR_CREATE);
}
