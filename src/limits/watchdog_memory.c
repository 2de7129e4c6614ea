/* watchdog_sample_memory(): what a cgroup could not reclaim. Cached files are not counted. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "limits/amount.h"
#include "limits/watchdog_shared.h"
#include "policy/policy.h"

enum {
	MAX_SEGMENT_TABLE_BYTES = 16 << 20,
	SEGMENT_RESIDENT = 14, /* the column of /proc/sysvipc/shm; swap is the next */
};

struct mapped {
	uint64_t private_bytes, shared_bytes;
};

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

/* What is in no process's private memory. Much of it may be mapped as well. */
struct stores {
	uint64_t named_bytes;	 /* files, segments and memfds, whose sizes are known */
	uint64_t nameless_bytes; /* at least this much is in other shared memory */
};

/* Where it decides the matter, finds out how much of the mapped memory is in no store. */
static uint64_t combine(struct survey *survey, struct mapped mapped, struct stores stores,
			uint64_t limit_bytes)
{
	const uint64_t stored_bytes = stores.named_bytes + stores.nameless_bytes;
	const uint64_t at_least = mapped.private_bytes + most(mapped.shared_bytes, stored_bytes);
	if (at_least > limit_bytes ||
	    mapped.private_bytes + mapped.shared_bytes + stores.named_bytes <= limit_bytes)
		return at_least;
	const uint64_t exact =
		mapped.private_bytes + stores.named_bytes + sum_anonymous_shared(survey);
	return most(exact, at_least);
}

static int sum_scratch(const struct watchdog *watchdog, uint64_t *bytes, struct error *err)
{
	struct statfs scratch;
	if (fstatfs(watchdog->root_fd, &scratch) < 0)
		return error_set(err, errno, "cannot measure the jail's scratch folders");
	*bytes += (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize +
		  (scratch.f_files - scratch.f_ffree) * POLICY_INODE_BYTES;
	return 0;
}

int watchdog_sample_memory(struct watchdog *watchdog, uint64_t limit_bytes, struct usage *usage,
			   struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct survey survey = { .watchdog = watchdog };
	struct stores stores = { 0 };
	struct shared_memory shared;
	if (sum_scratch(watchdog, &stores.named_bytes, err) < 0 ||
	    sum_segments(&pool, watchdog->segments_fd, &stores.named_bytes, err) < 0 ||
	    shared_list(&pool, watchdog, stores.named_bytes, &shared, err) < 0)
		return -1;
	stores.named_bytes += shared.open_bytes;

	/* The dear measure only where the cheap one could stop the jail or much raise its peak. */
	struct mapped mapped = sum_mapped(&survey, false);
	const uint64_t most_bytes = mapped.private_bytes + mapped.shared_bytes + stores.named_bytes;
	const uint64_t peak_bytes = usage->memory_peak_bytes;
	if (watchdog->last.count > 2 &&
	    (most_bytes + shared.mapped_bytes + shared.closed_bytes > limit_bytes ||
	     mapped.private_bytes + most(mapped.shared_bytes, stores.named_bytes) >
		     peak_bytes + peak_bytes / 2))
		mapped = sum_mapped(&survey, true);
	stores.nameless_bytes = shared_estimate(
		watchdog, &shared, mapped.private_bytes + stores.named_bytes, limit_bytes);
	const uint64_t bytes = combine(&survey, mapped, stores, limit_bytes);
	if (survey.fault)
		return error_set(err, survey.fault, "cannot measure the jail's memory");
	usage->memory_bytes = bytes;
	if (bytes > peak_bytes)
		usage->memory_peak_bytes = bytes;
	return 0;
}
