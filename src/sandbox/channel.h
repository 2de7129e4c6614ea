/*
 * The channel: messages between the supervisor, which is outside the jail, and the init or monitor
 * inside it. Neither side takes end-of-file for success.
 */
#pragma once

#include <stdint.h>

#include "base/packet.h"

enum message_kind {
	/* From the supervisor. */
	/* For the id maps, then with the network, and once more if spec.waits_for_go is set. */
	MESSAGE_GO = 1,
	MESSAGE_SIGNAL,
	MESSAGE_SUSPEND,
	MESSAGE_RESUME,
	MESSAGE_DRAIN, /* after MESSAGE_EXITED; carries the output of the processes that are left */
	/* From the jail, in this order. */
	MESSAGE_READY,	  /* the walls stand; carries the descriptors of enum ready_fd */
	MESSAGE_TERMINAL, /* carries the master of the call's pty, if it has one */
	MESSAGE_STARTED,
	MESSAGE_DENIAL,
	MESSAGE_STOPPED, /* the command was stopped, as by Ctrl-Z */
	MESSAGE_EXITED,
	MESSAGE_FAILED, /* at any time, and then nothing follows */
};

/* What the supervisor watches the jail through. */
enum ready_fd {
	READY_ROOT,
	READY_MOUNTS,	/* /proc/self/mountinfo */
	READY_SEGMENTS, /* /proc/sysvipc/shm, or /dev/null without System V IPC */
	READY_NETWORK,	/* the namespace */
	READY_RESOLVER, /* the socket where its look-ups arrive */
	READY_TCP,	/* raw sockets, which see the connections that its loopback refuses */
	READY_TCP_IPV6,
	READY_EXTRA, /* a stack's context if the spec asks for it, then what a hook has added */
};

struct started_message {
	int32_t denials_reported;
	int32_t exec_errno; /* if sbxrun's own execve failed */
	uint64_t began_us;  /* just before the command started */
};

/* In place of a system call's number, for a denial that a hook has noticed. */
enum {
	DENIAL_NETWORK = -2,
	DENIAL_WRITE = -3,
};

struct denial_message {
	int32_t number;
	uint64_t arguments[4];
	char what[256]; /* for those two: the host or the path */
};

/* Sent once none of the call's processes can run any more, but for those that it may leave. */
struct exited_message {
	int32_t wait_status;
	int32_t timed_out, hit_file_size, has_background;
	uint32_t leftovers; /* how many processes were killed */
	uint64_t cpu_us, max_rss_bytes, written_bytes;
};

struct message {
	uint32_t kind; /* enum message_kind */
	union {
		int32_t signal;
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

/* If the jail has failed already, this succeeds: its own message says more than EPIPE would. */
int channel_send_go(int fd, const struct packet_fds *fds, struct error *err);
int channel_await_go(int fd, struct packet_fds *fds, struct error *err);

/* Sends MESSAGE_FAILED, as a process's last act. Returns the status that it should exit with. */
int channel_fail(int fd, const struct error *err);
