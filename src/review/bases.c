#include "review/bases.h"

#include <inttypes.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/text.h"

/* In a record's mode: what lies below the path has no records of its own. */
#define COVERS 01000000U

enum {
	FILE_BYTES_MAX = 1 << 30
};

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t bases_now_ns(void)
{
	/* Files get their times from the coarse clock, which lags by up to a tick. */
	const int64_t now_ns = clock_ns(CLOCK_REALTIME);
	for (int tries = 0; tries < 100 && clock_ns(CLOCK_REALTIME_COARSE) <= now_ns; tries++)
		usleep(500);
	return now_ns;
}

static int compare_bases(const void *a, const void *b)
{
	return strcmp(((const struct base *)a)->path, ((const struct base *)b)->path);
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

const struct base *bases_find(const struct bases *bases, const char *path)
{
	return bases->known.count ? bsearch(&(struct base){ .path = path }, bases->known.items,
					    bases->known.count, sizeof(struct base), compare_bases)
				  : NULL;
}

int64_t bases_since_ns(const struct bases *bases, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct base *base = bases_find(bases, path);
	if (base)
		return base->since_ns;
	while (!text_equal(path, ".")) {
		path = path_parent(&pool, path);
		base = bases_find(bases, path);
		if (base && (base->mode & COVERS))
			return base->since_ns;
	}
	return bases->since_ns;
}

struct noting {
	const struct trees *trees;
	const struct bases *old;
	struct strings records;
	bool has_news;
};

/* Notes one path of the layer. Returns the names in it that need records too. */
static struct strings note(struct noting *noting, const char *path)
{
	const struct trees *const trees = noting->trees;
	struct strings names = { 0 };
	struct stat host, upper;
	struct error closed;
	if (trees_examine(trees->host_fd, path, &host, &closed) < 0 ||
	    trees_examine(trees->upper_fd, path, &upper, &closed) < 0)
		return names;
	const bool is_merged = S_ISDIR(host.st_mode) && S_ISDIR(upper.st_mode) &&
			       !trees_is_marked(trees, path, "opaque") &&
			       trees_list(trees->pool, trees->upper_fd, path, &names, &closed) == 0;

	const struct base *const old = bases_find(noting->old, path);
	struct base base = { path, bases_since_ns(noting->old, path), host.st_ino, host.st_mode };
	if (old)
		base = *old;
	base.mode |= is_merged ? 0 : COVERS;
	noting->has_news |= !old || old->mode != base.mode;
	VECTOR_PUSH(trees->pool, &noting->records,
		    pool_printf(trees->pool, "%" PRId64 " %" PRIu64 " %o %s", base.since_ns,
				base.inode, base.mode, path));
	return names;
}

int bases_update(const struct trees *trees, bool is_start, struct error *err)
{
	struct pool *const pool = trees->pool;
	struct bases old;
	struct noting noting = { trees, &old, { 0 }, is_start };
	if (bases_read(trees, &old, err) < 0)
		return -1;
	VECTOR_PUSH(pool, &noting.records,
		    pool_printf(pool, "%" PRId64, is_start ? bases_now_ns() : old.since_ns));

	struct strings queue = { 0 };
	VECTOR_PUSH(pool, &queue, ".");
	for (size_t i = 0; i < queue.count; i++) {
		const struct strings names = note(&noting, queue.items[i]);
		VECTOR_EACH(name, &names)
			VECTOR_PUSH(pool, &queue, trees_join(pool, queue.items[i], *name));
	}
	if (!noting.has_news)
		return 0;
	return file_replace(pool, trees->layer_fd, BASES_FILE,
			    text_join(pool, &noting.records, "", '\0'), err);
}
