#include "box/client.h"

#include <signal.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/ledger.h"
#include "git/job.h"
#include "layers/layer.h"
#include "plan/plan.h"
#include "policy/place.h"
#include "policy/ratchet.h"
#include "policy/store.h"
#include "run/capture.h"

enum {
	REHEARSAL_MS = 10000
};

static int check_narrowing(struct box *box, struct policy *narrower, const char *names,
			   struct error *err)
{
	struct plan plan;
	if (box->policy.box.locked.value)
		return error_set(
			err, 0,
			"box.locked forbids the change to %s; leave it out, or make another box",
			names);
	if (plan_sketch(box->pool, narrower, &plan, err) < 0 ||
	    policy_anchor(box->pool, narrower, err) < 0)
		return -1;
	if (!text_equal(narrower->task_dir, box->policy.task_dir) &&
	    (faccessat(box->dir_fd, LAYER_DIR, F_OK, 0) == 0 ||
	     faccessat(box->dir_fd, GITJOB_DIR, F_OK, 0) == 0))
		return error_set(
			err, 0,
			"dir: its held changes or git data belong to %s; cd in the command instead",
			box->policy.task_dir);
	narrower->limits.time_ms = box->policy.limits.time_ms;
	narrower->limits.output_bytes = box->policy.limits.output_bytes;

	narrower->box_dir = box->dir;
	narrower->start_dir = NULL;
	narrower->report_files.count = 0;
	return 0;
}

/* Whatever would keep the box from starting again is found out while it still runs. */
static int rehearse(const struct box *box, struct error *err)
{
	struct policy policy = box->policy;
	policy.box_dir = NULL;
	/* Its zones were checked with the sketch. */
	policy.flow.mode.value = FLOW_OFF;
	/* The running box has those ports. */
	policy.net.publish.count = 0;
	policy.limits.time_ms.value = policy.limits.total_time_ms.value = REHEARSAL_MS;
	if (policy.fs.task.value == TASK_REVIEW)
		policy.fs.task.value = TASK_TEMP;
	const struct request request = { .policy = &policy,
					 .style = CALL_SCRIPT,
					 .words = (const char *const[]){ "", NULL },
					 .cgroup_dir = box->cgroup_dir };
	AUTO_CAPTURE struct capture run;
	if (capture_run(box->pool, &request, -1, &run, err) < 0)
		return -1;
	return run.status == EXIT_REFUSED ? error_set(err, 0, "%s", capture_text(&run, "message"))
					  : 0;
}

int entry_narrow(struct box *box, const struct policy *wanted, struct error *err)
{
	if (policy_within(box->pool, wanted, &box->policy, err) < 0) {
		error_add_context(err, "box %s", box->name);
		return error_fix(err, "a box's rights only shrink, so make another for that");
	}
	const char *const names = policy_lasting_changes(box->pool, wanted, &box->policy);
	const struct policy before = box->policy;
	struct policy narrower = *wanted;
	if (!names)
		return 0;
	if (check_narrowing(box, &narrower, names, err) < 0)
		return error_prefix(err, "box %s", box->name);

	struct error ignored;
	box->policy = narrower;
	if (box_open_audit(box, err) == 0 && rehearse(box, err) == 0 &&
	    audit_write(&box->audit, "narrow", names, true, NULL, err) == 0 &&
	    box_stop(box, err) == 0 && warden_start(box, true, err) == 0)
		return 0;
	box->policy = before;
	box_open_audit(box, &ignored);
	return -1;
}

static int receive(int fd, struct ticket_message *message, struct packet_fds *fds)
{
	struct error gone;
	if (packet_receive(fd, message, sizeof(*message), fds, &gone) <= 0)
		return -1;
	message->text[sizeof(message->text) - 1] = '\0';
	return message->version == TICKET_VERSION ? 0 : -1;
}

/* Fails if no warden answers. */
static int ask(const struct box *box, bool is_counted, struct pass *pass,
	       struct ticket_message *answer)
{
	struct error gone;
	struct packet_fds fds = { .count = 0 };
	const struct bytes reports = text_join(box->pool, &pass->report_files, "", '\0');
	*answer = (struct ticket_message){ .version = TICKET_VERSION,
					   .kind = is_counted ? TICKET_ASK : TICKET_ASK_UNCOUNTED };
	memcpy(answer->text, reports.data, reports.size);
	pass_close(pass);
	pass->ticket_fd = warden_connect(box);
	if (pass->ticket_fd < 0 ||
	    packet_send(pass->ticket_fd, answer, sizeof(*answer), NULL, &gone) < 0 ||
	    receive(pass->ticket_fd, answer, &fds) < 0)
		return -1;
	pass->channel_fd = fds.count ? fds.fds[0] : -1;
	return 0;
}

