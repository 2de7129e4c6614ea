#include "sandbox/network.h"

#include <arpa/inet.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"

enum {
	LOOPBACK_INDEX = 1,
	RESOLVER_PORT = 53,
};

/* The child that makes the namespace shares its parent's memory and descriptors. */
struct network {
	const struct spec *spec;
	int user_fd;
	struct packet_fds *fds;
	bool is_made;
	struct error error;
};

/* These two return 0 or a negative libnl error. */
static int loopback_raise(struct nl_sock *socket)
{
	struct ifinfomsg link = { .ifi_index = LOOPBACK_INDEX,
				  .ifi_flags = IFF_UP,
				  .ifi_change = IFF_UP };
	const int result = nl_send_simple(socket, RTM_SETLINK, 0, &link, sizeof(link));
	return result < 0 ? result : nl_wait_for_ack(socket);
}

static int loopback_add_address(struct nl_sock *socket, const char *address)
{
	struct ifaddrmsg header = { .ifa_family = AF_INET,
				    .ifa_prefixlen = 8,
				    .ifa_scope = RT_SCOPE_HOST,
				    .ifa_index = LOOPBACK_INDEX };
	struct nl_msg *const message = nlmsg_alloc_simple(RTM_NEWADDR, NLM_F_CREATE);
	if (!message)
		return -NLE_NOMEM;
	if (nlmsg_append(message, &header, sizeof(header), NLMSG_ALIGNTO) < 0 ||
	    nla_put_u32(message, IFA_LOCAL, inet_addr(address)) < 0) {
		nlmsg_free(message);
		return -NLE_NOMEM;
	}
	return nl_send_sync(socket, message);
}

static bool keep(struct network *network, int fd)
{
	if (fd >= 0)
		network->fds->fds[network->fds->count++] = fd;
	return fd >= 0;
}

static int configure(struct network *network, struct nl_sock *socket)
{
	nl_socket_disable_msg_peek(socket);
	int result = nl_connect(socket, NETLINK_ROUTE);
	if (result == 0)
		result = loopback_raise(socket);
	if (result == 0)
		result = loopback_add_address(socket, network->spec->host_address);
	if (result < 0)
		return error_set(&network->error, 0, "cannot set up the loopback device: %s",
				 nl_geterror(result));
	if (!keep(network, ioctl(nl_socket_get_fd(socket), SIOCGSKNS)))
		return error_set(&network->error, errno, "cannot open the network namespace");
	return 0;
}

static int open_sockets(struct network *network)
{
	struct sockaddr_in place = { .sin_family = AF_INET, .sin_port = htons(RESOLVER_PORT) };
	place.sin_addr.s_addr = inet_addr(network->spec->resolver_address);
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	/* With SO_REUSEADDR, the job can still run a DNS server of its own. */
	bool is_open = keep(network, fd) &&
		       setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
		       bind(fd, (const struct sockaddr *)&place, sizeof(place)) == 0;
	/* These serve only hints. If the kernel refuses one, a socket that is deaf stands in. */
	for (int i = READY_TCP; is_open && i <= READY_TCP_IPV6; i++) {
		const int family = i == READY_TCP ? AF_INET : AF_INET6;
		is_open = keep(network, socket(family, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_TCP)) ||
			  keep(network, socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	}
	return is_open ? 0 : error_set(&network->error, errno, "cannot open the network's sockets");
}

/* Runs in a child, since there is no way back from these namespaces. */
static int create(void *argument)
{
	struct network *const network = argument;
	struct stopwatch watch = trace_start(network->spec->trace, "network");
	if ((network->user_fd >= 0 && setns(network->user_fd, CLONE_NEWUSER) < 0) ||
	    unshare(CLONE_NEWNET) < 0)
		return error_set(&network->error, errno, "cannot make a network namespace");
	trace_lap(&watch, "namespace");

	struct nl_sock *const socket = nl_socket_alloc();
	if (!socket)
		return error_set(&network->error, ENOMEM, "cannot set up the loopback device");
	network->is_made = configure(network, socket) == 0 && open_sockets(network) == 0;
	nl_socket_free(socket);
	trace_lap(&watch, "loopback");
	return 0;
}

int network_create(const struct spec *spec, int user_fd, struct packet_fds *fds, struct error *err)
{
	struct network network = { spec, user_fd, fds, .error.text = "its maker was killed" };
	const pid_t pid = process_borrow(create, &network, 0);
	if (pid < 0)
		return error_set(err, errno, "cannot make a network namespace");
	process_reap(pid);
	if (!network.is_made)
		*err = network.error;
	return network.is_made ? 0 : -1;
}

int network_join(int channel_fd, int sys_fd, int *ready_fds, struct error *err)
{
	struct packet_fds fds = { .count = 0 };
	if (channel_await_go(channel_fd, &fds, err) < 0)
		return -1;
	if (fds.count != READY_EXTRA - READY_NETWORK)
		return error_set(err, 0, "the supervisor sent no network namespace");
	memcpy(ready_fds + READY_NETWORK, fds.fds, fds.count * sizeof(int));
	if (setns(ready_fds[READY_NETWORK], CLONE_NEWNET) < 0)
		return error_set(err, errno, "cannot enter the network namespace");

	/* The command has no capabilities, yet its servers may want port 80. */
	return file_write_control(sys_fd, "net/ipv4/ip_unprivileged_port_start", "0", err);
}
