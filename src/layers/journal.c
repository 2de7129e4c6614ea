#include "layers/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"

/* This file is in the layer if a jail has run since the journal was made. */
#define RAN_SINCE "applying-ran"

struct journal journal_read(const struct trees *trees)
{
	char text[32];
	struct stat info;
	if (fstatat(trees->layer_fd, JOURNAL_FILE, &info, 0) < 0)
		return (struct journal){ 0 };
	const bool has_text =
		file_read_control(trees->layer_fd, JOURNAL_FILE, text, sizeof(text)) > 0;
	return (struct journal){
		.began_ns = has_text ? strtoll(text, NULL, 10) : trees_ns(info.st_mtim),
		.is_confirmed =
			faccessat(trees->layer_fd, RAN_SINCE, F_OK, 0) < 0 && errno == ENOENT,
		.is_old_format = has_text,
	};
}

int journal_begin(const struct trees *trees, struct journal *journal, struct error *err)
{
	unlinkat(trees->layer_fd, RAN_SINCE, 0);
	if (journal->began_ns)
		return 0;
	/* From the exact clock, so that two layers that are applied at once share no stage. */
	const int64_t now_ns = bases_now_ns();
	const struct timespec now = { now_ns / 1000000000, now_ns % 1000000000 };
	if (mknodat(trees->layer_fd, JOURNAL_FILE, S_IFREG | 0600, 0) < 0 ||
	    utimensat(trees->layer_fd, JOURNAL_FILE, (struct timespec[]){ now, now }, 0) < 0 ||
	    fsync(trees->layer_fd) < 0 || !(*journal = journal_read(trees)).began_ns)
		return error_set(err, errno, "cannot write in %s", trees->layer_path);
	return 0;
}

int journal_note_start(const struct trees *trees, struct error *err)
{
	if (journal_read(trees).is_confirmed &&
	    mknodat(trees->layer_fd, RAN_SINCE, S_IFREG | 0600, 0) < 0)
		return error_set(err, errno, "cannot write in %s", trees->layer_path);
	return 0;
}

const char *journal_stage_name(struct pool *pool, const struct journal *journal)
{
	return pool_printf(pool, CHANGES_STAGE_PREFIX "%" PRId64, journal->began_ns);
}

/*
 * An apply can be killed after it has moved a host file into the stage, and before it has seen that
 * the host wrote to it. Moves such files out of the stage, and returns false if one is left.
 */
static bool rescue(const struct trees *trees, const struct journal *journal, int dir_fd,
		   const char *stage)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names;
	struct error unknown;
	if (trees_list(&pool, trees->host_fd, stage, &names, &unknown) < 0)
		return false;
	const int64_t now_ns = names.count ? bases_now_ns() : 0;
	VECTOR_EACH(name, &names) {
		const char *const inner = path_join(&pool, path_name(stage), *name);
		const struct stat info = trees_stat(dir_fd, inner);
		const bool is_written = !S_ISDIR(info.st_mode) &&
					trees_ns(info.st_mtim) > journal->began_ns &&
					trees_ns(info.st_mtim) <= now_ns;
		if (text_equal(*name, JOURNAL_DRAFT) ||
		    (!is_written && !text_starts(*name, JOURNAL_TAKEN)))
			continue;
		const char *const kept = pool_printf(&pool, "sbxrun-rescued-%" PRId64 "-%s",
						     journal->began_ns, *name);
		AUTO_CLOSE int from_fd = trees_open_parent(dir_fd, inner);
		if (renameat2(from_fd, *name, dir_fd, kept, RENAME_NOREPLACE) < 0)
			return false;
		fprintf(stderr,
			"sbxrun: kept %s, which may be a file that the host wrote during the "
			"apply\n",
			text_escape(&pool, trees_join(&pool, path_parent(&pool, stage), kept)));
	}
	return true;
}

size_t journal_clear_stages(const struct trees *trees, const struct journal *journal)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const name = journal_stage_name(&pool, journal);
	struct strings folders = { 0 };
	size_t count = 0;
	VECTOR_PUSH(&pool, &folders, ".");
	/* A stage is always in a folder that both sides have. */
	for (size_t i = 0; journal->began_ns && i < folders.count; i++) {
		const char *const folder = folders.items[i];
		AUTO_CLOSE int host_fd =
			path_open_exact(trees->host_fd, folder, O_PATH | O_DIRECTORY);
		if (host_fd < 0)
			continue;
		if (faccessat(host_fd, name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0 &&
		    rescue(trees, journal, host_fd, trees_join(&pool, folder, name)))
			count += remove_tree(host_fd, name) == 0;

		AUTO_CLOSE int fd = path_open_exact(trees->upper_fd, folder, O_PATH | O_DIRECTORY);
		AUTO_CLOSEDIR DIR *dir = fd < 0 ? NULL : file_open_dir(fd, ".");
		mode_t type;
		for (const struct dirent *item; dir && (item = file_next_entry(dir));)
			if (file_entry_type(dir, item, &type) == 0 && S_ISDIR(type))
				VECTOR_PUSH(&pool, &folders,
					    path_join(&pool, folder, item->d_name));
	}
	return count;
}

int journal_end(const struct trees *trees, struct error *err)
{
	if (remove_tree(trees->layer_fd, JOURNAL_FILE) < 0 ||
	    remove_tree(trees->layer_fd, RAN_SINCE) < 0)
		return error_set(err, errno, "cannot write in %s", trees->layer_path);
	return 0;
}
