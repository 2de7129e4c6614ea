#include "limits/disk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"

enum {
	/* The reserve is an eighth of the most room that the jail has seen, up to this. */
	RESERVE_SHARE = 8,
	MOST_RESERVE_BYTES = 128 << 20,
	MOST_BALLAST_BYTES = 4 << 20,
	/* With less room than this, the ballast is taken and the jail's writes are followed. */
	NEAR_BYTES = 1 << 30,
	/* What a box that starts over its limit may still write, so that it can clean up. */
	CLEANING_BYTES = 256 << 10,
	BYTES_PER_US = 4000,
	QUIET_WAIT_US = 20000,
	LONGEST_WAIT_US = 1000000,
	/* A longer survey than this is followed by a pause of SURVEY_PAUSES times its length. */
	SHORT_SURVEY_US = 10000,
	SURVEY_PAUSES = 4,
	/* A routine survey, which no measure has called for, waits much longer. */
	ROUTINE_WAIT_US = 2000000,
	ROUTINE_PAUSES = 200,
};

void disk_prepare(struct disk *disk, uint64_t limit_bytes)
{
	*disk = (struct disk){ .limit_bytes = limit_bytes,
			       .has_writes = true,
			       .next_routine_us = clock_now_us() + ROUTINE_WAIT_US };
}

