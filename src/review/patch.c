#include "review/patch.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "review/patch_ignored.h"
#include "review/patch_paths.h"
#include "review/patch_seen.h"

/* The pairs of trees. Only the first may have renames. */
enum {
	PAIR_PLAIN,
	/* git apply does not see that a renamed symlink has made way for a folder. */
	PAIR_LINKS,
	PAIR_UNSAFE,
};

struct patching {
	const struct trees *trees;
	const struct patch_request *request;
	struct strings named;
	bool shows_ignored;
	struct patch_text text;
	struct git_patch patch;
	const char *git_dir;  /* the last one that was left out */
	const char *replaced; /* the last folder whose place a file takes */
	struct sightings seen;
	size_t too_large;
};

static bool is_blob(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

static int add_contents(struct patching *work, const struct change *change, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const mode_t modes[] = { change->old.st_mode, change->new.st_mode };
	const bool is_stat = work->request->is_stat;
	struct bytes sides[2];
	if (seen_read_sides(&pool, work->trees, change, sides, err) < 0)
		return -1;
	const bool is_safe = patch_text_is_safe(sides[0]) && patch_text_is_safe(sides[1]);
	const unsigned pair = is_stat				       ? PAIR_PLAIN
			      : !is_safe			       ? PAIR_UNSAFE
			      : S_ISLNK(modes[0]) || S_ISLNK(modes[1]) ? PAIR_LINKS
								       : PAIR_PLAIN;
	for (size_t i = 0; i < 2; i++)
		if (is_blob(modes[i]))
			git_patch_add(&work->patch, pair, i == 1, change->path, modes[i], sides[i]);
	VECTOR_PUSH(work->trees->pool, &work->seen,
		    seen_make(change, !is_stat, is_stat ? NULL : sides));
	return 0;
}

/* A patch has no folders, and of a mode only whether it is a program's. */
static void print_notes(const struct patching *work, const struct change *change, bool is_leaf)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct patch_text *const text = &work->text;
	const char *const path = text_escape(&pool, change->path);
	const mode_t old = change->old.st_mode, new = change->new.st_mode;
	const mode_t wanted = ACCESSPERMS & new, usual = S_IXUSR &wanted ? 0755 : 0644;
	const bool keeps_type = (S_IFMT & old) == (S_IFMT & new);
	if (change->is_conflict)
		patch_text_note(text, "conflict, changed on the host too: %s", path);
	if (S_ISDIR(old) != S_ISDIR(new) && is_leaf)
		patch_text_note(text, "%s empty folder: %s", S_ISDIR(new) ? "new" : "removed",
				path);
	if (old && !S_ISDIR(old) && !is_blob(old))
		patch_text_note(text, "removed special file: %s", path);
	if (new && !S_ISLNK(new) && (keeps_type ? (ACCESSPERMS & old) != wanted : wanted != usual))
		patch_text_note(text, "mode %03o: %s", wanted, path);
}

/* git apply cannot put a file in a folder's place while an empty folder is left in that one. */
static void clear_way(struct patching *work, const struct change *change, bool is_leaf)
{
	if (!S_ISDIR(change->old.st_mode) || work->request->is_stat)
		return;
	if (is_blob(change->new.st_mode))
		work->replaced = change->path;
	else if (is_leaf && work->replaced && trees_within(change->path, work->replaced))
		git_patch_add(&work->patch, PAIR_PLAIN, false, change->path, S_IFDIR,
			      text_bytes(""));
}

/* `is_leaf` says that no change lies below it. */
static int add_change(struct patching *work, const struct change *change, bool is_leaf,
		      struct error *err)
{
	struct pool *const pool = work->trees->pool;
	if (change->is_git) {
		if (!work->git_dir || !trees_within(change->path, work->git_dir))
			patch_text_note(&work->text, "left out, as git data: %s",
					text_escape(pool, work->git_dir = change->path));
		return 0;
	}
	print_notes(work, change, is_leaf);
	clear_way(work, change, is_leaf);
	if (!seen_is_too_large(change))
		return add_contents(work, change, err);
	patch_text_note(&work->text, "left out, as too large: %s", text_escape(pool, change->path));
	VECTOR_PUSH(pool, &work->seen, seen_make(change, !work->request->is_stat, NULL));
	work->too_large++;
	return 0;
}

static int print_pair(const struct patching *work, unsigned pair, enum git_patch_form form,
		      const char *prefix, struct error *err)
{
	if (git_patch_is_empty(&work->patch, pair))
		return 0;
	const int fd = git_patch_make(&work->patch, pair, form, pair == PAIR_PLAIN, err);
	return fd < 0 ? -1 : patch_text_copy(&work->text, fd, form, prefix, err);
}

static int print_changes(struct patching *work, const struct changes *changes,
			 const bool *is_summed, struct error *err)
{
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *const change = &changes->items[i];
		const bool is_leaf =
			i + 1 == changes->count || !trees_within(change[1].path, change->path);
		if (is_summed[i])
			VECTOR_PUSH(work->trees->pool, &work->seen, seen_make(change, false, NULL));
		else if (add_change(work, change, is_leaf, err) < 0)
			return -1;
	}
	if (git_patch_import(&work->patch, err) < 0)
		return -1;
	if (work->request->is_stat)
		return print_pair(work, PAIR_PLAIN, GIT_PATCH_STAT, "", err);
	if (print_pair(work, PAIR_UNSAFE, GIT_PATCH_TEXT, "# ", err) < 0 ||
	    print_pair(work, PAIR_PLAIN, GIT_PATCH_TEXT, "", err) < 0 ||
	    print_pair(work, PAIR_LINKS, GIT_PATCH_TEXT, "", err) < 0)
		return -1;
	return work->request->is_for_terminal
		       ? 0
		       : print_pair(work, PAIR_UNSAFE, GIT_PATCH_BINARY, "", err);
}

