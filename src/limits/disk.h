/*
 * What a jail adds to the file systems that it can write. It is stopped at limits.disk, and in any
 * case before it takes the last of a file system's room.
 *
 * The kernel has no bound for a folder, and no one measure is right. Free space is cheap to read,
 * but other programs move it. The jail's count of written bytes includes rewrites and misses
 * fallocate. A survey of the changed files is slow, and cannot tell who changed them. So the first
 * two say when to make a survey, and the jail is charged only with what all three allow.
 */
#pragma once

#include "limits/disk_survey.h"
#include "limits/watchdog.h"

/* The state of a file system at some moment. */
struct disk_mark {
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
	bool counts_writes; /* in struct writes' disk_bytes */
	struct VECTOR(struct disk_place) places;
	uint64_t room_bytes;
	uint64_t reserve_bytes; /* the room that the jail must leave */
	/* A nameless file that holds a part of the reserve, for a job that is faster than the
	 * samples. */
	int ballast_fd;
	uint64_t ballast_bytes;
	struct disk_mark now, start;
	struct disk_mark roomy; /* when the reserve was last whole */
	struct disk_mark surveyed,
		guarded; /* at the last survey for the limit, and for the reserve */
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
	uint64_t added_bytes; /* at the last survey for the limit */
	struct writes writes;
	struct disk_pause pause;
	bool has_writes, has_inner_mounts, is_moving;
	uint64_t next_survey_us, next_routine_us;
	uint64_t long_surveys_us; /* the CPU time of all that were too slow for every sample */
	const char *filled; /* a place whose file system the jail was about to fill, or NULL */
};

void disk_prepare(struct disk *disk, uint64_t limit_bytes);

/* Before the jail starts: a host folder or file that it can write. The path is borrowed. */
int disk_add_place(struct disk *disk, struct disk_place place, dev_t device, struct error *err);

/* A grant includes the mounts below it. Left to the first check, this costs a start nothing. */
int disk_add_inner_mounts(struct disk *disk, struct error *err);

/* For a box, before its first check. */
void disk_resume(struct disk *disk, struct disk_account earlier);

/* An estimate between two surveys. All zero without a limit. */
struct disk_account disk_account(const struct disk *disk);

/* Whether the next check should come with a fresh list of the processes. */
bool disk_wants_processes(const struct disk *disk);

enum disk_moment {
	DISK_LISTED, /* the watchdog has just listed the processes */
	DISK_UNLISTED,
	DISK_ENDED,
};

/* Returns 1 if the jail must be stopped, else 0 or -1. */
int disk_check(struct disk *disk, const struct watchdog *watchdog, enum disk_moment moment,
	       struct error *err);

/* How soon a fast writer could need to be stopped. */
uint64_t disk_safe_wait_us(const struct disk *disk);

/* Once a box has been killed: makes its account exact, and frees the ballast for its own files. */
void disk_finish(struct disk *disk);

void disk_release(struct disk *disk);
