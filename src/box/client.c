#include "box/client.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/denials.h"
#include "box/ledger.h"
#include "box/protocol.h"
#include "limits/limits.h"
#include "plan/environment.h"
#include "policy/compose.h"
#include "run/foreground.h"

/* Sends the message and replaces it with the answer. Fails if no daemon of this version answers. */
static int exchange(int fd, struct protocol_message *message, struct packet_fds *fds)
{
	message->version = PROTOCOL_VERSION;
	/* If this fails, the daemon may still have left its answer. */
	packet_send(fd, message, sizeof(*message), NULL, ERROR_IGNORED);
	if (packet_receive(fd, message, sizeof(*message), fds, ERROR_IGNORED) <= 0)
		return -1;
	message->text[sizeof(message->text) - 1] = '\0';
	return message->version == PROTOCOL_VERSION ? 0 : -1;
}

/* The daemon logs what the gate denies, and a job can put a secret in a host's name. */
static void add_secrets(const struct policy *policy, struct protocol_message *request)
{
	size_t used = 0;
	VECTOR_EACH(name, &policy->env.secret) {
		char *const next = request->secrets + used;
		if (!getenv(name->text) || used + PROTOCOL_SECRET_BYTES > sizeof(request->secrets))
			continue;
		snprintf(next, PROTOCOL_SECRET_BYTES, "%s=%s", name->text, getenv(name->text));
		used += strlen(next) + 1;
	}
}

static int request_call(const struct box *box, const struct policy *policy, struct client *client,
			struct protocol_message *answer)
{
	struct packet_fds fds = { .count = 0 };
	const struct bytes reports = text_join(box->pool, &policy->report_files, "", '\0');
	*answer = (struct protocol_message){ .kind = client->is_counted
							     ? PROTOCOL_REQUEST
							     : PROTOCOL_REQUEST_UNCOUNTED };
	memcpy(answer->text, reports.data, reports.size);
	add_secrets(policy, answer);
	client_close(client);
	client->daemon_fd = daemon_connect(box);
	if (client->daemon_fd < 0 || exchange(client->daemon_fd, answer, &fds) < 0)
		return -1;
	client->channel_fd = fds.count ? fds.fds[0] : -1;
	return 0;
}

static void take_ending(struct pool *pool, const struct protocol_message *usage,
			struct result *result)
{
	const char *const text = pool_strdup(pool, usage->text);
	struct error err;
	error_format(&err, 0, "%.1000s", text);
	if (usage->ending == ENDING_LIMIT) {
		result_set_limit(result, usage->limit, text);
	} else if (usage->ending == ENDING_STOPPED) {
		result_set_ending(pool, result, SIGTERM, SIGTERM);
		result->message = text;
		result->was_box_stopped = true;
	} else {
		result_set_error(pool, result,
				 usage->ending == ENDING_REFUSED ? OUTCOME_REFUSED : OUTCOME_FAILED,
				 &err);
	}
}

/* Returns 1, or 0 if a spent limit would keep the call out anyway. */
static int start_box(struct box *box, bool is_counted, struct result *result, struct error *err)
{
	struct ledger ledger;
	if (daemon_check_release(box, err) < 0 || box_stop(box, err) < 0 ||
	    ledger_read(box->dir_fd, &ledger, err) < 0)
		return -1;
	const enum limit_kind spent = ledger_find_spent(&ledger, &box->policy);
	if (is_counted && spent != LIMIT_NONE) {
		result_set_limit(result, spent,
				 limits_describe_own(box->pool, &box->policy, spent));
		return 0;
	}
	/* sbxrun's own work needs no network, no key, and no path that the host has lost. */
	struct box started = *box;
	started.is_borrowed = !is_counted;
	if (started.is_borrowed) {
		policy_cut_off(&started.policy);
		compose_allow_missing(box->pool, &started.policy);
	}
	return daemon_start(&started, false, err) < 0 ? -1 : 1;
}

bool client_admit(struct box *box, const struct policy *policy, bool is_counted,
		  struct client *client, struct result *result)
{
	struct protocol_message answer;
	struct error err;
	client->is_counted = is_counted;
	if (daemon_end_loan(box, &err) < 0) {
		result_set_diagnosis(box->pool, result, &err);
		return false;
	}
	if (request_call(box, policy, client, &answer) < 0) {
		int started = start_box(box, is_counted, result, &err);
		client->has_started_box = started > 0;
		if (started > 0 && request_call(box, policy, client, &answer) < 0)
			started = error_set(
				&err, 0,
				"box %s stopped as soon as it had started; its audit log says why",
				box->name);
		if (started < 0)
			result_set_diagnosis(box->pool, result, &err);
		if (started <= 0)
			return false;
	}
	if (answer.kind != PROTOCOL_ADMITTED) {
		take_ending(box->pool, &answer, result);
		return false;
	}
	client->time_left_ms = answer.time_left_ms;
	client->search_path = pool_strndup(box->pool, answer.search_path,
					   strnlen(answer.search_path, sizeof(answer.search_path)));
	client->enforcement = answer.enforcement;
	client->weaker = text_words(box->pool, answer.text, "\n");
	return true;
}

bool client_join(const struct box *box, struct client *client)
{
	struct protocol_message answer;
	if (request_call(box, &box->policy, client, &answer) < 0 ||
	    answer.kind != PROTOCOL_ADMITTED)
		return false;
	client->time_left_ms = answer.time_left_ms;
	client->enforcement = answer.enforcement;
	return true;
}

