/*
 * Removing a tree that a jail has written, whatever its depth and its modes. No symlink is
 * followed. Both functions return 0, or -1 with errno.
 */
#pragma once

/* Removes `name` and everything below it. It is no error if `name` is missing. */
int remove_tree(int dir_fd, const char *name);

/* Removes everything below the folder `name`, and leaves that empty. */
int remove_contents(int dir_fd, const char *name);
