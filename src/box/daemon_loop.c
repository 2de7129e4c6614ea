#include "box/daemon_loop.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "box/records.h"
#include "plan/environment.h"

enum {
	/* The ledger is this far ahead for each running call, so a kill of the warden loses no
	 * time. */
	BEAT_MS = 1000,
	INIT_PATIENCE_MS = 1000,
	/* How long after its verdict a call's monitor may take to end. */
	EMPTY_PATIENCE_MS = 500,
	/* Noting held changes takes at most one part in this many of the warden's time. */
	CHECKPOINT_DUTY = 10,
};

enum {
	POLL_DOOR,
	POLL_SIGNALS,
	POLL_CHANNEL,
	POLL_LEAVER,
	POLL_LAYER,
	POLL_HOLD,
	POLL_GUESTS = POLL_HOLD + HOLD_POLL_COUNT,
};

static const struct pollfd no_events[HOLD_POLL_COUNT];

static struct ticket_message make_verdict(enum ticket_verdict verdict, const char *text)
{
	struct ticket_message message = { .version = TICKET_VERSION,
					  .kind = TICKET_VERDICT,
					  .verdict = verdict };
	snprintf(message.text, sizeof(message.text), "%s", text);
	return message;
}

static struct ticket_message make_limit(const struct warden *warden, enum limit_kind limit)
{
	AUTO_POOL struct pool pool = { 0 };
	struct ticket_message message =
		make_verdict(VERDICT_LIMIT, limits_describe(&pool, &warden->hold.limits, limit));
	message.limit = limit;
	return message;
}

/* The first reason stays. */
static void end_with(struct warden *warden, struct ticket_message ending)
{
	if (warden->ending.verdict == VERDICT_FINE)
		warden->ending = ending;
	warden->is_over = true;
}

static void fail(struct warden *warden, const struct error *err)
{
	end_with(warden, make_verdict(VERDICT_FAILED, err->text));
}

static uint64_t running_calls(const struct warden *warden)
{
	uint64_t count = 0;
	VECTOR_EACH(guest, &warden->guests)
		count += guest->is_counted;
	return count;
}

/* Call it before the number of running calls changes. */
static void count_time(struct warden *warden)
{
	const uint64_t now_us = clock_now_us();
	warden->ledger.time_us += running_calls(warden) * (now_us - warden->counted_us);
	warden->counted_us = now_us;
	warden->ledger.ai_spend = warden->hold.owner.spent;
	warden->ledger.disk = disk_account(&warden->hold.limits.disk);
	warden->ledger.cpu_us = warden->earlier_cpu_us + warden->hold.limits.usage.cpu_us;
}

static bool save(struct warden *warden)
{
	struct error err;
	count_time(warden);
	struct ledger ahead = warden->ledger;
	ahead.time_us += running_calls(warden) * BEAT_MS * 1000;
	if (ledger_write(warden->ledger_fd, &ahead, &err) == 0)
		return true;
	fail(warden, &err);
	return false;
}

static bool save_spend(void *context)
{
	return save(context);
}

static void note_denial(struct ticket_denials *denials, const struct denial *denial)
{
	const size_t room = ARRAY_SIZE(denials->items);
	size_t at = 0;
	while (at < denials->count && !(text_equal(denials->items[at].what, denial->what) &&
					text_equal(denials->items[at].hint, denial->hint)))
		at++;
	const bool is_other = at >= room - 1 && !text_equal(denial->kind, "gate");
	at = at < room ? at : room - 1;
	struct ticket_denial *const item = &denials->items[at];
	denials->count += at == denials->count;
	snprintf(item->kind, sizeof(item->kind), "%s", denial->kind);
	snprintf(item->what, sizeof(item->what), "%s", is_other ? "other" : denial->what);
	snprintf(item->hint, sizeof(item->hint), "%s",
		 is_other ? "more kinds than are listed; see the box's audit log" : denial->hint);
	item->count++;
}

/* The gate cannot tell the calls apart, so each that runs hears of it. */
static void tell_guests(void *context, const struct denial *denial)
{
	struct warden *const warden = context;
	bool is_told = false;
	VECTOR_EACH(guest, &warden->guests) {
		if (guest->is_admitted && guest->fd >= 0)
			note_denial(&guest->denials, denial);
		is_told |= guest->is_counted;
	}
	if (!is_told && text_equal(denial->kind, DENIAL_AUTORUN))
		note_denial(&warden->untold, denial);
}

