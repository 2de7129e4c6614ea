/*
 * The one state machine for a call, on the caller's side of the channel. It starts the call,
 * follows what the monitor says, holds the call to its time, stops it, and names its ending.
 *
 * Two parts plug into it. A struct run_jail says where the command runs: in a jail of its own
 * (own_jail.c), in the jail that sbxrun is in (enclosing_jail.c), in a box (box/client.c), or in a
 * subjail as one step of a flow (flow/step.c). A struct run_stdio says where its streams lead: to
 * the caller's own (foreground.c), into memory (box/tool_call.c), or to the interpreter's.
 */
#pragma once

#include <poll.h>

#include "run/request.h"
#include "sandbox/channel.h"

struct run;

enum {
	/* The most descriptors that each part may wait for. Those that it leaves alone are -1. */
	RUN_PART_POLL_COUNT = 12,
	RUN_POLL_COUNT = 1 + 2 * RUN_PART_POLL_COUNT,
};

/* Only `start` and `stop` must be set. */
struct run_jail {
	void *context;
	uint64_t time_left_ms; /* of limits.total-time */

	/* Calls run_open_stdio(), and sets `channel_fd` to a channel to the call's monitor. */
	int (*start)(struct run *run, struct error *err);
	/* Gets each message first, and returns 1 if it has dealt with it. It must take READY. */
	int (*hear)(struct run *run, const struct message *message, struct packet_fds *fds,
		    struct error *err);
	/* Gets each denial as it is added to the result. */
	void (*note_denial)(struct run *run, const struct denial_message *message);
	/* Returns the moment at which `check` is due even with no event. */
	uint64_t (*poll)(struct run *run, struct pollfd *fds);
	/* May set `hit` or `is_interrupted`. `is_last` says that the call is about to be stopped.
	 */
	int (*check)(struct run *run, const struct pollfd *fds, bool is_last, struct error *err);
	/* Makes sure that nothing of the call can run, but for what it may leave running. */
	void (*stop)(struct run *run);
	/* After the streams are closed: adds what the jail knows of the call's usage and ending. */
	void (*account)(struct run *run);
};

/* Only `open` must be set. */
struct run_stdio {
	void *context;

	/* Fills in the call's descriptors. The command will have `result.enforcement.host_uid`. */
	int (*open)(struct run *run, struct error *err);
	/* Closes this side's copies of those, once the jail has its own or has failed to start. */
	void (*hand_over)(struct run *run);
	/* Takes over the master of the call's pty. Returns false if it has asked for none. */
	bool (*take_terminal)(struct run *run, int master_fd);
	uint64_t (*poll)(struct run *run, struct pollfd *fds);
	/* May set `is_output_exceeded`, and pass signals on. */
	void (*pump)(struct run *run, const struct pollfd *fds);
	/* Takes the last output. May set `output_error` and `left_output`. */
	void (*close)(struct run *run);
};

enum run_state {
	RUN_BUILDING, /* init is building the walls; a jail that stands already skips this */
	RUN_STARTING,
	RUN_RUNNING,
	RUN_EXITED, /* the monitor has said how the command ended */
	RUN_LOST,   /* the channel has ended without that */
};

struct run {
	struct pool *pool;
	const struct request *request;
	struct run_jail jail;
	struct run_stdio stdio;
	struct call call;
	int channel_fd; /* the jail part's */
	/* The jail's PATH, for hints about programs that the jail does not see. NULL for no hints.
	 */
	const char *search_path;
	const char *copied_dir;	     /* the task dir, if the job works on a copy at another path */
	struct questions *questions; /* those of a jail of its own, or NULL */

	/* Its init waits for a "go" that answers MESSAGE_READY, and can take no order before that.
	 */
	bool awaits_go;
	struct VECTOR(struct message) held_orders;

	enum run_state state;
	uint64_t opened_us, started_us, deadline_us, grace_deadline_us;
	enum limit_kind time_limit; /* the one behind call.time_ms */
	bool is_timed_out, is_command_stopped;
	int exec_errno;
	struct exited_message exited;

	/* Each of these ends the call. */
	struct error error; /* unless its text is empty */
	enum limit_kind hit;
	bool is_output_exceeded, is_interrupted;

	int cancel_signal;    /* that asked for the end, or 0 */
	int interrupt_signal; /* the last SIGINT or SIGQUIT that the command got */

	/* What the parts find at the end. */
	const char *hit_message;       /* or NULL for the limit's usual one */
	struct error loss;	       /* why the state is RUN_LOST */
	struct error output_error;     /* why output was lost */
	struct packet_fds left_output; /* the ends to read from, if the call has left processes */
	bool is_out_of_budget; /* the budget has refused an AI call, and granted none since */
	bool shares_gate;      /* with another call, whose AI call that may have been */
	bool is_named;	       /* the jail part has put the ending in `result` itself */

	struct result result;
};

struct run *run_new(struct pool *pool, const struct request *request, struct run_jail jail,
		    struct run_stdio stdio);

/* Runs it from its start to its end. Then `result` says what became of it. */
void run_to_end(struct run *run);

/*
 * The same in steps, for a process that has many calls at once. run_begin() and run_step() return
 * whether the call goes on. run_poll() fills in RUN_POLL_COUNT descriptors, and returns the moment
 * at which run_step() is due even with no event.
 */
bool run_begin(struct run *run);
uint64_t run_poll(struct run *run, struct pollfd *fds);
bool run_step(struct run *run, const struct pollfd *fds);

/* Kills a call that goes on, and ends it. */
void run_kill(struct run *run);

/* The rest is for the parts. */

/* Opens the streams, and notes the call in the audit log. */
int run_open_stdio(struct run *run, struct error *err);

/* A failure means that the monitor is gone or stuck, and the channel or a deadline deals with it.
 */
void run_tell(struct run *run, enum message_kind kind, int signal);

/* Passes a signal on. SIGTERM and SIGHUP cancel the call, which then has its grace to end. */
void run_signal(struct run *run, int number);

/* A `stop` for a shared jail: has the monitor kill the call, and waits a while for its answer. */
void run_call_off(struct run *run);

/* After the monitor was killed: takes what it had sent by then. */
void run_hear_rest(struct run *run);

/* Whether the monitor may still have something to say. */
static inline bool run_is_live(const struct run *run)
{
	return run->state < RUN_EXITED;
}
