#include "gate/net/names.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "gate/net/annex.h"
#include "gate/net/tunnel.h"
#include "gate/service/server.h"

enum {
	/* Each name holds a descriptor for each of its ports. */
	WILDCARD_NAMES_MAX = 1024,
	ADDRESS_COUNT = 0xfffe,
};

struct name {
	struct pool pool;
	const char *text;
	in_addr_t address;
	bool is_lasting;
	uint64_t asked_us;
	struct VECTOR(struct gate_listener *) listeners;
	uint16_t taken_port; /* one that a server in the jail has on every address, or 0 */
};

static void open_port(struct gate *gate, struct name *name, uint16_t port)
{
	VECTOR_EACH(listener, &name->listeners)
		if ((*listener)->question.port == port)
			return;
	const struct question question = { .purpose = PURPOSE_TCP,
					   .name = name->text,
					   .port = port };
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	gate_handler *const handler =
		services_find(&gate->rules.services, name->text, port) ? service_open : tunnel_open;
	struct gate_listener *const listener =
		gate_open_listener(gate, name->address, port, question, handler, &err);
	if (listener)
		VECTOR_PUSH(&name->pool, &name->listeners, listener);
	else if (err.code == EADDRINUSE)
		name->taken_port = port;
	else
		gate_deny(gate, SERVICE_NET, pool_printf(&pool, "%s:%u", name->text, port),
			  err.text);
}

static void open_ports(struct gate *gate, struct name *name, const struct net_hosts *hosts)
{
	VECTOR_EACH(host, hosts) {
		if (!net_host_has_name(host, name->text))
			continue;
		name->is_lasting |= !host->is_wildcard;
		open_port(gate, name, host->port ? host->port : 80);
		if (!host->port)
			open_port(gate, name, 443);
	}
}

static uint64_t last_use_us(const struct name *name)
{
	uint64_t used_us = name->asked_us;
	VECTOR_EACH(listener, &name->listeners)
		used_us = (*listener)->used_us > used_us ? (*listener)->used_us : used_us;
	return used_us;
}

static void make_room(struct names *names)
{
	struct name *oldest = NULL;
	size_t count = 0;
	VECTOR_EACH(name, &names->all) {
		if ((*name)->is_lasting)
			continue;
		count++;
		if (!oldest || last_use_us(*name) < last_use_us(oldest))
			oldest = *name;
	}
	if (count < WILDCARD_NAMES_MAX)
		return;
	VECTOR_KEEP(name, &names->all, *name != oldest);
	VECTOR_EACH(listener, &oldest->listeners)
		gate_close_listener(*listener);
	gate_free(oldest);
}

const char *names_find_text(const struct names *names, in_addr_t address)
{
	VECTOR_EACH(name, &names->all)
		if ((*name)->address == address)
			return (*name)->text;
	return NULL;
}

static struct name *find_or_add(struct names *names, const char *text)
{
	VECTOR_EACH(known, &names->all)
		if (text_equal((*known)->text, text))
			return *known;
	make_room(names);
	if (names->all.count == ADDRESS_COUNT)
		return NULL;

	struct name *const name = gate_new(sizeof(*name));
	name->text = pool_strdup(&name->pool, text);
	do {
		name->address = htonl(FIRST_NAME_ADDRESS + names->next_index);
		names->next_index = (names->next_index + 1) % ADDRESS_COUNT;
	} while (names_find_text(names, name->address));
	VECTOR_PUSH(names->gate->pool, &names->all, name);
	return name;
}

in_addr_t names_find_address(struct pool *pool, struct names *names, const char *text,
			     const char **why)
{
	struct gate *const gate = names->gate;
	struct name *const name = find_or_add(names, text);
	if (!name) {
		*why = "the jail has no address left for another name";
		return 0;
	}
	name->asked_us = clock_now_us();
	name->taken_port = 0;
	VECTOR_EACH(service, &gate->rules.services) {
		if (text_equal(service->url.host.name, text)) {
			name->is_lasting = true;
			open_port(gate, name, service->url.host.port);
		}
	}
	open_ports(gate, name, &gate->rules.net.allow);
	open_ports(gate, name, &gate->rules.net.ask);
	if (!name->taken_port)
		return name->address;
	*why = pool_printf(
		pool,
		"a server in the jail has port %u on 0.0.0.0, and would get this name's "
		"connections, since this host gives the gate no network namespace with a "
		"veth pair; have it listen on 127.0.0.1, or grant the name only other "
		"ports, as NAME:PORT",
		name->taken_port);
	return 0;
}