struct gate_client_owner warden_gate_owner(struct warden *warden)
{
	return (struct gate_client_owner){ .audit = &warden->box->audit,
					   .spent = warden->ledger.ai_spend,
					   .context = warden,
					   .deny = tell_guests,
					   .save = save_spend };
}

static uint64_t time_left_us(const struct warden *warden)
{
	const uint64_t limit_us = clock_after_ms(0, warden->box->policy.limits.total_time_ms.value);
	return limit_us > warden->ledger.time_us ? limit_us - warden->ledger.time_us : 0;
}

static void check(struct warden *warden, const struct pollfd *fds, enum hold_depth depth)
{
	struct error err;
	enum limit_kind hit = LIMIT_NONE;
	if (hold_check(&warden->hold, fds, depth, &hit, &err) < 0)
		fail(warden, &err);
	count_time(warden);
	if (hit == LIMIT_NONE && running_calls(warden) && !time_left_us(warden))
		hit = LIMIT_TOTAL_TIME;
	if (hit != LIMIT_NONE)
		end_with(warden, make_limit(warden, hit));
}

/* Lists the processes, if a tidy call's verdict was given without: that counts its CPU time. */
static void catch_up(struct warden *warden)
{
	if (!warden->owes_sample)
		return;
	warden->owes_sample = false;
	check(warden, no_events, HOLD_ALL);
	save(warden);
}

/* Notes held changes while they are being made, in a bounded share of the time. */
static void checkpoint(struct warden *warden)
{
	const uint64_t start_us = clock_now_us();
	if (!warden->review.has_news || start_us < warden->next_checkpoint_us)
		return;
	review_watch_note(&warden->review);
	warden->next_checkpoint_us = start_us + (clock_now_us() - start_us) * CHECKPOINT_DUTY;
	/* It has failed, as on a full disk. */
	if (warden->review.has_news)
		warden->next_checkpoint_us = clock_after_ms(warden->next_checkpoint_us, BEAT_MS);
}

static bool is_alone(const struct warden *warden, const struct guest *guest)
{
	VECTOR_EACH(other, &warden->guests)
		if (other != guest && other->is_admitted && other->fd >= 0)
			return false;
	return true;
}

/* If it cannot be sent, the caller at least finds the ticket closed. */
static void give_verdict(struct warden *warden, struct guest *guest, struct ticket_message verdict)
{
	struct error gone;
	const struct limits *const limits = &warden->hold.limits;
	count_time(warden);
	guest->is_counted = false;
	save(warden);
	verdict.memory_peak_bytes = limits->cgroup.controllers & CONTROLLER_MEMORY
					    ? cgroup_memory_peak(&limits->cgroup)
					    : limits->usage.memory_peak_bytes;
	verdict.ai_spend = warden->ledger.ai_spend;
	verdict.denials = guest->denials;
	AUTO_POOL struct pool pool = { 0 };
	const char *const thrashing = limits_describe_thrashing(&pool, limits);
	snprintf(verdict.thrashing, sizeof(verdict.thrashing), "%s", thrashing ? thrashing : "");
	if (packet_send(guest->fd, &verdict, sizeof(verdict), NULL, &gone) < 0)
		fd_close(&guest->fd);
	warden->idle_since_us = clock_now_us();
}

static void dismiss(struct warden *warden, struct guest *guest, struct ticket_message verdict)
{
	give_verdict(warden, guest, verdict);
	fd_close(&guest->fd);
}

