/* Removing a tree that a jail has written. */
#pragma once

/*
 * Removes `name` and all below it, whatever the depth and the modes, following no symlink. It need
 * not be there. Returns 0, or -1 with errno.
 */
int remove_tree(int dir_fd, const char *name);
