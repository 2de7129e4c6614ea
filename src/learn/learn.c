#include "learn/learn.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "landlock/asked.h"
#include "learn/paths.h"
#include "learn/variables.h"
#include "learn/watch.h"
#include "policy/compose.h"
#include "policy/profile.h"

struct learner {
	struct pool *pool;
	const char *program;
	struct strings words;
	int stdout_fd;
	struct draft draft;
	struct policy usual;  /* the shipped dev, which knows where toolchains and caches lie */
	struct policy policy; /* the run's own is gone when the run ends */
	struct watch watch;
	const struct result *result;
};

struct learner *learn_new(struct pool *pool, const char *program)
{
	struct learner *const learner = pool_alloc(pool, sizeof(*learner));
	*learner = (struct learner){ .pool = pool, .program = program, .stdout_fd = -1 };
	return learner;
}

void learn_add_word(struct learner *learner, const char *word)
{
	VECTOR_PUSH(learner->pool, &learner->words, word);
}

/* A job that could write the file behind stdout would add lines of its own to the profile. */
static int protect_output(struct pool *pool, struct policy *policy, struct error *err)
{
	struct stat out, used;
	if (fstat(STDOUT_FILENO, &out) < 0 || !S_ISREG(out.st_mode) || !out.st_nlink)
		return 0;
	VECTOR_EACH(file, &policy->profile_files)
		if (stat(*file, &used) == 0 && path_same_file(&out, &used))
			return error_set(
				err, 0,
				"stdout is %s, which the new profile would extend; send it "
				"to a new file",
				*file);
	AUTO_FREE char *path = realpath(path_of_fd(STDOUT_FILENO).text, NULL);
	if (path)
		VECTOR_PUSH(pool, &policy->report_files, pool_strdup(pool, path));
	return 0;
}

static void load_usual(struct learner *learner)
{
	for (const struct shipped_profile *each = shipped_profiles; each->name; each++)
		if (text_equal(each->name, "dev"))
			profile_apply(learner->pool, each->name,
				      text_bytes((const char *)each->text), &learner->usual,
				      ERROR_IGNORED);
	const struct key *const key = key_find("fs.cache");
	VECTOR_EACH(cache, key ? key_items(key, &learner->usual) : &(struct policy_list){ 0 })
		VECTOR_PUSH(learner->pool, &learner->watch.caches,
			    place_find(learner->pool, "/", cache->text).path);
	VECTOR_KEEP(cache, &learner->watch.caches, *cache);
}

