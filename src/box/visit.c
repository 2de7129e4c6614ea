#include "box/visit.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "box/serve.h"
#include "plan/environment.h"
#include "run/session.h"

enum {
	MONITOR_PATIENCE_MS = 2000
};

bool visit_call_off(int channel_fd, struct exited_message *exited)
{
	const uint64_t deadline_us = clock_after_ms(clock_now_us(), MONITOR_PATIENCE_MS);
	struct message message;
	struct error gone;
	shutdown(channel_fd, SHUT_WR);
	while (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ channel_fd, POLLIN, 0 }, 1,
				       clock_poll_timeout_ms(deadline_us))) > 0 &&
	       channel_receive(channel_fd, &message, NULL, &gone) > 0) {
		if (message.kind == MESSAGE_EXITED) {
			*exited = message.exited;
			return true;
		}
	}
	return false;
}

void visit_hand_back(int channel_fd, const int *fds, size_t count)
{
	struct packet_fds ends = { .count = 0 };
	struct error gone;
	for (size_t i = 0; i < count && ends.count < PACKET_FDS_MAX; i++)
		if (fds[i] >= 0)
			ends.fds[ends.count++] = fds[i];
	channel_send(channel_fd, &(struct message){ .kind = MESSAGE_DRAIN }, &ends, &gone);
}

static int send_call(struct session *session, struct error *err)
{
	const struct request *const request = session->request;
	const struct strings variables = environment_of_caller(session->pool, request->policy);
	session->call.is_in_box = true;
	int result = streams_open(&session->streams, session->result.enforcement.host_uid,
				  &session->call, err);
	if (result < 0)
		error_in_step(err, "stdio");
	if (result < 0 || audit_call(request->audit, request->words, err) < 0)
		result = error_refuse(err);
	else
		result = serve_send_call(session->channel_fd, &session->call, &variables, err);
	streams_hand_over(&session->call);
	return result;
}

/* The output is collected before the monitor starts to throw the rest away. */
static void close_streams(struct session *session)
{
	int ends[] = { [STREAM_OUT] = -1, [STREAM_ERR] = -1, [STREAM_TERMINAL] = -1 };
	for (size_t i = 0; session->exited.has_background && i < ARRAY_SIZE(ends); i++)
		ends[i] = fcntl(session->streams.output.source_fds[i], F_DUPFD_CLOEXEC, 3);
	streams_close(&session->streams);
	if (session->exited.has_background)
		visit_hand_back(session->channel_fd, ends, ARRAY_SIZE(ends));
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		fd_close(&ends[i]);
}

/* `err` is NULL if there was none. */
static void end(struct session *session, struct pass *pass, const struct error *err)
{
	struct result *const result = &session->result;
	if (session->started_us)
		result->wall_us = clock_now_us() - session->started_us;
	const bool had_exited = session->has_exited;
	if (!had_exited)
		session->has_exited = visit_call_off(pass->channel_fd, &session->exited);
	close_streams(session);
	result->cpu_us = session->exited.cpu_us;
	result->memory_peak_bytes = session->exited.max_rss_bytes;
	result->output_bytes = output_total(&session->streams.output);
	result->leftovers = session->exited.leftovers;
	if (entry_leave(session->pool, pass, result))
		return;

	struct error late;
	const enum limit_kind hit = session->hit ? session->hit : session_find_limit(session);
	if (!err && hit == LIMIT_NONE && session->has_lost_init) {
		error_format(&late, 0, VISIT_LOST_MONITOR);
		err = &late;
	}
	if (!err && hit == LIMIT_NONE && output_check(&session->streams.output, &late) < 0)
		err = &late;
	if (err)
		result_set_diagnosis(session->pool, result, err);
	else if (hit != LIMIT_NONE)
		result_set_limit(result, hit,
				 limits_describe_own(session->pool, session->request->policy, hit));
	else
		session_name_ending(session);
}

int visit_run(struct box *box, bool is_new, const struct request *request)
{
	struct pool *const pool = box->pool;
	struct session *const session = pool_alloc(pool, sizeof(*session));
	struct result admission = { 0 };
	struct error err;
	AUTO_PASS struct pass pass = PASS_NONE;
	pass.report_files = request->policy->report_files;
	if (!entry_admit(box, true, &pass, &admission)) {
		if (is_new)
			box_remove(box, &err);
		return supervisor_conclude(pool, request, &admission);
	}
	box_unlock(box);
	if (session_open(session, pool, request, pass.time_left_ms, &err) < 0)
		return supervisor_refuse(pool, request, &err);
	session->result = admission;
	session->channel_fd = pass.channel_fd;
	session->box_fd = pass.ticket_fd;
	session->search_path = pass.search_path;

	const bool is_sound = send_call(session, &err) == 0 && session_loop(session, &err) == 0;
	end(session, &pass, is_sound ? NULL : &err);
	const int status =
		supervisor_deliver(pool, request, &session->result, &session->streams.output);
	session_pass_on_interrupt(session);
	return status;
}
