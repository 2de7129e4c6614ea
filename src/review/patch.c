#include "review/patch.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/patch.h"
#include "layers/layer.h"
#include "review/gitdata.h"
#include "review/shown.h"

#define RESET "\033[m"
#define HEADER "diff --git "

/* Git compares three pairs of trees, each before and after. It finds renames only in the first. */
enum {
	PAIR_PLAIN,
	/* git apply does not see that a renamed symlink has made way for a folder. */
	PAIR_LINKS,
	/* Files with control codes, or with bytes that are not UTF-8. */
	PAIR_UNSAFE,
};

struct patching {
	const struct job *job;
	const struct trees *trees;
	const struct patch_request *request;
	/* As in LAYER_SHOWN's old format: one pair for all safe files, no renames and no sums. */
	bool is_old_format;
	FILE *out;
	struct git_patch patch;
	const char *git_dir;  /* the last one that was left out */
	const char *replaced; /* the last folder whose place a file takes */
	struct shown shown;
	size_t too_large;
};

/* Whether the content is UTF-8 with no code that a terminal could act on. */
static bool is_safe(struct bytes content)
{
	for (size_t at = 0, length; at < content.size; at += length)
		if (!(length = text_harmless_length(content.data + at)))
			return false;
	return true;
}

/* A line that starts with "#". Names in it must have been through text_escape(). */
__attribute__((format(printf, 2, 3))) static void note(const struct patching *work,
						       const char *format, ...)
{
	const char *const colour = work->request->display.colours[GIT_COLOUR_NOTE];
	va_list arguments;
	va_start(arguments, format);
	fprintf(work->out, "%s# ", colour ? colour : "");
	vfprintf(work->out, format, arguments);
	fputs(colour ? RESET "\n" : "\n", work->out);
	va_end(arguments);
}

/* Whatever git prints, nothing unsafe gets past this. `colour` may be NULL. */
static void put(FILE *out, const char *colour, const char *start, size_t size)
{
	if (colour && size)
		fputs(colour, out);
	for (size_t at = 0; at < size;) {
		const size_t length = text_harmless_length(start + at);
		if (length)
			fwrite_unlocked(start + at, 1, length, out);
		else
			fprintf(out, "\\x%02x", (unsigned char)start[at]);
		at += length ? length : 1;
	}
	if (colour && size)
		fputs(RESET, out);
}

/* Colours the signs at the end of a line such as "NAME | 3 ++-". */
static void put_stat_line(const struct patching *work, const char *line, size_t size)
{
	size_t minus = size;
	while (minus > 0 && line[minus - 1] == '-')
		minus--;
	size_t plus = minus;
	while (plus > 0 && line[plus - 1] == '+')
		plus--;
	const char *const *const colours = work->request->display.colours;
	put(work->out, NULL, line, plus);
	put(work->out, colours[GIT_COLOUR_NEW], line + plus, minus - plus);
	put(work->out, colours[GIT_COLOUR_OLD], line + minus, size - minus);
}

/*
 * Git cannot read back its own header for a path in a folder whose name ends with a space, unless
 * the two names are quoted. Returns the line with those quotes, or NULL if it needs none.
 */
static const char *quote_header(struct pool *pool, const char *line, size_t size)
{
	if (!text_starts(line, HEADER "a/") || !strstr(line, " /"))
		return NULL;
	const int length = (int)(size - strlen(HEADER "a/ b/")) / 2;
	const char *const old = line + strlen(HEADER "a/"), *const new = line + size - length;
	/* The names of a rename differ, but git reads those from the lines that follow. */
	if (!text_starts(old + length, " b/") || memcmp(old, new, (size_t)length) != 0)
		return NULL;
	return pool_printf(pool, HEADER "\"a/%.*s\" \"b/%.*s\"", length, old, length, new);
}

static void put_patch_line(const struct patching *work, const char *line, size_t size,
			   bool *is_in_hunk)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const *const colours = work->request->display.colours;
	const char *const quoted = quote_header(&pool, line, size);
	*is_in_hunk = line[0] == '@' || (*is_in_hunk && !text_starts(line, HEADER));
	const char *const colour = !*is_in_hunk	    ? colours[GIT_COLOUR_META]
				   : line[0] == '@' ? colours[GIT_COLOUR_HUNK]
				   : line[0] == '-' ? colours[GIT_COLOUR_OLD]
				   : line[0] == '+' ? colours[GIT_COLOUR_NEW]
						    : NULL;
	put(work->out, colour, quoted ? quoted : line, quoted ? strlen(quoted) : size);
}

