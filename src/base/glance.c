#include "base/glance.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/path.h"

enum {
	SMALL_FOLDER_BYTES = 4096
};

static const struct dirent64 *record_at(const struct glance *glance, size_t at)
{
	return (const void *)(glance->records + at);
}

/* Where case is ignored, a letter outside ASCII can stand for one inside it. */
static bool is_ascii(const struct glance *glance)
{
	for (size_t at = 0; at < glance->size; at += record_at(glance, at)->d_reclen)
		for (const char *letter = record_at(glance, at)->d_name; *letter; letter++)
			if ((unsigned char)*letter > 127)
				return false;
	return true;
}

void glance_take(struct glance *glance, int dir_fd, const char *folder)
{
	_Alignas(8) char more[sizeof(struct dirent64)];
	struct stat info;
	glance->size = 0;
	AUTO_CLOSE int fd = path_open_exact(dir_fd, folder, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || fstat(fd, &info) < 0 || info.st_size > SMALL_FOLDER_BYTES)
		return;
	const ssize_t size = getdents64(fd, glance->records, sizeof(glance->records));
	if (size > 0 && getdents64(fd, more, sizeof(more)) == 0)
		glance->size = (size_t)size;
	if (!is_ascii(glance))
		glance->size = 0;
}

bool glance_lacks(const struct glance *glance, const char *path)
{
	const size_t length = strcspn(path, "/");
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)path[i] > 127)
			return false;
	for (size_t at = 0; at < glance->size; at += record_at(glance, at)->d_reclen) {
		const char *const name = record_at(glance, at)->d_name;
		if (strncasecmp(name, path, length) == 0 && !name[length])
			return false;
	}
	return glance->size > 0 && length > 0 && strspn(path, ".") != length;
}
