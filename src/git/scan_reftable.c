/*
 * A reftable keeps the reflogs in the same files as the refs, and a pull's is logged with its
 * password. The logs are the last section of a table, so the jail gets a copy that ends before
 * them. That needs no git, which on the host may be too old for this format. See git's
 * Documentation/technical/reftable.
 */
#include <endian.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/scan_steps.h"
#include "git/scratch.h"

#define LIST "tables.list"
#define ONLY_TABLE "0x000000000001-0x000000000001-00000000.ref"

enum {
	/* After its copy of the header, a footer has five positions and a checksum. */
	FOOTER_EXTRA_BYTES = 5 * 8 + 4,
	LOG_POSITION_OFFSET = 3 * 8,
	MAX_LIST_BYTES = 1 << 20,
	MAX_TABLE_BYTES = 1 << 30,
	MAX_TRIES = 10,
	MAX_STASHES = 1000,
};

static uint32_t crc32_of(const char *data, size_t size)
{
	uint32_t sum = UINT32_MAX;
	for (size_t i = 0; i < size; i++) {
		sum ^= (unsigned char)data[i];
		for (int bit = 0; bit < 8; bit++)
			sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
	}
	return ~sum;
}

bool reftable_cut_logs(struct bytes *table)
{
	if (table->size < 5 || memcmp(table->data, "REFT", 4) != 0 ||
	    (table->data[4] != 1 && table->data[4] != 2))
		return false;
	const size_t header = table->data[4] == 1 ? 24 : 28, footer = header + FOOTER_EXTRA_BYTES;
	if (table->size < header + footer)
		return false;
	char *const old = table->data + table->size - footer;
	uint64_t end;
	memcpy(&end, old + header + LOG_POSITION_OFFSET, sizeof(end));
	/* A position of 0 means no logs, unless the first block is one. */
	end = table->data[header] == 'g' ? header : end ? be64toh(end) : table->size - footer;
	if (end < header || end > table->size - footer)
		return false;

	char *const new = memmove(table->data + end, old, footer);
	memset(new + header + LOG_POSITION_OFFSET, 0, 2 * sizeof(end));
	const uint32_t sum = htobe32(crc32_of(new, footer - sizeof(sum)));
	memcpy(new + footer - sizeof(sum), &sum, sizeof(sum));
	table->size = end + footer;
	return true;
}

static struct git_part file_part(const char *name, struct bytes content)
{
	return (struct git_part){ .name = name, .type = S_IFREG, .content = content };
}

/* Reads the list and then each table in it. The parts' names are relative to the folder. */
static int read_tables(struct pool *pool, const char *dir, struct git_parts *tables,
		       struct error *err)
{
	struct bytes content;
	*tables = (struct git_parts){ 0 };
	int found = gitfile_read(pool, AT_FDCWD, path_join(pool, dir, LIST), MAX_LIST_BYTES,
				 &content, err);
	if (found <= 0)
		return found;
	VECTOR_PUSH(pool, tables, file_part(LIST, content));
	char *rest = pool_strdup(pool, content.data);
	size_t room = MAX_TABLE_BYTES;
	for (const char *name; (name = strsep(&rest, "\n")) && name[0];) {
		if (strchr(name, '/') || text_equal(name, LIST))
			return error_set(err, 0, "%s/" LIST " names a file that is no table", dir);
		found = gitfile_read(pool, AT_FDCWD, path_join(pool, dir, name), room, &content,
				     err);
		if (found <= 0)
			return found < 0 ? -1
					 : error_set(err, ENOENT, "cannot use %s/%s", dir, name);
		room -= content.size;
		VECTOR_PUSH(pool, tables, file_part(name, content));
	}
	return 0;
}

static int write_tables(const struct git_scratch *scratch, const struct git_parts *tables,
			struct error *err)
{
	VECTOR_EACH(table, tables)
		if (gitscratch_write(scratch, path_join(scratch->pool, "reftable", table->name),
				     table->content, err) < 0)
			return -1;
	return 0;
}

/* `entry` is the commit, its committer's name, email and date, and the message, a line each. */
static int log_stash(const struct git_scratch *scratch, const char *entry, struct error *err)
{
	struct pool *const pool = scratch->pool;
	char *rest = pool_strdup(pool, entry);
	const char *field[5];
	for (size_t i = 0; i < ARRAY_SIZE(field); i++)
		field[i] = rest ? strsep(&rest, "\n") : "";
	const struct git_command command = {
		.words = WORDS("update-ref", "--create-reflog", "-m", field[4][0] ? field[4] : "-",
			       "refs/stash", field[0]),
		.variables = WORDS(pool_printf(pool, "GIT_COMMITTER_NAME=%s", field[1]),
				   pool_printf(pool, "GIT_COMMITTER_EMAIL=%s", field[2]),
				   pool_printf(pool, "GIT_COMMITTER_DATE=%s", field[3]))
	};
	return gitscratch_run(scratch, command, NULL, err);
}

