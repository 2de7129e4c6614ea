#include "policy/matcher.h"

#include <fcntl.h>
#include <limits.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

enum {
	BUCKET_COUNT = 1 << 14,
	/* A change within one tick of a file system's clock leaves the folder's time as it was. */
	SETTLING_SECONDS = 2,
	/* Folders are never forgotten, so a job that goes on making them must not fill the memory.
	 */
	LATER_FOLDERS_MAX = 500000,
};

/* How far one pattern has come. */
struct step {
	const char *const *part; /* the next to match; it points to NULL at a match */
	const struct policy_text *item;
	const char *tree;
};

struct steps VECTOR(struct step);

/* A match, or a folder that some pattern goes on in. */
struct spot {
	const char *path;
	struct spot *next; /* in its bucket */
	struct steps steps;
	struct path_links links; /* those that led here */
	ino_t inode;
	struct timespec changed; /* the ctime when it was listed; zero if that proves nothing */
	bool is_match, is_base, is_queued, is_gone, is_closed;
};

const char *matcher_tree(const struct strings *territory, const char *path)
{
	VECTOR_EACH(dir, territory)
		if (path_within(path, *dir))
			path = *dir;
	return path;
}

static struct spot *find_spot(struct matcher *matcher, const char *path)
{
	uint32_t hash = 0;
	for (const char *at = path; *at; at++)
		hash = (hash ^ (unsigned char)*at) * 16777619;
	struct spot **spot = &matcher->buckets[(hash >> 8) % BUCKET_COUNT];
	while (*spot && !text_equal((*spot)->path, path))
		spot = &(*spot)->next;
	if (!*spot) {
		*spot = pool_alloc(matcher->pool, sizeof(**spot));
		(*spot)->path = pool_strdup(matcher->pool, path);
	}
	return *spot;
}

static bool has_step(const struct steps *steps, struct step step)
{
	VECTOR_EACH(known, steps)
		if (known->part == step.part)
			return true;
	return false;
}

/* "**" may stand for no folder, so the part after it is next too. */
static void add_step(struct pool *pool, struct steps *steps, struct step step)
{
	for (; !has_step(steps, step); step.part++) {
		VECTOR_PUSH(pool, steps, step);
		if (!*step.part || !pattern_is_any_depth(*step.part))
			break;
	}
}

static void keep_links(struct pool *pool, struct path_links *kept, const struct path_links *links)
{
	VECTOR_EACH(link, links)
		VECTOR_PUSH(pool, kept,
			    (struct path_link){ pool_strdup(pool, link->path),
						pool_strdup(pool, link->text) });
}

static void enqueue(struct matcher *matcher, struct spot *folder)
{
	if (!folder->is_queued)
		VECTOR_PUSH(matcher->pool, &matcher->queue, folder);
	folder->is_queued = true;
}

static void add_match(struct matcher *matcher, const struct resolved *file,
		      const struct policy_text *item, bool is_closed)
{
	struct spot *const spot = find_spot(matcher, file->path);
	struct match match = { { .path = spot->path }, item, is_closed };
	/* After any other failure, the zeroed identity makes the supervisor stop the jail. */
	if (spot->is_match || (lstat(spot->path, &match.file.info) < 0 && errno == ENOENT))
		return;
	spot->is_match = true;
	keep_links(matcher->pool, &match.file.links, &file->links);
	VECTOR_PUSH(matcher->pool, &matcher->matches, match);
}

