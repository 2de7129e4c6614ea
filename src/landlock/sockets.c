#include "landlock/sockets.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/path.h"
#include "sandbox/channel.h"

enum {
	HELD_MAX = 2048,
	LOOPBACK_INDEX = 1,
	RESOLVER_PORT = 53,
	TYPE_MASK = 0xf,
	/* While the monitor waits for a server with a full backlog, it answers no other call. */
	CONNECT_SECONDS = 4,
	/* The time to live of the job's packets. Those of the host's servers have 64. */
	MARK_TTL = 255,
};

int sockets_open(struct sockets *sockets, int lookups_fd, int *ready_fds, struct error *err)
{
	int doors[2], refusals[2];
	struct rlimit files;
	if (packet_pair(doors, err) < 0)
		return -1;
	sockets->servers.poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sockets->servers.poll_fd < 0 ||
	    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, refusals) < 0 ||
	    getrlimit(RLIMIT_NOFILE, &files) < 0 ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) < 0)
		return error_set(err, errno, "cannot set up the jail's network");
	sockets->doors.fd = doors[0];
	sockets->lookups_fd = lookups_fd;
	sockets->refusals_fd = refusals[0];
	ready_fds[READY_NETWORK] = doors[1];
	ready_fds[READY_TCP] = refusals[1];
	return 0;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* The job cannot undo the first, so no packet of its leaves the host, and none comes from outside.
 */
static int confine_tcp(int fd, int family)
{
	if (set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, LOOPBACK_INDEX) < 0 ||
	    set_option(fd, IPPROTO_IP, IP_TTL, MARK_TTL) < 0 ||
	    (family == AF_INET6 && set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, MARK_TTL) < 0))
		return -1;
	/* Or the monitor's copy of a socket that was bound, and then closed, would keep its port.
	 */
	return set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
}

/* A real one could send anywhere, with no call of connect(). */
static int make_udp_stand_in(const struct sockets *sockets, int flags)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | flags, 0, ends) < 0)
		return -1;
	packet_send(sockets->lookups_fd, "", 1, &(struct packet_fds){ { ends[1] }, 1 },
		    ERROR_IGNORED);
	close(ends[1]);
	return ends[0];
}

/* The filter has already refused every other family, and every netlink socket but for routes. */
static int make_socket(const struct sockets *sockets, int family, int type, int protocol)
{
	const int kind = type & TYPE_MASK, flags = (type & ~TYPE_MASK) | SOCK_CLOEXEC;
	const bool is_ip = family == AF_INET || family == AF_INET6;
	if (is_ip && kind == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP))
		return make_udp_stand_in(sockets, flags);
	if (is_ip ? kind != SOCK_STREAM || (protocol && protocol != IPPROTO_TCP)
		  : family == AF_UNIX && kind != SOCK_STREAM && kind != SOCK_SEQPACKET) {
		errno = is_ip ? EPROTONOSUPPORT : EACCES;
		return -1;
	}
	AUTO_CLOSE int fd = socket(family, kind | flags, protocol);
	return fd < 0 || (is_ip && confine_tcp(fd, family) < 0) ? -1 : fd_take(&fd);
}

static void release(struct sockets *sockets, struct held_socket *held)
{
	const ino_t inode = held->inode;
	fd_close(&held->fd);
	VECTOR_KEEP(other, &sockets->held, other->inode != inode);
}

int sockets_create(struct sockets *sockets, const struct asked *asked)
{
	const int family = (int)asked->args[0], type = (int)asked->args[1];
	struct stat info;
	shared_doors_update(&sockets->doors);
	if (sockets->held.count == HELD_MAX)
		release(sockets, sockets->held.items);
	AUTO_CLOSE int fd = make_socket(sockets, family, type, (int)asked->args[2]);
	if (fd < 0 || fstat(fd, &info) < 0 || asked_give(asked, fd, type & SOCK_CLOEXEC) < 0)
		return errno;
	if (family != AF_NETLINK)
		VECTOR_PUSH(&sockets->pool, &sockets->held,
			    (struct held_socket){
				    info.st_ino, family,
				    (type & TYPE_MASK) == SOCK_DGRAM ? -1 : fd_take(&fd) });
	return 0;
}

/* Sets errno to 0 for a socket that is not held. */
static struct held_socket *find_held(struct sockets *sockets, const struct asked *asked)
{
	struct stat info;
	AUTO_CLOSE int fd = asked_open(asked, (int)asked->args[0], "", 0);
	if (fd < 0 || fstat(fd, &info) < 0)
		return NULL;
	errno = S_ISSOCK(info.st_mode) ? 0 : ENOTSOCK;
	VECTOR_EACH(held, &sockets->held)
		if (!errno && held->inode == info.st_ino)
			return held;
	return NULL;
}

int sockets_listen(struct sockets *sockets, const struct asked *asked)
{
	struct held_socket *const held = find_held(sockets, asked);
	/* A second call only changes the backlog. */
	if (!held)
		return errno;
	if (held->fd < 0)
		return EOPNOTSUPP;
	if (listen(held->fd, (int)asked->args[1]) < 0 ||
	    (held->family != AF_UNIX && servers_add(&sockets->servers, held->fd, held->inode) < 0))
		return errno;
	release(sockets, held);
	return 0;
}