/* Allocates the ballast when room is getting short. If that fails, only the samples are left. */
static void take_ballast(struct volume *volume)
{
	const uint64_t bytes = least(volume->reserve_bytes / 2, MOST_BALLAST_BYTES);
	if (volume->room_bytes >= NEAR_BYTES || volume->room_bytes < volume->reserve_bytes ||
	    bytes < 2 * volume->ballast_bytes + DISK_INODE_BYTES)
		return;
	if (volume->ballast_fd < 0)
		volume->ballast_fd =
			openat(volume->fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (volume->ballast_fd >= 0 && fallocate(volume->ballast_fd, 0, 0, (off_t)bytes) == 0)
		volume->ballast_bytes = bytes;
}

/* Updates `room_bytes` and `now`. The ballast counts as free space in both. */
static int read_volume(struct volume *volume, struct error *err)
{
	struct statfs info = { 0 };
	volume->now.time_ns = clock_read_ns(CLOCK_REALTIME_COARSE);
	if (fstatfs(volume->fd, &info) < 0 && errno != ENOSYS)
		return error_set(err, errno, "cannot measure the free space of %s",
				 volume->places.items[0].path);
	const uint64_t block_bytes = (uint64_t)info.f_frsize;
	const uint64_t used_bytes =
		excess(excess(info.f_blocks, info.f_bfree) * block_bytes +
			       excess(info.f_files, info.f_ffree) * DISK_INODE_BYTES,
		       volume->ballast_bytes);
	volume->counts_writes = info.f_type == EXT4_SUPER_MAGIC || info.f_type == XFS_SUPER_MAGIC ||
				info.f_type == BTRFS_SUPER_MAGIC;
	/* A file system with no bound on its blocks or its inodes says that it has none. */
	volume->room_bytes =
		info.f_blocks ? info.f_bavail * block_bytes + volume->ballast_bytes : UNLIMITED;
	if (info.f_files && info.f_ffree < volume->room_bytes / DISK_INODE_BYTES)
		volume->room_bytes = info.f_ffree * DISK_INODE_BYTES;
	volume->reserve_bytes = most(volume->reserve_bytes,
				     least(volume->room_bytes / RESERVE_SHARE, MOST_RESERVE_BYTES));
	volume->now.taken_bytes += excess(used_bytes, volume->now.used_bytes);
	volume->now.used_bytes = used_bytes;
	take_ballast(volume);
	return 0;
}

int disk_add_place(struct disk *disk, struct disk_place place, dev_t device, struct error *err)
{
	VECTOR_EACH(volume, &disk->volumes)
		if (volume->device == device) {
			VECTOR_PUSH(&disk->pool, &volume->places, place);
			return 0;
		}
	const int fd = open(place.path, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot open %s", place.path);
	VECTOR_PUSH(&disk->pool, &disk->volumes,
		    (struct volume){ .device = device, .fd = fd, .ballast_fd = -1 });
	struct volume *const volume = &disk->volumes.items[disk->volumes.count - 1];
	VECTOR_PUSH(&disk->pool, &volume->places, place);
	if (read_volume(volume, err) < 0)
		return -1;
	volume->start = volume->reserve_whole = volume->limit_survey = volume->reserve_survey =
		volume->now;
	return 0;
}

static bool is_below_place(const struct disk *disk, const char *path)
{
	VECTOR_EACH(volume, &disk->volumes)
		VECTOR_EACH(place, &volume->places)
			if (path_within(path, place->path) && !path_within(place->path, path))
				return true;
	return false;
}

int disk_add_inner_mounts(struct disk *disk, struct error *err)
{
	char line[4 * PATH_MAX];
	struct mntent mount;
	struct stat info;
	AUTO_FCLOSE FILE *table = fopen("/proc/self/mounts", "re");
	if (!table)
		return error_set(err, errno, "cannot read /proc/self/mounts");
	disk->has_inner_mounts = true;
	while (getmntent_r(table, &mount, line, sizeof(line))) {
		if (hasmntopt(&mount, MNTOPT_RO) || !is_below_place(disk, mount.mnt_dir) ||
		    fstatat(AT_FDCWD, mount.mnt_dir, &info, AT_NO_AUTOMOUNT) < 0)
			continue;
		const struct disk_place place = { .path = pool_strdup(&disk->pool, mount.mnt_dir),
						  .is_mount = true };
		if (disk_add_place(disk, place, info.st_dev, err) < 0)
			return -1;
	}
	return 0;
}

void disk_resume(struct disk *disk, struct disk_account earlier)
{
	disk->earlier = earlier;
	disk->added_bytes = earlier.bytes;
}

struct disk_account disk_account(const struct disk *disk)
{
	struct disk_account account = { disk->earlier.since_ns, disk->added_bytes };
	VECTOR_EACH(volume, &disk->volumes) {
		account.since_ns = account.since_ns ? account.since_ns : volume->start.time_ns;
		account.bytes +=
			least(excess(volume->now.used_bytes, volume->limit_survey.used_bytes),
			      volume->now.written_bytes - volume->limit_survey.written_bytes);
	}
	return disk->limit_bytes == UNLIMITED ? (struct disk_account){ 0 } : account;
}

void disk_note_ended(struct disk *disk, uint64_t written_bytes)
{
	disk->ended_bytes += written_bytes;
	/* If that could pass the limit, the routine survey is due at once. */
	if (written_bytes <= excess(disk->limit_bytes, disk->others_bytes + disk->added_bytes))
		return;
	disk->next_routine_us = 0;
	VECTOR_EACH(volume, &disk->volumes)
		volume->now.activity++;
}

bool disk_wants_processes(const struct disk *disk)
{
	VECTOR_EACH(volume, &disk->volumes)
		if (disk->limit_bytes != UNLIMITED || volume->room_bytes < NEAR_BYTES)
			return true;
	return false;
}

/*
 * Reads the free space and the jail's counts of writes. If the counts may have missed some writes,
 * all the room that a file system has lost is taken as possibly the jail's.
 */
static int take_sample(struct disk *disk, const struct watchdog *watchdog, struct error *err)
{
	const struct writes before = disk->writes;
	const bool has_writes = watchdog->processes.count && disk_wants_processes(disk);
	const struct writes now = has_writes ? watchdog_sum_writes(watchdog) : before;
	const bool is_complete = has_writes && disk->has_writes && !now.loses_children &&
				 now.unseen_activity == before.unseen_activity;
	disk->writes = now;
	/* The sums dip while an ended process waits to be reaped. Their recovery is no new write.
	 */
	if (is_complete) {
		disk->writes.disk_bytes = most(before.disk_bytes, now.disk_bytes);
		disk->writes.passed_bytes = most(before.passed_bytes, now.passed_bytes);
		disk->writes.calls = most(before.calls, now.calls);
	}
	disk->has_writes = has_writes;
	disk->is_moving = false;
	VECTOR_EACH(volume, &disk->volumes) {
		const uint64_t taken_before = volume->now.taken_bytes;
		if (read_volume(volume, err) < 0)
			return -1;
		const uint64_t taken_bytes = volume->now.taken_bytes - taken_before;
		uint64_t written_bytes = excess(now.disk_bytes, before.disk_bytes);
		/* Here any write call may have gone to the disk, and taken a whole block. */
		if (!volume->counts_writes)
			written_bytes += excess(now.passed_bytes, before.passed_bytes) +
					 excess(now.calls, before.calls) * DISK_INODE_BYTES;
		volume->now.written_bytes +=
			is_complete ? written_bytes : most(written_bytes, taken_bytes);
		volume->now.written_bytes = most(volume->now.written_bytes, disk->ended_bytes);
		volume->now.activity +=
			!has_writes || written_bytes || now.activity != before.activity;
		disk->is_moving |= taken_bytes > 0;
	}
	return 0;
}

/* The most that the jail can have added to the file system since that state. */
static uint64_t possible_since(const struct volume *volume, const struct volume_state *since)
{
	return most(volume->now.taken_bytes - since->taken_bytes,
		    volume->now.written_bytes - since->written_bytes);
}

/* Whether the survey of another place passes through this one. */
static bool is_covered(const struct volume *volume, const struct disk_place *place)
{
	VECTOR_EACH(other, &volume->places)
		if (other != place && path_within(place->path, other->path) &&
		    (path_within(other->path, place->path) ? other < place : !place->is_mount))
			return true;
	return false;
}

/*
 * Adds the removed files that the jail still holds open. On an overlay their device does not tell
 * the file system, so all of them count except those in memory.
 */
static int add_unlinked(const struct watchdog *watchdog, struct disk_survey *survey,
			struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat scratch = { 0 };
	int fault = 0;
	const struct unlinked_files files = watchdog_list_unlinked(&pool, watchdog, &fault);
	if (fault)
		return error_set(err, fault, "cannot measure the jail's open files");
	if (files.count && !watchdog->keeper && fstat(watchdog->root_fd, &scratch) < 0)
		return error_set(err, errno, "cannot examine the jail's scratch folders");
	VECTOR_EACH(file, &files) {
		if (file->is_memfd || file->device == scratch.st_dev)
			continue;
		survey->old_bytes += file->bytes;
		survey->unwritten_bytes += file->bytes;
	}
	return 0;
}

/*
 * Surveys a file system, and adds to `bytes` what the jail has put there since that state.
 * `earlier_bytes` is what a box added in earlier runs, which this run's counts do not show.
 */
static int find_share(const struct disk *disk, const struct volume *volume,
		      const struct watchdog *watchdog, const struct volume_state *since,
		      uint64_t earlier_bytes, uint64_t *bytes, struct error *err)
{
	struct disk_survey own = { .since_ns = since->time_ns, .pause = disk->pause }, common = own;
	VECTOR_EACH(place, &volume->places)
		if (!is_covered(volume, place) &&
		    disk_survey(place->is_private ? &own : &common, place->path, err) < 0)
			return -1;
	if (add_unlinked(watchdog, &own, err) < 0)
		return -1;

	const uint64_t written_bytes = earlier_bytes + volume->now.written_bytes -
				       since->written_bytes + common.unwritten_bytes;
	const uint64_t new_bytes = own.new_bytes + least(common.new_bytes, written_bytes);
	/* How much an older file has grown shows only in the file system's use. */
	const uint64_t growth_bytes = excess(earlier_bytes + volume->now.used_bytes,
					     since->used_bytes + own.new_bytes + common.new_bytes);
	const uint64_t unspent_bytes = excess(written_bytes, common.new_bytes);
	/* A folder that the job has closed can hide anything, preallocated space too. */
	const uint64_t old_bytes = own.has_gaps || common.has_gaps
					   ? growth_bytes
					   : own.old_bytes + least(common.old_bytes, unspent_bytes);
	*bytes += new_bytes + least(old_bytes, growth_bytes);
	return 0;
}

/* Surveys all file systems, for a box's whole life or, if `earlier` is zero, for this run. */
static int sum_shares(const struct disk *disk, const struct watchdog *watchdog,
		      struct disk_account earlier, uint64_t *bytes, struct error *err)
{
	*bytes = 0;
	VECTOR_EACH(volume, &disk->volumes) {
		struct volume_state since = volume->start;
		since.time_ns = earlier.since_ns ? earlier.since_ns : since.time_ns;
		if (find_share(disk, volume, watchdog, &since, earlier.bytes, bytes, err) < 0)
			return -1;
	}
	return 0;
}

static uint64_t possible_since_survey(const struct disk *disk)
{
	uint64_t bytes = 0;
	VECTOR_EACH(volume, &disk->volumes)
		bytes += possible_since(volume, &volume->limit_survey);
	return bytes;
}

/*
 * Room that others free can hide what the jail preallocates. So a busy jail also gets a survey now
 * and then, and one at its end unless the file system has stood still.
 */
static bool is_survey_due(const struct disk *disk, bool has_ended)
{
	if (disk->limit_bytes == UNLIMITED)
		return false;
	VECTOR_EACH(volume, &disk->volumes) {
		if (has_ended && volume->now.used_bytes != volume->limit_survey.used_bytes)
			return true;
		if (volume->now.activity != volume->limit_survey.activity &&
		    clock_now_us() >= disk->next_routine_us)
			return true;
	}
	const uint64_t possible_bytes = possible_since_survey(disk);
	return possible_bytes &&
	       disk->others_bytes + disk->added_bytes + possible_bytes > disk->limit_bytes;
}

/* Returns 1 if the jail is over limits.disk, else 0 or -1. */
static int check_limit(struct disk *disk, const struct watchdog *watchdog, struct error *err)
{
	const uint64_t start_us = clock_thread_us();
	uint64_t bytes;
	if (sum_shares(disk, watchdog, disk->earlier, &bytes, err) < 0)
		return -1;
	disk->added_bytes = bytes;
	disk->next_routine_us =
		clock_now_us() +
		most(ROUTINE_WAIT_US, (clock_thread_us() - start_us) * ROUTINE_PAUSES);
	VECTOR_EACH(volume, &disk->volumes)
		volume->limit_survey = volume->now;
	const bool is_over = disk->others_bytes + bytes > disk->limit_bytes;
	if (!is_over || disk->others_bytes + disk->earlier.bytes <= disk->limit_bytes)
		return is_over;
	/* The box was over its limit already, so only what this run adds can stop it. */
	if (sum_shares(disk, watchdog, (struct disk_account){ 0 }, &bytes, err) < 0)
		return -1;
	return bytes > CLEANING_BYTES;
}

/*
 * Returns 1 if the jail has itself taken a quarter of the reserve, else 0 or -1. What other
 * programs have taken is no reason to stop it.
 */
static int check_reserve(struct disk *disk, struct volume *volume, const struct watchdog *watchdog,
			 struct error *err)
{
	const uint64_t allowed_bytes =
		most(volume->reserve_bytes / 4, 4 * (uint64_t)DISK_INODE_BYTES);
	if (volume->room_bytes >= volume->reserve_bytes) {
		volume->reserve_whole = volume->reserve_survey = volume->now;
		return 0;
	}
	if (volume->now.activity == volume->reserve_whole.activity ||
	    possible_since(volume, &volume->reserve_survey) < allowed_bytes / 4)
		return 0;
	uint64_t bytes = 0;
	volume->reserve_survey = volume->now;
	if (find_share(disk, volume, watchdog, &volume->reserve_whole, 0, &bytes, err) < 0)
		return -1;
	if (bytes > allowed_bytes)
		disk->filled = volume->places.items[0].path;
	return bytes > allowed_bytes;
}

int disk_check(struct disk *disk, const struct watchdog *watchdog, bool has_ended,
	       struct error *err)
{
	disk->long_survey_us = 0;
	if (disk->volumes.count && !disk->has_inner_mounts && !has_ended &&
	    disk_add_inner_mounts(disk, err) < 0)
		return -1;
	if (take_sample(disk, watchdog, err) < 0)
		return -1;
	if (!has_ended && clock_now_us() < disk->next_survey_us)
		return 0;

	const uint64_t start_us = clock_thread_us();
	int result = is_survey_due(disk, has_ended) ? check_limit(disk, watchdog, err) : 0;
	VECTOR_EACH(volume, &disk->volumes)
		result = result ? result : check_reserve(disk, volume, watchdog, err);
	const uint64_t cost_us = clock_thread_us() - start_us;
	if (cost_us > SHORT_SURVEY_US) {
		disk->long_survey_us = cost_us;
		disk->next_survey_us = clock_now_us() + cost_us * SURVEY_PAUSES;
	}
	return result;
}

uint64_t disk_safe_wait_us(const struct disk *disk)
{
	uint64_t room_bytes = excess(disk->limit_bytes, disk->others_bytes + disk->added_bytes +
								possible_since_survey(disk));
	VECTOR_EACH(volume, &disk->volumes)
		room_bytes = least(room_bytes, excess(volume->room_bytes, volume->reserve_bytes));
	if (!disk->volumes.count)
		return CLOCK_NEVER;
	return most(least(room_bytes / BYTES_PER_US, LONGEST_WAIT_US),
		    disk->is_moving ? 0 : QUIET_WAIT_US);
}

void disk_finish(struct disk *disk)
{
	/* After a failure the estimate stands. */
	const struct watchdog none = { .root_fd = -1 };
	if (disk->limit_bytes != UNLIMITED && take_sample(disk, &none, ERROR_IGNORED) == 0)
		check_limit(disk, &none, ERROR_IGNORED);
	VECTOR_EACH(volume, &disk->volumes) {
		fd_close(&volume->ballast_fd);
		volume->ballast_bytes = 0;
	}
}

void disk_release(struct disk *disk)
{
	VECTOR_EACH(volume, &disk->volumes) {
		fd_close(&volume->ballast_fd);
		fd_close(&volume->fd);
	}
	pool_free(&disk->pool);
	*disk = (struct disk){ 0 };
}
