#include "box/repository_branch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/text.h"

/* Git takes no file whose name ends like this for a ref. */
#define DRAFT_SUFFIX ".sbxrun.lock"

static const char *full_name(const struct branch *branch)
{
	return pool_printf(branch->pool, "refs/heads/%s", branch->name);
}

/* Whether the work tree whose HEAD has this name is on the branch, or will return to it. */
static int is_using(const struct branch *branch, const char *head, struct error *err)
{
	static const char *const files[] = { "rebase-merge/head-name", "rebase-apply/head-name",
					     "BISECT_START" };
	const char *const name = full_name(branch);
	if (text_equal(refs_follow(&branch->refs, head), name))
		return 1;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *const path =
			path_join(branch->pool, path_parent(branch->pool, head), files[i]);
		const char *line;
		if (gitdir_read_line(branch->pool, branch->host_fd, path, &line, err) < 0)
			return -1;
		if (text_equal(line, name) || text_equal(line, branch->name))
			return 1;
	}
	return 0;
}

static int check_ref(const struct branch *branch, const struct ref *ref, const char *name,
		     struct error *err)
{
	if (text_starts(ref->name, "refs/")) {
		if (text_equal(ref->name, name)
			    ? refs_is_id(ref->value)
			    : !path_within(name, ref->name) && !path_within(ref->name, name))
			return 0;
		return error_set(err, 0,
				 "the ref %s is in the way of the branch %s; rename or delete it",
				 text_escape(branch->pool, ref->name), branch->name);
	}
	const bool is_main = text_equal(ref->name, "HEAD");
	const int used = is_main && branch->is_bare ? 0 : is_using(branch, ref->name, err);
	if (used <= 0)
		return used;
	return error_set(err, 0,
			 "%s is checked out in the %s%s; switch to another branch there first",
			 branch->name, is_main ? "main worktree" : "worktree ",
			 is_main ? ""
				 : text_escape(branch->pool,
					       path_name(path_parent(branch->pool, ref->name))));
}

int branch_read(struct branch *branch, struct error *err)
{
	const char *const name = full_name(branch);
	if (strstr(name, "..") || strstr(name, "/.") || text_ends(name, ".") ||
	    text_ends(name, ".lock"))
		return error_set(err, 0, "git does not allow the branch name %s", branch->name);
	if (refs_read(branch->pool, branch->host_fd, "", &branch->refs, err) < 0)
		return error_prefix(err, "cannot read the repository's refs");
	VECTOR_EACH(ref, &branch->refs)
		if (check_ref(branch, ref, name, err) < 0)
			return -1;
	branch->tip = refs_resolve(&branch->refs, name);
	return 0;
}

/* Opens a folder, and makes what is missing of it with the mode of the folder above. */
static int open_folder(const struct branch *branch, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = fcntl(branch->host_fd, F_DUPFD_CLOEXEC, 0);
	char *rest = pool_strdup(branch->pool, path);
	for (const char *name; (name = strsep(&rest, "/"));) {
		struct stat above;
		AUTO_CLOSE int above_fd = fd_take(&fd);
		if (above_fd < 0 || fstat(above_fd, &above) < 0 ||
		    (mkdirat(above_fd, name, above.st_mode & 0777) < 0 && errno != EEXIST))
			break;
		fd = path_open_exact(above_fd, name, O_RDONLY | O_DIRECTORY);
		if (fd < 0)
			break;
	}
	return fd < 0 ? error_set(err, errno, "cannot open %s in the git dir", path) : fd_take(&fd);
}

/* Makes a file with as much of `mode` as its folder has, in place of any draft that was left. */
static int open_draft(int dir_fd, const char *name, mode_t mode)
{
	struct stat dir;
	if (fstat(dir_fd, &dir) < 0 || (unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT))
		return -1;
	return openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, dir.st_mode & mode);
}

