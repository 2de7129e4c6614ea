#include "landlock/doors.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/packet.h"

enum {
	/* The gate drops a name without telling, so past this number an old door goes. */
	DOORS_MAX = 4096,
	HANDSHAKE_MS = 2000,
	STRANGERS_MAX = 16,
};

bool doors_is_channel(int fd)
{
	struct stat info;
	return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode);
}

int doors_open(int channel_fd, const union door_place *place, struct error *err)
{
	/* Datagrams, so that the monitor's end does not look like a caller at the door. */
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, errno, "cannot make a door for the jail");
	AUTO_CLOSE int door_fd = ends[0];
	AUTO_CLOSE int monitor_fd = ends[1];
	return packet_send(channel_fd, place, sizeof(*place),
			   &(struct packet_fds){ { monitor_fd }, 1 }, err) < 0
		       ? -1
		       : fd_take(&door_fd);
}

int doors_accept(int door_fd)
{
	struct packet_fds fds = { .count = 0 };
	char byte;
	if (poll(&(struct pollfd){ door_fd, POLLIN, 0 }, 1, 0) > 0 &&
	    packet_receive(door_fd, &byte, 1, &fds, ERROR_IGNORED) > 0 && fds.count)
		return fds.fds[0];
	errno = EAGAIN;
	return -1;
}

struct in6_addr doors_address(const union door_place *place)
{
	struct in6_addr mapped = { .s6_addr = { [10] = 0xff, 0xff } };
	mapped.s6_addr32[3] = place->v4.sin_addr.s_addr;
	return place->any.sa_family == AF_INET ? mapped : place->v6.sin6_addr;
}

void shared_doors_update(struct shared_doors *doors)
{
	while (doors->fd >= 0 && poll(&(struct pollfd){ doors->fd, POLLIN, 0 }, 1, 0) > 0) {
		union door_place place;
		struct packet_fds fds = { .count = 0 };
		if (packet_receive(doors->fd, &place, sizeof(place), &fds, ERROR_IGNORED) == 0)
			fd_close(&doors->fd);
		if (fds.count)
			VECTOR_PUSH(&doors->pool, &doors->all,
				    (struct shared_door){ doors_address(&place),
							  ntohs(place.v4.sin_port),
							  fds.fds[--fds.count] });
		packet_close_fds(&fds);
		/* The first ones are those that the policy fixes. */
		if (doors->all.count > DOORS_MAX) {
			fd_close(&doors->all.items[DOORS_MAX / 2].fd);
			VECTOR_KEEP(door, &doors->all, door->fd >= 0);
		}
	}
}

const struct shared_door *shared_doors_find(const struct shared_doors *doors,
					    const struct in6_addr *address, uint16_t port)
{
	const struct shared_door *found = NULL;
	VECTOR_EACH(door, &doors->all)
		if (door->port == port && IN6_ARE_ADDR_EQUAL(&door->address, address))
			found = door;
	return found;
}

bool shared_doors_own(const struct shared_doors *doors, const struct in6_addr *address)
{
	/* The doors of --host-port are among the job's own servers. */
	if (!IN6_IS_ADDR_V4MAPPED(address) || address->s6_addr32[3] == htonl(INADDR_LOOPBACK))
		return false;
	VECTOR_EACH(door, &doors->all)
		if (IN6_ARE_ADDR_EQUAL(&door->address, address))
			return true;
	return false;
}

/* Anyone can reach the port while it listens, so the peer is checked. */
static int accept_own(int listen_fd, int job_fd)
{
	union door_place own = { .room = { 0 } }, peer = own;
	if (getsockname(job_fd, &own.any, &(socklen_t){ sizeof(own) }) < 0)
		return -1;
	const struct in6_addr own_address = doors_address(&own);
	for (int i = 0; i < STRANGERS_MAX &&
			poll(&(struct pollfd){ listen_fd, POLLIN, 0 }, 1, HANDSHAKE_MS) > 0;
	     i++) {
		AUTO_CLOSE int fd = accept4(listen_fd, &peer.any, &(socklen_t){ sizeof(peer) },
					    SOCK_NONBLOCK | SOCK_CLOEXEC);
		const struct in6_addr address = doors_address(&peer);
		if (fd >= 0 && peer.v4.sin_port == own.v4.sin_port &&
		    IN6_ARE_ADDR_EQUAL(&address, &own_address))
			return fd_take(&fd);
	}
	return -1;
}

/* The job's socket is for TCP, so it gets a real peer, from a port that listens for this moment. */
int shared_door_enter(const struct shared_door *door, int fd, union door_place place,
		      socklen_t size)
{
	const int family = place.any.sa_family, on = 1, off = 0;
	AUTO_CLOSE int listen_fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	place.v4.sin_port = 0;
	if (listen_fd < 0 ||
	    (family == AF_INET6 &&
	     setsockopt(listen_fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off)) < 0) ||
	    setsockopt(listen_fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(listen_fd, &place.any, size) < 0 || listen(listen_fd, STRANGERS_MAX) < 0 ||
	    getsockname(listen_fd, &place.any, &(socklen_t){ sizeof(place) }) < 0)
		return errno;
	const int code = connect(fd, &place.any, size) < 0 ? errno : 0;
	if (code && code != EINPROGRESS)
		return code;
	AUTO_CLOSE int peer_fd = accept_own(listen_fd, fd);
	if (peer_fd >= 0 && packet_send(door->fd, "", 1, &(struct packet_fds){ { peer_fd }, 1 },
					ERROR_IGNORED) == 0)
		return code;
	/* Or it would go on trying a port that is about to be free for anyone. */
	return connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)) <
			       0
		       ? errno
		       : ECONNREFUSED;
}
