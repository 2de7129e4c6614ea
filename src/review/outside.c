#include "review/outside.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/attributes.h"
#include "base/cleanup.h"
#include "base/packet.h"
#include "base/path.h"

/* As most files are. An id that is not mapped never reads as the caller's own. */
static bool are_both_plain(int old_fd, int new_fd)
{
	struct stat old, new;
	return fstat(old_fd, &old) == 0 && fstat(new_fd, &new) == 0 && old.st_gid == getegid() &&
	       new.st_gid == old.st_gid &&listxattr(path_of_fd(old_fd).text, NULL, 0) == 0 &&
	       flistxattr(new_fd, NULL, 0) == 0;
}

int outside_copy_attributes(int socket_fd, int old_fd, int new_fd)
{
	struct error lost;
	int code = 0;
	if (geteuid() == 0)
		return attributes_copy(old_fd, new_fd) < 0 ? -1 : 0;
	if (are_both_plain(old_fd, new_fd))
		return 0;
	if (packet_send(socket_fd, &code, sizeof(code),
			&(struct packet_fds){ { old_fd, new_fd }, 2 }, &lost) < 0 ||
	    packet_receive(socket_fd, &code, sizeof(code), NULL, &lost) <= 0)
		code = EPIPE;
	errno = code;
	return code ? -1 : 0;
}

int outside_serve(int socket_fd)
{
	struct packet_fds fds = { .count = 0 };
	struct error lost;
	int code;
	if (packet_receive(socket_fd, &code, sizeof(code), &fds, &lost) <= 0)
		return 0;
	if (fds.count != 2)
		code = EINVAL;
	else
		code = attributes_copy(fds.fds[0], fds.fds[1]) < 0 ? errno : 0;
	packet_close_fds(&fds);
	return packet_send(socket_fd, &code, sizeof(code), NULL, &lost) == 0;
}
