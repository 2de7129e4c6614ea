/*
 * Messages between the supervisor and init; in a box, also between a caller and its call's monitor.
 * Neither side takes end-of-file for success.
 */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/packet.h"
#include "policy/net.h"

enum message_kind {
	/* From the supervisor. */
	MESSAGE_GO = 1, /* the id maps are written; again, once the gate listens */
	MESSAGE_SIGNAL,
	MESSAGE_SUSPEND,
	MESSAGE_RESUME,
	MESSAGE_OPEN,	    /* to a box's init; carries the channel of a new call */
	MESSAGE_OPEN_AHEAD, /* the same for a call that has yet to be made */
	MESSAGE_CALL,	    /* on that channel; carries the call's text, then its pipes */
	MESSAGE_DRAIN, /* carries the other ends of a call's output, which leftovers still use */
	/* From init. */
	MESSAGE_READY,	  /* the jail is built; carries the descriptors of enum ready_fd */
	MESSAGE_SERVING,  /* a box takes calls; carries its overlay's context, if it has one */
	MESSAGE_EMPTY,	  /* a box's last process has ended */
	MESSAGE_TERMINAL, /* carries the pty's master */
	MESSAGE_STARTED,
	MESSAGE_DENIAL,
	MESSAGE_STOPPED,
	MESSAGE_EXITED,
	MESSAGE_FAILED,
};

/* What the supervisor watches the jail through. */
enum ready_fd {
	READY_ROOT,
	READY_MOUNTS,	/* /proc/self/mountinfo */
	READY_SEGMENTS, /* /proc/sysvipc/shm, or /dev/null without System V IPC */
	READY_NETWORK,	/* the namespace */
	READY_FD_COUNT,
};

/* The text holds the folder to start in, the words and the variables, each with a NUL after it. */
struct call_message {
	uint32_t style, word_count, umask;
	int32_t stdio[3]; /* an index into the descriptors, CALL_TERMINAL or CALL_NULL */
	uint64_t time_ms;
	struct termios modes;
	struct winsize size;
};

struct started_message {
	int32_t denials_reported;
	int32_t exec_errno; /* if sbxrun's own execve failed */
	uint64_t began_us;  /* just before the command started; 0 from an older box */
};

/* In place of a system call's number: what a subjail has tried without the right. */
enum {
	DENIAL_NETWORK = -2,
	DENIAL_WRITE = -3,
};

struct denial_message {
	int32_t number;
	uint64_t arguments[4];
	char what[256]; /* for those two: the host or the path */
};

/*
 * Asks the supervisor's gate broker for a gate, and carries one end of a new socket: the lease. On
 * that it then carries the subjail's network namespace, and is answered with a struct error, whose
 * text is empty for success. The gate lasts until the lease is shut down.
 */
struct lease_message {
	char destination[NET_DESTINATION_BYTES]; /* empty for the first one that the command reaches
						  */
};

/* Sent once nothing of the call can run any more, but what it may leave running in a box. */
struct exited_message {
	int32_t wait_status;
	int32_t timed_out, hit_file_size, has_background;
	uint32_t leftovers;
	uint64_t cpu_us, max_rss_bytes;
};

struct message {
	uint32_t kind; /* enum message_kind */
	union {
		int32_t signal;
		uint64_t calls_ended; /* with MESSAGE_EMPTY: of all the channels that init was given
				       */
		struct call_message call;
		struct started_message started;
		struct denial_message denial;
		struct exited_message exited;
		struct error error;
	};
};

/* `fds` may be NULL. */
int channel_send(int fd, const struct message *message, const struct packet_fds *fds,
		 struct error *err);

/* Returns 1, or 0 at end-of-file. With NULL for `fds`, a message that carries any is an error. */
int channel_receive(int fd, struct message *message, struct packet_fds *fds, struct error *err);

/* Waits for MESSAGE_GO. */
int channel_await_go(int fd, struct error *err);
