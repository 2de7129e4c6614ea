/* A box's own git dir, and getting its work to the host. */
#pragma once

#include "box/box.h"

/* Before each start: makes the box's git dir, if the task dir is a repository and it has none. */
int repository_prepare(struct box *box, struct error *err);

/* Notes that some of the box's work is in the task dir itself, and not in its layer. */
int repository_note_written(const struct box *box, struct error *err);

/* Puts the box's work on the host's branch sbx/NAME, and says on stdout what it did. */
int repository_commit(struct box *box, const char *message, struct error *err);

/* Adds a phrase for each kind of git work ("the tag v1", "2 stashes") that only the box has. */
int repository_list_unsaved(struct box *box, struct strings *unsaved, struct error *err);

/* Whether the last repository_commit() saved exactly what the task dir holds now. */
bool repository_holds_changes(struct box *box);
