/*
 * Who is at the other end of the network, for dataflow analysis: a [dest.NAME] section, an AI
 * route, or any other host or host port that the policy grants. The checker and the gate share
 * this. Pure.
 *
 * A destination is known by its id: "dest.NAME", "ai.NAME", "HOST" or "localhost:PORT", after a
 * colon for the first two, so that no host can pass for one.
 */
#pragma once

#include "policy/route.h"

/* The kinds of a command's input. */
enum input_kind {
	INPUT_KIND_ARGS,
	INPUT_KIND_STDIN,
	INPUT_KIND_FILES,
	INPUT_KIND_CONTROL,
	INPUT_KIND_COUNT
};

extern const char *const destination_input_names[INPUT_KIND_COUNT];

struct destination {
	const char *id;
	const char *name; /* as a program writes it after "with net=" */
	bool is_declared, is_route;
	unsigned accepts; /* a bit for each enum input_kind that may be tainted */
	struct VECTOR(struct net_host) hosts;
	struct strings secrets, commands;
};

struct destinations {
	struct VECTOR(struct destination) named; /* the sections, then the routes */
	struct net_rules net;
	struct urls prefixes;
};

struct destinations destinations_of(struct pool *pool, const struct policy *policy);

/* The destination of a host, whose name is in its one spelling, whether or not it is granted. */
struct destination destination_of_host(struct pool *pool, const struct destinations *destinations,
				       const char *name, uint16_t port);
struct destination destination_of_host_port(struct pool *pool, uint16_t port);

/* The destination that a jail reaches at that name and port. False if nothing there is granted. */
bool destination_at(struct pool *pool, const struct destinations *destinations, const char *name,
		    uint16_t port, struct destination *destination);

/* By what follows "with net=": a section, "ai", "ai.NAME" or a granted host. */
bool destination_find(struct pool *pool, const struct destinations *destinations, const char *name,
		      struct destination *destination);

const char *destination_route_id(struct pool *pool, const char *route);

/* Whether any section lists that variable as a secret. */
bool destination_is_secret(const struct policy *policy, const char *variable);

/* Checks NAME=VALUE for a key of [dest.NAME], and gives its stored form. */
int destination_parse_entry(struct pool *pool, const struct key *key, const char **text,
			    struct error *err);

/* Refuses sections that are incomplete or that overlap, and a secret that a jail would get. */
int destinations_check(struct pool *pool, const struct policy *policy, struct error *err);
