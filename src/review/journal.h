/*
 * The record that an apply is under way: an empty file in the layer, which so needs no room on the
 * disk. Its time names the stages, the folders in the task dir where that apply keeps files on
 * their way in and out.
 */
#pragma once

#include "review/changes.h"

#define JOURNAL_FILE "applying"

/* In a stage: the file that is being written. Those that are complete are named by numbers. */
#define JOURNAL_DRAFT "draft"

/* In a stage, starts the name of something of the host's that could not be put back. */
#define JOURNAL_TAKEN "host-"

struct journal {
	int64_t began_ns;   /* 0 if there is none */
	bool is_confirmed;  /* the box has not run since that apply checked its changes */
	bool is_unrecorded; /* it holds its time as text, and its apply has amended no bases */
};

struct journal journal_read(const struct trees *trees);

/* Makes one, unless `journal` is one already. */
int journal_begin(const struct trees *trees, struct journal *journal, struct error *err);

/* Before the box starts. */
int journal_note_start(const struct trees *trees, struct error *err);

const char *journal_stage_name(struct pool *pool, const struct journal *journal);

/*
 * Removes the stages. A file there that the host has written since the apply began is moved beside
 * the stage instead, and a line says so. Returns how many stages there were.
 */
size_t journal_clear_stages(const struct trees *trees, const struct journal *journal);

int journal_end(const struct trees *trees, struct error *err);
