/* Messages between the supervisor and init. Neither side takes end-of-file for success. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum message_kind {
	/* From the supervisor. */
	MESSAGE_GO = 1, /* the id maps are written */
	MESSAGE_SIGNAL,
	MESSAGE_SUSPEND,
	MESSAGE_RESUME,
	/* From init. */
	MESSAGE_READY,	  /* the jail is built; carries the descriptors of enum ready_fd */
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
	READY_FD_COUNT,
};

struct started_message {
	int32_t denials_reported;
	int32_t exec_errno; /* if sbxrun's own execve failed */
};

struct denial_message {
	int32_t number;
	uint64_t arguments[4];
};

/* Sent once nothing in the jail but init can run any more. */
struct exited_message {
	int32_t wait_status;
	int32_t timed_out, hit_file_size;
	uint32_t leftovers;
	uint64_t cpu_us, max_rss_bytes;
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

struct message_fds {
	int fds[READY_FD_COUNT];
	unsigned count;
};

int channel_open(int fds[2], struct error *err);

/* `fds` may be NULL. */
int channel_send(int fd, const struct message *message, const struct message_fds *fds,
		 struct error *err);

/* Returns 1, or 0 at end-of-file. With NULL for `fds`, a message that carries any is an error. */
int channel_receive(int fd, struct message *message, struct message_fds *fds, struct error *err);

void channel_close_fds(struct message_fds *fds);
