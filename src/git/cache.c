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
	/* Some file systems keep times only to the nearest two seconds. */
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

static int open_slot(struct pool *pool, const char *dir, const struct gitcache_key *key, int flags)
{
	const unsigned long long slot = gitcache_hash(text_bytes(key->path)) %
					(key->kind >= GITCACHE_INDEX ? LARGE_SLOTS : SLOTS);
	return dir ? open(pool_printf(pool, "%s/%d-%llx", dir, (int)key->kind, slot),
			  flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)
		   : -1;
}

/* A slot holds the data's checksum, the path and the stamp, each ended by a NUL, and the data. */
bool gitcache_load(struct pool *pool, const struct gitcache_key *key, struct bytes *data)
{
	struct stat info;
	*data = text_bytes("");
	AUTO_CLOSE int fd = open_slot(pool, find_dir(pool), key, O_RDONLY);
	if (fd < 0 || fstat(fd, &info) < 0 || info.st_uid != geteuid() ||
	    info.st_size > MAX_ENTRY_BYTES)
		return false;
	/* With room for three NULs, so that each field has an end. */
	char *const sum = pool_alloc(pool, (size_t)info.st_size + 3);
	const char *const end = sum + info.st_size;
	if (read(fd, sum, (size_t)info.st_size) != info.st_size)
		return false;
	char *const path = strchr(sum, '\0') + 1, *const stamp = strchr(path, '\0') + 1;
	char *const start = strchr(stamp, '\0') + 1;
	const struct bytes found = { start, (size_t)(end - start) };
	if (start > end || !text_equal(path, key->path) ||
	    !text_equal(sum, checksum(pool, stamp, found)))
		return false;
	*data = found;
	return text_equal(stamp, key->stamp);
}

void gitcache_store(struct pool *pool, const struct gitcache_key *key, struct bytes data)
{
	const char *const dir = find_dir(pool);
	if (!dir || home_make_cache_dir(pool, dir) < 0)
		return;
	/* It is written in place, since a reader that comes in between finds a wrong checksum. */
	AUTO_CLOSE int fd = open_slot(pool, dir, key, O_WRONLY | O_CREAT | O_TRUNC);
	/* Past the caller's limit on a file's size, a write would end the process. */
	struct rlimit limit;
	if (fd >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= MAX_ENTRY_BYTES &&
	    data.size < MAX_ENTRY_BYTES / 2 &&
	    dprintf(fd, "%s%c%s%c%s%c", checksum(pool, key->stamp, data), 0, key->path, 0,
		    key->stamp, 0) > 0)
		file_write_all(fd, data.data, data.size);
}
