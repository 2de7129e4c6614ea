/*
 * Reads the files and folders of git dirs, which a jail may have written. Nothing here blocks, and
 * a path must lead through no symlink unless its function says that it resolves the path.
 */
#pragma once

#include "base/file.h"
#include "base/path.h"

/* Opens a regular file for reading. Returns -1 with errno, which is EINVAL for any other type. */
int gitfile_open(int dir_fd, const char *path, struct stat *info);

/* Returns 1, or 0 and an empty text if the file is missing or is not a regular file. */
int gitfile_read(struct pool *pool, int dir_fd, const char *path, size_t max_size,
		 struct bytes *text, struct error *err);

/* Makes a new file. */
int gitfile_write(int dir_fd, const char *path, struct bytes content, struct error *err);

/* Opens a folder for listing. Returns NULL with errno on failure. */
DIR *gitfile_open_folder(int dir_fd, const char *path);

struct git_name {
	const char *name;
	mode_t type; /* S_IFDIR and so on */
};

struct git_names VECTOR(struct git_name);

/* Lists one folder. A missing one is empty. */
int gitfile_list(struct pool *pool, const char *dir, struct git_names *names, struct error *err);

struct git_file {
	const char *path;
	struct stat info;
};

struct git_files VECTOR(struct git_file);

/*
 * Lists `path` and everything below it, each folder before its content, except for what is within
 * one of `skipped`. The list is empty if `path` is missing or behind a symlink.
 */
int gitfile_list_tree(struct pool *pool, int dir_fd, const char *path, struct strings skipped,
		      struct git_files *files, struct error *err);

/*
 * Resolves and reads a file that holds `prefix` and a path, as ".git" and "commondir" do. Sets
 * `named` to that path made absolute, or to NULL if the file holds something else.
 */
int gitfile_read_pointer(struct pool *pool, const char *file, const char *prefix,
			 const char **named, struct error *err);

/* Sets `git_dir` to the resolved folder that the ".git" of `work_tree` is or names, or to NULL. */
int gitfile_find_git_dir(struct pool *pool, const char *work_tree, const char **git_dir,
			 struct error *err);

/* The same, but a look-up that fails also gives NULL. */
const char *gitfile_git_dir(struct pool *pool, const char *work_tree);

/* Whether git could take this folder for a git dir, whatever its name. True if in doubt. */
bool gitfile_is_git_dir(struct pool *pool, const char *dir);

/* The nearest folder above `dir` that has a ".git" or may have one, or NULL. */
const char *git_enclosing_work_tree(struct pool *pool, const char *dir);
