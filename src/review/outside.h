/*
 * The held changes are read in a user namespace, which maps no user or group but the caller's own.
 * A file's group and ACL may name others, so the parent process, which stays outside, copies those.
 */
#pragma once

/* In the child: attributes_copy() by way of `socket_fd`. Returns 0, or -1 with errno. */
int outside_copy_attributes(int socket_fd, int old_fd, int new_fd);

/* In the parent: answers one request. Returns 1, or 0 once the child has hung up. */
int outside_serve(int socket_fd);
