/* Scope-bound resources: the declaration that acquires a thing releases it. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define AUTO_CLOSE __attribute__((cleanup(fd_close), unused))
#define AUTO_CLOSEDIR __attribute__((cleanup(cleanup_dir)))
#define AUTO_FCLOSE __attribute__((cleanup(cleanup_file)))
#define AUTO_FREE __attribute__((cleanup(cleanup_memory)))

/* Closes *fd if it is open and marks it closed. Keeps errno. */
static inline void fd_close(int *fd)
{
	if (*fd < 0)
		return;
	const int saved = errno;
	close(*fd);
	errno = saved;
	*fd = -1;
}

/* Moves a descriptor out of the variable that would close it. */
static inline int fd_take(int *fd)
{
	const int taken = *fd;
	*fd = -1;
	return taken;
}

static inline void cleanup_dir(DIR *const *dir)
{
	const int saved = errno;
	if (*dir)
		closedir(*dir);
	errno = saved;
}

static inline void cleanup_file(FILE *const *file)
{
	if (*file)
		fclose(*file);
}

static inline void cleanup_memory(const void *pointer)
{
	free(*(void *const *)pointer);
}
