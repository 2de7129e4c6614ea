/* Signs a job's commits on the host, by the user's own settings. No jail sees a key. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/remove.h"
#include "base/text.h"
#include "git/job_steps.h"
#include "git/scripts.h"

/* Git signs into a store of its own there, so root leaves no file of root's in the repository. */
#define STORE "git-signing"

struct signing {
	const struct git_job *job;
	const char *git_dir;
	struct git_lines done;
};

const char *const *gitjob_identity(struct pool *pool, const char *role, const char *identity)
{
	char *rest = pool_strdup(pool, identity);
	const char *const name = strsep(&rest, "<"), *const email = strsep(&rest, ">");
	if (!rest || !rest[0])
		return NULL;
	return git_join_words(pool, NULL,
			      WORDS(pool_printf(pool, "GIT_%s_NAME=%s", role, name),
				    pool_printf(pool, "GIT_%s_EMAIL=%s", role, email),
				    pool_printf(pool, "GIT_%s_DATE=@%s", role, rest + 1)));
}

const char *gitjob_find_signed(const struct git_lines *signed_ids, const char *id)
{
	/* The last line for an id counts. A commit's parent is usually near the end, too. */
	for (size_t i = signed_ids->count; i-- > 0;)
		if (text_equal(signed_ids->items[i].id, id))
			return signed_ids->items[i].name;
	return id;
}

/* Replaces a commit's text with that of its signed form, on the signed forms of its parents. */
static int sign_text(const struct signing *signing, struct bytes *commit, struct error *err)
{
	const struct git_job *const job = signing->job;
	struct pool *const pool = job->pool;
	/* Not in the work tree, where a relative gpg.program would be the job's to write. */
	struct git_command command = { .dir = path_join(pool, job->state_dir, STORE),
				       .as_user = true };
	const char *const *const places =
		WORDS(pool_printf(pool, "GIT_DIR=%s", signing->git_dir),
		      pool_printf(pool, "GIT_OBJECT_DIRECTORY=%s", command.dir));
	const char *const *author = NULL, *const *committer = NULL;
	const char *encoding = "UTF-8";
	struct strings arguments = { 0 };
	char *rest = commit->data;
	for (char *value; (value = strsep(&rest, "\n")) && value[0];) {
		const char *const key = strsep(&value, " ");
		if (!value)
			continue;
		if (text_equal(key, "parent"))
			VECTOR_PUSH(pool, &arguments, "-p");
		if (text_has_word("tree parent", key))
			VECTOR_PUSH(pool, &arguments, gitjob_find_signed(&signing->done, value));
		else if (text_equal(key, "author"))
			author = gitjob_identity(pool, "AUTHOR", value);
		else if (text_equal(key, "committer"))
			committer = gitjob_identity(pool, "COMMITTER", value);
		else if (text_equal(key, "encoding"))
			encoding = value;
	}
	VECTOR_PUSH(pool, &arguments, NULL);

	encoding = pool_printf(pool, "i18n.commitEncoding=%s", encoding);
	command.words = git_join_words(pool, WORDS("-c", encoding, "commit-tree", "--gpg-sign"),
				       arguments.items);
	command.variables = git_join_words(pool, git_join_words(pool, author, committer), places);
	if (rest)
		command.input =
			(struct bytes){ rest, commit->size - (size_t)(rest - commit->data) };
	struct bytes id;
	if (git_read(pool, &job->git, &command, &id, err) < 0)
		return -1;
	command.words = WORDS("cat-file", "commit", strsep(&id.data, "\n"));
	return git_read(pool, &job->git, &command, commit, err);
}

static int sign_one(struct signing *signing, const char *id, struct error *err)
{
	const struct git_job *const job = signing->job;
	const char *const earlier = gitjob_find_signed(&signing->done, id);
	struct git_command store = { .words = WORDS("hash-object", "-w", "-t", "commit",
						    "--stdin") };
	struct bytes made;
	/* Signed again it would be another commit, and the branch's history would be replaced. */
	if (earlier != id && gitjob_run_host(job, WORDS("cat-file", "-e", earlier), NULL, err) == 0)
		return 0;
	if (gitjob_run_host(job, WORDS("cat-file", "commit", id), &store.input, err) < 0 ||
	    sign_text(signing, &store.input, err) < 0 ||
	    gitjob_run_command(job, store, &made, err) < 0)
		return error_prefix(err, "cannot sign the commit %.12s, as commit.gpgSign asks",
				    id);
	VECTOR_PUSH(job->pool, &signing->done, (struct git_line){ id, strsep(&made.data, "\n") });
	return 0;
}

