#include "git/blobs.h"

#include <fcntl.h>
#include <search.h>
#include <sha1.h>
#include <sha2.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"

enum {
	MAX_JOURNAL_BYTES = 256 << 20
};

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool set_has(void *const *set, const char *text)
{
	return tfind(text, set, compare);
}

/* Without memory the process ends, as with a pool, since a gap in a set could let a secret out. */
static void set_add(void **set, const char *text)
{
	if (!tsearch(text, set, compare))
		_exit(EXIT_REFUSED);
}

static const char *id_of(const struct blobs *blobs, struct pool *pool, struct bytes content)
{
	const char *const header = pool_printf(pool, "blob %zu", content.size);
	char *const id = pool_alloc(pool, SHA256_DIGEST_STRING_LENGTH);
	if (blobs->is_sha256) {
		SHA2_CTX hash;
		SHA256Init(&hash);
		SHA256Update(&hash, (const uint8_t *)header, strlen(header) + 1);
		SHA256Update(&hash, (const uint8_t *)content.data, content.size);
		return SHA256End(&hash, id);
	}
	SHA1_CTX hash;
	SHA1Init(&hash);
	SHA1Update(&hash, (const uint8_t *)header, strlen(header) + 1);
	SHA1Update(&hash, (const uint8_t *)content.data, content.size);
	return SHA1End(&hash, id);
}

bool blobs_may_read(const struct blobs *blobs, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const full = path_join(&pool, blobs->work_tree, path);
	return path_within(full, blobs->readable) && !path_within_any(full, blobs->hidden) &&
	       !patterns_hold(blobs->hidden_patterns, full);
}

/* Runs git with nothing that could start a program. `text` is its input, and then its output. */
static int ask_git(const struct blobs *blobs, const char *const *words, struct bytes *text,
		   struct error *err)
{
	struct pool *const pool = blobs->pool;
	const struct git_command command = {
		.words = words,
		.variables = WORDS(pool_printf(pool, "GIT_DIR=%s", blobs->git_dir),
				   pool_printf(pool, "GIT_WORK_TREE=%s", blobs->work_tree),
				   "GIT_CONFIG_PARAMETERS='core.fsmonitor=false'",
				   "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_FLUSH=0"),
		.dir = blobs->work_tree,
		.input = *text
	};
	return git_read(pool, blobs->git, &command, text, err);
}

static void note_entry(struct blobs *blobs, void **readable, const char *id, const char *path)
{
	if (blobs_may_read(blobs, path)) {
		set_add(readable, id);
		return;
	}
	set_add(&blobs->secret, id);
	VECTOR_PUSH(blobs->pool, &blobs->secret_ids, id);
	VECTOR_PUSH(blobs->pool, &blobs->secret_paths, path);
}

static int read_journal(struct blobs *blobs, struct error *err)
{
	struct bytes text;
	if (!blobs->journal)
		return 0;
	if (file_read_regular(blobs->pool, AT_FDCWD, blobs->journal, MAX_JOURNAL_BYTES, &text,
			      err) < 0)
		return err->code == ENOENT ? 0 : -1;
	/* "ID SIZE PATH", each with a NUL. The path may have been hidden since. */
	const struct strings records = text_split(blobs->pool, text);
	VECTOR_EACH(record, &records) {
		char *path = (char *)*record;
		const char *const id = strsep(&path, " "), *const size = strsep(&path, " ");
		if (!path)
			continue;
		const bool is_readable = blobs_may_read(blobs, path);
		set_add(is_readable ? &blobs->current : &blobs->secret, id);
		if (!is_readable)
			set_add(&blobs->sizes, size);
	}
	return 0;
}

static int read_index(struct blobs *blobs, struct error *err)
{
	struct bytes text = { 0 };
	if (ask_git(blobs, WORDS("ls-files", "--stage", "-z"), &text, err) < 0)
		return -1;
	/* "MODE ID STAGE\tPATH" */
	const struct strings entries = text_split(blobs->pool, text);
	VECTOR_EACH(entry, &entries) {
		char *id = strchr(*entry, ' '), *const path = strchr(*entry, '\t');
		if (id && path)
			note_entry(blobs, &blobs->current, strtok_r(id, " ", &id), path + 1);
	}
	return 0;
}