int learn_admit(void *context, struct policy *policy, struct error *err)
{
	struct learner *const learner = context;
	if (policy_is_flow(policy))
		return error_set(err, 0,
				 "learn cannot follow the commands of a flow; add --set "
				 "flow.mode=off, and take that line out of the profile");
	if (policy->fs.image.text)
		return error_set(
			err, 0,
			"learn finds what a job misses of the host, and an image has its own "
			"programs; leave --image out");
	if (policy->box_dir)
		return error_set(err, 0,
				 "learn needs a jail of its own, and a review needs a box; add "
				 "--task temp, and take that line out of the profile");
	if (asked_check_host(err) < 0)
		return error_prefix(err, "learn");
	if (protect_output(learner->pool, policy, err) < 0 ||
	    draft_begin(learner->pool, &learner->draft, policy, err) < 0 ||
	    !(learner->watch.notes = notes_create(err)))
		return -1;
	load_usual(learner);
	learner->stdout_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (learner->stdout_fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return error_set(err, errno, "cannot send the command's output to stderr");
	return 0;
}

void learn_attach(void *context, struct plan *plan, const struct result *result)
{
	struct learner *const learner = context;
	learner->result = result;
	learner->policy = *plan->policy;
	plan->policy = plan->view.policy = &learner->policy;
	watch_attach(learner->pool, &learner->watch, plan, learner->program != NULL);
}

/* The word after `flag` at a hint's start, or NULL. Further on, a hint may quote the job. */
static const char *find_advice(struct pool *pool, const char *hint, const char *flag)
{
	if (!text_starts(hint, flag))
		return NULL;
	const char *const found = hint + strlen(flag);
	return pool_strndup(pool, found, strcspn(found, " ,;"));
}

static void learn_denial(struct draft *draft, const struct denial *denial)
{
	struct pool *const pool = draft->pool;
	const char *const why = pool_printf(pool, "%s: %s", denial->what, denial->hint), *value;
	if (text_equal(denial->kind, "syscall")) {
		if (strstr(denial->hint, "--nested"))
			draft_offer(draft, "jail.nested", "yes",
				    pool_printf(pool, "it called %s, as for a sandbox of its own",
						denial->what));
		else if (strstr(denial->hint, "syscalls.allow="))
			draft_offer(draft, "syscalls.allow", denial->what,
				    "dangerous, and many programs do without it");
		else
			draft_remark(draft, why);
	} else if ((value = find_advice(pool, denial->hint, "--allow-host "))) {
		/* A bare word could be one that means every host. */
		if (!strchr(value, '.') || strchr(value, '*'))
			draft_remark(draft,
				     pool_printf(pool, "It looked up %s, which is no full name.",
						 denial->what));
		else if (!text_ends(value, ".arpa"))
			draft_grant(draft, "net.allow", value, "it asked for this host");
	} else if ((value = find_advice(pool, denial->hint, "--host-port "))) {
		draft_offer(draft, "net.host-port", value, "a server of the host's own");
	} else if (!text_equal(denial->kind, DENIAL_AUTORUN)) {
		draft_remark(draft, why);
	}
}

static void study(struct learner *learner)
{
	struct draft *const draft = &learner->draft;
	const struct plan *const plan = learner->watch.plan;
	struct note_list notes = notes_read(learner->pool, learner->watch.notes);
	if (notes_are_cut(learner->watch.notes))
		draft_remark(draft, "It missed too many paths to note them all.");
	/* The monitor does not see the command's own start. */
	if (learner->program && strchr(learner->program, '/')) {
		const char *const path = path_normalize(
			learner->pool,
			path_join(learner->pool, plan->view.task_target, learner->program));
		VECTOR_PUSH(learner->pool, &notes,
			    (struct note){ path_within(path, plan->view.task_target) ? NOTE_RAN
										     : NOTE_RUN,
					   path });
	} else if (learner->program) {
		VECTOR_PUSH(learner->pool, &notes, (struct note){ NOTE_COMMAND, learner->program });
	}
	const struct learned learned = paths_learn(draft, &plan->view, &learner->usual, &notes);
	variables_learn(draft, plan->environment, &learned, &learner->words);
	VECTOR_EACH(note, &notes)
		if (note->kind == NOTE_SYSCALL)
			draft_grant(draft, "syscalls.allow", note->text,
				    "it tried this call, which acts only on the jail");
	VECTOR_EACH(denial, &learner->result->denials)
		learn_denial(draft, denial);
}

/* Whether the command's output went where the profile goes, and could be taken for part of it. */
static bool shares_output(void)
{
	struct stat out, err;
	return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
	       path_same_file(&out, &err) && !S_ISCHR(out.st_mode);
}

bool learn_finish(struct learner *learner, bool quiet)
{
	if (learner->stdout_fd >= 0)
		dup2(learner->stdout_fd, STDOUT_FILENO);
	fd_close(&learner->stdout_fd);
	if (!learner->result || !learner->result->has_started)
		return false;

	study(learner);
	const char *const summary =
		pool_printf(learner->pool, "ended with status %d; %s", learner->result->exit_code,
			    draft_summary(&learner->draft));
	if (!quiet)
		fprintf(stderr, "sbxrun: the command %s\n", summary);
	/* No profile can hold this line, and the newline ends a comment that the job began. */
	if (shares_output())
		printf("\nsbxrun: stdout and stderr are the same, so only what follows is the "
		       "profile\n");
	printf("; Written by sbxrun learn. Read it before you use it: the job chose what to miss, "
	       "and\n"
	       "; each line gives it a right. A line that is commented out is for you to decide "
	       "on.\n"
	       "; The command %s.\n",
	       summary);
	draft_print(&learner->draft);
	return true;
}
