/*
 * The files of a work tree that the jail does not see: hidden ones, and with fs.repo those outside
 * the task dir. Git would take them for deleted or emptied. So it is given an index in
 * which they have the skip-worktree mark, and rules that ignore the untracked ones.
 */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/scan_steps.h"
#include "git/scratch.h"

enum {
	MAX_INDEX_BYTES = 1 << 30
};

/* For one git dir. The paths are absolute. */
struct marking {
	struct scan *scan;
	const struct git_dir *dir;
	const char *index;
	struct strings hidden;
	bool is_partly_shown;
};

static struct strings hidden_in(const struct scan *scan, const char *work_tree)
{
	struct strings found = { 0 };
	const char *const dot_git = path_join(scan->pool, work_tree, ".git");
	VECTOR_EACH(path, &scan->reach->hidden)
		if (path_within(*path, work_tree) && !path_within(*path, dot_git) &&
		    !text_equal(*path, work_tree))
			VECTOR_PUSH(scan->pool, &found, *path);
	return found;
}

const char *scan_ignore_hidden_files(const struct scan *scan)
{
	struct pool *const pool = scan->pool;
	const char *const top = scan->out->work_tree;
	if (!scan->out->is_shown)
		return "";
	struct strings rules = hidden_in(scan, top);
	VECTOR_EACH(rule, &rules) {
		char *const escaped = pool_alloc(pool, 2 * strlen(*rule) + 1), *out = escaped;
		for (const char *in = *rule + strlen(top); *in; in++) {
			if (strchr("\\*?[ ", *in))
				*out++ = '\\';
			*out++ = (char)(*in == '\n' || *in == '\r' ? '?' : *in);
		}
		*rule = escaped;
	}
	return text_join(pool, &rules, "", '\n').data;
}

/* From the lines "MODE ID STAGE<tab>PATH". Git cannot mark a path that is in conflict. */
static struct strings choose_paths(const struct marking *marking, struct bytes listing)
{
	struct pool *const pool = marking->scan->pool;
	const struct strings lines = text_split(pool, listing);
	struct strings chosen = { 0 };
	VECTOR_EACH(line, &lines) {
		AUTO_POOL struct pool brief = { 0 };
		const char *const tab = strchr(*line, '\t');
		if (!tab || tab == *line || tab[-1] != '0')
			continue;
		const char *const path = path_join(&brief, marking->dir->work_tree, tab + 1);
		if (path_within_any(path, &marking->hidden) ||
		    (marking->is_partly_shown &&
		     !path_within_any(path, &marking->scan->reach->shown)))
			VECTOR_PUSH(pool, &chosen, tab + 1);
	}
	return chosen;
}

/* `marked` stays empty if the jail sees every tracked file. */
static int make_index(const struct marking *marking, struct git_scratch *scratch,
		      struct bytes *marked, struct error *err)
{
	struct pool *const pool = scratch->pool;
	const char *const git_dir = path_parent(pool, marking->index);
	const bool is_linked = text_equal(path_name(path_parent(pool, git_dir)), "worktrees");
	struct bytes text;
	scratch->objects = path_join(pool, git_dir, is_linked ? "../../objects" : "objects");
	scratch->is_sha256 = gitconfig_is_sha256(&marking->dir->settings);
	if (gitscratch_make(scratch, err) < 0)
		return -1;
	VECTOR_EACH(part, &marking->scan->out->parts) {
		const char *const name = path_name(part->name);
		if (part->source && text_equal(path_parent(pool, part->source), git_dir) &&
		    (text_equal(name, "index") || text_starts(name, "sharedindex.")) &&
		    (file_read_regular(pool, AT_FDCWD, part->source, MAX_INDEX_BYTES, &text, err) <
			     0 ||
		     gitscratch_write(scratch, name, text, err) < 0))
			return -1;
	}