/* Has git compare a pair of trees, and copies what it prints, with `prefix` before each line. */
static int print_pair(const struct patching *work, unsigned pair, enum git_patch_form form,
		      const char *prefix, struct error *err)
{
	if (git_patch_is_empty(&work->patch, pair))
		return 0;
	const bool finds_renames = pair == PAIR_PLAIN && !work->is_old_format;
	AUTO_CLOSE int fd = git_patch_make(&work->patch, pair, form, finds_renames, err);
	FILE *const input = fd < 0 ? NULL : fdopen(fd, "r");
	if (!input)
		return fd < 0 ? -1 : error_set(err, errno, "cannot read git's output");
	fd_take(&fd);
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	bool is_in_hunk = false;
	for (ssize_t whole; (whole = getline(&line, &capacity, input)) > 0;) {
		size_t size = (size_t)whole - (line[whole - 1] == '\n');
		size -= size > 0 && line[size - 1] == '\r';
		fputs(prefix, work->out);
		if (form == GIT_PATCH_STAT)
			put_stat_line(work, line, size);
		else
			put_patch_line(work, line, size, &is_in_hunk);
		put(work->out, NULL, line + size, (size_t)whole - size);
	}
	const bool is_whole = feof(input);
	fclose(input);
	return is_whole ? 0 : error_set(err, errno, "cannot read git's output");
}

static int add_contents(struct patching *work, const struct change *change, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct stat *const infos[] = { &change->old, &change->new };
	const bool is_stat = work->request->is_stat;
	struct bytes sides[2];
	if (change_read_sides(&pool, work->trees, change, sides, err) < 0)
		return -1;
	const bool has_link = S_ISLNK(change->old.st_mode) || S_ISLNK(change->new.st_mode);
	unsigned pair = PAIR_PLAIN;
	if (!is_stat && !(is_safe(sides[0]) && is_safe(sides[1])))
		pair = PAIR_UNSAFE;
	else if (!is_stat && has_link && !work->is_old_format)
		pair = PAIR_LINKS;
	for (size_t i = 0; i < 2; i++)
		if (trees_has_content(infos[i]))
			git_patch_add(&work->patch, pair, i == 1, change->path, infos[i]->st_mode,
				      sides[i]);
	VECTOR_PUSH(work->trees->pool, &work->shown,
		    shown_make(work->trees, change, !is_stat, is_stat ? NULL : sides));
	return 0;
}

/* Prints what a patch cannot say. It has no folders, and of a mode only the right to execute. */
static void print_notes(const struct patching *work, const struct change *change, bool is_leaf)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const path = text_escape(&pool, change->path);
	const mode_t old = change->old.st_mode, new = change->new.st_mode;
	const mode_t wanted = ACCESSPERMS & new, usual = S_IXUSR &wanted ? 0755 : 0644;
	const bool keeps_type = (S_IFMT & old) == (S_IFMT & new);
	if (change->is_conflict)
		note(work, "conflict, changed on the host too: %s", path);
	if (S_ISDIR(old) != S_ISDIR(new) && is_leaf)
		note(work, "%s empty folder: %s", S_ISDIR(new) ? "new" : "removed", path);
	if (old && !S_ISDIR(old) && !trees_has_content(&change->old))
		note(work, "removed special file: %s", path);
	if (new && !S_ISLNK(new) && (keeps_type ? (ACCESSPERMS & old) != wanted : wanted != usual))
		note(work, "mode %03o: %s", wanted, path);
}

/* git apply cannot put a file in a folder's place while an empty folder is left in that one. */
static void clear_way(struct patching *work, const struct change *change, bool is_leaf)
{
	if (!S_ISDIR(change->old.st_mode) || work->request->is_stat || work->is_old_format)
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
			note(work, "left out, as git data: %s",
			     text_escape(pool, work->git_dir = change->path));
		return 0;
	}
	print_notes(work, change, is_leaf);
	clear_way(work, change, is_leaf);
	if (!shown_is_too_large(change))
		return add_contents(work, change, err);
	note(work, "left out, as too large: %s", text_escape(pool, change->path));
	VECTOR_PUSH(pool, &work->shown,
		    shown_make(work->trees, change, !work->request->is_stat, NULL));
	work->too_large++;
	return 0;
}

/* A changed path, or a folder above one. */
struct node {
	const char *path;
	const struct change *change; /* or NULL */
	struct node *parent;
	struct node *work_tree; /* the one whose rules count for what is in this folder */
	struct nodes VECTOR(struct node *) members; /* of a work tree: the nodes to ask about */
	bool is_folder, is_ignored;
	bool is_revealed; /* the user has named it, or an ignored folder above it */
	bool is_retyped;  /* it, or one above it, is a folder on one side and a file on the other */
	struct node *ignored_top; /* the highest ignored folder at or above it, or NULL */
	/* The sum of all below an ignored_top, or of any other folder's own ignored files. */
	bool has_sum;
	size_t added, changed, removed;
	struct strings names;
};

