#include "box/daemon_calls.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/search.h"
#include "base/text.h"
#include "box/denials.h"
#include "box/records.h"
#include "box/server.h"

enum {
	/* How long after its call a monitor may take to end. */
	EMPTY_PATIENCE_MS = 500,
	/* Past this many different values, the oldest is forgotten. */
	SECRETS_MAX = 256
};

static bool save_spend(void *context)
{
	return daemon_save(context);
}

static bool hold_spend(void *context, bool holds)
{
	if (holds)
		return daemon_hold(context);
	daemon_release(context);
	return true;
}

static void note_denial(struct protocol_denials *denials, const struct denial *denial)
{
	const size_t room = ARRAY_SIZE(denials->items);
	size_t at = 0;
	while (at < denials->count && !(text_equal(denials->items[at].what, denial->what) &&
					text_equal(denials->items[at].hint, denial->hint)))
		at++;
	const bool is_other = at >= room - 1 && !text_equal(denial->kind, "gate");
	at = at < room ? at : room - 1;
	struct protocol_denial *const item = &denials->items[at];
	denials->count += at == denials->count;
	snprintf(item->kind, sizeof(item->kind), "%s", denial->kind);
	snprintf(item->what, sizeof(item->what), "%s", is_other ? "other" : denial->what);
	snprintf(item->hint, sizeof(item->hint), "%s",
		 is_other ? "more kinds than are listed; see the box's audit log" : denial->hint);
	item->count++;
}

/* The gate cannot tell the calls apart, so each that runs hears of it. */
static void tell_calls(void *context, const struct denial *denial)
{
	struct daemon *const daemon = context;
	bool is_told = false;
	box_denials_note(daemon->box->dir, &daemon->box->audit, denial);
	VECTOR_EACH(connection, &daemon->connections) {
		if (connection->is_admitted && connection->fd >= 0)
			note_denial(&connection->denials, denial);
		is_told |= connection->is_counted;
	}
	if (!is_told && text_equal(denial->kind, DENIAL_AUTORUN))
		note_denial(&daemon->untold, denial);
}

struct gate_client_owner daemon_gate_owner(struct daemon *daemon)
{
	return (struct gate_client_owner){ .audit = &daemon->box->audit,
					   .spent = daemon->ledger.ai_spend,
					   .context = daemon,
					   .deny = tell_calls,
					   .save = save_spend,
					   .hold = hold_spend };
}

void daemon_dismiss(struct daemon *daemon, struct connection *connection,
		    struct protocol_message usage)
{
	const struct limits *const limits = &daemon->jail.limits;
	daemon_count(daemon);
	connection->is_counted = false;
	daemon_save(daemon);
	usage.memory_peak_bytes = limits->cgroup.controllers & CONTROLLER_MEMORY
					  ? cgroup_memory_peak(&limits->cgroup)
					  : limits->usage.memory_peak_bytes;
	usage.ai_spend = daemon->ledger.ai_spend;
	usage.is_out_of_budget = daemon->jail.owner.refusals.last_us > connection->admitted_us;
	usage.shares_gate = connection->shares_gate;
	usage.denials = connection->denials;
	AUTO_POOL struct pool pool = { 0 };
	const char *const thrashing = limits_describe_thrashing(&pool, limits);
	snprintf(usage.thrashing, sizeof(usage.thrashing), "%s", thrashing ? thrashing : "");
	/* If it cannot be sent, the client at least finds the connection closed. */
	packet_send(connection->fd, &usage, sizeof(usage), NULL, ERROR_IGNORED);
	fd_close(&connection->fd);
	daemon->idle_since_us = clock_now_us();
}

static bool is_alone(const struct daemon *daemon, const struct connection *connection)
{
	VECTOR_EACH(other, &daemon->connections)
		if (other != connection && other->is_admitted && other->fd >= 0)
			return false;
	return true;
}

