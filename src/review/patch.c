#include "review/patch.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "layers/layer.h"
#include "review/patch_ignored.h"
#include "review/shown.h"

/* Git compares three pairs of trees, each before and after. It finds renames only in the first. */
enum {
	PAIR_PLAIN,
	/* git apply does not see that a renamed symlink has made way for a folder. */
	PAIR_LINKS,
	/* Files with control codes, or with bytes that are not UTF-8. */
	PAIR_UNSAFE,
};

struct patching {
	const struct trees *trees;
	const struct broker *broker;
	const struct patch_request *request;
	bool shows_ignored;
	struct patch_text text;
	struct git_patch patch;
	const char *git_dir;  /* the last one that was left out */
	const char *replaced; /* the last folder whose place a file takes */
	struct shown shown;
	size_t too_large;
};

static int add_contents(struct patching *work, const struct change *change, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct stat *const infos[] = { &change->old, &change->new };
	const bool is_stat = work->request->is_stat;
	struct bytes sides[2];
	if (shown_read_sides(&pool, work->trees, change, sides, err) < 0)
		return -1;
	const bool is_safe = patch_text_is_safe(sides[0]) && patch_text_is_safe(sides[1]);
	unsigned pair = PAIR_PLAIN;
	if (!is_stat && !is_safe)
		pair = PAIR_UNSAFE;
	else if (!is_stat && (S_ISLNK(change->old.st_mode) || S_ISLNK(change->new.st_mode)))
		pair = PAIR_LINKS;
	for (size_t i = 0; i < 2; i++)
		if (trees_has_content(infos[i]))
			git_patch_add(&work->patch, pair, i == 1, change->path, infos[i]->st_mode,
				      sides[i]);
	VECTOR_PUSH(work->trees->pool, &work->shown,
		    shown_make(change, !is_stat, is_stat ? NULL : sides));
	return 0;
}

/* Prints what a patch cannot say. It has no folders, and of a mode only the right to execute. */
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
	if (old && !S_ISDIR(old) && !trees_has_content(&change->old))
		patch_text_note(text, "removed special file: %s", path);
	if (new && !S_ISLNK(new) && (keeps_type ? (ACCESSPERMS & old) != wanted : wanted != usual))
		patch_text_note(text, "mode %03o: %s", wanted, path);
}

/* git apply cannot put a file in a folder's place while an empty folder is left in that one. */
static void clear_way(struct patching *work, const struct change *change, bool is_leaf)
{
	if (!S_ISDIR(change->old.st_mode) || work->request->is_stat)
		return;
	if (trees_has_content(&change->new))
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
	if (change->treatment != TREAT_APPLY) {
		if (!work->git_dir || !trees_within(change->path, work->git_dir))
			patch_text_note(&work->text, "left out, as git data: %s",
					text_escape(pool, work->git_dir = change->path));
		return 0;
	}
	print_notes(work, change, is_leaf);
	clear_way(work, change, is_leaf);
	if (!shown_is_too_large(change))
		return add_contents(work, change, err);
	patch_text_note(&work->text, "left out, as too large: %s", text_escape(pool, change->path));
	VECTOR_PUSH(pool, &work->shown, shown_make(change, !work->request->is_stat, NULL));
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
			VECTOR_PUSH(work->trees->pool, &work->shown,
				    shown_make(change, false, NULL));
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
	const struct broker *const broker = work->broker;
	bool *const is_summed = pool_alloc(pool, changes->count * sizeof(bool));
	if (!work->shows_ignored)
		patch_sum_ignored(trees, broker, changes, &work->request->paths, &work->text,
				  is_summed);
	int result = git_patch_begin(&work->patch, pool, broker->git, trees->layer_fd,
				     broker->task && broker->task->is_sha256, err);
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

/* A mistyped path must not give an empty diff, which would read as "unchanged". */
static int check_named(const struct trees *trees, const struct strings *named, struct error *err)
{
	struct shown shown;
	if (named->count && shown_load(trees, &shown, err) < 0)
		return -1;
	VECTOR_EACH(path, named) {
		struct stat old, new;
		if (trees_examine(trees->host_fd, *path, &old, err) < 0 ||
		    trees_examine(trees->upper_fd, *path, &new, err) < 0)
			return -1;
		if (!old.st_mode && !new.st_mode && !shown_find(&shown, *path))
			return error_set(err, 0,
					 "neither the task dir nor the box has %s; sbxrun box diff "
					 "--stat lists the changes",
					 *path);
	}
	return 0;
}

int patch_show(const struct trees *trees, const struct broker *broker,
	       const struct changes *changes, const struct patch_request *request,
	       struct error *err)
{
	struct patching work = { .trees = trees, .broker = broker, .request = request };
	const struct changes selected = changes_select(trees->pool, changes, &request->paths);
	if (check_named(trees, &request->paths, err) < 0)
		return -1;
	/* A patch that cannot be recorded is not shown: no apply could be checked by it. */
	if (write_patch(&work, &selected, err) < 0 ||
	    shown_update(trees, &request->paths, &work.shown, err) < 0)
		return ftruncate(request->out_fd, 0) < 0 ? error_fix(err, "the patch is not whole")
							 : -1;
	if (!work.too_large || request->is_stat)
		return 0;
	return error_set(err, 0,
			 "the patch lacks the files of over %d MiB, which it names; box apply can "
			 "still write them",
			 SHOWN_FILE_MIB_MAX);
}

int patch_convert_shown(const struct trees *trees, const struct broker *broker,
			const struct changes *changes, struct error *err)
{
	AUTO_CLOSE int now_fd = memfd_create("patch", MFD_CLOEXEC);
	const struct patch_request request = { .out_fd = now_fd };
	struct patching work = {
		.trees = trees, .broker = broker, .request = &request, .shows_ignored = true
	};
	AUTO_CLOSE int shown_fd = trees_open_file(trees->layer_fd, LAYER_SHOWN, err);
	if (shown_fd < 0 || write_patch(&work, changes, err) < 0)
		return -1;
	lseek(now_fd, 0, SEEK_SET);
	const int differs = trees_compare(shown_fd, now_fd, "the patch", err);
	if (differs < 0)
		return -1;
	return differs ? 0 : shown_update(trees, &request.paths, &work.shown, err);
}
