/* What would be lost with a box. It starts no jail, and what it cannot tell counts as unsaved. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "box/repository.h"
#include "box/repository_intake.h"
#include "box/repository_notes.h"

enum {
	MAX_QUESTIONS = 200, /* each one runs git */
	MAX_PHRASES = 10,
};

/* The host's repository, which is opened only if there is a question for it. */
struct host {
	struct box *box;
	struct intake intake;
	struct strings tips;
	bool is_usable;
	unsigned questions;
};

static bool open_host(struct host *host)
{
	struct box *const box = host->box;
	struct origin origin;
	struct refs refs;
	struct error doubt;
	if (origin_find(box->pool, &box->policy, &origin, &doubt) <= 0)
		return false;
	AUTO_CLOSE int fd = origin_open(&origin, &doubt);
	if (fd < 0 || refs_read(box->pool, fd, "", &refs, &doubt) < 0)
		return false;
	host->tips = refs_ids(box->pool, &refs);
	return intake_open(box, &origin, fd, &host->intake, &doubt) == 0;
}

static bool host_has(struct host *host, const char *id)
{
	struct error doubt;
	if (host->questions++ == 0)
		host->is_usable = open_host(host);
	return host->is_usable && host->questions <= MAX_QUESTIONS &&
	       intake_reaches(&host->intake, &host->tips, id, &doubt) > 0;
}

static int compare_values(const void *a, const void *b)
{
	return strcmp(((const struct ref *)a)->value, ((const struct ref *)b)->value);
}

/* The name of the submodule that a tip belongs to, or NULL. */
static const char *submodule_of(struct pool *pool, const char *name)
{
	const char *const start = strstr(name, "modules/");
	if (!start || text_starts(name, "refs/"))
		return NULL;
	const char *const first = start + strlen("modules/"), *const refs = strstr(first, "/refs/");
	return refs ? pool_strndup(pool, first, (size_t)(refs - first)) : path_parent(pool, first);
}

static const char *describe(struct pool *pool, const char *name)
{
	const char *const submodule = submodule_of(pool, name);
	if (submodule)
		return pool_printf(pool, "commits in the submodule %s", submodule);
	if (text_starts(name, "refs/heads/"))
		return pool_printf(pool, "commits on the branch %s", name + strlen("refs/heads/"));
	if (text_starts(name, "refs/tags/"))
		return pool_printf(pool, "the tag %s", name + strlen("refs/tags/"));
	return text_starts(name, "refs/") ? pool_printf(pool, "commits on %s", name)
					  : "commits on a detached HEAD";
}

static void add_phrase(struct pool *pool, struct strings *phrases, const char *phrase)
{
	if (phrases->count >= MAX_PHRASES)
		phrase = "more";
	VECTOR_EACH(other, phrases)
		if (text_equal(*other, phrase))
			return;
	VECTOR_PUSH(pool, phrases, phrase);
}

static void list_new_tips(struct box *box, const struct refs *tips, struct refs *start,
			  struct strings *unsaved)
{
	struct pool *const pool = box->pool;
	struct host host = { .box = box, .intake.fd = -1 };
	size_t stashes = 0;
	VECTOR_SORT(start, compare_values);
	VECTOR_EACH(tip, tips) {
		if ((start->count &&
		     bsearch(tip, start->items, start->count, sizeof(*tip), compare_values)) ||
		    (!submodule_of(pool, tip->name) && host_has(&host, tip->value)))
			continue;
		if (text_equal(tip->name, "refs/stash"))
			stashes++;
		else
			add_phrase(pool, unsaved, text_escape(pool, describe(pool, tip->name)));
	}
	intake_close(&host.intake);
	if (stashes)
		VECTOR_PUSH(pool, unsaved,
			    pool_printf(pool, "%zu stash%s", stashes, stashes == 1 ? "" : "es"));
}

int repository_list_unsaved(struct box *box, struct strings *unsaved, struct error *err)
{
	struct refs tips, start;
	AUTO_CLOSE int fd = path_open_exact(box->dir_fd, GITBOX_DIR, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return errno == ENOENT
			       ? 0
			       : error_set(err, errno, "cannot open %s/" GITBOX_DIR, box->dir);
	if (refs_read_tips(box->pool, fd, &tips, err) == 0 &&
	    notes_read_start(box, &start, err) == 0)
		list_new_tips(box, &tips, &start, unsaved);
	else
		VECTOR_PUSH(box->pool, unsaved,
			    pool_printf(box->pool, "git work that cannot be checked (%s)",
					text_escape(box->pool, err->text)));
	return 0;
}

bool repository_holds_changes(struct box *box)
{
	const char *const commit = notes_read_covered(box);
	struct host host = { .box = box, .intake.fd = -1 };
	const bool is_held = commit && host_has(&host, commit);
	intake_close(&host.intake);
	return is_held;
}