static int open_call(struct daemon *daemon, const struct connection *connection, struct error *err)
{
	int ends[2];
	if (packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int caller_fd = ends[0];
	AUTO_CLOSE int monitor_fd = ends[1];
	const struct server_message order = { .kind = SERVER_OPEN };
	if (packet_send(daemon->jail.sandbox.channel_fd, &order, sizeof(order),
			&(struct packet_fds){ { monitor_fd }, 1 }, err) < 0)
		return -1;
	daemon->channels++;

	const uint64_t left_us = daemon_time_left_us(daemon);
	struct protocol_message admitted = {
		.version = PROTOCOL_VERSION,
		.kind = PROTOCOL_ADMITTED,
		.enforcement = jail_enforcement(&daemon->jail),
		.time_left_ms = connection->is_counted ? left_us / 1000 + 1 : UNLIMITED,
	};
	snprintf(admitted.search_path, sizeof(admitted.search_path), "%s",
		 search_variable(daemon->jail.plan.environment, "PATH"));
	size_t used = 0;
	VECTOR_EACH(sentence, &daemon->jail.weaker)
		if (used < sizeof(admitted.text))
			used += (size_t)snprintf(admitted.text + used, sizeof(admitted.text) - used,
						 "%s\n", *sentence);
	return packet_send(connection->fd, &admitted, sizeof(admitted),
			   &(struct packet_fds){ { caller_fd }, 1 }, err);
}

/* Counts a call, unless it returns a limit. In a family both are one step, for all to see. */
static enum limit_kind count_call(struct daemon *daemon)
{
	daemon_hold(daemon);
	daemon_count(daemon);
	const enum limit_kind spent = ledger_find_spent(&daemon->ledger, &daemon->box->policy);
	daemon->ledger.calls += spent == LIMIT_NONE;
	if (daemon->shared_fd >= 0)
		daemon_save(daemon);
	return spent;
}

static void admit(struct daemon *daemon, struct connection *connection, bool is_counted)
{
	struct error err;
	const enum limit_kind spent = is_counted ? count_call(daemon) : LIMIT_NONE;
	if (spent != LIMIT_NONE) {
		daemon_dismiss(daemon, connection, daemon_limit_ending(daemon, spent));
		return;
	}
	if (is_alone(daemon, connection)) {
		review_watch_refresh(&daemon->review);
		daemon->jail.owner.refusals = (struct gate_client_refusals){ 0 };
	}
	connection->is_admitted = true;
	connection->admitted_us = clock_now_us();
	connection->is_counted = is_counted;
	/* Only what a job runs can call a model. */
	connection->shares_gate = !is_counted;
	VECTOR_EACH(other, &daemon->connections)
		if (other != connection && other->is_counted && is_counted)
			other->shares_gate = connection->shares_gate = true;
	daemon->jail.is_empty = false;
	if (is_counted) {
		connection->denials = daemon->untold;
		daemon->untold = (struct protocol_denials){ .count = 0 };
	}
	if (is_counted && ledger_cpu_limit_ms(&daemon->box->policy) == UNLIMITED)
		daemon->jail.limits.uncounted_cpu_us = daemon->jail.limits.usage.cpu_us;
	if (daemon_save(daemon) && !daemon->is_over && open_call(daemon, connection, &err) < 0)
		daemon_dismiss(daemon, connection, daemon_ending(ENDING_FAILED, err.text));
}

static int guard_records(struct daemon *daemon, struct protocol_message *request, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct jail *const jail = &daemon->jail;
	const struct strings reports = records_find_exposed(&pool, jail, request);
	struct pollfd init = { jail->sandbox.channel_fd, POLLIN, 0 };
	if (records_guard_logs(daemon->box, jail, err) < 0)
		return -1;
	while (reports.count && !jail->is_empty && poll(&init, 1, EMPTY_PATIENCE_MS) > 0 &&
	       daemon_hear_init(daemon))
		;
	return records_guard_reports(daemon->box, jail, &reports, err);
}

static void hear_request(struct daemon *daemon, struct connection *connection,
			 struct protocol_message *request)
{
	struct error err;
	daemon_check_guards(daemon, false);
	if (is_alone(daemon, connection) && review_watch_is_adrift(&daemon->review))
		daemon_begin_stop(daemon,
				  "the box was stopped, because the host has replaced a path "
				  "that it has to guard");
	/* A client that gets no answer starts the box again. */
	if (daemon->ending.ending != ENDING_NONE)
		fd_close(&connection->fd);
	else if (guard_records(daemon, request, &err) < 0)
		daemon_dismiss(daemon, connection, daemon_ending(ENDING_REFUSED, err.text));
	else
		admit(daemon, connection, request->kind != PROTOCOL_REQUEST_UNCOUNTED);
}

/* What the call did in its last moment is part of its usage, so every check is made once more. */
static void end_call(struct daemon *daemon, struct connection *connection)
{
	daemon->jail.next_watch_us = daemon->jail.plan.view.guards.count ? 0 : CLOCK_NEVER;
	jail_flush_network(&daemon->jail);
	daemon_sweep(daemon);
	daemon_check(daemon, NULL, true);
	if (is_alone(daemon, connection))
		review_watch_settle(&daemon->review);
	else
		review_watch_read(&daemon->review);
	/* If the box is over, the client hears of that once its processes are gone. */
	if (!daemon->is_over)
		daemon_dismiss(daemon, connection, daemon->ending);
}

/* A server that a call has left still knows that call's secrets, so they outlast it here too. */
static void note_secrets(struct daemon *daemon, struct protocol_message *request)
{
	struct strings *const known = &daemon->jail.owner.secrets;
	const size_t size = sizeof(request->secrets);
	request->secrets[size - 1] = '\0';
	for (size_t at = 0; at < size && request->secrets[at];
	     at += strlen(request->secrets + at) + 1) {
		const char *const secret = request->secrets + at;
		if (text_is_listed(known, secret))
			continue;
		const bool is_full = known->count == SECRETS_MAX;
		char *const copy = is_full ? (char *)known->items[0]
					   : pool_alloc(daemon->box->pool, PROTOCOL_SECRET_BYTES);
		if (is_full)
			VECTOR_KEEP(other, known, *other != copy);
		snprintf(copy, PROTOCOL_SECRET_BYTES, "%.*s", PROTOCOL_SECRET_BYTES - 1, secret);
		VECTOR_PUSH(daemon->box->pool, known, copy);
	}
}

void daemon_hear_client(struct daemon *daemon, struct connection *connection)
{
	struct protocol_message message;
	const bool has_spoken = packet_receive(connection->fd, &message, sizeof(message), NULL,
					       ERROR_IGNORED) > 0 &&
				message.version == PROTOCOL_VERSION;
	if (has_spoken && !connection->is_admitted)
		note_secrets(daemon, &message);
	else if (has_spoken)
		disk_note_ended(&daemon->jail.limits.disk, message.written_bytes);
	if (connection->is_admitted)
		end_call(daemon, connection);
	else if (has_spoken)
		hear_request(daemon, connection, &message);
	else
		fd_close(&connection->fd);
}
