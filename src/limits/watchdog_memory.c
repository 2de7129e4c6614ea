#include "limits/watchdog_memory.h"

#include <sys/vfs.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/policy.h"

enum {
	MAX_SEGMENT_TABLE_BYTES = 16 << 20,
	SEGMENT_RESIDENT = 14, /* the column of /proc/sysvipc/shm; swap is the next */
};

struct mapped {
	uint64_t private_bytes, shared_bytes;
};

/* Between vfork and execve a child shows its parent's memory as its own. */
static bool is_counted(const struct watchdog *watchdog, const struct process_sample *sample)
{
	const struct process_sample *const parent =
		sample->is_unexecuted_fork ? watchdog_find(watchdog, sample->parent) : NULL;
	return sample->pid != 1 &&
	       !(parent && sample->size_bytes && parent->size_bytes == sample->size_bytes &&
		 parent->resident_pages == sample->resident_pages);
}

/*
 * Resident sizes are quick to read, but count a shared page once for each process. The proportional
 * set size (PSS) divides it among them.
 */
static struct mapped sum_mapped(const struct watchdog *watchdog, bool proportional, int *fault)
{
	struct mapped sum = { 0 };
	VECTOR_EACH(sample, &watchdog->processes) {
		const pid_t pid = sample->live_thread;
		char text[4096] = "";
		if (!is_counted(watchdog, sample))
			continue;
		if (proportional &&
		    file_read_control(watchdog->root_fd, watchdog_path(pid, "smaps_rollup").text,
				      text, sizeof(text)) > 0) {
			sum.private_bytes += 1024 * (file_field(text, "Pss_Anon:") +
						     file_field(text, "SwapPss:"));
			sum.shared_bytes += 1024 * file_field(text, "Pss_Shmem:");
			continue;
		}
		if (file_read_control(watchdog->root_fd, watchdog_path(pid, "status").text, text,
				      sizeof(text)) < 0)
			watchdog_note_fault(fault);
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
static uint64_t sum_anonymous_shared(const struct watchdog *watchdog, int *fault)
{
	uint64_t bytes = 0;
	VECTOR_EACH(sample, &watchdog->processes) {
		char line[256];
		if (!is_counted(watchdog, sample))
			continue;
		FILE *const maps = watchdog_open(watchdog, sample->live_thread, "smaps");
		if (!maps) {
			watchdog_note_fault(fault);
			continue;
		}
		for (bool is_anonymous = false; fgets(line, sizeof(line), maps);) {
			is_anonymous |= text_ends(line, " /dev/zero (deleted)\n");
			bytes += is_anonymous ? 1024 * file_field(line, "Pss:") : 0;
			is_anonymous &= !text_starts(line, "Pss:");
		}
		if (ferror(maps))
			watchdog_note_fault(fault);
		fclose(maps);
	}
	return bytes;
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

int watchdog_sample_memory(const struct watchdog *watchdog, struct shared_history *history,
			   uint64_t limit_bytes, struct usage *usage, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct shared_memory shared;
	int fault = 0;

	/* Scratch files, System V segments and open memfds have sizes that the kernel tells. */
	uint64_t stored_bytes = 0;
	if (sum_scratch(watchdog, &stored_bytes, err) < 0 ||
	    sum_segments(&pool, watchdog->segments_fd, &stored_bytes, err) < 0 ||
	    shared_list(&pool, watchdog, history, stored_bytes, &shared, err) < 0)
		return -1;
	stored_bytes += shared.open_bytes;

	/*
	 * PSS is slow to read, so that is done only if the resident sizes could stop the jail or
	 * would raise its peak by half.
	 */
	struct mapped mapped = sum_mapped(watchdog, false, &fault);
	const uint64_t most_bytes = mapped.private_bytes + mapped.shared_bytes + stored_bytes +
				    shared.mapped_bytes + shared.closed_bytes;
	const uint64_t least_bytes = mapped.private_bytes + most(mapped.shared_bytes, stored_bytes);
	const uint64_t peak_bytes = usage->memory_peak_bytes;
	if (watchdog->processes.count > 2 &&
	    (most_bytes > limit_bytes || least_bytes > peak_bytes + peak_bytes / 2))
		mapped = sum_mapped(watchdog, true, &fault);

	/* What the processes map may be the stored memory again, so only the larger is certain. */
	const uint64_t known_bytes = mapped.private_bytes + stored_bytes;
	const uint64_t estimated_bytes =
		shared_estimate(watchdog, history, &shared, known_bytes, limit_bytes);
	uint64_t bytes =
		mapped.private_bytes + most(mapped.shared_bytes, stored_bytes + estimated_bytes);
	/* If the jail's fate depends on that overlap, the mappings are read one by one. */
	if (bytes <= limit_bytes && known_bytes + mapped.shared_bytes > limit_bytes)
		bytes = most(bytes, known_bytes + sum_anonymous_shared(watchdog, &fault));
	if (fault)
		return error_set(err, fault, "cannot measure the jail's memory");
	usage->memory_bytes = bytes;
	usage->memory_peak_bytes = most(peak_bytes, bytes);
	return 0;
}
