#include "limits/watchdog_shared.h"

#include <fcntl.h>
#include <sys/sysinfo.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "limits/watchdog_files.h"

enum {
	/* A probe touches a 256th of the limit, within these numbers of pages. */
	PROBE_SHARE = 256,
	LEAST_PROBE_PAGES = 64,
	MOST_PROBE_PAGES = 2048,
	/* One page stands for at most this share of the limit, so a few lucky hits stop no job. */
	PAGE_SHARE = 16,
	/* A touch can make a page, so each false alarm puts off the next probe. */
	RISE_PER_TOUCH = 64,
};

#define PAGEMAP_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static uint64_t host_shared_bytes(void)
{
	struct sysinfo host;
	return sysinfo(&host) < 0 ? 0 : (uint64_t)host.sharedram * host.mem_unit;
}

void shared_begin(struct shared_history *history)
{
	history->host_bytes = host_shared_bytes();
}

/* "START-END MODE OFFSET DEVICE INODE NAME". The kernel names anonymous memory after /dev/zero. */
static bool parse_mapping(char *line, struct shared_mapping *mapping)
{
	mapping->address = strtoull(line, &line, 16);
	mapping->bytes = strtoull(line + (*line == '-'), &line, 16) - mapping->address;
	line = *line ? strchr(line + 1, ' ') : NULL;
	if (!line)
		return false;
	mapping->offset = strtoull(line, &line, 16);
	line = *line ? strchr(line + 1, ' ') : NULL;
	if (!line)
		return false;
	mapping->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	mapping->is_memfd = text_starts(line, "/memfd:");
	return mapping->is_memfd || text_equal(line, "/dev/zero (deleted)\n") ||
	       text_starts(line, "[anon_shmem:");
}

static void read_mappings(struct pool *pool, const struct watchdog *watchdog, pid_t pid,
			  struct shared_mappings *all, int *fault)
{
	AUTO_FREE char *line = NULL;
	struct shared_mapping mapping = { .pid = pid };
	FILE *const maps = watchdog_open(watchdog, pid, "maps");
	for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
		if (parse_mapping(line, &mapping))
			VECTOR_PUSH(pool, all, mapping);
	if (!maps || ferror(maps))
		watchdog_note_fault(fault);
	if (maps)
		fclose(maps);
}

static int compare_mappings(const void *left, const void *right)
{
	const struct shared_mapping *const a = left, *const b = right;
	if (a->inode != b->inode)
		return a->inode > b->inode ? 1 : -1;
	if (a->offset != b->offset)
		return a->offset > b->offset ? 1 : -1;
	/* The oldest process is the likeliest to be there still for a probe. */
	return a->pid - b->pid;
}

