#include "gate/dial.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "gate/socket_helper.h"

int dial(const struct gate *gate, const struct decision *decision)
{
	if (decision->action != ACTION_ALLOW) {
		errno = EPERM;
		return -1;
	}
	struct sockaddr_storage place;
	const socklen_t size = door_place(&decision->address, decision->port, &place);
	AUTO_CLOSE int fd =
		decision->is_in_jail
			? socket_helper_ask(gate->jail_helper_fd, decision->address.family)
			: socket(decision->address.family,
				 SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		return -1;
	const int result = connect(fd, (const struct sockaddr *)&place, size);
	return result < 0 && errno != EINPROGRESS ? -1 : fd_take(&fd);
}

/* Anyone can reach the port, so the peer is checked. */
int dial_pair(const struct gate *gate, int ends[2])
{
	struct sockaddr_in place = { 0 }, peer = { 0 };
	AUTO_CLOSE int listen_fd =
		gate_listen(gate, false, SOCK_STREAM, htonl(INADDR_LOOPBACK), 0, ERROR_IGNORED);
	if (listen_fd < 0 ||
	    getsockname(listen_fd, (struct sockaddr *)&place, &(socklen_t){ sizeof(place) }) < 0)
		return -1;
	AUTO_CLOSE int fd = dial(gate, &(struct decision){ .action = ACTION_ALLOW,
							   .address = { AF_INET, { 127, 0, 0, 1 } },
							   .port = ntohs(place.sin_port) });
	if (fd < 0 ||
	    getsockname(fd, (struct sockaddr *)&place, &(socklen_t){ sizeof(place) }) < 0 ||
	    poll(&(struct pollfd){ listen_fd, POLLIN, 0 }, 1, 1000) < 0)
		return -1;
	AUTO_CLOSE int other_fd =
		accept4(listen_fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) },
			SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (other_fd < 0 || memcmp(&peer, &place, sizeof(peer)) != 0) {
		errno = ECONNABORTED;
		return -1;
	}
	ends[0] = fd_take(&other_fd);
	ends[1] = fd_take(&fd);
	return 0;
}
