/*
 * Writes a layer's changes to the task dir. First everything new is staged: written in full, on the
 * task dir's file system but out of the way. Then each path is swapped by a rename. The layer keeps
 * every change until all are on the disk (settle.h). So an apply that is cut off is finished by
 * running it again, since what it has written no longer differs.
 */
#pragma once

#include "layers/steps.h"

/* Finds the changes, and makes a step for each selected one. It writes nothing. */
int apply_plan(struct apply *apply, struct error *err);

/* The paths of the steps that are conflicts. */
struct strings apply_list_conflicts(const struct apply *apply);

/* Fails and names them if there are any, unless the apply overwrites. */
int apply_refuse_conflicts(const struct apply *apply, struct error *err);

/* Begins the journal and fills the stages. After a failure both trees are as they were. */
int apply_stage(struct apply *apply, struct error *err);

/*
 * Swaps the paths and removes the stages. Adds the number of changes written to `count`. A path
 * that the host has changed at the last moment is no error: its step becomes a conflict.
 */
int apply_swap(struct apply *apply, uint64_t *count, struct error *err);
