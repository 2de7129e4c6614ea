/*
 * Who is at the other end of the network, for dataflow analysis: a [dest.NAME] section, an AI
 * route, or any other host or host port that the policy grants. The checker and the gate share
 * this. Pure.
 *
 * A party is known by its id: "dest.NAME", "ai.NAME", "HOST" or "localhost:PORT", after a colon
 * for the first two, so that no host can pass for one.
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

extern const char *const party_input_names[INPUT_KIND_COUNT];

struct party {
	const char *id;
	const char *name; /* as a program writes it after "with net=" */
	bool is_declared, is_route;
	unsigned accepts; /* a bit for each enum input_kind that may be tainted */
	struct VECTOR(struct net_host) hosts;
	struct strings secrets, commands;
};

struct parties {
	struct VECTOR(struct party) named; /* the sections, then the routes */
	struct net_rules net;
	struct urls prefixes;
};

struct parties parties_of(struct pool *pool, const struct policy *policy);

/* The party of a host, whose name is in its one spelling, whether or not it is granted. */
struct party party_of_host(struct pool *pool, const struct parties *parties, const char *name,
			   uint16_t port);
struct party party_of_host_port(struct pool *pool, uint16_t port);

/* The party that a jail reaches at that name and port. False if nothing there is granted. */
bool party_at(struct pool *pool, const struct parties *parties, const char *name, uint16_t port,
	      struct party *party);

/* By what follows "with net=": a section, "ai", "ai.NAME" or a granted host. */
bool party_find(struct pool *pool, const struct parties *parties, const char *name,
		struct party *party);

const char *party_route_id(struct pool *pool, const char *route);

/* Whether any section lists that variable as a secret. */
bool party_is_secret(const struct policy *policy, const char *variable);

/* Checks NAME=VALUE for a key of [dest.NAME], and gives its stored form. */
int party_parse_entry(struct pool *pool, const struct key *key, const char **text,
		      struct error *err);

/* Refuses sections that are incomplete or that overlap, and a secret that a jail would get. */
int parties_check(struct pool *pool, const struct policy *policy, struct error *err);