static int print_with_git(struct patching *work, const struct changes *changes, struct error *err)
{
	const struct trees *const trees = work->trees;
	struct pool *const pool = trees->pool;
	struct git_program git;
	struct git_folder task;
	struct error no_repository;
	if (git_find(pool, trees->policy, &git, err) < 0)
		return -1;
	const bool has_repository =
		git_folder_open(pool, &git, trees->policy->task_dir, &task, &no_repository) == 0;
	bool *const is_summed = pool_alloc(pool, changes->count * sizeof(bool));
	if (!work->shows_ignored)
		patch_sum_ignored(trees, &git, has_repository ? &task : NULL, changes, &work->named,
				  &work->text, is_summed);
	int result =
		git_patch_begin(&work->patch, pool, &git, trees->layer_fd, task.is_sha256, err);
	if (result == 0)
		result = print_changes(work, changes, is_summed, err);
	git_patch_end(&work->patch);
	return result;
}

static int write_patch(struct patching *work, const struct changes *changes, struct error *err)
{
	FILE *const out = fdopen(fcntl(work->request->out_fd, F_DUPFD_CLOEXEC, 3), "w");
	if (!out)
		return error_set(err, errno, "cannot write the patch");
	work->text = (struct patch_text){ out, &work->request->display };
	const int result = changes->count ? print_with_git(work, changes, err) : 0;
	if ((ferror(out) | fclose(out)) && result == 0)
		return error_set(err, errno, "cannot write the patch");
	return result;
}

/* An empty diff must not pass for "unchanged" because of a slip of the hand. */
static int check_named(const struct trees *trees, const struct strings *named, struct error *err)
{
	struct sightings seen;
	if (named->count && seen_load(trees, &seen, err) < 0)
		return -1;
	VECTOR_EACH(path, named) {
		struct stat old, new;
		if (trees_examine(trees->host_fd, *path, &old, err) < 0 ||
		    trees_examine(trees->upper_fd, *path, &new, err) < 0)
			return -1;
		if (!old.st_mode && !new.st_mode && !seen_find(&seen, *path))
			return error_set(err, 0,
					 "neither the task dir nor the box has %s; sbxrun box diff "
					 "--stat lists the changes",
					 *path);
	}
	return 0;
}

int patch_show(const struct trees *trees, const struct changes *changes,
	       const struct patch_request *request, struct error *err)
{
	struct patching work = { .trees = trees,
				 .request = request,
				 .named = patch_paths_sort(trees->pool, &request->paths) };
	const struct changes chosen = patch_paths_choose(trees->pool, &work.named, changes);
	if (check_named(trees, &work.named, err) < 0)
		return -1;
	/* What cannot be recorded is not shown, or an apply would not be held to it. */
	if (write_patch(&work, &chosen, err) < 0 ||
	    seen_update(trees, &work.named, &work.seen, err) < 0)
		return ftruncate(request->out_fd, 0) < 0 ? error_fix(err, "the patch is not whole")
							 : -1;
	if (!work.too_large || request->is_stat)
		return 0;
	return error_set(err, 0,
			 "the patch lacks the files of over %d MiB, which it names; box apply can "
			 "still write them",
			 SEEN_FILE_MIB_MAX);
}

/* If the patch that is stored is still the one that these changes give, all of them were seen. */
static int records_from_patch(const struct trees *trees, const struct changes *changes,
			      struct error *err)
{
	AUTO_CLOSE int now_fd = memfd_create("patch", MFD_CLOEXEC);
	const struct patch_request request = { .out_fd = now_fd };
	struct patching work = { .trees = trees, .request = &request, .shows_ignored = true };
	AUTO_CLOSE int shown_fd = trees_open_file(trees->layer_fd, PATCH_SHOWN, err);
	if (shown_fd < 0 || write_patch(&work, changes, err) < 0)
		return -1;
	lseek(now_fd, 0, SEEK_SET);
	const int differs = trees_compare(shown_fd, now_fd, "the patch", err);
	return differs ? (differs < 0 ? -1 : 0) : seen_update(trees, &work.named, &work.seen, err);
}

int patch_confirm(const struct trees *trees, const struct changes *changes,
		  const struct strings *paths, bool is_resumed, struct error *err)
{
	struct sightings seen;
	int state = seen_load(trees, &seen, err);
	/* The apply that was cut off has checked all of that patch. */
	if (state == SEEN_WHOLE_PATCH && is_resumed)
		return 0;
	if (state == SEEN_WHOLE_PATCH)
		state = records_from_patch(trees, changes, err) < 0 ? -1
								    : seen_load(trees, &seen, err);
	if (state < 0 || state == SEEN_NOTHING)
		return state < 0 ? -1 : 0;
	const struct strings named = patch_paths_sort(trees->pool, paths);
	const struct changes chosen = patch_paths_choose(trees->pool, &named, changes);
	return seen_check(trees, &seen, is_resumed ? NULL : &named, &chosen, err);
}
