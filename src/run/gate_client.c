#include "run/gate_client.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/destination.h"
#include "policy/store.h"
#include "record/redact.h"

#define SETTINGS "https_proxy HTTPS_PROXY no_proxy NO_PROXY SSL_CERT_FILE SSL_CERT_DIR"

enum {
	START_PATIENCE_MS = 20000,
	FLUSH_PATIENCE_MS = 1000,
	/* After so many, one denial a second is logged, or a jail could fill the disk. */
	DENIALS_LOGGED_MAX = 1000,
};

static const char *const service_names[SERVICE_COUNT] = {
	[SERVICE_NET] = "net", [SERVICE_FETCH] = "fetch", [SERVICE_AI] = "ai"
};

/* The variable itself, since a copy of a key could outlast the wiping of the environment. */
static bool pass_variable(struct pool *pool, struct strings *variables, const char *name)
{
	const char *const value = getenv(name);
	if (value && *value)
		VECTOR_PUSH(pool, variables, value - strlen(name) - 1);
	return value && *value;
}

int gateway_find_environment(struct pool *pool, const struct policy *policy,
			     struct strings *variables, struct error *err)
{
	char *rest = pool_strdup(pool, SETTINGS);
	for (const char *name; (name = strsep(&rest, " "));)
		pass_variable(pool, variables, name);
	const struct routes routes = routes_of(pool, policy);
	VECTOR_EACH(route, &routes) {
		if (!route->key_variable)
			continue;
		if (!pass_variable(pool, variables, route->key_variable))
			return error_set(
				err, 0, "[ai.%s] needs its key in $%s, which is not set; export it",
				route->name, route->key_variable);
		for (const char *next = getenv(route->key_variable); next && *next; next++)
			if (*next <= ' ' || *next > '~')
				return error_set(err, 0,
						 "$%s holds a space or a line end, which no key "
						 "does; remove it",
						 route->key_variable);
	}
	return 0;
}

/* A gate for a destination that is no AI route gets no route, and no key. */
static struct strings choose_environment(struct pool *pool, const struct gateway *gateway,
					 struct policy *shown)
{
	struct strings variables = { 0 };
	const bool has_routes = !gateway->destination[0] ||
				text_starts(gateway->destination, destination_route_id(pool, ""));
	if (!has_routes)
		shown->ai.api.count = shown->ai.url.count = shown->ai.key_env.count =
			shown->ai.price.count = 0;
	VECTOR_EACH(variable, gateway->environment)
		if (has_routes ||
		    text_has_word(SETTINGS, pool_strndup(pool, *variable, strcspn(*variable, "="))))
			VECTOR_PUSH(pool, &variables, *variable);
	VECTOR_PUSH(pool, &variables, NULL);
	return variables;
}

static _Noreturn void become_gate(const char *path, int control_fd, int policy_fd,
				  const char *const *environment)
{
	const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	const int sources[] = {
		null_fd, null_fd,
		null_fd, [WIRE_CONTROL_FD] = control_fd, [WIRE_POLICY_FD] = policy_fd
	};
	int moved[ARRAY_SIZE(sources)], kept[ARRAY_SIZE(sources)];
	bool is_ready = setsid() >= 0;
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		moved[i] = fcntl(sources[i], F_DUPFD_CLOEXEC, (int)ARRAY_SIZE(sources));
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		is_ready &= (kept[i] = dup2(moved[i], (int)i)) >= 0;
	if (is_ready && process_close_others(kept, ARRAY_SIZE(kept)) == 0)
		execve(path,
		       (char *const *)(const char *const[]){ WIRE_PROGRAM, PACKAGE_VERSION, NULL },
		       (char *const *)environment);
	_exit(EXIT_NOT_EXECUTABLE);
}

int gateway_start(struct pool *pool, struct gateway *gateway, struct error *err)
{
	const char *const path = process_sibling(pool, WIRE_PROGRAM, err);
	if (!path)
		return error_prefix(err, "the network needs the gate");
	struct policy shown = *gateway->policy;
	const struct strings environment = choose_environment(pool, gateway, &shown);
	shown.task_dir = "/";
	int ends[2];
	AUTO_CLOSE int policy_fd = file_from_bytes("policy", policy_store(pool, &shown));
	if (policy_fd < 0 || packet_pair(ends, err) < 0)
		return error_set(err, errno, "cannot start the gate");
	gateway->fd = ends[0];
	AUTO_CLOSE int gate_fd = ends[1];
	const pid_t pid = process_fork_bound();
	if (pid == 0)
		become_gate(path, gate_fd, policy_fd, environment.items);
	gateway->pid = pid < 0 ? 0 : pid;
	return pid < 0 ? error_set(err, errno, "cannot start the gate") : 0;
}

/* A job that was given a key on its command line can put it in a URL or a host's name. */
static void hide_keys(const struct gateway *gateway, char *text, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const hidden =
		redact_keys(&pool, &gateway->policy->ai.key_env, gateway->environment, text);
	if (hidden != text)
		snprintf(text, size, "%s", hidden);
}

static bool receive(const struct gateway *gateway, struct wire_message *message,
		    uint64_t deadline_us)
{
	struct error gone;
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ gateway->fd, POLLIN, 0 }, 1,
				    clock_poll_timeout_ms(deadline_us))) <= 0)
		return false;
	if (packet_receive(gateway->fd, message, sizeof(*message), NULL, &gone) <= 0 ||
	    message->service >= SERVICE_COUNT)
		*message = (struct wire_message){ .kind = 0 };
	message->what[sizeof(message->what) - 1] = message->hint[sizeof(message->hint) - 1] = '\0';
	hide_keys(gateway, message->what, sizeof(message->what));
	hide_keys(gateway, message->hint, sizeof(message->hint));
	return true;
}

