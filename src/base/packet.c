#include "base/packet.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int) * PACKET_FDS_MAX)];
};

int packet_pair(int fds[2], struct error *err)
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
		return error_set(err, errno, "cannot make the channel");
	return 0;
}

int packet_send(int fd, const void *data, size_t size, const struct packet_fds *fds,
		struct error *err)
{
	struct iovec part = { (void *)data, size };
	struct msghdr packet = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control = { .space = { 0 } };
	if (fds && fds->count) {
		const size_t fds_size = sizeof(int) * fds->count;
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fds_size);
		memcpy(control.space + CMSG_LEN(0), fds->fds, fds_size);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(fds_size);
	}
	if (TEMP_FAILURE_RETRY(sendmsg(fd, &packet, MSG_NOSIGNAL)) < 0)
		return error_set(err, errno, "cannot write to the channel");
	return 0;
}

int packet_receive(int fd, void *data, size_t size, struct packet_fds *fds, struct error *err)
{
	struct iovec part = { data, size };
	struct packet_fds received = { .count = 0 };
	union control control = { .space = { 0 } };
	struct msghdr packet = { .msg_iov = &part,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_LEN(sizeof(received.fds)) };

	/* A peer that ends with unread messages gives ECONNRESET once, before what it had sent. */
	ssize_t length;
	do
		length = recvmsg(fd, &packet, MSG_TRUNC | MSG_CMSG_CLOEXEC);
	while (length < 0 && (errno == EINTR || errno == ECONNRESET));
	if (length < 0)
		return error_set(err, errno, "cannot read from the channel");

	if (packet.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS)
		received.count = (unsigned)((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
	memcpy(received.fds, control.space + CMSG_LEN(0), sizeof(received.fds));
	if ((size_t)length != size || (packet.msg_flags & MSG_CTRUNC) || (received.count && !fds)) {
		packet_close_fds(&received);
		return length ? error_set(err, 0, "malformed message of %zd bytes on the channel",
					  length)
			      : 0;
	}
	if (fds)
		*fds = received;
	return 1;
}

void packet_close_fds(struct packet_fds *fds)
{
	while (fds->count)
		fd_close(&fds->fds[--fds->count]);
}