	struct git_command command = { .words = WORDS("ls-files", "--stage", "-z") };
	if (gitscratch_run(scratch, command, &text, err) < 0)
		return -1;
	const struct strings paths = choose_paths(marking, text);
	*marked = text_bytes("");
	if (!paths.count)
		return 0;
	command.words = WORDS("update-index", "--skip-worktree", "-z", "--stdin");
	command.input = text_join(pool, &paths, "", '\0');
	if (gitscratch_run(scratch, command, NULL, err) < 0)
		return -1;
	return file_read_regular(pool, AT_FDCWD, path_join(pool, scratch->dir, "index"),
				 MAX_INDEX_BYTES, marked, err);
}

static int mark_index(const struct marking *marking, struct git_part *part, struct error *err)
{
	struct pool *const pool = marking->scan->pool;
	const struct git_reach *const reach = marking->scan->reach;
	AUTO_SCRATCH struct git_scratch scratch = { .pool = pool };
	struct stat info;
	if (lstat(marking->index, &info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot use %s", marking->index);
	const char *const stamp = pool_printf(
		pool, "%s %llx %llx", gitcache_stamp(pool, &info),
		gitcache_hash(text_join(pool, &marking->hidden, "", '\0')),
		marking->is_partly_shown ? gitcache_hash(text_join(pool, &reach->shown, "", '\0'))
					 : 0);
	const char *const entry = pool_printf(pool, "%s %s", marking->index, reach->task_dir);
	const struct gitcache_key key = { GITCACHE_INDEX, entry, stamp };
	struct bytes marked;
	if (!gitcache_load(pool, &key, &marked)) {
		const bool is_settled = gitcache_is_settled(&info);
		/* A host without git has none to show the jail either. */
		if (git_find(pool, reach->policy, &scratch.git, err) < 0)
			return 0;
		if (make_index(marking, &scratch, &marked, err) < 0)
			return -1;
		if (is_settled)
			gitcache_store(pool, &key, marked);
	}
	/* Git tells by the index's time which of its entries it cannot trust. */
	if (marked.size)
		*part = (struct git_part){ part->name, S_IFREG, NULL, marked, info.st_mtim };
	return 0;
}

static struct git_part *find_part(const struct scan *scan, const char *dir, const char *name)
{
	name = pool_printf(scan->pool, "%s%s", dir, name);
	VECTOR_EACH(part, &scan->out->parts)
		if (text_equal(part->name, name))
			return part;
	return NULL;
}

/*
 * A sparse checkout would take the mark off a hidden file, whose place is not empty. And to fold
 * the index into a sparse one again, git would have to write objects.
 */
static void keep_marks(const struct scan *scan, const char *dir)
{
	struct git_part *config = find_part(scan, dir, "config.worktree");
	config = config ? config : find_part(scan, dir, "config");
	config = config ? config : find_part(scan, "", "config");
	if (config)
		config->content = text_bytes(pool_printf(
			scan->pool,
			"%s[sparse]\n\texpectFilesOutsideOfPatterns\n[index]\n\tsparse = false\n",
			config->content.data));
}

int scan_mark_hidden_files(struct scan *scan, struct error *err)
{
	const struct git_reach *const reach = scan->reach;
	VECTOR_EACH(dir, &scan->out->dirs) {
		struct git_part *const index = find_part(scan, dir->name, "index");
		if (!dir->work_tree || !index)
			continue;
		const struct marking marking = {
			.scan = scan,
			.dir = dir,
			.index = index->source,
			.hidden = hidden_in(scan, dir->work_tree),
			.is_partly_shown = path_within(reach->task_dir, dir->work_tree) &&
					   text_equal(dir->work_tree, scan->out->work_tree) &&
					   !path_within_any(dir->work_tree, &reach->shown),
		};
		if ((!marking.hidden.count && !marking.is_partly_shown) ||
		    path_within_any(marking.index, &reach->hidden))
			continue;
		if (mark_index(&marking, index, err) < 0)
			return error_prefix(err,
					    "cannot mark the files that the jail does not see");
		if (index->content.data)
			keep_marks(scan, dir->name);
	}
	return 0;
}