static int compare_sizes(const void *left, const void *right)
{
	const struct memfd_size *const a = left, *const b = right;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

static const struct memfd_size *find_size(const struct memfd_sizes *sizes, ino_t inode)
{
	const struct memfd_size key = { .inode = inode };
	return sizes->count ? bsearch(&key, sizes->items, sizes->count, sizeof(key), compare_sizes)
			    : NULL;
}

/* Keeps each page once, and none of an open memfd. */
static void keep_distinct(struct pool *pool, struct shared_mappings *all,
			  const struct memfd_sizes *open, struct shared_memory *shared)
{
	VECTOR_SORT(all, compare_mappings);
	uint64_t covered = 0;
	VECTOR_EACH(mapping, all) {
		if (mapping == all->items || mapping->inode != mapping[-1].inode)
			covered = 0;
		struct shared_mapping rest = *mapping;
		const uint64_t skipped = excess(covered, rest.offset);
		if (skipped >= rest.bytes || find_size(open, rest.inode))
			continue;
		covered = rest.offset + rest.bytes;
		rest.address += skipped;
		rest.bytes -= skipped;
		VECTOR_PUSH(pool, &shared->mappings, rest);
		shared->mapped_bytes += rest.bytes;
	}
}

/* Returns what the jail can have written to memfds since a sample last saw them open. */
static uint64_t note_growth(const struct watchdog *watchdog, struct shared_history *history,
			    uint64_t visible_bytes, uint64_t just_closed_bytes)
{
	const uint64_t host_bytes = host_shared_bytes();
	const uint64_t rise =
		excess(host_bytes + history->visible_bytes, history->host_bytes + visible_bytes);
	const uint64_t written_bytes = watchdog_sum_writes(watchdog).passed_bytes;
	const uint64_t unseen_bytes = least(excess(rise, just_closed_bytes),
					    excess(written_bytes, history->written_bytes));
	history->risen_bytes += rise;
	history->host_bytes = host_bytes;
	history->visible_bytes = visible_bytes;
	history->written_bytes = written_bytes;
	return unseen_bytes;
}

/* Replaces the remembered sizes by those of the memfds that are open or mapped now. */
static void remember_memfds(const struct watchdog *watchdog, struct shared_history *history,
			    const struct memfd_sizes *open, uint64_t visible_bytes,
			    struct shared_memory *shared)
{
	struct pool pool = { 0 };
	struct memfd_sizes now = { 0 };
	uint64_t just_closed_count = 0, just_closed_bytes = 0;
	VECTOR_EACH(mapping, &shared->mappings) {
		if (!mapping->is_memfd ||
		    (now.count && now.items[now.count - 1].inode == mapping->inode))
			continue;
		const struct memfd_size *const known = find_size(&history->memfds, mapping->inode);
		const struct memfd_size size =
			known ? *known : (struct memfd_size){ .inode = mapping->inode };
		VECTOR_PUSH(&pool, &now, size);
		just_closed_count += !size.is_closed;
		just_closed_bytes += size.is_closed ? 0 : size.bytes;
	}

	/* The memfds that were closed since the last sample share the unseen writes evenly. */
	const uint64_t unseen_bytes =
		note_growth(watchdog, history, visible_bytes, just_closed_bytes);
	VECTOR_EACH(size, &now) {
		size->bytes += size->is_closed ? 0 : unseen_bytes / most(just_closed_count, 1);
		size->is_closed = true;
		shared->closed_bytes += size->bytes;
	}
	VECTOR_EACH(size, open)
		VECTOR_PUSH(&pool, &now, *size);
	VECTOR_SORT(&now, compare_sizes);
	pool_free(&history->pool);
	history->pool = pool;
	history->memfds = now;
}

int shared_list(struct pool *pool, const struct watchdog *watchdog, struct shared_history *history,
		uint64_t stored_bytes, struct shared_memory *shared, struct error *err)
{
	struct unlinked_files files;
	struct memfd_sizes open = { 0 };
	struct shared_mappings all = { 0 };
	int fault = 0;
	*shared = (struct shared_memory){ 0 };
	if (!watchdog->processes.count)
		return 0;
	if (watchdog_list_unlinked(pool, watchdog, &files, err) < 0)
		return error_set(err, err->code, "cannot measure the jail's memory");
	VECTOR_EACH(file, &files) {
		if (!file->is_memfd)
			continue;
		VECTOR_PUSH(pool, &open, (struct memfd_size){ file->inode, file->bytes, false });
		shared->open_bytes += file->bytes;
	}
	VECTOR_EACH(sample, &watchdog->processes)
		if (sample->pid != 1)
			read_mappings(pool, watchdog, sample->live_thread, &all, &fault);
	if (fault)
		return error_set(err, fault, "cannot measure the jail's memory");
	keep_distinct(pool, &all, &open, shared);
	remember_memfds(watchdog, history, &open, stored_bytes + shared->open_bytes, shared);
	if (!shared->mappings.count)
		history->risen_bytes = history->risen_at_probe = history->probed_bytes = 0;
	return 0;
}

/*
 * Whether the page after the one at `address` exists. Reading that page itself would make it. But
 * on a read fault the kernel also maps the neighbours that exist, and pagemap shows that.
 */
static bool has_neighbour(int memory_fd, int pagemap_fd, uint64_t address, uint64_t page_bytes)
{
	char byte;
	uint64_t entry = 0;
	const off_t place = (off_t)((address / page_bytes + 1) * sizeof(entry));
	return pread(memory_fd, &byte, 1, (off_t)address) == 1 &&
	       pread(pagemap_fd, &entry, sizeof(entry), place) == sizeof(entry) &&
	       (entry & PAGEMAP_PRESENT_OR_SWAPPED);
}

struct probe {
	int root_fd;
	uint64_t page_bytes, step_bytes;
	uint64_t next; /* the offset of the next touch in the current mapping */
	uint64_t touches, hits;
};

static void probe_mapping(struct probe *probe, const struct shared_mapping *mapping)
{
	const uint64_t pair_bytes = 2 * probe->page_bytes;
	AUTO_CLOSE int memory_fd = openat(probe->root_fd, watchdog_path(mapping->pid, "mem").text,
					  O_RDONLY | O_CLOEXEC);
	/* A process that forbids the look is taken to use what it has mapped. */
	const bool is_closed = memory_fd < 0 && errno == EACCES;
	AUTO_CLOSE int pagemap_fd = openat(
		probe->root_fd, watchdog_path(mapping->pid, "pagemap").text, O_RDONLY | O_CLOEXEC);
	for (; probe->next < mapping->bytes; probe->next += probe->step_bytes) {
		/* Only even pages are touched, so no probe finds a page that another has made. */
		const uint64_t address = (mapping->address + probe->next) / pair_bytes * pair_bytes;
		if (address < mapping->address ||
		    address + pair_bytes > mapping->address + mapping->bytes)
			continue;
		probe->touches++;
		probe->hits += is_closed ||
			       has_neighbour(memory_fd, pagemap_fd, address, probe->page_bytes);
	}
}

static void probe_all(const struct watchdog *watchdog, struct shared_history *history,
		      const struct shared_memory *shared, uint64_t limit_bytes)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();
	const uint64_t pages = least(
		most(limit_bytes / PROBE_SHARE / page_bytes, LEAST_PROBE_PAGES), MOST_PROBE_PAGES);
	struct probe probe = { .root_fd = watchdog->root_fd,
			       .page_bytes = page_bytes,
			       .step_bytes = most(shared->mapped_bytes / pages, 2 * page_bytes) };
	/* A page that is mapped already causes no fault, so each probe starts at another place. */
	probe.next =
		(probe.step_bytes / 2 + ++history->probes * 34 * page_bytes) % probe.step_bytes;
	VECTOR_EACH(mapping, &shared->mappings) {
		if (probe.next < mapping->bytes)
			probe_mapping(&probe, mapping);
		probe.next -= mapping->bytes;
	}
	history->probed_bytes = probe.hits * least(probe.step_bytes, limit_bytes / PAGE_SHARE);
	history->touched_bytes += (probe.touches - probe.hits) * page_bytes;
	history->risen_at_probe = history->risen_bytes;
}

uint64_t shared_estimate(const struct watchdog *watchdog, struct shared_history *history,
			 const struct shared_memory *shared, uint64_t other_bytes,
			 uint64_t limit_bytes)
{
	const uint64_t possible_bytes =
		least(shared->mapped_bytes, least(history->risen_bytes, history->host_bytes));
	const uint64_t room_bytes = excess(limit_bytes, other_bytes);
	const uint64_t rise = history->risen_bytes - history->risen_at_probe;
	/* A finding over the limit is always renewed, since the job may have freed that memory. */
	if (possible_bytes > room_bytes && history->probed_bytes + rise > room_bytes &&
	    (history->probed_bytes > room_bytes || rise >= history->touched_bytes * RISE_PER_TOUCH))
		probe_all(watchdog, history, shared, limit_bytes);
	return most(least(history->probed_bytes, possible_bytes), shared->closed_bytes);
}