/* Kills it first, in case it has only stopped making sense. */
static void lose(struct gateway *gateway)
{
	kill(gateway->pid, SIGKILL);
	const int status = process_reap(gateway->pid);
	if (status > 0 && WIFSIGNALED(status))
		snprintf(gateway->loss, sizeof(gateway->loss), "the gate died of SIG%s",
			 sigabbrev_np(WTERMSIG(status)));
	else
		snprintf(gateway->loss, sizeof(gateway->loss), "the gate ended with status %d",
			 WEXITSTATUS(status));
	gateway->pid = 0;
	fd_close(&gateway->fd);
}

int gateway_connect(struct gateway *gateway, int namespace_fd, struct error *err)
{
	const struct audit *const audit = gateway->owner->audit;
	struct wire_message message = { .kind = WIRE_NAMESPACE,
					.is_granted = audit && audit_is_kept(audit),
					.serves_one = gateway->serves_one };
	memcpy(message.what, gateway->destination, sizeof(gateway->destination));
	packet_send(gateway->fd, &message, sizeof(message),
		    &(struct packet_fds){ { namespace_fd }, 1 }, err);
	receive(gateway, &message, clock_after_ms(clock_now_us(), START_PATIENCE_MS));
	if (message.kind == WIRE_READY && fcntl(gateway->fd, F_SETFL, O_NONBLOCK) == 0)
		return 0;
	lose(gateway);
	error_format(err, 0, "%s", message.kind == WIRE_FAILED ? message.hint : gateway->loss);
	gateway->loss[0] = '\0';
	return -1;
}

static bool record(const struct gateway *gateway, const char *event, const char *detail,
		   bool is_allowed, const char *reason)
{
	struct error err;
	return !gateway->owner->audit ||
	       audit_write(gateway->owner->audit, event, detail, is_allowed, reason, &err) == 0;
}

static void deny(struct gateway *gateway, const struct wire_message *message)
{
	const char *const kind = service_names[message->service];
	const uint64_t now_us = clock_now_us();
	if (++gateway->owner->denials <= DENIALS_LOGGED_MAX ||
	    now_us >= clock_after_ms(gateway->owner->last_logged_us, 1000)) {
		gateway->owner->last_logged_us = now_us;
		record(gateway, kind, message->what, false, message->hint);
	}
	gateway->owner->deny(gateway->owner->context,
			     &(struct denial){ kind, message->what, message->hint, 1, false });
}

static bool charge(struct gateway *gateway, const char *event, const struct wire_message *message,
		   uint64_t refund)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gateway_owner *const owner = gateway->owner;
	const uint64_t most = INT64_MAX, rest = owner->spent > refund ? owner->spent - refund : 0;
	owner->spent = message->amount > most - rest ? most : rest + message->amount;
	return (!owner->save || owner->save(owner->context)) &&
	       record(gateway, event, message->what, true,
		      pool_printf(&pool, "$%s",
				  message->amount
					  ? units_format(&pool, UNIT_NANODOLLARS, message->amount)
					  : "0"));
}

static struct wire_message answer(struct gateway *gateway, const struct wire_message *message)
{
	const uint64_t budget = gateway->policy->ai.budget.value, spent = gateway->owner->spent;
	struct wire_message reply = { .kind = WIRE_ANSWER,
				      .amount = budget > spent ? budget - spent : 0 };
	if (message->kind == WIRE_ALLOWED) {
		reply.is_granted =
			record(gateway, service_names[message->service], message->what, true, NULL);
	} else if (message->kind == WIRE_DENIED) {
		deny(gateway, message);
	} else if (message->kind == WIRE_SETTLE) {
		charge(gateway, "charge", message, message->reserved);
	} else if (message->amount <= reply.amount) {
		reply.is_granted = charge(gateway, "reserve", message, 0);
		if (!reply.is_granted)
			gateway->owner->spent = spent;
	}
	return reply;
}

/* Returns the kind of the message, or 0 if none came. */
static uint32_t serve(struct gateway *gateway, uint64_t deadline_us)
{
	struct wire_message message;
	struct error gone;
	if (!gateway->pid || !receive(gateway, &message, deadline_us))
		return 0;
	if (message.kind == WIRE_FLUSHED)
		return message.kind;
	if (message.kind >= WIRE_ALLOWED && message.kind <= WIRE_SETTLE) {
		const struct wire_message reply = answer(gateway, &message);
		packet_send(gateway->fd, &reply, sizeof(reply), NULL, &gone);
		return message.kind;
	}
	lose(gateway);
	record(gateway, "gate", NULL, false, gateway->loss);
	return 0;
}

void gateway_pump(struct gateway *gateway)
{
	serve(gateway, 0);
}

void gateway_flush(struct gateway *gateway)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t deadline_us = clock_after_ms(clock_now_us(), FLUSH_PATIENCE_MS);
	struct error gone;
	if (gateway->pid)
		packet_send(gateway->fd, &(struct wire_message){ .kind = WIRE_FLUSH },
			    sizeof(struct wire_message), NULL, &gone);
	for (uint32_t kind; (kind = serve(gateway, deadline_us)) && kind != WIRE_FLUSHED &&
			    clock_now_us() < deadline_us;)
		;
	if (gateway->loss[0])
		gateway->owner->deny(
			gateway->owner->context,
			&(struct denial){
				"gate", "all network use",
				pool_printf(&pool, "%s; %s", gateway->loss,
					    gateway->policy->box_dir && !gateway->serves_one
						    ? "sbxrun box stop lets the next "
						      "call start a new one"
						    : "run the command again"),
				1, false });
}

void gateway_stop(struct gateway *gateway)
{
	if (gateway->pid)
		lose(gateway);
	fd_close(&gateway->fd);
}
