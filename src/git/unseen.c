/*
 * The files of a work tree that the jail does not see: hidden ones, and with fs.repo those outside
 * the task dir. Git would take them for deleted, or fail to read them. So it is given an index in
 * which they have the skip-worktree mark, and rules that ignore the untracked ones.
 */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/read.h"
#include "git/scratch.h"
#include "git/surveyor.h"

enum {
	MAX_INDEX_BYTES = 1 << 30
};

/* For one git dir. The paths are absolute. */
struct marking {
	struct surveyor *surveyor;
	const struct git_stand_in *stand_in;
	const struct git_dir *dir;
	const char *index;
	struct strings hidden;
	bool is_partly_shown;
};

static struct strings hidden_in(const struct surveyor *surveyor, const char *work_tree)
{
	struct strings found = { 0 };
	const char *const dot_git = path_join(surveyor->pool, work_tree, ".git");
	VECTOR_EACH(path, &surveyor->reach->hidden)
		if (path_within(*path, work_tree) && !path_within(*path, dot_git) &&
		    !text_equal(*path, work_tree))
			VECTOR_PUSH(surveyor->pool, &found, *path);
	return found;
}

const char *unseen_ignore_rules(const struct surveyor *surveyor)
{
	struct pool *const pool = surveyor->pool;
	const char *const top = surveyor->out->work_tree;
	if (!surveyor->out->is_shown)
		return "";
	struct strings rules = hidden_in(surveyor, top);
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
	struct pool *const pool = marking->surveyor->pool;
	const struct strings lines = text_split(pool, listing);
	struct strings chosen = { 0 };
	VECTOR_EACH(line, &lines) {
		AUTO_POOL struct pool brief = { 0 };
		const char *const tab = strchr(*line, '\t');
		if (!tab || tab == *line || tab[-1] != '0')
			continue;
		const char *const path = path_join(&brief, marking->dir->work_tree, tab + 1);
		if (surveyor_holds(&marking->hidden, path) ||
		    (marking->is_partly_shown &&
		     !surveyor_holds(&marking->surveyor->reach->shown, path)))
			VECTOR_PUSH(pool, &chosen, tab + 1);
	}
	return chosen;
}

static int copy_index(const struct marking *marking, const struct git_scratch *scratch,
		      struct error *err)
{
	struct pool *const pool = scratch->pool;
	const size_t length = strlen(marking->dir->name);
	VECTOR_EACH(part, &marking->stand_in->parts) {
		struct bytes content;
		if (!text_starts(part->name, marking->dir->name) ||
		    (!text_equal(part->name + length, "index") &&
		     !text_starts(part->name + length, "sharedindex.")))
			continue;
		if (file_read_regular(pool, AT_FDCWD,
				      path_join(pool, marking->stand_in->dir.path, part->name),
				      MAX_INDEX_BYTES, &content, err) < 0 ||
		    gitscratch_write(scratch, part->name + length, content, err) < 0)
			return -1;
	}
	return 0;
}

static const char *find_objects(const struct marking *marking)
{
	struct pool *const pool = marking->surveyor->pool;
	const char *const git_dir = path_parent(pool, marking->index);
	const bool is_linked = text_equal(path_name(path_parent(pool, git_dir)), "worktrees");
	return path_join(pool, git_dir, is_linked ? "../../objects" : "objects");
}

/* `marked` stays empty if no tracked file is unseen. */
static int make_index(const struct marking *marking, const struct git_program *git,
		      struct bytes *marked, struct error *err)
{
	static const char *const list[] = { "ls-files", "--stage", "-z", NULL };
	static const char *const mark[] = { "update-index", "--skip-worktree", "-z", "--stdin",
					    NULL };
	struct pool *const pool = marking->surveyor->pool;
	AUTO_SCRATCH struct git_scratch scratch = { pool, *git, NULL, find_objects(marking) };
	const char *const format =
		gitconfig_get(&marking->dir->settings, "extensions", NULL, "objectformat");
	struct bytes out;
	*marked = text_bytes("");
	if (gitscratch_make(&scratch, format, NULL, err) < 0 ||
	    copy_index(marking, &scratch, err) < 0 ||
	    gitscratch_run(&scratch, (struct git_command){ .words = list }, &out, err) < 0)
		return -1;
	const struct strings paths = choose_paths(marking, out);
	if (!paths.count)
		return 0;
	AUTO_CLOSE int fd = file_from_bytes("paths", text_join(pool, &paths, "", '\0'));
	if (fd < 0)
		return error_set(err, errno, "cannot list the files to mark");
	return gitscratch_run(&scratch, (struct git_command){ .words = mark, .stdin_fd = fd }, &out,
			      err) < 0
		       ? -1
		       : gitscratch_read(&scratch, "index", marked, err);
}

