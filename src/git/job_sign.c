/* Signs a job's commits on the host, by the user's own settings. No jail sees a key. */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/remove.h"
#include "base/text.h"
#include "git/driver.h"
#include "git/job_steps.h"
#include "git/scripts.h"

/* Git signs into a store of its own there, so root leaves no file of root's in the repository. */
#define STORE "git-signing"

struct signing {
	const struct git_job *job;
	const char *git_dir;
	struct git_lines done;
};

void gitjob_add_identity(struct pool *pool, const char *role, const char *identity,
			 struct strings *variables)
{
	char *rest = pool_strdup(pool, identity);
	const char *const name = strsep(&rest, "<"), *const email = strsep(&rest, ">");
	if (!rest || !rest[0])
		return;
	VECTOR_PUSH(pool, variables, pool_printf(pool, "GIT_%s_NAME=%s", role, name));
	VECTOR_PUSH(pool, variables, pool_printf(pool, "GIT_%s_EMAIL=%s", role, email));
	VECTOR_PUSH(pool, variables, pool_printf(pool, "GIT_%s_DATE=@%s", role, rest + 1));
}

const char *gitjob_find_signed(const struct git_lines *signed_ids, const char *id)
{
	/* The last counts, and a commit's parent is most often just before it. */
	for (size_t i = signed_ids->count; i-- > 0;)
		if (text_equal(signed_ids->items[i].id, id))
			return signed_ids->items[i].name;
	return id;
}

/* What makes `git commit-tree` write a commit again, on the signed forms of its parents. */
struct recipe {
	struct strings words, variables;
	struct bytes message;
};

static struct recipe read_recipe(const struct signing *signing, struct bytes commit)
{
	struct pool *const pool = signing->job->pool;
	const char *const end = commit.data + commit.size, *encoding = "UTF-8";
	struct strings arguments = { 0 };
	struct recipe recipe = { 0 };
	char *rest = commit.data;
	for (char *value; (value = strsep(&rest, "\n")) && value[0];) {
		const char *const key = strsep(&value, " ");
		if (!value)
			continue;
		if (text_equal(key, "parent"))
			VECTOR_PUSH(pool, &arguments, "-p");
		if (text_has_word("tree parent", key) && key[0])
			VECTOR_PUSH(pool, &arguments, gitjob_find_signed(&signing->done, value));
		else if (text_equal(key, "author") || text_equal(key, "committer"))
			gitjob_add_identity(pool, key[0] == 'a' ? "AUTHOR" : "COMMITTER", value,
					    &recipe.variables);
		else if (text_equal(key, "encoding"))
			encoding = value;
	}
	recipe.message = rest ? (struct bytes){ rest, (size_t)(end - rest) } : text_bytes("");
	const char *const *word = WORDS("-c", pool_printf(pool, "i18n.commitEncoding=%s", encoding),
					"commit-tree", "--gpg-sign");
	for (; *word; word++)
		VECTOR_PUSH(pool, &recipe.words, *word);
	VECTOR_EACH(argument, &arguments)
		VECTOR_PUSH(pool, &recipe.words, *argument);
	VECTOR_PUSH(pool, &recipe.words, NULL);
	return recipe;
}

/* Sets `commit` to the text of its signed form. */
static int sign_text(const struct signing *signing, struct bytes *commit, struct error *err)
{
	const struct git_job *const job = signing->job;
	struct pool *const pool = job->pool;
	struct recipe recipe = read_recipe(signing, *commit);
	const char *const store = path_join(pool, job->state_dir, STORE);
	VECTOR_PUSH(pool, &recipe.variables, pool_printf(pool, "GIT_DIR=%s", signing->git_dir));
	VECTOR_PUSH(pool, &recipe.variables, pool_printf(pool, "GIT_OBJECT_DIRECTORY=%s", store));
	VECTOR_PUSH(pool, &recipe.variables, NULL);
	AUTO_CLOSE int message_fd = file_from_bytes("message", recipe.message);
	if (message_fd < 0)
		return error_set(err, errno, "cannot prepare the message");

	/* Not in the work tree, where a relative gpg.program would be the job's to write. */
	struct git_command command = { .words = recipe.words.items,
				       .variables = recipe.variables.items,
				       .dir = store,
				       .stdin_fd = message_fd,
				       .as_user = true };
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
	struct bytes commit, made;
	/* Signed again it would be another commit, and the branch's history would be replaced. */
	if (earlier != id &&
	    gitjob_run_host(job, WORDS("cat-file", "-e", earlier), 0, NULL, err) == 0)
		return 0;
	if (gitjob_run_host(job, WORDS("cat-file", "commit", id), 0, &commit, err) < 0 ||
	    sign_text(signing, &commit, err) < 0 ||
	    gitjob_feed_host(job, WORDS("hash-object", "-w", "-t", "commit", "--stdin"), commit,
			     &made, err) < 0)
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
	    symlinkat(path_join(job->pool, job->origin.common_dir, "objects"), job->state_fd,
		      STORE "/host") < 0)
		return error_set(err, errno, "cannot make %s/" STORE, job->state_dir);
	return gitio_write(job->state_fd, STORE "/info/alternates", text_bytes("host\n"), err);
}

