/* Getting a box's work to the host's repository. */
#pragma once

#include "box/box.h"

/* Puts the box's work on the host's branch sbx/NAME, and says on stdout what it did. */
int repository_commit(struct box *box, const char *message, struct error *err);

/* Adds a phrase for each kind of git work ("the tag v1", "2 stashes") that only the box has. */
int repository_list_unsaved(struct box *box, struct strings *unsaved, struct error *err);

/* Whether the last repository_commit() saved exactly what the task dir holds now. */
bool repository_holds_changes(struct box *box);