static int make_store(const struct git_job *job, struct error *err)
{
	/* Through a symlink, since a list of alternates cannot hold every path. */
	if (remove_tree(job->state_fd, STORE) < 0 ||
	    path_make_parents(job->state_fd, STORE "/info/", 0700) < 0 ||
	    symlinkat(path_join(job->pool, job->host.common_dir, "objects"), job->state_fd,
		      STORE "/host") < 0)
		return error_set(err, errno, "cannot make %s/" STORE, job->state_dir);
	return gitfile_write(job->state_fd, STORE "/info/alternates", text_bytes("host\n"), err);
}

/* The signing programs run on the host with the key, so the job must not be able to write one. */
static int check_programs(const struct git_job *job, struct error *err)
{
	struct pool *const pool = job->pool;
	const char *const format = gitconfig_get(&job->host.settings, "gpg", NULL, "format");
	struct strings names = { 0 };
	VECTOR_PUSH(pool, &names,
		    !format || text_equal(format, "openpgp") ? "gpg"
		    : text_equal(format, "ssh")		     ? "ssh-keygen"
							     : "gpgsm");
	VECTOR_EACH(setting, &job->host.settings) {
		if (!text_equal(setting->section, "gpg") ||
		    !text_has_word("program defaultkeycommand", setting->key))
			continue;
		const struct shell_command named =
			scripts_read_command(pool, gitconfig_strip_optional(setting->value));
		VECTOR_PUSH(pool, &names, setting->value);
		VECTOR_PUSH(pool, &names, named.program);
		VECTOR_APPEND(pool, &names, &named.files);
		VECTOR_EACH(script, &named.scripts)
			VECTOR_PUSH(pool, &names, scripts_fill_in_home(pool, script->path));
	}
	VECTOR_EACH(name, &names)
		if (git_would_run_jails_code(pool, &job->git, *name))
			return error_set(err, 0,
					 "cannot sign: %s is or leads to a file where the box can "
					 "write; keep the signing program outside those folders",
					 *name);
	return 0;
}

/* That a remote has these commits is only the job's claim, so the user is told. */
static void name_unsigned(const struct git_job *job, const char *commit, size_t signed_count)
{
	struct bytes text;
	if (gitjob_run_host(job, WORDS("rev-list", "--count", commit, "--not", "--all"), &text,
			    ERROR_IGNORED) == 0 &&
	    strtoull(text.data, NULL, 10) > signed_count)
		printf("not signed: %llu of the commits, which one of the box's remotes has\n",
		       strtoull(text.data, NULL, 10) - signed_count);
}

int gitjob_sign(const struct git_job *job, const char **commit, const struct strings *fetched,
		struct error *err)
{
	struct signing signing = { .job = job };
	const struct git_command list = { .words = WORDS("rev-list", "--reverse", "--topo-order",
							 "--ignore-missing", *commit, "--stdin",
							 "--not", "--all"),
					  .input = text_join(job->pool, fetched, "^", '\n') };
	struct bytes ids;
	if (!gitconfig_is_true(gitconfig_get(&job->host.settings, "commit", NULL, "gpgsign")))
		return 0;
	if (check_programs(job, err) < 0)
		return -1;
	/* Git names no git dir that safe.directory says not to trust with the user's key. */
	signing.git_dir = gitjob_ask_user(job, WORDS("rev-parse", "--absolute-git-dir"), err);
	if (!signing.git_dir || gitjob_read_note(job, NOTE_SIGNED, &signing.done, err) < 0 ||
	    gitjob_run_command(job, list, &ids, err) < 0)
		return error_prefix(err, "cannot sign");

	int result = make_store(job, err);
	size_t count = 0;
	for (const char *id; result == 0 && (id = strsep(&ids.data, "\n")) && id[0]; count++)
		result = sign_one(&signing, id, err);
	if (result == 0)
		name_unsigned(job, *commit, count);
	remove_tree(job->state_fd, STORE);
	*commit = gitjob_find_signed(&signing.done, *commit);
	return result < 0 ? -1 : gitjob_write_note(job, NOTE_SIGNED, &signing.done, err);
}
