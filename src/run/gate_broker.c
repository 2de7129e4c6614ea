#include "run/gate_broker.h"

#include <string.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "policy/destination.h"

static int watch(const struct desk *desk, int fd, struct error *err)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };
	return epoll_ctl(desk->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0
		       ? error_set(err, errno, "cannot watch the gate")
		       : 0;
}

int desk_open(struct pool *pool, struct desk *desk, const struct gateway *model, struct error *err)
{
	int ends[2];
	if (packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int jail_fd = ends[1];
	*desk = (struct desk){ epoll_create1(EPOLL_CLOEXEC), ends[0], *model,
			       pool_alloc(pool, DESK_LEASES_MAX * sizeof(struct lease)) };
	for (size_t i = 0; i < DESK_LEASES_MAX; i++)
		desk->leases[i] = (struct lease){ .fd = -1, .gateway = *model };
	return watch(desk, desk->fd, err) < 0 ? -1 : fd_take(&jail_fd);
}

/* Closing it tells the jail that all that the gate had to say is on record. */
static void end_lease(const struct desk *desk, struct lease *lease)
{
	if (lease->is_connected)
		gateway_flush(&lease->gateway);
	epoll_ctl(desk->poll_fd, EPOLL_CTL_DEL, lease->gateway.fd, NULL);
	epoll_ctl(desk->poll_fd, EPOLL_CTL_DEL, lease->fd, NULL);
	gateway_stop(&lease->gateway);
	fd_close(&lease->fd);
	*lease = (struct lease){ .fd = -1, .gateway = desk->model };
}

static void answer(int fd, const struct error *err)
{
	struct error gone;
	packet_send(fd, err, sizeof(*err), NULL, &gone);
}

static struct lease *find_lease(const struct desk *desk, int fd)
{
	for (struct lease *lease = desk->leases; lease < desk->leases + DESK_LEASES_MAX; lease++)
		if (lease->fd == fd || (fd >= 0 && lease->gateway.fd == fd))
			return lease;
	return NULL;
}

static void begin_lease(struct desk *desk)
{
	AUTO_POOL struct pool pool = { 0 };
	struct lease_message message;
	struct packet_fds fds = { .count = 0 };
	struct error err;
	if (packet_receive(desk->fd, &message, sizeof(message), &fds, &err) <= 0) {
		epoll_ctl(desk->poll_fd, EPOLL_CTL_DEL, desk->fd, NULL);
		return;
	}
	struct lease *const lease = fds.count == 1 ? find_lease(desk, -1) : NULL;
	if (!lease) {
		error_format(&err, 0, "more than %d commands use the network at once",
			     DESK_LEASES_MAX);
		answer(fds.count ? fds.fds[0] : -1, &err);
		packet_close_fds(&fds);
		return;
	}
	lease->fd = fds.fds[0];
	lease->gateway.serves_one = true;
	memcpy(lease->gateway.destination, message.destination, sizeof(message.destination) - 1);
	if (gateway_start(&pool, &lease->gateway, &err) == 0 && watch(desk, lease->fd, &err) == 0)
		return;
	answer(lease->fd, &err);
	end_lease(desk, lease);
}

static void hear_lease(const struct desk *desk, struct lease *lease)
{
	struct lease_message message;
	struct packet_fds fds = { .count = 0 };
	struct error err;
	const bool wants_gate =
		packet_receive(lease->fd, &message, sizeof(message), &fds, &err) > 0 &&
		fds.count == 1 && !lease->is_connected;
	const bool is_served = wants_gate &&
			       gateway_connect(&lease->gateway, fds.fds[0], &err) == 0 &&
			       watch(desk, lease->gateway.fd, &err) == 0;
	packet_close_fds(&fds);
	if (wants_gate)
		answer(lease->fd, is_served ? &(struct error){ 0 } : &err);
	lease->is_connected |= is_served;
	if (!is_served)
		end_lease(desk, lease);
}

void desk_pump(struct desk *desk)
{
	struct epoll_event event;
	if (desk->poll_fd < 0 || epoll_wait(desk->poll_fd, &event, 1, 0) != 1)
		return;
	struct lease *const lease = find_lease(desk, event.data.fd);
	if (event.data.fd == desk->fd)
		begin_lease(desk);
	else if (lease && lease->fd == event.data.fd)
		hear_lease(desk, lease);
	else if (lease)
		gateway_pump(&lease->gateway);
}

void desk_close(struct desk *desk)
{
	for (size_t i = 0; desk->leases && i < DESK_LEASES_MAX; i++)
		if (desk->leases[i].fd >= 0)
			end_lease(desk, &desk->leases[i]);
	fd_close(&desk->poll_fd);
	fd_close(&desk->fd);
}