static int send_call(const struct run *run, const struct strings *variables, struct error *err)
{
	const struct call *const call = &run->call;
	const char *const start_dir = run->request->policy->start_dir;
	struct call_message message = { .style = call->style,
					.umask = umask(0),
					.time_ms = call->time_ms,
					.modes = call->modes,
					.size = call->size };
	umask(message.umask);
	struct strings all = { 0 };
	VECTOR_PUSH(run->pool, &all, start_dir ? start_dir : "");
	for (; call->words[message.word_count]; message.word_count++)
		VECTOR_PUSH(run->pool, &all, call->words[message.word_count]);
	VECTOR_APPEND(run->pool, &all, variables);
	const char *const user = run->request->policy->jail.user.text;
	VECTOR_PUSH(run->pool, &all, user ? user : "");

	AUTO_CLOSE int text_fd = file_from_bytes("call", text_join(run->pool, &all, "", '\0'));
	if (text_fd < 0)
		return error_set(err, errno, "cannot hand the call to the box");
	struct packet_fds fds = { { text_fd }, 1 };
	for (int i = 0; i < 3; i++) {
		message.stdio[i] = call->stdio[i] < 0 ? call->stdio[i] : (int)fds.count;
		if (call->stdio[i] >= 0)
			fds.fds[fds.count++] = call->stdio[i];
	}
	return packet_send(run->channel_fd, &message, sizeof(message), &fds, err);
}

static int start(struct run *run, struct error *err)
{
	const struct client *const client = run->jail.context;
	struct strings variables = { 0 };
	run->channel_fd = client->channel_fd;
	run->call.shares_jail = true;
	run->result.enforcement = client->enforcement;
	run->result.weaker = client->weaker;
	if (client->is_counted) {
		run->search_path = client->search_path;
		variables = environment_of_caller(run->pool, run->request->policy);
	}
	return run_open_stdio(run, err) < 0 ? -1 : send_call(run, &variables, err);
}

/* The daemon never hears of what a call's monitor denies, so the client notes that. */
static void note_denial(struct run *run, const struct denial_message *message)
{
	const struct request *const request = run->request;
	const struct client *const client = run->jail.context;
	AUTO_POOL struct pool pool = { 0 };
	struct denials one = { 0 };
	if (!client->is_counted)
		return;
	denials_record(&pool, &one, request->policy, message);
	box_denials_note(request->policy->box_dir, request->audit, one.items);
}

static uint64_t poll_daemon(struct run *run, struct pollfd *fds)
{
	const struct client *const client = run->jail.context;
	fds[0] = (struct pollfd){ client->daemon_fd, POLLIN, 0 };
	return CLOCK_NEVER;
}

/* The daemon holds the box's limits. If it speaks unasked, that is to end the call. */
static int check(struct run *run, const struct pollfd *fds, bool is_last, struct error *err)
{
	(void)is_last;
	(void)err;
	run->is_interrupted = fds[0].revents;
	return 0;
}

static void add_usage(struct pool *pool, const struct protocol_message *usage,
		      struct result *result)
{
	if (usage->memory_peak_bytes > result->memory_peak_bytes)
		result->memory_peak_bytes = usage->memory_peak_bytes;
	result->ai_spend = usage->ai_spend;
	if (usage->thrashing[0])
		result->thrashing = pool_printf(pool, "%.255s", usage->thrashing);
	for (size_t i = 0; i < usage->denials.count && i < ARRAY_SIZE(usage->denials.items); i++) {
		const struct protocol_denial *const item = &usage->denials.items[i];
		denials_add(
			pool, &result->denials,
			&(struct denial){ item->kind, item->what, item->hint, item->count, false });
	}
}

static void account(struct run *run)
{
	const struct client *const client = run->jail.context;
	/* Without a reader, a server that the call has left would die of its next line of output.
	 */
	if (run->exited.has_background)
		channel_send(run->channel_fd, &(struct message){ .kind = MESSAGE_DRAIN },
			     &run->left_output, ERROR_IGNORED);
	packet_close_fds(&run->left_output);
	error_format(
		&run->loss, 0,
		"a process in the box killed the call's monitor, so the command's status is lost");

	struct protocol_message usage = { .kind = PROTOCOL_DONE,
					  .written_bytes = run->exited.written_bytes };
	if (exchange(client->daemon_fd, &usage, NULL) < 0)
		usage = (struct protocol_message){
			.ending = ENDING_FAILED,
			.text = "the box's supervisor was killed, and the box's processes with it, "
				"or could not send its verdict; the next call starts the box again "
				"if it has stopped"
		};
	add_usage(run->pool, &usage, &run->result);
	run->is_out_of_budget = usage.is_out_of_budget;
	run->shares_gate = usage.shares_gate;
	run->is_named = usage.ending != ENDING_NONE;
	if (run->is_named)
		take_ending(run->pool, &usage, &run->result);
}

struct run_jail client_jail(struct client *client)
{
	return (struct run_jail){ .context = client,
				  .time_left_ms = client->time_left_ms,
				  .start = start,
				  .note_denial = note_denial,
				  .poll = poll_daemon,
				  .check = check,
				  .stop = run_call_off,
				  .account = account };
}

void client_close(struct client *client)
{
	fd_close(&client->channel_fd);
	fd_close(&client->daemon_fd);
}

int client_run(struct box *box, bool is_new, const struct request *request)
{
	AUTO_CLIENT struct client client = CLIENT_NONE;
	struct result refusal = { 0 };
	if (!client_admit(box, request->policy, true, &client, &refusal)) {
		if (is_new)
			box_remove(box, ERROR_IGNORED);
		return request_conclude(box->pool, request, &refusal);
	}
	box_unlock(box);
	return foreground_leave(foreground_run(box->pool, request, client_jail(&client)));
}
