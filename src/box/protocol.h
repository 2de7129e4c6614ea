/*
 * The protocol between a client and a running box. There is one connection for each call:
 *
 *   1. The client connects to the daemon and sends REQUEST.
 *   2. The daemon answers ADMITTED, with a socket to the call's monitor inside the box.
 *   3. The client sends the monitor a struct call_message. From then on the two speak as a
 *      supervisor and its init do (sandbox/channel.h).
 *   4. When the call is over, the client sends DONE, and the daemon answers USAGE.
 *
 * The daemon may send USAGE at any time instead, with the reason why the call must end.
 *
 * A box can outlive the release that started it, so all of this has one version. Each message to or
 * from the daemon starts with it, and daemon_check_release() finds it without any message.
 */
#pragma once

#include <limits.h>

#include "record/result.h"
#include "sandbox/call.h"
#include "sandbox/channel.h"

#define PROTOCOL_SOCKET "socket"

/* Raise it with any change to the layout or the meaning of a message, here or in channel.h. */
enum {
	PROTOCOL_VERSION = 5
};

enum protocol_kind {
	PROTOCOL_REQUEST = 1,
	PROTOCOL_REQUEST_UNCOUNTED, /* for sbxrun's own work, which no limit on calls binds */
	PROTOCOL_ADMITTED,
	PROTOCOL_DONE,
	PROTOCOL_USAGE,
};

/* Why the box has ended a call, or has not admitted it. */
enum box_ending {
	ENDING_NONE,
	ENDING_LIMIT,
	ENDING_STOPPED,
	ENDING_FAILED,
	ENDING_REFUSED,
};

enum {
	/* Of each secret the daemon gets this much, which is more than a denial can quote. */
	PROTOCOL_SECRET_BYTES = 400
};

struct protocol_denial {
	char kind[8], what[320], hint[512];
	uint64_t count;
};

/* What the gate denied while a call ran. Kinds that do not fit are counted as "other". */
struct protocol_denials {
	struct protocol_denial items[8];
	size_t count;
};

struct protocol_message {
	uint32_t version, kind;
	/* With ADMITTED. */
	struct enforcement enforcement;
	uint64_t time_left_ms;
	/* With DONE. */
	uint64_t written_bytes;
	/* With USAGE. */
	enum box_ending ending;
	enum limit_kind limit;
	uint64_t memory_peak_bytes, ai_spend;
	bool is_out_of_budget, shares_gate; /* as in struct run */
	char thrashing[256];		    /* as in struct result, or empty */
	union {
		struct protocol_denials denials;
		char search_path[sizeof(
			struct protocol_denials)]; /* with ADMITTED: the box's PATH */
		/* With REQUEST: NAME=VALUE for the call's secrets, each with a NUL after it. */
		char secrets[sizeof(struct protocol_denials)];
	};
	/*
	 * With REQUEST: the reports to guard, each with a NUL after it. With ADMITTED: a line for
	 * each weaker protection. With USAGE: the reason for the ending.
	 */
	char text[2 * PATH_MAX + 1];
};

/*
 * It carries a file, and then the call's pipes. The file holds the folder to start in, the words,
 * the variables and the user, each with a NUL after it.
 */
struct call_message {
	uint32_t style, word_count, umask;
	int32_t stdio[3]; /* an index into the descriptors, CALL_TERMINAL or CALL_NULL */
	uint64_t time_ms;
	struct termios modes;
	struct winsize size;
};

_Static_assert(PROTOCOL_VERSION == 5 && sizeof(struct protocol_message) == 15344 &&
		       sizeof(struct call_message) == 104 && sizeof(struct message) == 1072,
	       "a message has changed, so raise PROTOCOL_VERSION and then update these sizes");