/* Has git read the stash's log from the whole tables, and write it again on top of the cut ones. */
static int rebuild_stash(const struct git_scratch *scratch, const struct git_parts *whole,
			 const struct git_parts *cut, struct bytes *table, struct error *err)
{
	const struct git_command list = {
		.words = WORDS("log", "--walk-reflogs", "--ignore-missing", "-z",
			       "--format=%H%n%cn%n%ce%n%cI%n%gs", "refs/stash", "--")
	};
	const struct git_command drop = { .words = WORDS("update-ref", "-d", "refs/stash") };
	const struct git_command pack = { .words = WORDS("pack-refs", "--all") };
	struct pool *const pool = scratch->pool;
	struct git_parts packed;
	struct bytes out;
	if (write_tables(scratch, whole, err) < 0 || gitscratch_run(scratch, list, &out, err) < 0)
		return -1;
	const struct strings entries = text_split(pool, out);
	if (!entries.count || entries.count > MAX_STASHES)
		return 0;
	if (write_tables(scratch, cut, err) < 0 || gitscratch_run(scratch, drop, NULL, err) < 0)
		return -1;
	for (size_t i = entries.count; i-- > 0;)
		if (log_stash(scratch, entries.items[i], err) < 0)
			return -1;
	if (gitscratch_run(scratch, pack, NULL, err) < 0 ||
	    read_tables(pool, path_join(pool, scratch->dir, "reftable"), &packed, err) < 0)
		return -1;
	if (packed.count == 2)
		*table = packed.items[1].content;
	return 0;
}

/* One table with all the refs and the stash's log; or empty, if git has no stash or cannot say. */
static struct bytes table_with_stash(struct scan *scan, const char *git_dir,
				     const struct git_parts *whole, const struct git_parts *cut)
{
	struct pool *const pool = scan->pool;
	AUTO_SCRATCH struct git_scratch scratch = { .pool = pool, .is_reftable = true };
	/* A table shortens similar names, so only the end of "refs/stash" is sure to be in it. */
	bool may_have_stash = false;
	for (size_t i = 1; i < cut->count; i++) {
		const struct bytes table = cut->items[i].content;
		may_have_stash |= memmem(table.data, table.size, "ash", 3) != NULL;
		scratch.is_sha256 |= table.data[4] == 2;
	}
	/* A linked worktree has no objects, and shares its repository's stash. */
	scratch.objects = path_join(pool, git_dir, "objects");
	if (!may_have_stash || access(scratch.objects, F_OK) < 0)
		return text_bytes("");

	/* The list tells the state of all tables: their names are random, and they never change. */
	const struct gitcache_key key = { GITCACHE_REFS, git_dir, whole->items->content.data };
	struct bytes merged;
	if (gitcache_load(pool, &key, &merged))
		return merged;
	merged = text_bytes("");
	if (git_find(pool, scan->reach->policy, &scratch.git, ERROR_IGNORED) == 0 &&
	    gitscratch_make(&scratch, ERROR_IGNORED) == 0 &&
	    rebuild_stash(&scratch, whole, cut, &merged, ERROR_IGNORED) == 0)
		gitcache_store(pool, &key, merged);
	return merged;
}

int scan_add_reftable(struct scan *scan, struct git_repo *repo, const char *name, struct error *err)
{
	struct pool *const pool = scan->pool;
	const char *const git_dir = pool_printf(pool, "%s/%s", repo->dir.path, name);
	const char *const dir = path_join(pool, git_dir, "reftable");
	struct git_parts whole, shown = { 0 };
	if (path_within_any(dir, &scan->reach->hidden))
		return 0;
	/* Git on the host may be merging the tables. */
	for (int tries = 1; read_tables(pool, dir, &whole, err) < 0; tries++)
		if (err->code != ENOENT || tries == MAX_TRIES)
			return -1;
	VECTOR_EACH(table, &whole) {
		struct bytes copy = table->content;
		copy.data = memcpy(pool_alloc(pool, copy.size + 1), copy.data, copy.size);
		if (table != whole.items && !reftable_cut_logs(&copy))
			return error_set(
				err, 0,
				"%s/%s is not a reftable of a known version, so its reflogs "
				"cannot be kept from the jail; hide the git dir with --hide",
				dir, table->name);
		VECTOR_PUSH(pool, &shown, file_part(table->name, copy));
	}

	const struct bytes merged = table_with_stash(scan, git_dir, &whole, &shown);
	if (merged.size) {
		shown.count = 0;
		VECTOR_PUSH(pool, &shown, file_part(LIST, text_bytes(ONLY_TABLE "\n")));
		VECTOR_PUSH(pool, &shown, file_part(ONLY_TABLE, merged));
	}
	VECTOR_EACH(part, &shown) {
		part->name = pool_printf(pool, "%sreftable/%s", name, part->name);
		VECTOR_PUSH(pool, &repo->parts, *part);
	}
	return 0;
}
