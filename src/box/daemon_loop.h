/* The warden at work. */
#pragma once

#include "box/box.h"
#include "box/ledger.h"
#include "box/protocol.h"
#include "review/watch.h"
#include "run/hold.h"

struct guest {
	int fd;
	bool is_admitted, is_counted;
	struct ticket_denials denials;
};

struct warden {
	struct box *box;
	struct hold hold;
	int listen_fd, signals_fd, ledger_fd;
	int spare_fd;	/* the channel for the next call, or -1 */
	int leaver_fd;	/* the ticket of the last call to end, until its caller hangs up; or -1 */
	int overlay_fd; /* from MESSAGE_SERVING, or -1 */
	struct review_watch review;
	struct ledger ledger;
	uint64_t earlier_cpu_us;
	uint64_t channels;	      /* how many init has been given, one for each call */
	struct ticket_denials untold; /* what was set aside between calls */
	struct VECTOR(struct guest) guests;
	uint64_t counted_us; /* the moment up to which the ledger has the time of the running calls
			      */
	uint64_t idle_since_us, next_beat_us, next_checkpoint_us, stop_deadline_us;
	bool owes_sample, is_over;
	struct ticket_message ending; /* the verdict for every call that is still running */
};

/* What the gate tells the warden through. */
struct gate_client_owner warden_gate_owner(struct warden *warden);

/* Returns once the box's processes are gone. */
void warden_serve(struct warden *warden);
