#include "sandbox/stage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/tree.h"

int stage_create(struct stage *stage, const struct spec *spec, struct error *err)
{
	*stage = (struct stage){ .root_fd = -1, .overlay_fd = -1 };
	/* Otherwise a mount that the host makes later would appear in the jail. */
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_set(err, errno, "cannot make the mounts private");

	char size[24], inodes[24];
	snprintf(size, sizeof(size), "%" PRIu64, spec->scratch_bytes);
	snprintf(inodes, sizeof(inodes), "%" PRIu64, spec->scratch_files);
	const char *const options[] = { "mode", "755", "size", size, "nr_inodes", inodes, NULL };
	stage->fd = tree_create("tmpfs", options, TREE_WRITABLE, NULL, err);
	if (stage->fd < 0)
		return -1;
	if (tree_attach(stage->fd, AT_FDCWD, STAGE_PATH) < 0 ||
	    mknodat(stage->fd, STAGE_HIDDEN_FILE, S_IFREG, 0) < 0 ||
	    mkdirat(stage->fd, STAGE_HIDDEN_DIR, 0) < 0)
		return error_set(err, errno, "cannot prepare the new root");
	return 0;
}

struct stage_name stage_new_name(struct stage *stage)
{
	struct stage_name name;
	snprintf(name.text, sizeof(name.text), "%u", stage->count++);
	return name;
}

int stage_add(struct stage *stage, const char *text)
{
	const struct stage_name name = stage_new_name(stage);
	const int result = text ? stage_make_file(stage->fd, name.text,
						  &(struct mount){ .content = text_bytes(text) })
				: stage_make_node(stage->fd, name.text, true);
	return result < 0 ? -1 : tree_copy(stage->fd, name.text, TREE_WRITABLE);
}

static int make_node(int dir_fd, const char *name, bool is_dir)
{
	return is_dir ? mkdirat(dir_fd, name, 0755) : mknodat(dir_fd, name, S_IFREG | 0644, 0);
}

int stage_make_node(int dir_fd, const char *name, bool is_dir)
{
	if (make_node(dir_fd, name, is_dir) == 0 || (is_dir && errno == EEXIST))
		return 0;
	if (errno != ENOENT || path_make_parents(dir_fd, name, 0755) < 0)
		return -1;
	return make_node(dir_fd, name, is_dir);
}

int stage_make_file(int dir_fd, const char *name, const struct mount *file)
{
	const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	AUTO_CLOSE int fd = openat(dir_fd, name, flags, 0644);
	if (fd < 0 && errno == ENOENT && path_make_parents(dir_fd, name, 0755) == 0)
		fd = openat(dir_fd, name, flags, 0644);
	if (fd < 0 || file_write_all(fd, file->content.data, file->content.size) < 0)
		return -1;
	return file->mtime.tv_sec ? futimens(fd, (struct timespec[]){ file->mtime, file->mtime })
				  : 0;
}