/* Notes a match, and leaves the other patterns to go on if the file is a folder. */
static void arrive(struct matcher *matcher, const struct resolved *file, struct steps steps)
{
	for (size_t i = 0; i < steps.count;) {
		const struct step done = steps.items[i++];
		if (*done.part)
			continue;
		add_match(matcher, file, done.item, false);
		VECTOR_KEEP(step, &steps, step->item != done.item);
		i = 0;
	}
	if (!steps.count || !S_ISDIR(file->info.st_mode) || path_within(file->path, "/proc"))
		return;
	struct spot *const folder = find_spot(matcher, file->path);
	const size_t known = folder->steps.count;
	if (!known)
		VECTOR_PUSH(matcher->pool, &matcher->folders, folder);
	VECTOR_EACH(step, &steps)
		add_step(matcher->pool, &folder->steps, *step);
	if (folder->steps.count > known)
		keep_links(matcher->pool, &folder->links, &file->links);
	if (folder->steps.count > known || folder->is_gone)
		enqueue(matcher, folder);
}

static int follow(struct matcher *matcher, struct pool *scratch, const struct resolved *link,
		  struct steps steps, struct error *err)
{
	struct resolved target;
	const bool exists = path_resolve(scratch, link->path, &target, err) == 0;
	if (!exists && !path_is_unusable(err->code))
		return -1;
	VECTOR_APPEND(scratch, &target.links, &link->links);
	/* A job may have closed a folder on the way, to open it again in this run. */
	const bool is_barred = !exists && err->code == EACCES;
	if (is_barred)
		target.path = path_parent(scratch, target.path);

	struct steps onward = { 0 };
	VECTOR_EACH(step, &steps) {
		const bool is_in_tree = path_within(target.path, step->tree);
		if (is_barred && is_in_tree)
			add_match(matcher, &target, step->item, true);
		else if (exists && is_in_tree &&
			 (*step->part || !path_within(link->path, target.path)))
			VECTOR_PUSH(scratch, &onward, *step);
		else if (!*step->part)
			add_match(matcher, link, step->item, false);
	}
	arrive(matcher, &target, onward);
	return 0;
}

static int consider(struct matcher *matcher, struct spot *folder, const char *name, mode_t type,
		    struct error *err)
{
	AUTO_POOL struct pool scratch = { 0 };
	struct steps steps = { 0 };
	VECTOR_EACH(step, &folder->steps) {
		const bool stays = pattern_is_any_depth(*step->part);
		if (stays ? S_ISDIR(type) && !text_equal(name, ".git")
			  : pattern_matches_name(*step->part, name))
			add_step(&scratch, &steps,
				 (struct step){ step->part + !stays, step->item, step->tree });
	}
	if (!steps.count)
		return 0;
	const struct resolved file = { .path = path_join(&scratch, folder->path, name),
				       .info.st_mode = type,
				       .links = folder->links };
	if (!S_ISLNK(type)) {
		arrive(matcher, &file, steps);
		return 0;
	}
	/* Where a symlink leads can change while its folder does not. */
	folder->changed = (struct timespec){ 0 };
	return follow(matcher, &scratch, &file, steps, err);
}

static int refuse_excess(const struct matcher *matcher, struct error *err)
{
	if (matcher->matches.count <= MATCHES_MAX)
		return 0;
	const struct match *const last = &matcher->matches.items[matcher->matches.count - 1];
	return error_set(err, 0,
			 "%s: with %s, the patterns match more than %d paths; write a narrower "
			 "one, or name the folders that hold them",
			 last->item->origin, last->item->text, MATCHES_MAX);
}

static int consider_all(struct matcher *matcher, struct spot *folder, int fd, struct error *err)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(fd, ".");
	for (const struct dirent *item; dir && (item = file_next_entry(dir));) {
		mode_t type = 0;
		if (file_entry_type(dir, item, &type) < 0 && errno != ENOENT)
			break;
		if (consider(matcher, folder, item->d_name, type, err) < 0 ||
		    refuse_excess(matcher, err) < 0)
			return -1;
	}
	return errno ? error_set(err, errno, "cannot list %s", folder->path) : 0;
}

/* For a folder in which no pattern has a wildcard next, so that it needs no listing. */
static int consider_named(struct matcher *matcher, struct spot *folder, int fd, struct error *err)
{
	for (size_t i = 0; i < folder->steps.count; i++) {
		const char *const name = *folder->steps.items[i].part;
		struct stat info;
		if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0) {
			if (errno != ENOENT)
				return error_set(err, errno, "cannot look in %s", folder->path);
		} else if (consider(matcher, folder, name, info.st_mode, err) < 0) {
			return -1;
		}
	}
	return 0;
}

