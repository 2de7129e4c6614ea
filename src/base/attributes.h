/* What makes a file the same file, beside its content and mode. */
#pragma once

#include <sys/types.h>

/*
 * Gives a new file the ACL, the extended attributes, the owner and the group of the one that it is
 * to replace. Set the mode afterwards. Either descriptor may have O_PATH.
 * Returns 1; 0 if all was done but that the caller may not give that owner or group; or -1 with
 * errno. In a user namespace, ids that it does not map cannot be given, not even in an ACL.
 */
int attributes_copy(int old_fd, int new_fd);

/*
 * The mode for a copy of a file. If the copy has another ACL or none, that is so much narrower that
 * nobody gains by the loss of an entry.
 */
mode_t attributes_mode_for(int original_fd, int copy_fd, mode_t mode);
