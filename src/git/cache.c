#include "git/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"
#include "git/read.h"

enum {
	/* A new entry replaces the one in its slot, so the cache needs no cleaning. */
	SLOTS = 4096,
	MAX_ENTRY_BYTES = 32 << 20,
	CHECKSUM_BYTES = 16,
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
	/* FNV-1a. */
	unsigned long long hash = 0xcbf29ce484222325;
	for (size_t i = 0; i < text.size; i++)
		hash = (hash ^ (unsigned char)text.data[i]) * 0x100000001b3;
	return hash;
}

static const char *find_dir(struct pool *pool)
{
	const char *const state = home_xdg_dir(pool, "XDG_STATE_HOME", ".local/state");
	return state ? path_join(pool, state, "sbxrun/git") : NULL;
}

const char *gitcache_make_dir(struct pool *pool)
{
	const char *const dir = find_dir(pool);
	struct stat info;
	if (!dir)
		return NULL;
	/* Root must not leave a folder of its own in another user's home. */
	const char *above = dir;
	while (stat(above, &info) < 0) {
		if (errno != ENOENT)
			return NULL;
		above = path_parent(pool, above);
	}
	if (info.st_uid != geteuid() && (above == dir || !(info.st_mode & S_ISVTX)))
		return NULL;
	return above == dir || path_make_parents(AT_FDCWD, path_join(pool, dir, ""), 0700) == 0
		       ? dir
		       : NULL;
}

static const char *slot_of(struct pool *pool, const char *dir, const char *name)
{
	return pool_printf(pool, "%s/%03llx", dir, gitcache_hash(text_bytes(name)) % SLOTS);
}

/* A slot holds a checksum, and then the entry's name, stamp and items, each ended by a NUL. */
struct gitcache_entry gitcache_load(struct pool *pool, const char *kind, const char *path)
{
	const struct gitcache_entry none = { .stamp = "" };
	const char *const dir = find_dir(pool), *const name =
							pool_printf(pool, "%s %s", kind, path);
	struct stat info;
	struct bytes text;
	struct error unusable;
	AUTO_CLOSE int fd =
		dir ? open(slot_of(pool, dir, name), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	if (fd < 0 || fstat(fd, &info) < 0 || info.st_uid != geteuid() ||
	    file_read_fd(pool, fd, name, MAX_ENTRY_BYTES, &text, &unusable) < 0 ||
	    text.size < CHECKSUM_BYTES)
		return none;
	const struct bytes body = { text.data + CHECKSUM_BYTES, text.size - CHECKSUM_BYTES };
	const struct strings all = gitread_strings(pool, body);
	if (!text_starts(text.data, pool_printf(pool, "%016llx", gitcache_hash(body))) ||
	    all.count < 2 || !text_equal(all.items[0], name))
		return none;
	return (struct gitcache_entry){ all.items[1],
					{ all.items + 2, all.count - 2, all.count - 2 } };
}

void gitcache_store(struct pool *pool, const char *kind, const char *path,
		    const struct gitcache_entry *entry)
{
	const char *const dir = gitcache_make_dir(pool);
	if (!dir)
		return;
	struct strings all = { 0 };
	VECTOR_PUSH(pool, &all, pool_printf(pool, "%s %s", kind, path));
	VECTOR_PUSH(pool, &all, entry->stamp);
	VECTOR_EACH(item, &entry->items)
		VECTOR_PUSH(pool, &all, *item);
	const struct bytes body = text_join(pool, &all, "", '\0');

	/* In place: a reader that comes in between finds a wrong checksum. */
	AUTO_CLOSE int fd =
		open(slot_of(pool, dir, all.items[0]),
		     O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (fd >= 0 && dprintf(fd, "%016llx", gitcache_hash(body)) == CHECKSUM_BYTES)
		file_write_all(fd, body.data, body.size);
}
