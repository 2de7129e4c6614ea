/* watchdog_sample_memory(): what a cgroup could not reclaim. Cached files are not counted. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "limits/watchdog.h"
#include "policy/policy.h"

enum {
	MAX_SEGMENT_TABLE_BYTES = 16 << 20,
	SEGMENT_RESIDENT = 14, /* the column of /proc/sysvipc/shm; swap is the next */
};

struct mapped {
	uint64_t private_bytes, shared_bytes;
};

struct memfd {
	ino_t inode;
	uint64_t bytes;
};

struct memfds VECTOR(struct memfd);

struct survey {
	const struct watchdog *watchdog;
	int fault; /* the errno of a failure that may have left memory out, or 0 */
};

static void note_errno(struct survey *survey)
{
	if (watchdog_is_fault(errno))
		survey->fault = errno;
}

/* Between vfork and execve a child shows its parent's memory as its own. */
static bool is_counted(const struct watchdog *watchdog, const struct process_sample *sample)
{
	const struct process_sample *const parent =
		sample->is_unexecuted_fork ? watchdog_find(&watchdog->last, sample->parent) : NULL;
	return sample->pid != 1 &&
	       !(parent && sample->size_bytes && parent->size_bytes == sample->size_bytes &&
		 parent->resident_pages == sample->resident_pages);
}

/* Resident sizes are cheap but count a shared page once for each process; PSS walks the pages. */
static struct mapped sum_mapped(struct survey *survey, bool proportional)
{
	const struct watchdog *const watchdog = survey->watchdog;
	struct mapped sum = { 0 };
	VECTOR_EACH(sample, &watchdog->last) {
		char name[48], text[4096] = "";
		if (!is_counted(watchdog, sample))
			continue;
		snprintf(name, sizeof(name), "proc/%d/smaps_rollup", sample->live_thread);
		if (proportional &&
		    file_read_control(watchdog->root_fd, name, text, sizeof(text)) > 0) {
			sum.private_bytes += 1024 * (file_field(text, "Pss_Anon:") +
						     file_field(text, "SwapPss:"));
			sum.shared_bytes += 1024 * file_field(text, "Pss_Shmem:");
			continue;
		}
		snprintf(name, sizeof(name), "proc/%d/status", sample->live_thread);
		if (file_read_control(watchdog->root_fd, name, text, sizeof(text)) < 0)
			note_errno(survey);
		sum.private_bytes +=
			1024 * (file_field(text, "RssAnon:") + file_field(text, "VmSwap:"));
		sum.shared_bytes += 1024 * file_field(text, "RssShmem:");
	}
	return sum;
}

static void list_memfds(struct pool *pool, struct survey *survey, pid_t pid, struct memfds *found)
{
	char name[32];
	snprintf(name, sizeof(name), "proc/%d/fd", pid);
	AUTO_CLOSEDIR DIR *dir = file_open_dir(survey->watchdog->root_fd, name);
	for (const struct dirent *item; dir && (item = file_next_entry(dir));) {
		char link[sizeof("/memfd:")] = "";
		struct stat info;
		const ssize_t length = readlinkat(dirfd(dir), item->d_name, link, sizeof(link) - 1);
		if (length >= 0 && !text_equal(link, "/memfd:"))
			continue;
		if (length < 0 || fstatat(dirfd(dir), item->d_name, &info, 0) < 0)
			note_errno(survey);
		else
			VECTOR_PUSH(pool, found,
				    (struct memfd){ info.st_ino, (uint64_t)info.st_blocks * 512 });
	}
	note_errno(survey);
}

