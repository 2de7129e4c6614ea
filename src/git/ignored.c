#include "git/ignored.h"

#include "base/cleanup.h"
#include "base/text.h"

/* Reading the index would start the repository's file monitor, or a fetch in a partial clone. */
#define QUIETLY "-c", "core.fsmonitor=", "-c", "protocol.allow=never"

static struct git_command command_in(const struct git_folder *folder, const char *const *words)
{
	static const char *const variables[] = { "GIT_LITERAL_PATHSPECS=0", "GIT_GLOB_PATHSPECS=0",
						 "GIT_NOGLOB_PATHSPECS=0", "GIT_ICASE_PATHSPECS=0",
						 NULL };
	return (struct git_command){ .words = words,
				     .variables = variables,
				     .dir = folder->path,
				     .as_user = true,
				     .owner = folder->owner };
}

int git_folder_open(struct pool *pool, const struct git_program *git, const char *path,
		    struct git_folder *folder, struct error *err)
{
	struct bytes out;
	*folder = (struct git_folder){ .git = git, .path = path };
	struct git_command command =
		command_in(folder, WORDS("rev-parse", "--is-inside-work-tree",
					 "--show-object-format", "--show-cdup"));
	if (git_read(pool, git, &command, &out, err) < 0) {
		/* Git refuses root another user's repository, but not that user. */
		struct stat *const owner = pool_alloc(pool, sizeof(*owner));
		if (geteuid() != 0 || stat(path, owner) < 0 || owner->st_uid == 0)
			return -1;
		command.owner = folder->owner = owner;
		if (git_read(pool, git, &command, &out, err) < 0)
			return -1;
	}
	if (!text_starts(out.data, "true\n"))
		return error_set(err, 0, "%s is in no work tree", path);
	folder->is_sha256 = text_has_word(out.data, "sha256");
	folder->is_top = !strstr(out.data, "../");
	return 0;
}

/*
 * Returns whether the ignore rules match any path. Git must not use the index here: it would take
 * each path for a pattern, go through the whole index for each, and give up at a submodule.
 */
static int match_rules(const struct git_folder *folder, const struct strings *paths,
		       bool *is_ignored, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct git_command command =
		command_in(folder, WORDS(QUIETLY, "check-ignore", "--no-index", "--stdin", "-z"));
	struct strings asked = { 0 };
	struct bytes out;
	int status = 0;
	if (!folder->is_top)
		VECTOR_PUSH(&pool, &asked, "");
	VECTOR_APPEND(&pool, &asked, paths);
	/* After "./", a colon is part of a name. */
	command.input = text_join(&pool, &asked, "./", '\0');
	command.status = &status;
	if (git_read(&pool, folder->git, &command, &out, err) < 0)
		return -1;
	if (status > 1)
		return error_set(err, 0, "git check-ignore failed with status %d", status);

	/* Git prints the ignored ones in order. If the folder itself comes first, none counts. */
	size_t at = 0;
	for (size_t i = 0; i < paths->count; i++) {
		const char *const answer = out.data + at;
		is_ignored[i] =
			text_starts(answer, "./") && text_equal(answer + 2, paths->items[i]);
		if (is_ignored[i])
			at += strlen(answer) + 1;
	}
	return at > 0;
}

int git_find_ignored(const struct git_folder *folder, const struct strings *paths, bool *is_ignored,
		     struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes out;
	const int has_any = match_rules(folder, paths, is_ignored, err);
	if (has_any <= 0)
		return has_any;
	const struct git_command command = command_in(folder, WORDS(QUIETLY, "ls-files", "-z"));
	if (git_read(&pool, folder->git, &command, &out, err) < 0)
		return -1;
	/* The index is sorted by bytes. */
	const struct strings tracked = text_split(&pool, out);
	for (size_t i = 0; i < paths->count; i++)
		is_ignored[i] &= !text_is_in_sorted(&tracked, paths->items[i]);
	return 0;
}
