/* What sbxrun knows about a box's git work. It is in the state folder, where no jail can write. */
#pragma once

#include "box/box.h"
#include "box/repository_refs.h"
#include "jail/layer.h"

/* The tips that the box's git dir began with: an "ID NAME" line for each. */
#define NOTES_START "git-start"

/* The name among them of the commit that the task dir was on. */
#define NOTES_FIRST_HEAD "first-head"

/* It exists if the box has ever run with fs.task = write, or been applied. */
#define NOTES_WROTE "git-wrote"

/* The last `box commit`. Each field is an object id or empty. */
struct saved {
	const char *commit;
	const char *head;     /* the box's HEAD at the time */
	const char *previous; /* the commit before it, until the branch is known to have moved */
	const char *foreign;  /* what the branch last held that the box had not put there */
};

int notes_write_start(struct box *box, const struct refs *tips, struct error *err);
int notes_read_start(struct box *box, struct refs *tips, struct error *err);

/* Before the first commit every field is empty. */
int notes_read_saved(struct box *box, struct saved *saved, struct error *err);
int notes_write_saved(struct box *box, const struct saved *saved, struct error *err);

/*
 * Gives a text that changes whenever the held changes do, and the paths that the layer writes,
 * removes or, for a folder, replaces whole.
 */
int notes_describe_layer(struct box *box, struct bytes *description, struct strings *changed,
			 struct error *err);

/* Notes that `commit` has all the changes of a layer with this description. */
int notes_write_covered(struct box *box, const char *commit, struct bytes description,
			struct error *err);

/* The commit that was noted for the layer as it is now, or NULL. */
const char *notes_read_covered(struct box *box);
