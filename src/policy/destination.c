#include "policy/destination.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "policy/value.h"

enum {
	DECLARED_MAX = 64,
	ENTRIES_MAX = 1024,
};

const char *const destination_input_names[INPUT_KIND_COUNT] = { "args", "stdin", "files",
								"control" };

static const char *value_of(const struct policy_text *entry)
{
	return strchr(entry->text, '=') + 1;
}

/* 0 for a word that names none. */
static unsigned parse_accepted(const char *word)
{
	for (unsigned kind = 0; kind < INPUT_KIND_COUNT; kind++)
		if (text_equal(word, destination_input_names[kind]))
			return 1U << kind;
	return text_equal(word, "all") ? (1U << INPUT_KIND_COUNT) - 1 : 0;
}

static struct destination *find_declared(struct pool *pool, struct destinations *destinations,
					 const struct policy_text *entry)
{
	VECTOR_EACH(destination, &destinations->named)
		if (route_value(entry, destination->name))
			return destination;
	const char *const name = pool_strndup(pool, entry->text, strcspn(entry->text, "="));
	VECTOR_PUSH(pool, &destinations->named,
		    (struct destination){ .id = pool_printf(pool, ":dest.%s", name),
					  .name = name,
					  .is_declared = true });
	return &destinations->named.items[destinations->named.count - 1];
}

const char *destination_route_id(struct pool *pool, const char *route)
{
	return pool_printf(pool, ":ai.%s", route);
}

struct destinations destinations_of(struct pool *pool, const struct policy *policy)
{
	struct destinations destinations = { .net = net_rules_of(pool, policy),
					     .prefixes = url_prefixes_of(pool, policy) };
	VECTOR_EACH(entry, &policy->dest.hosts) {
		struct destination *const destination = find_declared(pool, &destinations, entry);
		struct net_host host;
		struct error impossible;
		if (net_host_parse(value_of(entry), &host, &impossible) == 0)
			VECTOR_PUSH(pool, &destination->hosts, host);
	}
	VECTOR_EACH(entry, &policy->dest.accept)
		find_declared(pool, &destinations, entry)->accepts |=
			parse_accepted(value_of(entry));
	VECTOR_EACH(entry, &policy->dest.secrets) {
		struct destination *const destination = find_declared(pool, &destinations, entry);
		VECTOR_PUSH(pool, &destination->secrets, value_of(entry));
	}
	VECTOR_EACH(entry, &policy->dest.commands) {
		struct destination *const destination = find_declared(pool, &destinations, entry);
		VECTOR_PUSH(pool, &destination->commands, value_of(entry));
	}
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

static bool has(const struct net_host *host, const char *name, uint16_t port)
{
	return net_host_has_name(host, name) && (!port || net_host_has_port(host, port));
}

struct destination destination_of_host(struct pool *pool, const struct destinations *destinations,
				       const char *name, uint16_t port)
{
	VECTOR_EACH(destination, &destinations->named)
		VECTOR_EACH(host, &destination->hosts)
			if (has(host, name, port))
				return *destination;
	const char *const copy = pool_strdup(pool, name);
	return (struct destination){ .id = copy, .name = copy };
}

struct destination destination_of_host_port(struct pool *pool, uint16_t port)
{
	const char *const name = pool_printf(pool, "localhost:%u", port);
	return (struct destination){ .id = name, .name = name };
}

/* A port of 0 stands for any. */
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
		is_granted |= has(host, name, port);
	VECTOR_EACH(prefix, &destinations->prefixes)
		is_granted |= has(&prefix->host, name, port);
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
	VECTOR_EACH(entry, &policy->dest.secrets)
		if (text_equal(value_of(entry), variable))
			return true;
	return false;
}

