#include "box/repository_notes.h"

#include <stdint.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/text.h"

#define UPPER LAYER_DIR "/" LAYER_UPPER
#define NOTES_SAVED "git-saved"
#define NOTES_COVERED "git-covered"

static int damaged(const struct box *box, const char *name, struct error *err)
{
	return error_set(err, 0, "%s/%s is damaged", box->dir, name);
}

int notes_write_start(struct box *box, const struct refs *tips, struct error *err)
{
	struct strings lines = { 0 };
	VECTOR_EACH(tip, tips)
		VECTOR_PUSH(box->pool, &lines,
			    pool_printf(box->pool, "%s %s", tip->value,
					text_escape(box->pool, tip->name)));
	return file_replace(box->pool, box->dir_fd, NOTES_START,
			    text_join(box->pool, &lines, "", '\n'), err);
}

int notes_read_start(struct box *box, struct refs *tips, struct error *err)
{
	struct bytes text;
	*tips = (struct refs){ 0 };
	if (gitdir_read(box->pool, box->dir_fd, NOTES_START, &text, err) < 0)
		return -1;
	for (char *line; (line = strsep(&text.data, "\n")) && line[0];) {
		const char *const id = strsep(&line, " ");
		if (!line || !refs_is_id(id))
			return damaged(box, NOTES_START, err);
		VECTOR_PUSH(box->pool, tips, (struct ref){ line, id });
	}
	return 0;
}

int notes_read_saved(struct box *box, struct saved *saved, struct error *err)
{
	const char **const fields[] = { &saved->commit, &saved->head, &saved->previous,
					&saved->foreign };
	struct bytes text;
	const int found = gitdir_read(box->pool, box->dir_fd, NOTES_SAVED, &text, err);
	if (found < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *const id = found ? strsep(&text.data, "\n") : "";
		if (!id || !text.data || (id[0] && !refs_is_id(id)))
			return damaged(box, NOTES_SAVED, err);
		*fields[i] = id;
	}
	return 0;
}

int notes_write_saved(struct box *box, const struct saved *saved, struct error *err)
{
	const char *const text = pool_printf(box->pool, "%s\n%s\n%s\n%s\n", saved->commit,
					     saved->head, saved->previous, saved->foreign);
	return file_replace(box->pool, box->dir_fd, NOTES_SAVED, text_bytes(text), err);
}

struct describing {
	struct pool *pool;
	struct strings lines, changed;
};

static bool is_opaque(struct pool *pool, const struct gitdir_item *item)
{
	char mark;
	return lgetxattr(path_join(pool, path_of_fd(item->dir_fd).text, item->name),
			 "user.overlay.opaque", &mark, 1) == 1 &&
	       mark == 'y';
}

/* No process can set a change time. A folder's own is left out, since a mount can move it. */
static int describe_item(void *context, const struct gitdir_item *item, struct error *err)
{
	struct describing *const all = context;
	const struct timespec changed =
		S_ISDIR(item->info.st_mode) ? (struct timespec){ 0 } : item->info.st_ctim;
	(void)err;
	if (!text_equal(item->path, UPPER) &&
	    (!S_ISDIR(item->info.st_mode) || is_opaque(all->pool, item)))
		VECTOR_PUSH(all->pool, &all->changed, item->path + strlen(UPPER "/"));
	VECTOR_PUSH(all->pool, &all->lines,
		    pool_printf(all->pool, "%ju %jd.%ld %o %s", (uintmax_t)item->info.st_ino,
				(intmax_t)changed.tv_sec, changed.tv_nsec, item->info.st_mode,
				text_escape(all->pool, item->path)));
	return 1;
}

int notes_describe_layer(struct box *box, struct bytes *description, struct strings *changed,
			 struct error *err)
{
	struct describing all = { .pool = box->pool };
	if (gitdir_walk(&(struct gitdir_walk){ box->pool, describe_item, &all }, box->dir_fd, UPPER,
			err) < 0)
		return -1;
	*changed = all.changed;
	*description = text_join(box->pool, &all.lines, "", '\n');
	return 0;
}

int notes_write_covered(struct box *box, const char *commit, struct bytes description,
			struct error *err)
{
	const char *const text = pool_printf(box->pool, "%s\n%s", commit, description.data);
	return file_replace(box->pool, box->dir_fd, NOTES_COVERED, text_bytes(text), err);
}

const char *notes_read_covered(struct box *box)
{
	struct bytes noted, now;
	struct strings changed;
	struct error doubt;
	if (gitdir_read(box->pool, box->dir_fd, NOTES_COVERED, &noted, &doubt) <= 0 ||
	    notes_describe_layer(box, &now, &changed, &doubt) < 0)
		return NULL;
	const char *const commit = strsep(&noted.data, "\n");
	return refs_is_id(commit) && noted.data && text_equal(noted.data, now.data) ? commit : NULL;
}
