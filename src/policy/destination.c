#include "policy/destination.h"

#include <strings.h>

#include "base/text.h"
#include "policy/section.h"
#include "policy/value.h"

enum {
	SECTIONS_MAX = 64,
	VALUES_MAX = 1024,
};

const char *const destination_input_names[] = { "args", "stdin", "files", "control", "all", NULL };

/* A bit for each enum input_kind that the words name. */
static unsigned accepted_kinds(struct strings words)
{
	unsigned bits = 0;
	VECTOR_EACH(word, &words)
		for (unsigned kind = 0; kind < INPUT_KIND_COUNT; kind++)
			if (text_equal(*word, destination_input_names[kind]) ||
			    text_equal(*word, "all"))
				bits |= 1U << kind;
	return bits;
}

static struct destination from_section(struct pool *pool, const struct policy *policy,
				       const char *name)
{
	return (struct destination){
		.id = pool_printf(pool, ":dest.%s", name),
		.name = name,
		.accepts = accepted_kinds(section_values(pool, &policy->dest.accept, name)),
		.hosts = net_hosts_of(pool, section_values(pool, &policy->dest.hosts, name)),
		.secrets = section_values(pool, &policy->dest.secrets, name),
		.commands = section_values(pool, &policy->dest.commands, name),
	};
}

const char *destination_route_id(struct pool *pool, const char *route)
{
	return pool_printf(pool, ":ai.%s", route);
}

struct destinations destinations_of(struct pool *pool, const struct policy *policy)
{
	struct destinations destinations = { .net = net_rules_of(pool, policy),
					     .prefixes = url_prefixes_of(pool, policy) };
	const struct strings names = section_names(pool, &policy->dest.hosts);
	VECTOR_EACH(name, &names)
		VECTOR_PUSH(pool, &destinations.named, from_section(pool, policy, *name));

	const struct routes routes = routes_of(pool, policy);
	VECTOR_EACH(route, &routes) {
		const char *const id = destination_route_id(pool, route->name);
		VECTOR_PUSH(pool, &destinations.named,
			    (struct destination){ .id = id,
						  .name = id + 1,
						  .is_route = true,
						  .accepts = 1U << INPUT_KIND_STDIN |
							     1U << INPUT_KIND_CONTROL });
	}
	return destinations;
}

static bool host_matches(const struct net_host *host, const char *name, uint16_t port)
{
	return net_host_has_name(host, name) && (!port || net_host_has_port(host, port));
}

struct destination destination_of_host(struct pool *pool, const struct destinations *destinations,
				       const char *name, uint16_t port)
{
	VECTOR_EACH(destination, &destinations->named)
		VECTOR_EACH(host, &destination->hosts)
			if (host_matches(host, name, port))
				return *destination;
	const char *const copy = pool_strdup(pool, name);
	return (struct destination){ .id = copy, .name = copy };
}

struct destination destination_of_host_port(struct pool *pool, uint16_t port)
{
	const char *const name = pool_printf(pool, "localhost:%u", port);
	return (struct destination){ .id = name, .name = name };
}

bool destination_at(struct pool *pool, const struct destinations *destinations, const char *name,
		    uint16_t port, struct destination *destination)
{
	VECTOR_EACH(ports, &destinations->net.host_ports) {
		if (ports->jail == port && text_has_word("localhost 127.0.0.1", name)) {
			*destination = destination_of_host_port(pool, ports->host);
			return true;
		}
	}
	bool is_granted = false;
	VECTOR_EACH(host, &destinations->net.allow)
		is_granted |= host_matches(host, name, port);
	VECTOR_EACH(prefix, &destinations->prefixes)
		is_granted |= host_matches(&prefix->host, name, port);
	*destination = destination_of_host(pool, destinations, name, port);
	return is_granted;
}

bool destination_find(struct pool *pool, const struct destinations *destinations, const char *name,
		      struct destination *destination)
{
	VECTOR_EACH(named, &destinations->named) {
		if (strcasecmp(named->name, name) == 0 ||
		    (named->is_route && text_equal(name, "ai"))) {
			*destination = *named;
			return true;
		}
	}
	struct error ignored;
	uint16_t port = 0;
	const size_t length = strcspn(name, ":");
	if (name[length] &&
	    net_port_parse(name + length + 1, strlen(name + length + 1), &port, &ignored) < 0)
		return false;
	return destination_at(pool, destinations,
			      value_lower(pool, pool_strndup(pool, name, length)), port,
			      destination);
}

