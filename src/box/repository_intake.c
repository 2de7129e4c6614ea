#include "box/repository_intake.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "box/repository_refs.h"
#include "review/hostgit.h"

#define INTAKE "git-intake"

static int fill(const struct intake *intake, const struct origin *origin, int host_fd,
		struct error *err)
{
	struct pool *const pool = intake->box->pool;
	const int fd = intake->fd;
	const char *const objects = path_join(pool, origin->layout.common_dir, "objects");
	AUTO_CLOSE int objects_fd = path_open_exact(host_fd, "objects", O_PATH | O_DIRECTORY);
	if (objects_fd < 0)
		return error_set(err, errno, "cannot open %s", objects);

	/* Through a symlink, since a list of alternates cannot hold every path. */
	if (path_make_parents(fd, "objects/info/", 0700) < 0 || mkdirat(fd, "refs", 0700) < 0 ||
	    symlinkat(objects, fd, "borrowed") < 0)
		return error_set(err, errno, "cannot write in %s/" INTAKE, intake->box->dir);
	const char *const config = pool_printf(pool,
					       "[core]\nrepositoryFormatVersion = 1\nbare = true\n"
					       "commitGraph = false\nmultiPackIndex = false\n"
					       "[extensions]\nobjectFormat = %s\n",
					       origin_object_format(origin));
	struct bytes shallow;
	if (gitdir_write(fd, "config", text_bytes(config), err) < 0 ||
	    gitdir_write(fd, "HEAD", text_bytes("ref: refs/heads/none\n"), err) < 0 ||
	    gitdir_write(fd, "objects/info/alternates", text_bytes("../borrowed\n"), err) < 0 ||
	    gitdir_read(pool, host_fd, "shallow", &shallow, err) < 0)
		return -1;
	return shallow.size ? gitdir_write(fd, "shallow", shallow, err) : 0;
}

int intake_open(struct box *box, const struct origin *origin, int host_fd, struct intake *intake,
		struct error *err)
{
	*intake = (struct intake){ .box = box,
				   .git = hostgit_find(box->pool, &box->policy, err),
				   .fd = -1 };
	if (!intake->git)
		return -1;
	if (remove_tree(box->dir_fd, INTAKE) == 0 && mkdirat(box->dir_fd, INTAKE, 0700) == 0)
		intake->fd = path_open_exact(box->dir_fd, INTAKE, O_PATH | O_DIRECTORY);
	if (intake->fd < 0)
		return error_set(err, errno, "cannot make %s/" INTAKE, box->dir);
	return fill(intake, origin, host_fd, err);
}

void intake_close(struct intake *intake)
{
	if (intake->fd >= 0)
		remove_tree(intake->box->dir_fd, INTAKE);
	fd_close(&intake->fd);
}

/* Sets `output` to the start of what git printed, without the line end. */
static int run(const struct intake *intake, const char *const *words, int stdin_fd,
	       const char **output, struct error *err)
{
	AUTO_CLOSE int fd = hostgit_run(intake->git, intake->fd, words, stdin_fd, err);
	if (fd < 0)
		return -1;
	*output = hostgit_read_start(intake->box->pool, fd, 200);
	return 0;
}

/* Gives git the line `id`, then a line "^TIP" for each of `tips`. */
static int run_on_range(const struct intake *intake, const char *const *words, const char *id,
			const struct strings *tips, const char **output, struct error *err)
{
	struct pool *const pool = intake->box->pool;
	const char *const text =
		pool_printf(pool, "%s\n%s", id, text_join(pool, tips, "^", '\n').data);
	AUTO_CLOSE int fd = file_from_bytes("stdin", text_bytes(text));
	if (fd < 0)
		return error_set(err, errno, "cannot prepare the input of git %s", words[1]);
	return run(intake, words, fd, output, err);
}

static int has_commit(const struct intake *intake, const char *id, struct error *err)
{
	static const char *const words[] = { "git", "cat-file", "--batch-check=%(objecttype)",
					     NULL };
	const char *type;
	if (run_on_range(intake, words, id, &(struct strings){ 0 }, &type, err) < 0)
		return -1;
	return text_equal(type, "commit");
}

static bool is_empty_pack(int fd)
{
	char header[12]; /* "PACK", the version, the number of objects */
	return pread(fd, header, sizeof(header), lseek(fd, 0, SEEK_CUR)) == sizeof(header) &&
	       memcmp(header + 8, "\0\0\0", 4) == 0;
}

int intake_add_pack(const struct intake *intake, int pack_fd, const char *commit,
		    const struct strings *known, const char **name, struct error *err)
{
	/* These are the two steps of a fetch. Before git 2.46, a fetch from a file skips fsck. */
	static const char *const index[] = { "git", "index-pack", "--stdin", "--fsck-objects",
					     NULL };
	static const char *const connect[] = { "git",	  "rev-list",	      "--objects",
					       "--quiet", "--ignore-missing", "--stdin",
					       NULL };
	const char *output;
	*name = NULL;
	if (!is_empty_pack(pack_fd)) {
		if (run(intake, index, pack_fd, &output, err) < 0)
			return -1;
		const char *const id =
			output + strcspn(output, "\t") + (strchr(output, '\t') != NULL);
		*name = pool_printf(intake->box->pool, "objects/pack/pack-%.*s",
				    (int)strspn(id, "0123456789abcdef"), id);
	}
	const int found = has_commit(intake, commit, err);
	if (found <= 0)
		return found < 0 ? -1 : error_set(err, 0, "%s is not a commit", commit);
	return run_on_range(intake, connect, commit, known, &output, err);
}

int intake_reaches(const struct intake *intake, const struct strings *tips, const char *id,
		   struct error *err)
{
	static const char *const words[] = { "git",	      "rev-list",
					     "--max-count=1", "--ignore-missing",
					     "--stdin",	      NULL };
	VECTOR_EACH(tip, tips)
		if (text_equal(*tip, id))
			return 1;
	const char *beyond;
	const int found = has_commit(intake, id, err);
	if (found <= 0)
		return found;
	return run_on_range(intake, words, id, tips, &beyond, err) < 0 ? -1 : !beyond[0];
}
