/* Copying a file's ACLs, extended attributes, owner and group. */
#pragma once

#include <sys/types.h>

/*
 * Gives a new file or folder the ACLs, extended attributes, owner and group of the one that it is
 * to replace. Set the mode afterwards. Either descriptor may have O_PATH.
 *
 * Returns 1 on success, or -1 with errno. Returns 0 with errno if everything was copied but the
 * owner or group, which the caller may not set. In a user namespace an unmapped id cannot be set,
 * not even in an ACL.
 */
int attributes_copy(int old_fd, int new_fd);

/*
 * Returns the mode to give a copy of a file. If the copy lacks the original's ACL, `mode` is
 * narrowed so that nobody gains a right that an entry of that ACL denied.
 */
mode_t attributes_mode_for(int original_fd, int copy_fd, mode_t mode);