bool destination_is_secret(const struct policy *policy, const char *variable)
{
	VECTOR_EACH(item, &policy->dest.secrets)
		if (text_equal(item_value(item->text), variable))
			return true;
	return false;
}

static int read_accept(struct pool *pool, const char **text, struct error *err)
{
	uint64_t index;
	*text = value_lower(pool, *text);
	return item_choose(destination_input_names, *text, &index, err);
}

static bool accepts_cover(struct pool *pool, const struct strings *others, const char *text)
{
	return !(accepted_kinds(item_words(pool, text)) & ~accepted_kinds(*others));
}

static int read_secret(struct pool *pool, const char **text, struct error *err)
{
	(void)pool;
	return item_check_secret_name(*text, "API_TOKEN", err);
}

static int read_command(struct pool *pool, const char **text, struct error *err)
{
	const struct strings words = item_words(pool, *text);
	if (!words.count || strpbrk(*text, "$`'\"\\|&<>()*?"))
		return error_set(err, 0,
				 "\"%.80s\" is not the start of a command; write plain words, such "
				 "as npm ci",
				 *text);
	*text = text_list(pool, &words, " ");
	return 0;
}

const struct item_type destination_accept_item = { .read = read_accept, .covers = accepts_cover };
const struct item_type destination_secret_item = { .read = read_secret };
const struct item_type destination_command_item = { .read = read_command };

static bool overlap(const struct net_host *a, const struct net_host *b)
{
	const bool share_port =
		a->port ? net_host_has_port(b, a->port) : !b->port || net_host_has_port(a, b->port);
	return share_port && (net_host_has_names(a, b) || net_host_has_names(b, a));
}

static int check_apart(struct pool *pool, const struct destination *a, const struct destination *b,
		       struct error *err)
{
	const char *shared = NULL;
	VECTOR_EACH(host, &a->hosts)
		VECTOR_EACH(other, &b->hosts)
			shared = !shared && overlap(host, other) ? net_host_format(pool, host)
								 : shared;
	VECTOR_EACH(command, &a->commands)
		VECTOR_EACH(other, &b->commands)
			shared = text_equal(*command, *other) ? *command : shared;
	return shared ? error_set(err, 0, "[dest.%s] and [dest.%s] both have %s; keep it in one",
				  a->name, b->name, shared)
		      : 0;
}

static int check_secrets(struct pool *pool, const struct policy *policy, struct error *err)
{
	VECTOR_EACH(item, &policy->dest.secrets)
		if (text_has_word("PATH HOME USER LOGNAME TERM LANG TASK_DIR PWD",
				  item_value(item->text)))
			return error_set(err, 0, "%s: every jail has %s, so it cannot be a secret",
					 item->origin, item_value(item->text));
	const struct policy_list *const lists[] = { &policy->env.keep, &policy->env.set };
	for (size_t i = 0; i < 2; i++) {
		VECTOR_EACH(item, lists[i]) {
			const char *const name = item_name(pool, item->text);
			if (destination_is_secret(policy, name))
				return error_set(
					err, 0,
					"%s: %s is a destination's secret, which no jail's "
					"environment may hold; remove it from [env]",
					item->origin, name);
		}
	}
	VECTOR_EACH(item, &policy->ai.key_env)
		if (destination_is_secret(policy, item_value(item->text)))
			return error_set(err, 0,
					 "%s: %s is the key of an AI route, which only the gate "
					 "may hold; remove it from secrets",
					 item->origin, item_value(item->text));
	return 0;
}

int destinations_check(struct pool *pool, const struct policy *policy, struct error *err)
{
	const size_t count = policy->dest.hosts.count + policy->dest.accept.count +
			     policy->dest.secrets.count + policy->dest.commands.count;
	if (!count)
		return 0;
	if (count > VALUES_MAX || section_names(pool, &policy->dest.hosts).count > SECTIONS_MAX)
		return error_set(err, 0,
				 "the policy has more than %d destinations, or more than %d values "
				 "in them; remove some",
				 SECTIONS_MAX, VALUES_MAX);
	const struct destinations all = destinations_of(pool, policy);
	VECTOR_EACH(destination, &all.named)
		for (const struct destination *other = all.named.items; other < destination;
		     other++)
			if (check_apart(pool, other, destination, err) < 0)
				return -1;
	return check_secrets(pool, policy, err);
}