/* Git takes a pack to be there once its index is, so the index comes last. */
static int add_pack(const struct branch *branch, const char *pack, const int fds[2],
		    struct error *err)
{
	static const char *const extensions[] = { "pack", "idx" };
	AUTO_CLOSE int dir_fd = open_folder(branch, "objects/pack", err);
	if (dir_fd < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++) {
		const char *const name =
			pool_printf(branch->pool, "%s.%s", path_name(pack), extensions[i]);
		const char *const draft = pool_printf(branch->pool, "tmp_%s_sbxrun", name);
		struct stat info;
		if (fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
			continue;
		AUTO_CLOSE int fd = open_draft(dir_fd, draft, 0444);
		if (fd < 0 || fstat(fds[i], &info) < 0 ||
		    file_copy_content(fds[i], fd, info.st_size) < 0 || fsync(fd) < 0 ||
		    renameat(dir_fd, draft, dir_fd, name) < 0) {
			error_format(err, errno, "cannot add objects/pack/%s", name);
			unlinkat(dir_fd, draft, 0);
			return -1;
		}
	}
	return 0;
}

/* A commit that the branch leaves behind stays within reach, where the repository keeps logs. */
static int add_to_log(const struct branch *branch, const char *commit, struct error *err)
{
	struct pool *const pool = branch->pool;
	const char *const path = path_join(pool, "logs", full_name(branch));
	struct stat info;
	if (fstatat(branch->host_fd, "logs", &info, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	AUTO_CLOSE int dir_fd = open_folder(branch, path_parent(pool, path), err);
	struct bytes log;
	if (dir_fd < 0 || gitdir_read(pool, dir_fd, path_name(path), &log, err) < 0)
		return -1;

	/* It is rewritten rather than appended to, since it could be a hard link. */
	const char *const old =
		branch->tip[0] ? branch->tip : pool_printf(pool, "%0*d", (int)strlen(commit), 0);
	const char *const text =
		pool_printf(pool, "%s%s %s sbxrun <sbxrun@localhost> %jd +0000\tbox commit\n",
			    log.data, old, commit, (intmax_t)time(NULL));
	const char *const draft = pool_printf(pool, ".%s" DRAFT_SUFFIX, path_name(path));
	AUTO_CLOSE int fd = open_draft(dir_fd, draft, 0666);
	if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0 ||
	    renameat(dir_fd, draft, dir_fd, path_name(path)) < 0)
		return error_set(err, errno, "cannot write %s in the git dir", path);
	return 0;
}

/* The three names of a ref's new content, all in one folder. Git passes over the first two. */
struct ref_files {
	int dir_fd;
	const char *draft, *lock, *name;
};

/*
 * Takes git's lock by giving the draft a second name. So a lock that a killed sbxrun left is the
 * same file as its draft, and can be told from one that git holds.
 */
static int take_lock(const struct branch *branch, const struct ref_files *files, const char *commit,
		     struct error *err)
{
	const int dir_fd = files->dir_fd;
	struct stat draft, lock;
	if (fstatat(dir_fd, files->draft, &draft, AT_SYMLINK_NOFOLLOW) == 0 &&
	    fstatat(dir_fd, files->lock, &lock, AT_SYMLINK_NOFOLLOW) == 0 &&
	    path_same_file(&draft, &lock))
		unlinkat(dir_fd, files->lock, 0);

	const char *const text = pool_printf(branch->pool, "%s\n", commit);
	AUTO_CLOSE int fd = open_draft(dir_fd, files->draft, 0666);
	if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0 || fsync(fd) < 0)
		return error_set(err, errno, "cannot write the branch %s", branch->name);
	if (linkat(dir_fd, files->draft, dir_fd, files->lock, 0) == 0 ||
	    (errno == EPERM && /* a file system without hard links */
	     renameat2(dir_fd, files->draft, dir_fd, files->lock, RENAME_NOREPLACE) == 0))
		return 0;
	if (errno != EEXIST)
		return error_set(err, errno, "cannot lock the branch %s", branch->name);
	return error_set(err, 0,
			 "git has locked the branch %s; try again, or if no git is running, remove "
			 "%s.lock from the git dir",
			 branch->name, full_name(branch));
}

static int move_locked(struct branch *branch, const struct ref_files *files, const char *commit,
		       struct error *err)
{
	const char *const expected = branch->tip;
	if (branch_read(branch, err) < 0)
		return -1;
	if (!text_equal(branch->tip, expected))
		return error_set(err, 0, "%s was moved meanwhile; try again", branch->name);
	if (add_to_log(branch, commit, err) < 0)
		return -1;
	if (renameat(files->dir_fd, files->lock, files->dir_fd, files->name) < 0)
		return error_set(err, errno, "cannot move the branch %s", branch->name);
	return 0;
}

static int move_ref(struct branch *branch, const char *commit, struct error *err)
{
	struct pool *const pool = branch->pool;
	AUTO_CLOSE int dir_fd = open_folder(branch, path_parent(pool, full_name(branch)), err);
	if (dir_fd < 0)
		return -1;
	const char *const name = path_name(branch->name);
	const struct ref_files files = { dir_fd, pool_printf(pool, ".%s" DRAFT_SUFFIX, name),
					 pool_printf(pool, "%s.lock", name), name };
	int result = take_lock(branch, &files, commit, err);
	if (result == 0 && (result = move_locked(branch, &files, commit, err)) < 0)
		unlinkat(dir_fd, files.lock, 0);
	unlinkat(dir_fd, files.draft, 0);
	return result;
}

int branch_move(struct branch *branch, int intake_fd, const char *pack, const char *commit,
		struct error *err)
{
	struct pool *const pool = branch->pool;
	AUTO_CLOSE int pack_fd =
		pack ? gitdir_open(intake_fd, pool_printf(pool, "%s.pack", pack)) : -1;
	AUTO_CLOSE int index_fd =
		pack ? gitdir_open(intake_fd, pool_printf(pool, "%s.idx", pack)) : -1;
	struct stat owner;
	if ((pack && (pack_fd < 0 || index_fd < 0)) || fstat(branch->host_fd, &owner) < 0)
		return error_set(err, errno, "cannot open the new objects");

	/* Modes come from the folders, which follow core.sharedRepository. Root acts as the owner.
	 */
	const mode_t mask = umask(0);
	if (geteuid() == 0) {
		setfsgid(owner.st_gid);
		setfsuid(owner.st_uid);
	}
	int result = pack ? add_pack(branch, pack, (int[]){ pack_fd, index_fd }, err) : 0;
	if (result == 0)
		result = move_ref(branch, commit, err);
	setfsuid(geteuid());
	setfsgid(getegid());
	umask(mask);
	return result;
}
