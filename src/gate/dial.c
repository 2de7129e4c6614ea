#include "gate/dial.h"

#include <netinet/tcp.h>
#include <string.h>

#include "base/cleanup.h"
#include "gate/socket_helper.h"

int dial(const struct gate *gate, const struct decision *decision)
{
	if (decision->action != ACTION_ALLOW) {
		errno = EPERM;
		return -1;
	}
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(decision->port) };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(decision->port) };
	memcpy(&v4.sin_addr, decision->address.bytes, sizeof(v4.sin_addr));
	memcpy(&v6.sin6_addr, decision->address.bytes, sizeof(v6.sin6_addr));
	const bool is_v4 = decision->address.family == AF_INET;

	AUTO_CLOSE int fd = decision->is_in_jail
				    ? socket_helper_ask(gate->helper_fd, SOCK_STREAM)
				    : socket(decision->address.family,
					     SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		return -1;
	const int result = is_v4 ? connect(fd, (struct sockaddr *)&v4, sizeof(v4))
				 : connect(fd, (struct sockaddr *)&v6, sizeof(v6));
	return result < 0 && errno != EINPROGRESS ? -1 : fd_take(&fd);
}
