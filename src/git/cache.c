#include "git/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

enum {
	/* A new entry replaces the one in its slot, so the cache needs no cleaning. */
	SLOTS = 4096,
	LARGE_SLOTS = 32,
	MAX_ENTRY_BYTES = 1 << 30,
	NS_PER_SECOND = 1000 * 1000 * 1000,
};

const char *gitcache_stamp(struct pool *pool, const struct stat *info)
{
	return pool_printf(pool, "%llx.%llx.%llx.%llx.%lx", (unsigned long long)info->st_dev,
			   (unsigned long long)info->st_ino, (unsigned long long)info->st_size,
			   (unsigned long long)info->st_ctim.tv_sec,
			   (unsigned long)info->st_ctim.tv_nsec);
}

bool gitcache_is_settled(const struct stat *info)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	const long long age_ns = (long long)(now.tv_sec - info->st_ctim.tv_sec) * NS_PER_SECOND +
				 now.tv_nsec - info->st_ctim.tv_nsec;
	/* Some file systems count only every second second. */
	return age_ns > (info->st_ctim.tv_nsec ? NS_PER_SECOND / 100 : 2LL * NS_PER_SECOND);
}

unsigned long long gitcache_hash(struct bytes text)
{
	unsigned long long hash = text.size;
	for (size_t at = 0; at < text.size; at += sizeof(hash)) {
		unsigned long long word = 0;
		if (text.size - at >= sizeof(word))
			memcpy(&word, text.data + at, sizeof(word));
		else
			memcpy(&word, text.data + at, text.size - at);
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

static const char *checksum(struct pool *pool, const char *stamp, struct bytes data)
{
	return pool_printf(pool, "%llx", gitcache_hash(text_bytes(stamp)) ^ gitcache_hash(data));
}

static const char *find_dir(struct pool *pool)
{
	const char *const state = home_state_dir(pool);
	return state ? path_join(pool, state, "git") : NULL;
}

const char *gitcache_make_dir(struct pool *pool)
{
	const char *const dir = find_dir(pool);
	return dir && home_make_dir(pool, dir) == 0 ? dir : NULL;
}

static const char *slot_of(struct pool *pool, const char *dir, enum gitcache_kind kind,
			   const char *path)
{
	return pool_printf(pool, "%s/%d-%llx", dir, (int)kind,
			   gitcache_hash(text_bytes(path)) %
				   (kind >= GITCACHE_INDEX ? LARGE_SLOTS : SLOTS));
}

/* A slot holds the data's checksum, the path and the stamp, each ended by a NUL, and the data. */
struct gitcache_entry gitcache_load(struct pool *pool, enum gitcache_kind kind, const char *path)
{
	const struct gitcache_entry none = { .stamp = "" };
	const char *const dir = find_dir(pool);
	struct stat info;
	AUTO_CLOSE int fd =
		dir ? open(slot_of(pool, dir, kind, path), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	if (fd < 0 || fstat(fd, &info) < 0 || info.st_uid != geteuid() ||
	    info.st_size > MAX_ENTRY_BYTES)
		return none;
	char *next = pool_alloc(pool, (size_t)info.st_size + 1);
	const char *const end = next + info.st_size, *fields[3];
	if (read(fd, next, (size_t)info.st_size) != info.st_size)
		return none;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		fields[i] = next;
		next += strlen(next) + 1;
		if (next > end)
			return none;
	}
	const struct bytes data = { next, (size_t)(end - next) };
	return text_equal(fields[1], path) && text_equal(fields[0], checksum(pool, fields[2], data))
		       ? (struct gitcache_entry){ fields[2], data }
		       : none;
}

void gitcache_store(struct pool *pool, enum gitcache_kind kind, const char *path,
		    const struct gitcache_entry *entry)
{
	const char *const dir = gitcache_make_dir(pool);
	/* In place: a reader that comes in between finds a wrong checksum. */
	AUTO_CLOSE int fd =
		dir ? open(slot_of(pool, dir, kind, path),
			   O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)
		    : -1;
	/* Past the caller's limit on a file's size, a write would end the process. */
	struct rlimit limit;
	if (fd >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= MAX_ENTRY_BYTES &&
	    entry->data.size < MAX_ENTRY_BYTES / 2 &&
	    dprintf(fd, "%s%c%s%c%s%c", checksum(pool, entry->stamp, entry->data), 0, path, 0,
		    entry->stamp, 0) > 0)
		file_write_all(fd, entry->data.data, entry->data.size);
}