static int write_note(const struct signing *signing, struct error *err)
{
	struct pool *const pool = signing->job->pool;
	struct strings lines = { 0 };
	VECTOR_EACH(line, &signing->done)
		VECTOR_PUSH(pool, &lines, pool_printf(pool, "%s %s", line->id, line->name));
	return file_replace(pool, signing->job->state_fd, NOTE_SIGNED,
			    text_join(pool, &lines, "", '\n'), err);
}

/* They run on the host, with the key at hand. */
static int check_programs(const struct git_job *job, struct error *err)
{
	struct pool *const pool = job->pool;
	const char *const format = gitconfig_get(&job->origin.settings, "gpg", NULL, "format");
	struct strings names = { 0 };
	VECTOR_PUSH(pool, &names,
		    !format || text_equal(format, "openpgp") ? "gpg"
		    : text_equal(format, "ssh")		     ? "ssh-keygen"
							     : "gpgsm");
	VECTOR_EACH(setting, &job->origin.settings) {
		if (!text_equal(setting->section, "gpg") ||
		    !text_has_word("program defaultkeycommand", setting->key))
			continue;
		const struct driver_names named = driver_read_command(pool, setting->value);
		VECTOR_PUSH(pool, &names, setting->value);
		VECTOR_PUSH(pool, &names, named.program);
		VECTOR_EACH(file, &named.files)
			VECTOR_PUSH(pool, &names, *file);
		const struct named_scripts scripts = scripts_of(pool, setting);
		VECTOR_EACH(script, &scripts)
			VECTOR_PUSH(pool, &names,
				    text_starts(script->path, "~/") && home_dir(pool)
					    ? path_join(pool, home_dir(pool), script->path + 2)
					    : script->path);
	}
	VECTOR_EACH(name, &names)
		if (git_would_run_jails_code(pool, &job->git, *name))
			return error_set(err, 0,
					 "cannot sign: %s is or leads to a file where the box can "
					 "write; keep the signing program outside those folders",
					 *name);
	return 0;
}

/* The box's word for it cannot be checked, so the user is told. */
static void name_unsigned(const struct git_job *job, const char *commit, size_t signed_count)
{
	struct bytes text;
	struct error unknown;
	if (gitjob_run_host(job, WORDS("rev-list", "--count", commit, "--not", "--all"), 0, &text,
			    &unknown) == 0 &&
	    strtoull(text.data, NULL, 10) > signed_count)
		printf("not signed: %llu of the commits, which one of the box's remotes has\n",
		       strtoull(text.data, NULL, 10) - signed_count);
}

int gitjob_sign(const struct git_job *job, const char **commit, const struct strings *fetched,
		struct error *err)
{
	struct signing signing = { .job = job };
	struct bytes ids;
	if (!gitconfig_is_true(gitconfig_get(&job->origin.settings, "commit", NULL, "gpgsign")))
		return 0;
	if (check_programs(job, err) < 0)
		return -1;
	/* Git names no git dir that safe.directory says not to trust with the user's key. */
	signing.git_dir = gitjob_ask_user(job, WORDS("rev-parse", "--absolute-git-dir"), err);
	if (!signing.git_dir || gitjob_read_note(job, NOTE_SIGNED, &signing.done, err) < 0 ||
	    gitjob_feed_host(job,
			     WORDS("rev-list", "--reverse", "--topo-order", "--ignore-missing",
				   *commit, "--stdin", "--not", "--all"),
			     text_join(job->pool, fetched, "^", '\n'), &ids, err) < 0)
		return error_prefix(err, "cannot sign");

	int result = make_store(job, err);
	size_t count = 0;
	for (const char *id; result == 0 && (id = strsep(&ids.data, "\n")) && id[0]; count++)
		result = sign_one(&signing, id, err);
	if (result == 0)
		name_unsigned(job, *commit, count);
	remove_tree(job->state_fd, STORE);
	*commit = gitjob_find_signed(&signing.done, *commit);
	return result < 0 ? -1 : write_note(&signing, err);
}