static struct node *add_node(const struct trees *trees, struct nodes *nodes, struct node *parent,
			     const char *path, const struct change *change)
{
	const mode_t old = change ? change->old.st_mode : trees_stat(trees->host_fd, path).st_mode;
	const mode_t new = change ? change->new.st_mode : S_IFDIR;
	struct node *const node = pool_alloc(trees->pool, sizeof(*node));
	const bool is_work_tree =
		S_ISDIR(old) &&
		trees_stat(trees->host_fd, trees_join(trees->pool, path, ".git")).st_mode;
	*node = (struct node){
		.path = path,
		.change = change,
		.parent = parent,
		.work_tree = is_work_tree ? node : parent->work_tree,
		.is_folder = S_ISDIR(old) || S_ISDIR(new),
		.is_retyped = parent->is_retyped ||
			      (old != 0 && new != 0 && S_ISDIR(old) != S_ISDIR(new)),
	};
	VECTOR_PUSH(trees->pool, nodes, node);
	/* Git would judge a retyped path by what the host has there. */
	if (!node->is_retyped)
		VECTOR_PUSH(trees->pool, &parent->work_tree->members, node);
	return node;
}

/* The part of a path that is below the node, which holds it. */
static const char *below(const struct node *node, const char *path)
{
	return node->parent ? path + strlen(node->path) + 1 : path;
}

/* In `nodes`, a folder comes before what is in it. */
static void add_nodes(const struct trees *trees, const struct changes *changes, struct nodes *nodes)
{
	struct pool *const pool = trees->pool;
	struct node *last = pool_alloc(pool, sizeof(*last));
	*last = (struct node){ .path = ".", .work_tree = last, .is_folder = true };
	VECTOR_PUSH(pool, nodes, last);
	VECTOR_EACH(change, changes) {
		const char *const path = change->path;
		if (change->treatment != TREAT_APPLY || text_equal(path, "."))
			continue;
		while (last->parent && !trees_within(path, last->path))
			last = last->parent;
		for (const char *slash; (slash = strchr(below(last, path), '/'));)
			last = add_node(trees, nodes, last,
					pool_strndup(pool, path, (size_t)(slash - path)), NULL);
		last = add_node(trees, nodes, last, path, change);
	}
}

/* Sets `is_ignored` for the members of a work tree. If git fails, none is ignored. */
static void ask_git(const struct patching *work, const struct node *work_tree)
{
	struct pool *const pool = work->trees->pool;
	struct strings paths = { 0 }, ignored = { 0 };
	struct error err;
	VECTOR_PUSH(pool, &paths, work_tree->path);
	VECTOR_EACH(node, &work_tree->members)
		VECTOR_PUSH(pool, &paths,
			    pool_printf(pool, "%s%s", below(work_tree, (*node)->path),
					(*node)->is_folder ? "/" : ""));
	if (broker_list(work->job, BROKER_LIST_IGNORED, &paths, &ignored, &err) < 0)
		note(work, "ignored files are shown too in %s/: %s",
		     text_escape(pool, work_tree->path), text_escape(pool, err.text));
	for (size_t i = 0; i < work_tree->members.count; i++)
		work_tree->members.items[i]->is_ignored =
			trees_is_listed(&ignored, paths.items[i + 1]);
}

static void count(struct pool *pool, const struct node *node)
{
	const mode_t old = node->change->old.st_mode, new = node->change->new.st_mode;
	struct node *const folder = node->ignored_top ? node->ignored_top : node->parent;
	folder->has_sum = true;
	if (!node->is_folder) {
		folder->added += !old;
		folder->changed += old && new;
		folder->removed += !new;
	}
	if (!node->ignored_top)
		VECTOR_PUSH(pool, &folder->names, text_escape(pool, path_name(node->path)));
}

static void print_sum(const struct patching *work, const struct node *folder)
{
	struct pool *const pool = work->trees->pool;
	static const char *const words[] = { "added", "changed", "removed" };
	const size_t counts[] = { folder->added, folder->changed, folder->removed };
	struct strings parts = { 0 };
	for (size_t i = 0; i < 3; i++)
		if (counts[i])
			VECTOR_PUSH(pool, &parts,
				    pool_printf(pool, "%zu file%s %s", counts[i],
						counts[i] == 1 ? "" : "s", words[i]));
	const char *const sum = parts.count ? text_list(pool, &parts, ", ") : "only folders";
	const char *const path = text_escape(pool, folder->path);
	/* Single files are named: one may be .env, and the user needs its name to ask for it. */
	if (folder->ignored_top)
		note(work, "ignored folder %s/: %s", path, sum);
	else
		note(work, "ignored in %s/: %s (%s)", path, sum,
		     text_list(pool, &folder->names, ", "));
}

