/* Whole-file reads and writes. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"

/* Reads to the end. More than max_size bytes is an error with code EFBIG. */
int file_read_fd(struct pool *pool, int fd, const char *name, size_t max_size, struct bytes *out,
		 struct error *err);

/* Reads a regular file. Anything else, such as a FIFO, is an error and never blocks. */
int file_read_regular(struct pool *pool, int dir_fd, const char *path, size_t max_size,
		      struct bytes *out, struct error *err);

/* Reads the start of a kernel file as a string. Returns its length, or -1 with errno. */
ssize_t file_read_control(int dir_fd, const char *name, char *text, size_t size);

/* Writes one value to a kernel file. */
int file_write_control(int dir_fd, const char *name, const char *value, struct error *err);

/* Writes all of it, waiting if fd is non-blocking. Returns 0, or -1 with errno. */
int file_write_all(int fd, const void *data, size_t size);

/* Opens a folder for listing. Returns NULL with errno on failure. */
DIR *file_open_dir(int dir_fd, const char *name);

/* The next entry other than . and .., or NULL: with errno 0 at the end, and else with the cause. */
const struct dirent *file_next_entry(DIR *dir);

/* Gives the names in a folder, unsorted. Returns 0, or -1 with errno and the names read so far. */
int file_list_dir(struct pool *pool, int dir_fd, const char *name, struct strings *names);

/* The S_IFMT bits of an entry, looked up if the listing lacks them. Returns 0, or -1 with errno. */
int file_entry_type(DIR *dir, const struct dirent *item, mode_t *type);

/* The number after `key` at the start of a line of a kernel file, or 0 if there is none. */
uint64_t file_field(const char *text, const char *key);

/* Puts a file in place in one step, in a folder that only sbxrun writes. */
int file_replace(struct pool *pool, int dir_fd, const char *name, struct bytes content,
		 struct error *err);

/* Copies `size` bytes, or fewer if the file has shrunk. Returns 0, or -1 with errno. */
int file_copy_content(int from_fd, int to_fd, off_t size);

/* A file in memory that holds `content`, read from its start. Returns -1 with errno on failure. */
int file_from_bytes(const char *name, struct bytes content);