/*
 * Notes the sizes of the secret blobs whose paths have a filter. It goes by the attributes in the
 * host's index, since a jail can write those in the work tree.
 */
static int read_sizes(struct blobs *blobs, struct error *err)
{
	struct pool *const pool = blobs->pool;
	struct strings filtered = { 0 };
	struct bytes text = text_join(pool, &blobs->secret_paths, "", '\0');
	if (ask_git(blobs, WORDS("check-attr", "--cached", "--stdin", "-z", "filter"), &text, err) <
	    0)
		return -1;
	/* Three fields for each path: itself, the attribute's name, and its value. */
	const struct strings fields = text_split(pool, text);
	for (size_t i = 0; i < blobs->secret_ids.count; i++)
		if (3 * i + 2 >= fields.count ||
		    !text_has_word("unspecified unset", fields.items[3 * i + 2]))
			VECTOR_PUSH(pool, &filtered, blobs->secret_ids.items[i]);
	text = text_join(pool, &filtered, "", '\n');
	if (ask_git(blobs, WORDS("cat-file", "--batch-check=%(objectsize)"), &text, err) < 0)
		return -1;
	for (const char *size; (size = strsep(&text.data, "\n"));)
		set_add(&blobs->sizes, size);
	return 0;
}

static int read_history(struct blobs *blobs, struct error *err)
{
	/* A jail has chosen what is on a box's branch, and under which names. */
	const char *const *const list = WORDS("rev-list", "--exclude=refs/heads/sbx/*", "--all");
	const char *const *const changes = WORDS("diff-tree", "--stdin", "--root", "-r", "-c",
						 "--raw", "-z", "--no-renames", "--no-commit-id");
	struct bytes text = { 0 };
	if (ask_git(blobs, list, &text, err) < 0 || ask_git(blobs, changes, &text, err) < 0)
		return -1;
	/* ":MODE... ID... STATUS", where the last id is the new one, and then the path. */
	const struct strings fields = text_split(blobs->pool, text);
	for (size_t i = 0; i + 1 < fields.count; i += 2) {
		char *const line = (char *)fields.items[i], *const end = strrchr(line, ' ');
		const char *const id = end ? memrchr(line, ' ', (size_t)(end - line)) : NULL;
		if (line[0] != ':' || !id)
			return error_set(err, 0, "cannot understand the output of git diff-tree");
		*end = '\0';
		note_entry(blobs, &blobs->past, id + 1, fields.items[i + 1]);
	}
	return 0;
}

int blobs_classify(struct blobs *blobs, struct bytes content, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const id = id_of(blobs, &pool, content);
	if (!blobs->has_index && (read_journal(blobs, err) < 0 || read_index(blobs, err) < 0))
		return -1;
	blobs->has_index = true;
	if (set_has(&blobs->current, id))
		return BLOB_READABLE;
	if (!blobs->has_history && (read_history(blobs, err) < 0 || read_sizes(blobs, err) < 0))
		return -1;
	blobs->has_history = true;
	/* A hidden file may once have had a readable name. */
	if (set_has(&blobs->secret, id))
		return BLOB_SECRET;
	return set_has(&blobs->past, id) ? BLOB_READABLE : BLOB_UNKNOWN;
}

bool blobs_has_secret_of_size(const struct blobs *blobs, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	return set_has(&blobs->sizes, pool_printf(&pool, "%zu", size));
}

int blobs_admit(struct blobs *blobs, const char *path, struct bytes content, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const id = id_of(blobs, &pool, content);
	if (set_has(&blobs->current, id))
		return 0;
	if (blobs->journal) {
		const char *const record = pool_printf(&pool, "%s %zu %s", id, content.size,
						       path_join(&pool, blobs->work_tree, path));
		AUTO_CLOSE int fd =
			open(blobs->journal, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
		if (fd < 0 || file_write_all(fd, record, strlen(record) + 1) < 0)
			return error_set(err, errno, "cannot write %s", blobs->journal);
	}
	set_add(&blobs->current, pool_strdup(blobs->pool, id));
	return 0;
}
