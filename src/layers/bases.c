#include "layers/bases.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/text.h"

enum {
	FILE_BYTES_MAX = 1 << 30
};

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return trees_ns(now);
}

/*
 * Spares the wait for the coarse clock's next tick. From Linux 6.13, a file whose time was just
 * read gets its next one from the exact clock, and no file gets an earlier time after that.
 */
static bool push_file_clock_past(int64_t moment_ns)
{
	struct stat info;
	AUTO_CLOSE int fd = memfd_create("clock", MFD_CLOEXEC);
	for (int tries = 0; tries < 3 && fstat(fd, &info) == 0; tries++) {
		if (trees_ns(info.st_ctim) > moment_ns)
			return true;
		futimens(fd, NULL);
	}
	return false;
}

int64_t bases_now_ns(void)
{
	/* Files get their times from the coarse clock, which lags by up to a tick. */
	const int64_t now_ns = clock_ns(CLOCK_REALTIME);
	if (push_file_clock_past(now_ns))
		return now_ns;
	for (int tries = 0; tries < 200 && clock_ns(CLOCK_REALTIME_COARSE) <= now_ns; tries++)
		usleep(200);
	return now_ns;
}

static int compare_bases(const void *a, const void *b)
{
	return path_compare(((const struct base *)a)->path, ((const struct base *)b)->path);
}

int bases_read(const struct trees *trees, struct bases *bases, struct error *err)
{
	struct bytes text;
	*bases = (struct bases){ 0 };
	if (file_read_regular(trees->pool, trees->layer_fd, BASES_FILE, FILE_BYTES_MAX, &text,
			      err) < 0)
		return err->code == ENOENT ? 0 : -1;

	/* With a record that cannot be read, every host edit since 1970 is a conflict. */
	const int64_t since_ns = strtoll(text.data, NULL, 10);
	for (size_t at = strlen(text.data) + 1; at < text.size; at += strlen(text.data + at) + 1) {
		char *next = text.data + at;
		struct base base = { .since_ns = strtoll(next, &next, 10) };
		base.inode = strtoull(next, &next, 10);
		base.mode = (unsigned)strtoul(next, &next, 8);
		if (*next != ' ') {
			*bases = (struct bases){ 0 };
			return 0;
		}
		base.path = next + 1;
		VECTOR_PUSH(trees->pool, &bases->known, base);
	}
	bases->since_ns = since_ns;
	VECTOR_SORT(&bases->known, compare_bases);
	return 0;
}

int bases_write(const struct trees *trees, const struct bases *bases, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings records = { 0 };
	VECTOR_PUSH(&pool, &records, pool_printf(&pool, "%" PRId64, bases->since_ns));
	VECTOR_EACH(base, &bases->known)
		VECTOR_PUSH(&pool, &records,
			    pool_printf(&pool, "%" PRId64 " %" PRIu64 " %o %s", base->since_ns,
					base->inode, base->mode, base->path));
	return file_replace(&pool, trees->layer_fd, BASES_FILE,
			    text_join(&pool, &records, "", '\0'), err);
}

int bases_amend(const struct trees *trees, struct base_list records, struct error *err)
{
	struct bases old;
	if (bases_read(trees, &old, err) < 0)
		return -1;
	VECTOR_SORT(&records, compare_bases);
	const struct bases amendments = { .known = records };
	struct bases all = { old.since_ns, { 0 } };
	VECTOR_EACH(base, &records)
		VECTOR_PUSH(trees->pool, &all.known, *base);
	VECTOR_EACH(base, &old.known)
		if (!bases_find(&amendments, base->path))
			VECTOR_PUSH(trees->pool, &all.known, *base);
	return bases_write(trees, &all, err);
}

const struct base *bases_find(const struct bases *bases, const char *path)
{
	return bases->known.count ? bsearch(&(struct base){ .path = path }, bases->known.items,
					    bases->known.count, sizeof(struct base), compare_bases)
				  : NULL;
}

struct base_folder bases_outside(const struct bases *bases)
{
	return (struct base_folder){ .since_ns = bases->since_ns, .changed_ns = INT64_MAX };
}

/*
 * When the host moves a folder, the files in it keep their ctimes. Only the folder itself and its
 * new parent get new ones, so a folder may have been swapped if both of those are new.
 */
static bool may_be_swapped(const struct base_folder *above, const struct stat *host)
{
	return above->is_unsure ||
	       (S_ISDIR(host->st_mode) && trees_ns(host->st_ctim) > above->since_ns &&
		above->changed_ns > above->since_ns);
}

struct base bases_infer(const struct base_folder *above, const char *path, const struct stat *host,
			const struct stat *upper)
{
	struct base base = { path, above->since_ns, host->st_ino, host->st_mode };
	base.mode |= above->is_replaced ? BASE_REPLACED : 0;
	base.mode |= may_be_swapped(above, host) ? BASE_UNSURE : 0;

	/* The jail may have moved this old file with its folder, and the host removed it since. */
	if (above->is_replaced && !host->st_mode && upper->st_mode && !S_ISDIR(upper->st_mode) &&
	    above->changed_ns > above->since_ns && trees_ns(upper->st_mtim) <= above->since_ns)
		base.inode = BASE_INODE_GONE;

	const mode_t differing = (host->st_mode ^ upper->st_mode) & ACCESSPERMS;
	if (!S_ISDIR(host->st_mode) || !S_ISDIR(upper->st_mode) || !differing ||
	    trees_ns(host->st_ctim) <= base.since_ns)
		return base;
	/*
	 * The two folders differ in mode, and the host's has changed. If its ctime is not its
	 * mtime, that was a chmod, so the base had the layer's mode. Otherwise nothing tells who
	 * changed it.
	 */
	if (trees_ns(host->st_ctim) != trees_ns(host->st_mtim))
		base.mode ^= differing;
	else
		base.mode |= BASE_MODE_UNSURE;
	return base;
}

struct base_folder bases_enter(const struct base_folder *above, const struct base *base,
			       const struct stat *host)
{
	const bool is_same = base->inode == host->st_ino && !(base->mode & BASE_UNSURE);
	if (base->mode & BASE_REPLACED)
		return (struct base_folder){ base->since_ns, trees_ns(host->st_ctim), true,
					     !is_same };
	return (struct base_folder){ above->since_ns, trees_ns(host->st_ctim), above->is_replaced,
				     !is_same && may_be_swapped(above, host) };
}

bool bases_is_outdated(const struct base *base, const struct stat *host)
{
	if (base->inode != host->st_ino)
		return true;
	if (!host->st_mode)
		return false;
	if (base->mode & BASE_UNSURE)
		return true;
	if (!(base->mode & BASE_CTIME_MOVED))
		return trees_ns(host->st_ctim) > base->since_ns;
	return ((base->mode ^ host->st_mode) & ALLPERMS) ||
	       (!S_ISDIR(host->st_mode) && trees_ns(host->st_mtim) > base->since_ns);
}