static int mark_index(const struct marking *marking, struct standin_part *part, struct error *err)
{
	struct pool *const pool = marking->surveyor->pool;
	const struct git_reach *const reach = marking->surveyor->reach;
	struct git_program git;
	struct stat info;
	if (lstat(marking->index, &info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot use %s", marking->index);
	const char *const stamp = pool_printf(
		pool, "%s %llx %llx", gitcache_stamp(pool, &info),
		gitcache_hash(text_join(pool, &marking->hidden, "", '\0')),
		marking->is_partly_shown ? gitcache_hash(text_join(pool, &reach->shown, "", '\0'))
					 : 0);
	const char *const name = pool_printf(pool, "%s %s", marking->index, reach->task_dir);
	struct gitcache_entry known = gitcache_load(pool, GITCACHE_INDEX, name);
	if (!text_equal(known.stamp, stamp)) {
		const bool is_settled = gitcache_is_settled(&info);
		/* A host without git has none to show the jail either. */
		if (git_find(pool, reach->policy, &git, err) < 0)
			return 0;
		known.stamp = stamp;
		if (make_index(marking, &git, &known.data, err) < 0)
			return -1;
		if (is_settled)
			gitcache_store(pool, GITCACHE_INDEX, name, &known);
	}
	/* Git tells by the index's time which of its entries it cannot trust. */
	if (known.data.size)
		*part = (struct standin_part){ part->name, S_IFREG, known.data, info.st_mtim };
	return 0;
}

static struct standin_part *find_part(struct pool *pool, const struct git_stand_in *stand_in,
				      const char *dir, const char *name)
{
	name = pool_printf(pool, "%s%s", dir, name);
	VECTOR_EACH(part, &stand_in->parts)
		if (text_equal(part->name, name))
			return part;
	return NULL;
}

/*
 * A sparse checkout would take the mark off a hidden file, whose place is not empty. And to fold
 * the index into a sparse one again, git would have to write objects.
 */
static void keep_marks(struct pool *pool, const struct git_stand_in *stand_in, const char *dir)
{
	struct standin_part *config = find_part(pool, stand_in, dir, "config.worktree");
	config = config ? config : find_part(pool, stand_in, dir, "config");
	config = config ? config : find_part(pool, stand_in, "", "config");
	if (config)
		config->content = text_bytes(pool_printf(
			pool,
			"%s[sparse]\n\texpectFilesOutsideOfPatterns\n[index]\n\tsparse = false\n",
			config->content.data));
}

int unseen_mark(struct surveyor *surveyor, struct git_stand_in *stand_in, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const struct git_reach *const reach = surveyor->reach;
	VECTOR_EACH(dir, &stand_in->dirs) {
		struct standin_part *const index = find_part(pool, stand_in, dir->name, "index");
		if (!dir->work_tree || !index)
			continue;
		const struct marking marking = {
			.surveyor = surveyor,
			.stand_in = stand_in,
			.dir = dir,
			.index = path_join(pool, stand_in->dir.path, index->name),
			.hidden = hidden_in(surveyor, dir->work_tree),
			.is_partly_shown = path_within(reach->task_dir, dir->work_tree) &&
					   text_equal(dir->work_tree, surveyor->out->work_tree) &&
					   !surveyor_holds(&reach->shown, dir->work_tree),
		};
		if ((!marking.hidden.count && !marking.is_partly_shown) ||
		    surveyor_holds(&reach->hidden, marking.index))
			continue;
		if (mark_index(&marking, index, err) < 0)
			return error_prefix(err,
					    "cannot mark the files that the jail does not see");
		if (index->content.data)
			keep_marks(pool, stand_in, dir->name);
	}
	return 0;
}