static int connect_briefly(int fd, const void *place, socklen_t size)
{
	struct timeval own = { 0 };
	const struct timeval brief = { .tv_sec = CONNECT_SECONDS };
	if (getsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &own, &(socklen_t){ sizeof(own) }) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof(brief)) < 0)
		return errno;
	const int code = connect(fd, place, size) < 0 ? errno : 0;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &own, sizeof(own));
	return code == EINPROGRESS && !(fcntl(fd, F_GETFL) & O_NONBLOCK) ? ETIMEDOUT : code;
}

/* Landlock itself keeps the monitor from every abstract socket that the monitor did not make. */
static int connect_unix(const struct asked *asked, int fd, const union door_place *place,
			socklen_t size)
{
	const struct places *const places = asked->places;
	char path[PATH_MAX] = "";
	if (!place->local.sun_path[0])
		return connect_briefly(fd, place, size);
	memcpy(path, place->local.sun_path, sizeof(place->local.sun_path));
	AUTO_CLOSE int file_fd = asked_open(asked, AT_FDCWD, path, 0);
	if (file_fd < 0 || asked_locate(file_fd, path) < 0)
		return errno;
	if (!path_within_any(path, asked->writable) && !places_shows(places->spec, path, false))
		return EACCES;
	struct sockaddr_un opened = { .sun_family = AF_UNIX };
	snprintf(opened.sun_path, sizeof(opened.sun_path), "%s", path_of_fd(file_fd).text);
	return connect_briefly(fd, &opened, sizeof(opened));
}

/* The gate and the supervisor give their hints from the headers that a real loopback would show. */
static void tell_of_refusal(const struct sockets *sockets, const struct in6_addr *address,
			    in_port_t port)
{
	const bool is_v4 = IN6_IS_ADDR_V4MAPPED(address);
	const in_addr_t v4 = is_v4 ? address->s6_addr32[3] : htonl(INADDR_LOOPBACK);
	const struct {
		struct iphdr ip;
		struct tcphdr tcp;
	} packet = { { .ihl = sizeof(struct iphdr) / 4, .saddr = v4, .daddr = v4 },
		     { .th_sport = port, .th_dport = port, .th_flags = TH_RST | TH_ACK } };
	send(v4 == htonl(INADDR_LOOPBACK) ? sockets->refusals_fd : sockets->doors.fd, &packet,
	     sizeof(packet), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int demand_ttl(int fd, int family, int ttl)
{
	return family == AF_INET6 && set_option(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, ttl) < 0
		       ? -1
		       : set_option(fd, IPPROTO_IP, IP_MINTTL, ttl);
}

/*
 * After the check the job may close its server, and one of the host's may take the port. So the
 * kernel is told to accept only an answer with the job's mark. That would also drop the kernel's
 * own resets, so it is lifted once the connection stands.
 */
static int connect_own(int fd, const union door_place *place, socklen_t size)
{
	struct tcp_info info = { 0 };
	if (demand_ttl(fd, place->any.sa_family, MARK_TTL) < 0)
		return errno;
	const int code = connect_briefly(fd, place, size);
	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) == 0 &&
	    info.tcpi_state == TCP_ESTABLISHED)
		demand_ttl(fd, place->any.sa_family, 0);
	return code;
}

static int connect_tcp(struct sockets *sockets, int fd, union door_place place, socklen_t size)
{
	const struct in6_addr address = doors_address(&place);
	const uint16_t port = ntohs(place.v4.sin_port);
	const bool is_v4 = IN6_IS_ADDR_V4MAPPED(&address);
	if (is_v4 ? address.s6_addr[12] != IN_LOOPBACKNET && address.s6_addr32[3] != INADDR_ANY
		  : !IN6_IS_ADDR_LOOPBACK(&address) && !IN6_IS_ADDR_UNSPECIFIED(&address))
		return ENETUNREACH;
	shared_doors_update(&sockets->doors);
	const struct shared_door *const door = shared_doors_find(&sockets->doors, &address, port);
	if (door)
		return shared_door_enter(door, fd, place, size);
	if (!shared_doors_own(&sockets->doors, &address) && servers_has(&sockets->servers, &place))
		return connect_own(fd, &place, size);
	tell_of_refusal(sockets, &address, place.v4.sin_port);
	return ECONNREFUSED;
}

int sockets_connect(struct sockets *sockets, const struct asked *asked)
{
	struct held_socket *const held = find_held(sockets, asked);
	const socklen_t size = (socklen_t)asked->args[2];
	union door_place place;
	memset(&place, 0, sizeof(place));
	if (!held)
		return errno ? errno : EISCONN;
	if (size > sizeof(place))
		return EINVAL;
	if (asked_read(asked, asked->args[1], &place, size) < 0)
		return errno;
	if (held->fd < 0 && place.any.sa_family == AF_UNSPEC)
		return 0;
	if (held->fd < 0)
		return ntohs(place.v4.sin_port) == RESOLVER_PORT ? 0 : ENETUNREACH;
	if (place.any.sa_family != held->family)
		return EAFNOSUPPORT;

	const int code = held->family == AF_UNIX ? connect_unix(asked, held->fd, &place, size)
						 : connect_tcp(sockets, held->fd, place, size);
	/* Or the peer would never see the job close it. */
	if (!code || code == EINPROGRESS || code == ETIMEDOUT)
		release(sockets, held);
	return code;
}
