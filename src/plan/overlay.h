/*
 * The task dir as an overlay. With fs.task = review, changes go to the box's layer; with temp, to
 * one that is dropped. A box that was narrowed to temp or read still shows the changes it holds.
 */
#pragma once

#include "plan/view.h"

struct overlay {
	const char *held;   /* the box's layer, or NULL */
	const char *leased; /* temp's layer if it is on disk, or NULL */
	int lease_fd;	    /* keeps that from being removed, or -1 */
};

/* After the grants are in the view: adds the layers to it, if the task dir needs any. */
int overlay_add(struct view *view, struct overlay *overlay, struct error *err);

/* In the supervisor, before init mounts anything: ties the layers to that jail. */
int overlay_claim(const struct overlay *overlay, pid_t init_pid, struct error *err);

/* After view_finish(): the layers over `task`, which is the entry that is layered. */
const struct stack *overlay_stack(const struct view *view, const struct overlay *overlay,
				  const struct entry *task);