static int compare_inodes(const void *left, const void *right)
{
	const struct memfd *const a = left, *const b = right;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

static uint64_t sum_memfds(struct pool *pool, struct survey *survey)
{
	struct memfds found = { 0 };
	VECTOR_EACH(sample, &survey->watchdog->last)
		if (sample->pid != 1)
			list_memfds(pool, survey, sample->live_thread, &found);
	VECTOR_SORT(&found, compare_inodes);
	uint64_t bytes = 0;
	VECTOR_EACH(memfd, &found)
		if (memfd == found.items || memfd->inode != memfd[-1].inode)
			bytes += memfd->bytes;
	return bytes;
}

static int sum_segments(struct pool *pool, int fd, uint64_t *bytes, struct error *err)
{
	struct bytes table;
	if (lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, errno, "cannot read the jail's shared memory");
	if (file_read_fd(pool, fd, "the jail's shared memory", MAX_SEGMENT_TABLE_BYTES, &table,
			 err) < 0)
		return -1;
	for (char *line = strchr(table.data, '\n'); line && line[1]; line = strchr(line, '\n')) {
		line++;
		for (int column = 0; column <= SEGMENT_RESIDENT + 1; column++) {
			const uint64_t value = strtoull(line, &line, 10);
			*bytes += column >= SEGMENT_RESIDENT ? value : 0;
		}
	}
	return 0;
}

/* Shared memory that no file or segment holds. The kernel names such a mapping after /dev/zero. */
static uint64_t sum_anonymous_shared(struct survey *survey)
{
	const struct watchdog *const watchdog = survey->watchdog;
	uint64_t bytes = 0;
	VECTOR_EACH(sample, &watchdog->last) {
		char name[48], line[256];
		if (!is_counted(watchdog, sample))
			continue;
		snprintf(name, sizeof(name), "proc/%d/smaps", sample->live_thread);
		AUTO_CLOSE int fd = openat(watchdog->root_fd, name, O_RDONLY | O_CLOEXEC);
		FILE *const maps = fd < 0 ? NULL : fdopen(fd, "r");
		if (!maps) {
			note_errno(survey);
			continue;
		}
		fd_take(&fd);
		for (bool is_anonymous = false; fgets(line, sizeof(line), maps);) {
			is_anonymous |= text_ends(line, " /dev/zero (deleted)\n");
			bytes += is_anonymous ? 1024 * file_field(line, "Pss:") : 0;
			is_anonymous &= !text_starts(line, "Pss:");
		}
		if (ferror(maps))
			note_errno(survey);
		fclose(maps);
	}
	return bytes;
}

/* Stored memory may be mapped as well. Where that decides the matter, find out how much is. */
static uint64_t combine(struct survey *survey, struct mapped mapped, uint64_t stored_bytes,
			uint64_t limit_bytes)
{
	const uint64_t at_least =
		mapped.private_bytes +
		(mapped.shared_bytes > stored_bytes ? mapped.shared_bytes : stored_bytes);
	if (at_least > limit_bytes ||
	    mapped.private_bytes + mapped.shared_bytes + stored_bytes <= limit_bytes)
		return at_least;
	const uint64_t exact = mapped.private_bytes + stored_bytes + sum_anonymous_shared(survey);
	return exact > at_least ? exact : at_least;
}

int watchdog_sample_memory(const struct watchdog *watchdog, uint64_t limit_bytes,
			   struct usage *usage, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct survey survey = { .watchdog = watchdog };
	struct statfs scratch;
	if (fstatfs(watchdog->root_fd, &scratch) < 0)
		return error_set(err, errno, "cannot measure the jail's scratch folders");
	uint64_t stored_bytes = (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize +
				(scratch.f_files - scratch.f_ffree) * POLICY_INODE_BYTES +
				sum_memfds(&pool, &survey);
	if (sum_segments(&pool, watchdog->segments_fd, &stored_bytes, err) < 0)
		return -1;

	/* The dear measure only where the cheap one would stop the jail or much raise its peak. */
	uint64_t bytes = combine(&survey, sum_mapped(&survey, false), stored_bytes, limit_bytes);
	const uint64_t peak_bytes = usage->memory_peak_bytes;
	if (watchdog->last.count > 2 &&
	    (bytes > limit_bytes || bytes > peak_bytes + peak_bytes / 2))
		bytes = combine(&survey, sum_mapped(&survey, true), stored_bytes, limit_bytes);
	if (survey.fault)
		return error_set(err, survey.fault, "cannot measure the jail's memory");
	usage->memory_bytes = bytes;
	if (bytes > peak_bytes)
		usage->memory_peak_bytes = bytes;
	return 0;
}