static void take_verdict(struct pool *pool, const struct ticket_message *verdict,
			 struct result *result)
{
	const char *const text = pool_strdup(pool, verdict->text);
	struct error err;
	error_format(&err, 0, "%.1000s", text);
	if (verdict->verdict == VERDICT_LIMIT) {
		result_set_limit(result, verdict->limit, text);
	} else if (verdict->verdict == VERDICT_STOPPED) {
		result_set_ending(pool, result, SIGTERM, SIGTERM);
		result->message = text;
	} else {
		result_set_error(pool, result,
				 verdict->verdict == VERDICT_REFUSED ? OUTCOME_REFUSED
								     : OUTCOME_FAILED,
				 &err);
	}
}

/* Returns 1, or 0 if there is no point in starting it. */
static int start(struct box *box, bool is_counted, struct result *result, struct error *err)
{
	struct ledger ledger;
	if (box_stop(box, err) < 0 || ledger_read(box->dir_fd, &ledger, err) < 0)
		return -1;
	const enum limit_kind spent = ledger_find_spent(&ledger, &box->policy);
	if (!is_counted || spent == LIMIT_NONE) {
		/* sbxrun's own work needs no network, and so no key either. */
		struct box started = *box;
		if (!is_counted)
			policy_cut_off(&started.policy);
		return warden_start(&started, false, err) < 0 ? -1 : 1;
	}
	result_set_limit(result, spent, limits_describe_own(box->pool, &box->policy, spent));
	return 0;
}

bool entry_admit(struct box *box, bool is_counted, struct pass *pass, struct result *result)
{
	struct ticket_message answer;
	struct error err;
	if (ask(box, is_counted, pass, &answer) < 0) {
		int started = start(box, is_counted, result, &err);
		if (started > 0 && ask(box, is_counted, pass, &answer) < 0)
			started = error_set(
				&err, 0,
				"box %s stopped as soon as it had started; its audit log says why",
				box->name);
		if (started < 0)
			result_set_diagnosis(box->pool, result, &err);
		if (started <= 0)
			return false;
	}
	if (answer.kind != TICKET_ADMITTED) {
		take_verdict(box->pool, &answer, result);
		return false;
	}
	pass->time_left_ms = answer.time_left_ms;
	pass->search_path = pool_strndup(box->pool, answer.search_path,
					 strnlen(answer.search_path, sizeof(answer.search_path)));
	result->enforcement = answer.enforcement;
	char *rest = pool_strdup(box->pool, answer.text);
	for (const char *line; (line = strsep(&rest, "\n")) && line[0];)
		VECTOR_PUSH(box->pool, &result->weaker, line);
	return true;
}

bool entry_leave(struct pool *pool, struct pass *pass, struct result *result)
{
	struct ticket_message message = { .version = TICKET_VERSION,
					  .kind = pass->is_tidy ? TICKET_DONE_TIDY : TICKET_DONE };
	struct error gone;
	packet_send(pass->ticket_fd, &message, sizeof(message), NULL, &gone);
	if (receive(pass->ticket_fd, &message, NULL) < 0)
		message = (struct ticket_message){
			.verdict = VERDICT_FAILED,
			.text = "the box's supervisor was killed, and the box's processes with it, "
				"or could not send its verdict; the next call starts the box again "
				"if it has stopped"
		};
	if (message.memory_peak_bytes > result->memory_peak_bytes)
		result->memory_peak_bytes = message.memory_peak_bytes;
	result->ai_spend = message.ai_spend;
	if (message.thrashing[0])
		result->thrashing = pool_printf(pool, "%.255s", message.thrashing);
	for (size_t i = 0; i < message.denials.count && i < ARRAY_SIZE(message.denials.items);
	     i++) {
		const struct ticket_denial *const item = &message.denials.items[i];
		denials_add(
			pool, &result->denials,
			&(struct denial){ item->kind, item->what, item->hint, item->count, false });
	}
	if (message.verdict != VERDICT_FINE)
		take_verdict(pool, &message, result);
	return message.verdict != VERDICT_FINE;
}

void pass_close(struct pass *pass)
{
	fd_close(&pass->channel_fd);
	fd_close(&pass->ticket_fd);
}