/* Its words, with one space between them. */
static int parse_command(struct pool *pool, const char **value, struct error *err)
{
	struct strings words = { 0 };
	char *rest = pool_strdup(pool, *value);
	for (const char *word; (word = strsep(&rest, " \t"));)
		if (*word)
			VECTOR_PUSH(pool, &words, word);
	if (!words.count || strpbrk(*value, "$`'\"\\|&<>()*?"))
		return error_set(err, 0,
				 "\"%.80s\" is not the start of a command; write plain words, such "
				 "as npm ci",
				 *value);
	*value = text_list(pool, &words, " ");
	return 0;
}

static int parse_value(struct pool *pool, const struct key *key, const char **value,
		       struct error *err)
{
	if (key->type == KEY_DEST_COMMANDS)
		return parse_command(pool, value, err);
	if (key->type == KEY_DEST_SECRETS)
		return route_check_variable(*value, "API_TOKEN", err);
	if (key->type == KEY_DEST_ACCEPT) {
		*value = value_lower(pool, *value);
		return parse_accepted(*value) ? 0
					      : error_set(err, 0,
							  "unknown value \"%.80s\"; write args, "
							  "stdin, files, control or all",
							  *value);
	}
	struct net_host host;
	if (net_host_parse(*value, &host, err) < 0)
		return -1;
	*value = net_host_format(pool, &host);
	return 0;
}

int destination_parse_entry(struct pool *pool, const struct key *key, const char **text,
			    struct error *err)
{
	return route_parse_named(pool, key, text, parse_value, err);
}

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
	VECTOR_EACH(entry, &policy->dest.secrets)
		if (text_has_word("PATH HOME USER LOGNAME TERM LANG TASK_DIR PWD", value_of(entry)))
			return error_set(err, 0, "%s: every jail has %s, so it cannot be a secret",
					 entry->origin, value_of(entry));
	const struct policy_list *const lists[] = { &policy->env.keep, &policy->env.set };
	for (size_t i = 0; i < 2; i++) {
		VECTOR_EACH(entry, lists[i]) {
			const char *const name =
				pool_strndup(pool, entry->text, strcspn(entry->text, "="));
			if (destination_is_secret(policy, name))
				return error_set(
					err, 0,
					"%s: %s is a destination's secret, which no jail's "
					"environment may hold; remove it from [env]",
					entry->origin, name);
		}
	}
	VECTOR_EACH(entry, &policy->ai.key_env)
		if (destination_is_secret(policy, value_of(entry)))
			return error_set(err, 0,
					 "%s: %s is the key of an AI route, which only the gate "
					 "may hold; remove it from secrets",
					 entry->origin, value_of(entry));
	return 0;
}

static size_t count_declared(struct pool *pool, const struct policy *policy)
{
	struct destinations destinations = { 0 };
	VECTOR_EACH(entry, &policy->dest.hosts)
		find_declared(pool, &destinations, entry);
	return destinations.named.count;
}

int destinations_check(struct pool *pool, const struct policy *policy, struct error *err)
{
	const size_t count = policy->dest.hosts.count + policy->dest.accept.count +
			     policy->dest.secrets.count + policy->dest.commands.count;
	VECTOR_EACH(entry, &policy->flow.trusted)
		if (entry->optional)
			return error_set(err, 0,
					 "%s: flow.trusted takes no \"?\": a jail could make the "
					 "missing path",
					 entry->origin);
	if (!count)
		return 0;
	if (count > ENTRIES_MAX || count_declared(pool, policy) > DECLARED_MAX)
		return error_set(err, 0,
				 "the policy has more than %d destinations, or more than %d values "
				 "in them; remove some",
				 DECLARED_MAX, ENTRIES_MAX);
	const struct destinations destinations = destinations_of(pool, policy);
	VECTOR_EACH(destination, &destinations.named) {
		if (destination->is_declared && !destination->hosts.count)
			return error_set(err, 0, "[dest.%s] has no hosts; set them",
					 destination->name);
		for (const struct destination *other = destinations.named.items;
		     other < destination; other++)
			if (check_apart(pool, other, destination, err) < 0)
				return -1;
	}
	return check_secrets(pool, policy, err);
}
