#include "gate/socket_helper.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/process.h"
#include "gate/confine.h"
#include "gate/door.h"
#include "gate/net/annex.h"
#include "landlock/doors.h"

static int open_watch(void)
{
	/* It passes the headers of a SYN to the names' /16. The offsets assume no IP options. */
	static const struct sock_filter first_packets[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 16),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FIRST_NAME_ADDRESS >> 16, 0, 3),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 33),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 40),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(first_packets),
					   (struct sock_filter *)first_packets };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_TCP);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0)
		return -1;
	return fd_take(&fd);
}

/* Each answer is an errno, or 0 and a socket. */
static int hand_over(int channel_fd, int code, int fd)
{
	const int result = packet_send(channel_fd, &code, sizeof(code),
				       &(struct packet_fds){ { fd }, fd >= 0 }, ERROR_IGNORED);
	fd_close(&fd);
	return result;
}

static int socket_helper_main(int channel_fd, int namespace_fd, enum helper_place place)
{
	struct error err;
	const bool has_names = place == HELPER_AT_NAMES;
	if (process_close_others((int[]){ channel_fd, namespace_fd }, 2) < 0 ||
	    door_enter_namespace(namespace_fd) < 0 ||
	    (has_names && annex_try_enter(namespace_fd) < 0))
		return hand_over(channel_fd, errno, -1);
	close(namespace_fd);
	const int watch_fd = has_names ? open_watch() : -1;
	if (confine_socket_helper(&err) < 0)
		return hand_over(channel_fd, err.code ? err.code : EPERM, -1);

	int result = hand_over(channel_fd, 0, watch_fd);
	for (int family;
	     result == 0 && packet_receive(channel_fd, &family, sizeof(family), NULL, &err) > 0;) {
		const int fd = socket(family == AF_INET6 ? AF_INET6 : AF_INET,
				      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		result = hand_over(channel_fd, fd < 0 ? errno : 0, fd);
	}
	return result;
}

int socket_helper_start(int namespace_fd, enum helper_place place, struct error *err)
{
	if (doors_is_channel(namespace_fd)) {
		const int fd = fcntl(namespace_fd, F_DUPFD_CLOEXEC, 0);
		return fd < 0 ? error_set(err, errno, "cannot keep the jail's channel") : fd;
	}
	int ends[2];
	if (packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int channel_fd = ends[0];
	AUTO_CLOSE int helper_fd = ends[1];
	const pid_t pid = fork();
	if (pid == 0)
		_exit(socket_helper_main(helper_fd, namespace_fd, place) < 0);
	return pid < 0 ? error_set(err, errno, "cannot start the socket helper")
		       : fd_take(&channel_fd);
}

int socket_helper_wait(int channel_fd, int *watch_fd, struct error *err)
{
	struct packet_fds fds = { .count = 0 };
	int code = ECHILD;
	if (packet_receive(channel_fd, &code, sizeof(code), &fds, err) <= 0 || code)
		return error_set(err, code, "cannot enter the jail's network namespace");
	if (watch_fd)
		*watch_fd = fds.count ? fds.fds[0] : -1;
	return 0;
}

int socket_helper_ask(int channel_fd, int family)
{
	struct packet_fds fds = { .count = 0 };
	int code = EIO;
	if (packet_send(channel_fd, &family, sizeof(family), NULL, ERROR_IGNORED) == 0 &&
	    packet_receive(channel_fd, &code, sizeof(code), &fds, ERROR_IGNORED) > 0 && fds.count)
		return fds.fds[0];
	errno = code ? code : EMFILE;
	return -1;
}