static int scan(struct matcher *matcher, struct spot *folder, struct error *err)
{
	AUTO_POOL struct pool scratch = { 0 };
	bool needs_listing = false;
	VECTOR_EACH(step, &folder->steps)
		needs_listing |= pattern_has_wildcard(*step->part);
	/* The "." takes the right to search the folder, without which its names are of no use. */
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path_join(&scratch, folder->path, "."),
					    O_DIRECTORY | (needs_listing ? O_RDONLY : O_PATH));
	const int code = fd < 0 ? errno : 0;
	folder->changed = (struct timespec){ 0 };
	folder->is_gone = code == ENOENT || code == ENOTDIR || code == ELOOP;
	if (folder->is_gone)
		return 0;
	/* No mount could be put on a match whose path is too long. */
	if (code == EACCES || strlen(folder->path) + NAME_MAX + 4 > PATH_MAX) {
		folder->is_closed = true;
		add_match(matcher, &(struct resolved){ folder->path, .links = folder->links },
			  folder->steps.items[0].item, true);
		return 0;
	}
	struct stat info;
	if (code || fstat(fd, &info) < 0)
		return error_set(err, code ? code : errno, "cannot list %s", folder->path);
	matcher->has_opened |= folder->is_closed;
	folder->inode = info.st_ino;
	if (time(NULL) - info.st_ctim.tv_sec > SETTLING_SECONDS)
		folder->changed = info.st_ctim;
	return (needs_listing ? consider_all : consider_named)(matcher, folder, fd, err);
}

void matcher_add(struct matcher *matcher, const struct pattern *pattern,
		 const struct resolved *base)
{
	struct steps steps = { 0 };
	struct resolved start = *base;
	if (!matcher->buckets)
		matcher->buckets = pool_alloc(matcher->pool, BUCKET_COUNT * sizeof(struct spot *));
	add_step(matcher->pool, &steps,
		 (struct step){ pattern->parts, pattern->item,
				matcher_tree(matcher->territory, base->path) });
	/* If it is no folder, it may become one. */
	start.info.st_mode = S_IFDIR;
	arrive(matcher, &start, steps);
	find_spot(matcher, base->path)->is_base = true;
}

int matcher_run(struct matcher *matcher, struct error *err)
{
	while (matcher->queue.count) {
		struct spot *const folder = matcher->queue.items[--matcher->queue.count];
		folder->is_queued = false;
		if (scan(matcher, folder, err) < 0 || refuse_excess(matcher, err) < 0)
			return -1;
	}
	return 0;
}

static bool may_have_changed(const struct spot *folder)
{
	struct stat info;
	/* The folder above it tells when it is back. */
	if (folder->is_gone)
		return folder->is_base;
	return !folder->changed.tv_sec || lstat(folder->path, &info) < 0 ||
	       info.st_ino != folder->inode || info.st_ctim.tv_sec != folder->changed.tv_sec ||
	       info.st_ctim.tv_nsec != folder->changed.tv_nsec;
}

bool matcher_has_news(struct matcher *matcher, size_t count)
{
	const size_t known = matcher->matches.count;
	if (!matcher->first_count)
		matcher->first_count = matcher->folders.count;
	for (size_t i = 0; i < count && i < matcher->folders.count; i++) {
		struct spot *const folder =
			matcher->folders.items[matcher->next_folder++ % matcher->folders.count];
		if (may_have_changed(folder))
			enqueue(matcher, folder);
	}
	return matcher_run(matcher, ERROR_IGNORED) < 0 || matcher->matches.count > known ||
	       matcher->has_opened ||
	       matcher->folders.count > matcher->first_count + LATER_FOLDERS_MAX;
}
