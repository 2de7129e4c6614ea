#include "gate/lookup.h"

#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"

static void *look_up(void *argument)
{
	struct lookup *const lookup = argument;
	struct addrinfo *found = NULL;
	const int code = getaddrinfo(lookup->name, NULL,
				     &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
	lookup->failure = gai_strerror(code ? code : EAI_NODATA);

	/* Each family gets half of the room, as the host may have no route for the other. */
	size_t counts[2] = { 0 };
	for (const struct addrinfo *item = found; item; item = item->ai_next) {
		const bool is_v4 = item->ai_family == AF_INET;
		if ((!is_v4 && item->ai_family != AF_INET6) ||
		    counts[is_v4]++ >= LOOKUP_ADDRESSES_MAX / 2)
			continue;
		const struct sockaddr_in *const v4 = (const void *)item->ai_addr;
		const struct sockaddr_in6 *const v6 = (const void *)item->ai_addr;
		struct net_address *const address = &lookup->addresses[lookup->count++];
		address->family = item->ai_family;
		if (is_v4)
			memcpy(address->bytes, &v4->sin_addr, sizeof(v4->sin_addr));
		else
			memcpy(address->bytes, &v6->sin6_addr, sizeof(v6->sin6_addr));
	}
	if (found)
		freeaddrinfo(found);
	eventfd_write(lookup->done_fd, 1);
	return NULL;
}

int lookup_start(struct lookup *lookup, const char *name)
{
	AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC);
	*lookup = (struct lookup){ .done_fd = fd };
	snprintf(lookup->name, sizeof(lookup->name), "%s", name);
	if (fd < 0)
		return -1;
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, (size_t)256 * 1024);
	const int code = pthread_create(&thread, &attributes, look_up, lookup);
	pthread_attr_destroy(&attributes);
	errno = code;
	return code ? -1 : fd_take(&fd);
}
