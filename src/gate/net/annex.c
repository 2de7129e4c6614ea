#include "gate/net/annex.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <sched.h>

#include "base/cleanup.h"
#include "base/file.h"

/* Each end has this name in its namespace. */
#define DEVICE "gate"
/*
 * The next hop in both directions, which no packet is addressed to (RFC 7600). With none, each
 * address would take an entry in the table of neighbours, which all namespaces share.
 */
#define NEXT_HOP "192.0.0.8"

enum {
	/* Clear of the tunnel devices that some kernels put in every namespace. */
	JAIL_INDEX = 64,
	ANNEX_INDEX = 65,
	NAMES_PREFIX_BITS = 16,
};

/* libnl's messages hold a page, so nothing that is added to one here can fail. */
static struct nl_msg *new_message(int type, int flags, void *header, size_t size)
{
	struct nl_msg *const message = nlmsg_alloc_simple(type, flags);
	if (!message)
		_exit(1);
	nlmsg_append(message, header, size, NLMSG_ALIGNTO);
	return message;
}

/* With no ARP, a device sends each frame to its own hardware address, so both ends have one. */
static void describe_end(struct nl_msg *message)
{
	static const unsigned char hardware_address[ETH_ALEN] = { 0x02, [ETH_ALEN - 1] = 1 };
	nla_put_string(message, IFLA_IFNAME, DEVICE);
	nla_put(message, IFLA_ADDRESS, sizeof(hardware_address), hardware_address);
	nla_put_u32(message, IFLA_MTU, ETH_MAX_MTU);
	/* The default is a queue for each processor. */
	nla_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
	nla_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

static bool make_pair(struct nl_sock *annex, int jail_fd)
{
	struct ifinfomsg own = { .ifi_index = ANNEX_INDEX }, peer = { .ifi_index = JAIL_INDEX };
	struct nl_msg *const message =
		new_message(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &own, sizeof(own));
	describe_end(message);
	struct nlattr *const info = nla_nest_start(message, IFLA_LINKINFO);
	nla_put_string(message, IFLA_INFO_KIND, "veth");
	struct nlattr *const data = nla_nest_start(message, IFLA_INFO_DATA);
	struct nlattr *const other = nla_nest_start(message, VETH_INFO_PEER);
	nlmsg_append(message, &peer, sizeof(peer), NLMSG_ALIGNTO);
	describe_end(message);
	nla_put_u32(message, IFLA_NET_NS_FD, (uint32_t)jail_fd);
	nla_nest_end(message, other);
	nla_nest_end(message, data);
	nla_nest_end(message, info);
	return nl_send_sync(annex, message) == 0;
}

/* This is for the namespace that the process is in. */
static bool set(const char *path, const char *value)
{
	return file_write_control(AT_FDCWD, path, value, ERROR_IGNORED) == 0;
}

/* The process must be in that end's namespace. */
static bool raise_end(struct nl_sock *socket, int index)
{
	struct ifinfomsg link = { .ifi_index = index,
				  .ifi_flags = IFF_UP | IFF_NOARP,
				  .ifi_change = IFF_UP | IFF_NOARP };
	/* Or it would give itself an address. A kernel may have no IPv6. */
	set("/proc/sys/net/ipv6/conf/" DEVICE "/disable_ipv6", "1");
	/* These two come from the host. With them, the job's packets could fill its log. */
	return set("/proc/sys/net/ipv4/conf/all/log_martians", "0") &&
	       set("/proc/sys/net/ipv4/conf/" DEVICE "/log_martians", "0") &&
	       set("/proc/sys/net/ipv4/conf/" DEVICE "/route_localnet", "1") &&
	       nl_send_sync(socket, new_message(RTM_SETLINK, 0, &link, sizeof(link))) == 0;
}

/*
 * The end that came up first drops what it is given until a kernel thread has noticed its carrier.
 * A lost SYN would cost a second. Changing the length of its queue starts it at once.
 */
static bool start_queue(struct nl_sock *socket, int index)
{
	struct ifinfomsg link = { .ifi_index = index };
	struct nl_msg *const message = new_message(RTM_SETLINK, 0, &link, sizeof(link));
	nla_put_u32(message, IFLA_TXQLEN, 1);
	return nl_send_sync(socket, message) == 0;
}

/* The route is for the names, or with no prefix for all. Only this table wins over 127.0.0.0/8. */
static struct nl_msg *new_route(unsigned char type, unsigned char prefix_bits, uint32_t index)
{
	const bool is_local = type == RTN_LOCAL, has_next_hop = type == RTN_UNICAST;
	struct rtmsg route = { .rtm_family = AF_INET,
			       .rtm_dst_len = prefix_bits,
			       .rtm_table = RT_TABLE_LOCAL,
			       .rtm_protocol = RTPROT_STATIC,
			       .rtm_scope = is_local ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
			       .rtm_type = type,
			       .rtm_flags = has_next_hop ? RTNH_F_ONLINK : 0 };
	struct nl_msg *const message =
		new_message(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, &route, sizeof(route));
	if (index)
		nla_put_u32(message, RTA_OIF, index);
	if (prefix_bits)
		nla_put_u32(message, RTA_DST, htonl(FIRST_NAME_ADDRESS - 1));
	if (has_next_hop)
		nla_put_u32(message, RTA_GATEWAY, inet_addr(NEXT_HOP));
	return message;
}

/*
 * The gate has no capability, yet listens on port 80. And as on a loopback, UDP is refused at any
 * rate: a limit would leave clients waiting, and on older kernels is shared with the host.
 */
static bool furnish_annex(struct nl_sock *annex)
{
	return set("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") &&
	       set("/proc/sys/net/ipv4/icmp_ratemask", "0") && raise_end(annex, ANNEX_INDEX) &&
	       nl_send_sync(annex, new_route(RTN_LOCAL, NAMES_PREFIX_BITS, ANNEX_INDEX)) == 0 &&
	       nl_send_sync(annex, new_route(RTN_UNICAST, 0, ANNEX_INDEX)) == 0;
}

static bool route_names(struct nl_sock *jail)
{
	struct nl_msg *const route = new_route(RTN_UNICAST, NAMES_PREFIX_BITS, JAIL_INDEX);
	nla_put_u32(route, RTA_PREFSRC, htonl(INADDR_LOOPBACK));
	if (nl_send_sync(jail, route) < 0)
		return false;
	/* That route ends with the gate. Then the loopback must not get the addresses back. */
	struct nl_msg *const spare = new_route(RTN_UNREACHABLE, NAMES_PREFIX_BITS, 0);
	nla_put_u32(spare, RTA_PRIORITY, 1);
	return nl_send_sync(jail, spare) == 0;
}

/* The jail's routes come last, so that an earlier failure leaves its traffic as it was. */
static bool build(struct nl_sock *jail, struct nl_sock *annex, int jail_fd)
{
	if (nl_connect(jail, NETLINK_ROUTE) < 0 || unshare(CLONE_NEWNET) < 0)
		return false;
	AUTO_CLOSE int annex_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	return annex_fd >= 0 && nl_connect(annex, NETLINK_ROUTE) == 0 &&
	       make_pair(annex, jail_fd) && furnish_annex(annex) &&
	       setns(jail_fd, CLONE_NEWNET) == 0 && raise_end(jail, JAIL_INDEX) &&
	       setns(annex_fd, CLONE_NEWNET) == 0 && start_queue(annex, ANNEX_INDEX) &&
	       route_names(jail);
}

int annex_try_enter(int jail_fd)
{
	struct nl_sock *const jail = nl_socket_alloc(), *const annex = nl_socket_alloc();
	const bool is_built = jail && annex && build(jail, annex, jail_fd);
	nl_socket_free(jail);
	nl_socket_free(annex);
	return is_built ? 0 : setns(jail_fd, CLONE_NEWNET);
}
