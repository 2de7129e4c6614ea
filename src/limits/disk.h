/*
 * What a jail adds to the file systems that it can write. It is stopped at limits.disk, and in any
 * case before it takes a file system's last room, which is called the reserve.
 *
 * The kernel has no bound for a folder, and each of the three measures has a flaw:
 *
 * - Free space is cheap to read, but other programs change it too.
 * - The jail's count of written bytes includes rewrites, and misses fallocate.
 * - A survey of the changed files is slow, and cannot tell who changed them.
 *
 * So the first two say when to make a survey, and the jail is charged only what all three allow.
 */
#pragma once

#include "limits/disk_survey.h"
#include "limits/watchdog.h"

/* The state of a file system at some moment. */
struct volume_state {
	uint64_t time_ns; /* as the times of files count it */
	uint64_t used_bytes;
	uint64_t taken_bytes;	/* the sum of all rises in `used_bytes` */
	uint64_t written_bytes; /* the most that the jail can have written to it */
	uint64_t activity;	/* counts the samples before which the jail may have worked */
};

struct disk_place {
	const char *path;
	bool is_private; /* nobody else writes there */
	bool is_mount;	 /* inside another place */
};

/* One file system. */
struct volume {
	dev_t device;
	int fd;
	bool counts_writes; /* writes to it show in writes.disk_bytes */
	struct VECTOR(struct disk_place) places;
	uint64_t room_bytes;
	uint64_t reserve_bytes; /* the room that the jail must leave */
	/* A nameless file that keeps a part of the reserve from a job that outruns the samples. */
	int ballast_fd;
	uint64_t ballast_bytes;
	struct volume_state now, start;
	struct volume_state reserve_whole;  /* when the reserve was last untouched */
	struct volume_state limit_survey;   /* at the last survey for limits.disk */
	struct volume_state reserve_survey; /* at the last survey for the reserve */
};

/* What a box has added in its earlier runs. All zero if there were none. */
struct disk_account {
	uint64_t since_ns, bytes;
};

struct disk {
	struct pool pool;
	uint64_t limit_bytes;
	struct VECTOR(struct volume) volumes;
	struct disk_account earlier;
	uint64_t others_bytes; /* what the other boxes of its family take of the limit */
	uint64_t added_bytes;  /* at the last survey for the limit */
	struct writes writes;
	uint64_t ended_bytes; /* the sum of what disk_note_ended() was told */
	struct disk_pause pause;
	bool has_writes, has_inner_mounts, is_moving;
	uint64_t next_survey_us, next_routine_us;
	uint64_t long_survey_us; /* the CPU time of the last check's survey, if that was long */
	const char *filled;	 /* a place whose file system the jail was about to fill, or NULL */
};

void disk_prepare(struct disk *disk, uint64_t limit_bytes);

/* Before the jail starts, adds a host path that it can write. The path is borrowed. */
int disk_add_place(struct disk *disk, struct disk_place place, dev_t device, struct error *err);

/* Adds the mounts below those places. If it was not called before, the first check calls it. */
int disk_add_inner_mounts(struct disk *disk, struct error *err);

/* Continues a box's account. Call it before the first check. */
void disk_resume(struct disk *disk, struct disk_account earlier);

/* The account to save for a box: an estimate between two surveys, and zero without a limit. */
struct disk_account disk_account(const struct disk *disk);

/* Takes the bytes that an ended job or call has written, which /proc no longer shows. */
void disk_note_ended(struct disk *disk, uint64_t written_bytes);

/*
 * Returns 1 if the jail must be stopped, else 0 or -1. If disk_wants_processes(), the watchdog must
 * just have listed them.
 */
int disk_check(struct disk *disk, const struct watchdog *watchdog, bool has_ended,
	       struct error *err);
bool disk_wants_processes(const struct disk *disk);

/* How soon a fast writer could need to be stopped. */
uint64_t disk_safe_wait_us(const struct disk *disk);

/*
 * Once a box has been killed, makes its account exact. Frees the ballast, so that there is room for
 * the box's own records.
 */
void disk_finish(struct disk *disk);

void disk_release(struct disk *disk);