/* Returns the channel to it. */
static int order_monitor(struct warden *warden, enum message_kind kind, struct error *err)
{
	int ends[2];
	if (packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int caller_fd = ends[0];
	AUTO_CLOSE int monitor_fd = ends[1];
	if (channel_send(warden->hold.jail.channel_fd, &(struct message){ .kind = kind },
			 &(struct packet_fds){ { monitor_fd }, 1 }, err) < 0)
		return -1;
	warden->channels++;
	return fd_take(&caller_fd);
}

/* Once a caller has hung up: any sooner, the work would hold up that caller's own answer. */
static void clear_up(struct warden *warden)
{
	struct error ignored;
	fd_close(&warden->leaver_fd);
	catch_up(warden);
	if (warden->spare_fd < 0 && warden->ending.verdict == VERDICT_FINE)
		warden->spare_fd = order_monitor(warden, MESSAGE_OPEN_AHEAD, &ignored);
}

/* For a caller that has no more to say. */
static void see_out(struct warden *warden, struct guest *guest)
{
	give_verdict(warden, guest, warden->ending);
	fd_close(&warden->leaver_fd);
	warden->leaver_fd = fd_take(&guest->fd);
	/* With no ticket left to watch, there is no answer to wait for either. */
	if (warden->leaver_fd < 0)
		clear_up(warden);
}

static int take_monitor(struct warden *warden, struct error *err)
{
	/* A spare says nothing unless it has failed, or been killed. */
	if (poll(&(struct pollfd){ warden->spare_fd, POLLIN, 0 }, 1, 0) != 0)
		fd_close(&warden->spare_fd);
	return warden->spare_fd >= 0 ? fd_take(&warden->spare_fd)
				     : order_monitor(warden, MESSAGE_OPEN, err);
}

static int open_call(struct warden *warden, const struct guest *guest, struct error *err)
{
	AUTO_CLOSE int caller_fd = take_monitor(warden, err);
	if (caller_fd < 0)
		return -1;
	const uint64_t left_us = time_left_us(warden);
	struct ticket_message admitted = {
		.version = TICKET_VERSION,
		.kind = TICKET_ADMITTED,
		.enforcement = hold_enforcement(&warden->hold),
		.time_left_ms = guest->is_counted ? left_us / 1000 + 1 : UNLIMITED,
	};
	snprintf(admitted.search_path, sizeof(admitted.search_path), "%s",
		 environment_get(warden->hold.plan.environment, "PATH"));
	size_t used = 0;
	VECTOR_EACH(sentence, &warden->hold.weaker)
		if (used < sizeof(admitted.text))
			used += (size_t)snprintf(admitted.text + used, sizeof(admitted.text) - used,
						 "%s\n", *sentence);
	return packet_send(guest->fd, &admitted, sizeof(admitted),
			   &(struct packet_fds){ { caller_fd }, 1 }, err);
}

static void admit(struct warden *warden, struct guest *guest, bool is_counted)
{
	struct error err;
	count_time(warden);
	const enum limit_kind spent = ledger_find_spent(&warden->ledger, &warden->box->policy);
	if (is_counted && spent != LIMIT_NONE) {
		dismiss(warden, guest, make_limit(warden, spent));
		return;
	}
	if (is_alone(warden, guest))
		review_watch_refresh(&warden->review);
	guest->is_admitted = true;
	guest->is_counted = is_counted;
	warden->hold.is_empty = false;
	if (is_counted) {
		guest->denials = warden->untold;
		warden->untold = (struct ticket_denials){ .count = 0 };
	}
	warden->ledger.calls += is_counted;
	if (save(warden) && open_call(warden, guest, &err) < 0)
		dismiss(warden, guest, make_verdict(VERDICT_FAILED, err.text));
}

static void begin_stop(struct warden *warden, const char *why)
{
	struct error ignored;
	catch_up(warden);
	if (warden->ending.verdict != VERDICT_FINE)
		return;
	warden->ending = make_verdict(VERDICT_STOPPED, why);
	warden->stop_deadline_us = clock_after_ms(
		clock_now_us(), warden->box->policy.limits.grace_ms.value + INIT_PATIENCE_MS);
	fd_close(&warden->listen_fd);
	fd_close(&warden->spare_fd);
	channel_send(warden->hold.jail.channel_fd,
		     &(struct message){ .kind = MESSAGE_SIGNAL, .signal = SIGTERM }, NULL,
		     &ignored);
}

/* A jail that started now would have a guard that this one lacks. */
static void check_vacancies(struct warden *warden)
{
	bool has_appeared = warden->hold.is_empty && (sweep_finds(&warden->hold.sweep) ||
						      sweep_finds_repository(&warden->hold.sweep));
	VECTOR_EACH(path, &warden->hold.plan.view.vacancies)
		has_appeared |= access(*path, F_OK) == 0;
	if (has_appeared)
		begin_stop(warden,
			   "the box was stopped, because a path that it has to guard has appeared");
}

static void sweep(struct warden *warden)
{
	struct error err;
	if (!warden->hold.is_empty && hold_sweep(&warden->hold, &err) < 0)
		fail(warden, &err);
}

/* Returns whether init is still there. */
static bool hear_init(struct warden *warden)
{
	struct message message;
	struct error err;
	if (channel_receive(warden->hold.jail.channel_fd, &message, NULL, &err) <= 0 ||
	    message.kind != MESSAGE_EMPTY)
		return false;
	/* A call that was admitted since init spoke is not among those that have ended. */
	if (message.calls_ended >= warden->channels - (warden->spare_fd >= 0)) {
		sweep(warden);
		warden->hold.is_empty = true;
	}
	return true;
}

static int guard_records(struct warden *warden, struct ticket_message *request, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct hold *const hold = &warden->hold;
	const struct strings reports = records_find_exposed(&pool, hold, request);
	struct pollfd init = { hold->jail.channel_fd, POLLIN, 0 };
	if (records_guard_logs(warden->box, hold, err) < 0)
		return -1;
	while (reports.count && !hold->is_empty && poll(&init, 1, EMPTY_PATIENCE_MS) > 0 &&
	       hear_init(warden))
		;
	return records_guard_reports(warden->box, hold, &reports, err);
}

static void hear(struct warden *warden, struct guest *guest)
{
	struct ticket_message message;
	struct error err;
	const bool has_spoken =
		packet_receive(guest->fd, &message, sizeof(message), NULL, &err) > 0 &&
		message.version == TICKET_VERSION;
	if (!guest->is_admitted)
		check_vacancies(warden);
	if (!guest->is_admitted && is_alone(warden, guest) &&
	    review_watch_is_adrift(&warden->review))
		begin_stop(warden, "the box was stopped, because the host has replaced a path that "
				   "it has to guard");
	if (guest->is_admitted) {
		/* What the call did in its last moment is part of its verdict. */
		warden->hold.next_watch_us = warden->hold.plan.view.guards.count ? 0 : CLOCK_NEVER;
		gate_client_flush(&warden->hold.gate);
		sweep(warden);
		warden->owes_sample = has_spoken && message.kind == TICKET_DONE_TIDY;
		check(warden, no_events, warden->owes_sample ? HOLD_KNOWN : HOLD_ALL);
		if (is_alone(warden, guest))
			review_watch_settle(&warden->review);
		else
			review_watch_read(&warden->review);
		if (!warden->is_over)
			see_out(warden, guest);
	} else if (has_spoken && warden->ending.verdict == VERDICT_FINE) {
		if (guard_records(warden, &message, &err) < 0)
			dismiss(warden, guest, make_verdict(VERDICT_REFUSED, err.text));
		else
			admit(warden, guest, message.kind != TICKET_ASK_UNCOUNTED);
	} else {
		fd_close(&guest->fd);
	}
}

static void lose_init(struct warden *warden)
{
	struct error err;
	enum limit_kind hit = LIMIT_NONE;
	const int status = hold_kill(&warden->hold);
	if (limits_check_ended(&warden->hold.limits, &hit, &err) == 0 && hit != LIMIT_NONE)
		end_with(warden, make_limit(warden, hit));
	hold_explain_loss(status, "", &err);
	fail(warden, &err);
}

static uint64_t idle_deadline_us(const struct warden *warden)
{
	return warden->guests.count ? CLOCK_NEVER
				    : clock_after_ms(warden->idle_since_us,
						     warden->box->policy.box.idle_ms.value);
}

static uint64_t next_wake_us(const struct warden *warden)
{
	const uint64_t calls = running_calls(warden);
	uint64_t wake_us = clock_earlier(hold_wake_us(&warden->hold), warden->next_beat_us);
	if (warden->review.has_news)
		wake_us = clock_earlier(wake_us, warden->next_checkpoint_us);
	if (calls)
		wake_us =
			clock_earlier(wake_us, clock_after_ms(warden->counted_us,
							      time_left_us(warden) / calls / 1000));
	return clock_earlier(wake_us, warden->stop_deadline_us != CLOCK_NEVER
					      ? warden->stop_deadline_us
					      : idle_deadline_us(warden));
}

static void forget_gone(struct warden *warden)
{
	size_t kept = 0;
	VECTOR_EACH(guest, &warden->guests)
		if (guest->fd >= 0)
			warden->guests.items[kept++] = *guest;
	warden->guests.count = kept;
}

static void keep_time(struct warden *warden, const struct pollfd *fds)
{
	const uint64_t now_us = clock_now_us();
	const bool is_beat = now_us >= warden->next_beat_us;
	const uint64_t cpu_before_us = warden->ledger.cpu_us;
	check(warden, fds,
	      is_beat && warden->hold.limits.cgroup.dir_fd >= 0 ? HOLD_ALL : HOLD_NOTHING);
	if (is_beat || warden->ledger.cpu_us != cpu_before_us)
		save(warden);
	if (is_beat) {
		warden->next_beat_us = clock_after_ms(now_us, BEAT_MS);
		if (warden->guests.count)
			review_watch_read(&warden->review);
		if (!warden->guests.count)
			check_vacancies(warden);
	}
	checkpoint(warden);
	if (now_us >= idle_deadline_us(warden))
		begin_stop(warden, "the box was idle");
	warden->is_over |= now_us >= warden->stop_deadline_us;
}

static void turn(struct warden *warden)
{
	AUTO_POOL struct pool pool = { 0 };
	const size_t count = warden->guests.count;
	struct pollfd *const fds = pool_alloc(&pool, (POLL_GUESTS + count) * sizeof(*fds));
	fds[POLL_DOOR] = (struct pollfd){ warden->listen_fd, POLLIN, 0 };
	fds[POLL_SIGNALS] = (struct pollfd){ warden->signals_fd, POLLIN, 0 };
	fds[POLL_CHANNEL] = (struct pollfd){ warden->hold.jail.channel_fd, POLLIN, 0 };
	fds[POLL_LEAVER] = (struct pollfd){ warden->leaver_fd, 0, 0 };
	fds[POLL_LAYER] = (struct pollfd){ warden->review.has_news ? -1 : warden->review.inotify_fd,
					   POLLIN, 0 };
	hold_poll(&warden->hold, fds + POLL_HOLD);
	for (size_t i = 0; i < count; i++)
		fds[POLL_GUESTS + i] = (struct pollfd){ warden->guests.items[i].fd, POLLIN, 0 };
	poll(fds, POLL_GUESTS + count, clock_poll_timeout_ms(next_wake_us(warden)));

	struct signalfd_siginfo pending;
	if (fds[POLL_SIGNALS].revents && read(warden->signals_fd, &pending, sizeof(pending)) > 0) {
		check(warden, fds + POLL_HOLD, HOLD_ALL);
		begin_stop(warden, "the box was stopped");
	}
	if (fds[POLL_LAYER].revents)
		review_watch_read(&warden->review);
	if (fds[POLL_CHANNEL].revents && !hear_init(warden))
		lose_init(warden);
	else
		keep_time(warden, fds + POLL_HOLD);
	if (fds[POLL_LEAVER].revents)
		clear_up(warden);
	for (size_t i = 0; i < count && !warden->is_over; i++)
		if (fds[POLL_GUESTS + i].revents)
			hear(warden, &warden->guests.items[i]);
	forget_gone(warden);

	const int fd = fds[POLL_DOOR].revents ? accept4(warden->listen_fd, NULL, NULL,
							SOCK_NONBLOCK | SOCK_CLOEXEC)
					      : -1;
	if (fd >= 0)
		VECTOR_PUSH(warden->box->pool, &warden->guests, (struct guest){ .fd = fd });
	else if (fds[POLL_DOOR].revents && errno == EMFILE)
		usleep(1000);
}

static void close_down(struct warden *warden)
{
	const struct ticket_message *const ending = &warden->ending;
	const bool is_limit = ending->verdict == VERDICT_LIMIT;
	struct error ignored;
	fd_close(&warden->listen_fd);
	hold_kill(&warden->hold);
	disk_finish(&warden->hold.limits.disk);
	sweep(warden);
	review_watch_end(&warden->review);
	fd_close(&warden->overlay_fd);
	audit_write(&warden->box->audit, "stop", is_limit ? limit_name(ending->limit) : NULL,
		    ending->verdict == VERDICT_STOPPED, ending->text, &ignored);
	VECTOR_EACH(guest, &warden->guests)
		if (guest->is_admitted)
			dismiss(warden, guest, *ending);
	save(warden);
	hold_release(&warden->hold);
}

void warden_serve(struct warden *warden)
{
	/* With the CPU time spent, only sbxrun's own work is admitted, and that needs some. */
	const uint64_t cpu_limit_us =
		clock_after_ms(0, warden->box->policy.limits.cpu_time_ms.value);
	warden->earlier_cpu_us = warden->ledger.cpu_us;
	if (warden->earlier_cpu_us < cpu_limit_us)
		warden->hold.limits.earlier_cpu_us = warden->earlier_cpu_us;
	disk_resume(&warden->hold.limits.disk, warden->ledger.disk);
	warden->ending = make_verdict(VERDICT_FINE, "");
	warden->hold.is_empty = true;
	warden->counted_us = clock_now_us();
	/* The caller that started the box is on its way, however short box.idle is. */
	warden->next_beat_us = warden->idle_since_us = clock_after_ms(warden->counted_us, BEAT_MS);
	warden->stop_deadline_us = CLOCK_NEVER;
	review_watch_begin(&warden->review, warden->box->pool, &warden->box->policy,
			   &warden->hold.plan.view, warden->hold.watch.fds[READY_ROOT],
			   warden->overlay_fd);
	while (!warden->is_over)
		turn(warden);
	close_down(warden);
}