/*
 * Sets `is_summed` for each change that the host ignores, and prints a line for each folder of
 * those. A conflict is not summed up, nor is what lies at or below an ignored path that was named.
 * Git is asked in the host's own work trees, which have none of the held changes, so what a job
 * does to an ignore file or to its index hides nothing.
 */
static void sum_ignored(const struct patching *work, const struct changes *changes, bool *is_summed)
{
	struct nodes nodes = { 0 };
	add_nodes(work->trees, changes, &nodes);
	VECTOR_EACH(node, &nodes)
		if ((*node)->members.count && ((*node)->parent || work->job->task.path))
			ask_git(work, *node);
	for (size_t i = 1; i < nodes.count; i++) {
		struct node *const node = nodes.items[i];
		node->ignored_top = node->parent->ignored_top;
		node->is_revealed = node->parent->is_revealed;
		if (!node->is_ignored)
			continue;
		if (!node->ignored_top && node->is_folder)
			node->ignored_top = node;
		node->is_revealed |= trees_is_listed(&work->request->paths, node->path);
		if (!node->change || node->change->is_conflict || node->is_revealed)
			continue;
		is_summed[node->change - changes->items] = true;
		count(work->trees->pool, node);
	}
	VECTOR_EACH(node, &nodes)
		if ((*node)->has_sum)
			print_sum(work, *node);
}

static int print_changes(struct patching *work, const struct changes *changes, struct error *err)
{
	struct pool *const pool = work->trees->pool;
	bool *const is_summed = pool_alloc(pool, changes->count * sizeof(bool));
	if (!work->is_old_format)
		sum_ignored(work, changes, is_summed);
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *const change = &changes->items[i];
		const bool is_leaf =
			i + 1 == changes->count || !trees_within(change[1].path, change->path);
		if (is_summed[i])
			VECTOR_PUSH(pool, &work->shown,
				    shown_make(work->trees, change, false, NULL));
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

static int write_patch(struct patching *work, struct error *err)
{
	const struct trees *const trees = work->trees;
	struct survey survey = gitdata_survey(trees);
	if (changes_find(trees, &survey, err) < 0 ||
	    shown_check_named(trees, &work->request->paths, err) < 0)
		return -1;
	const struct changes changes =
		changes_select(trees->pool, &survey.changes, &work->request->paths);
	if (!changes.count)
		return 0;
	work->out = fdopen(fcntl(work->request->out_fd, F_DUPFD_CLOEXEC, 3), "w");
	if (!work->out)
		return error_set(err, errno, "cannot write the patch");
	int result = git_patch_begin(&work->patch, trees->pool, &work->job->git, trees->layer_fd,
				     work->job->task.is_sha256 && !work->is_old_format, err);
	if (result == 0)
		result = print_changes(work, &changes, err);
	git_patch_end(&work->patch);
	if ((ferror(work->out) | fclose(work->out)) && result == 0)
		return error_set(err, errno, "cannot write the patch");
	return result;
}

int patch_show(struct job *job, struct error *err)
{
	const struct patch_request *const request = job->request;
	struct patching work = { job, &job->trees, .request = request };
	/* A patch that cannot be recorded is not shown: no apply could be checked by it. */
	if (write_patch(&work, err) < 0 ||
	    shown_update(work.trees, &request->paths, &work.shown, err) < 0)
		return ftruncate(request->out_fd, 0) < 0 ? error_fix(err, "the patch is not whole")
							 : -1;
	if (!work.too_large || request->is_stat)
		return 0;
	return error_set(err, 0,
			 "the patch lacks the files of over %d MiB, which it names; box apply can "
			 "still write them",
			 SHOWN_FILE_MIB_MAX);
}

int patch_convert_shown(struct job *job, struct error *err)
{
	AUTO_CLOSE int now_fd = memfd_create("patch", MFD_CLOEXEC);
	const struct patch_request request = { .out_fd = now_fd };
	struct patching work = { job, &job->trees, &request, .is_old_format = true };
	AUTO_CLOSE int shown_fd = trees_open_file(job->trees.layer_fd, LAYER_SHOWN, err);
	if (shown_fd < 0 || write_patch(&work, err) < 0)
		return -1;
	lseek(now_fd, 0, SEEK_SET);
	const int differs = trees_compare(shown_fd, now_fd, "the patch", err);
	if (differs < 0)
		return -1;
	return differs ? 0 : shown_update(work.trees, &request.paths, &work.shown, err);
}
