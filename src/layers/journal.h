/*
 * The journal records that an apply is under way. It is an empty file in the layer, so it can be
 * made on a full disk. Its modification time is when the apply began, and is part of the name of
 * each stage: a folder in the task dir where the apply keeps files on their way in and out.
 */
#pragma once

#include "layers/changes.h"

#define JOURNAL_FILE "applying"

/* In a stage: the file that is being written. Those that are complete are named by numbers. */
#define JOURNAL_DRAFT "draft"

/* In a stage: starts the name of a file of the host's that could not be put back. */
#define JOURNAL_TAKEN "host-"

struct journal {
	int64_t began_ns;   /* 0 if there is no journal */
	bool is_confirmed;  /* no jail has used the layer since that apply checked its changes */
	bool is_old_format; /* the time is in the file as text, and that apply updated no bases */
};

struct journal journal_read(const struct trees *trees);

/* Makes the journal, unless `journal` says that there is one. */
int journal_begin(const struct trees *trees, struct journal *journal, struct error *err);

/* Call it before a jail mounts the layer. It clears `is_confirmed`. */
int journal_note_start(const struct trees *trees, struct error *err);

const char *journal_stage_name(struct pool *pool, const struct journal *journal);

/*
 * Removes the stages. A file there that the host has written since the apply began is moved beside
 * the stage instead, and a line says so. Returns how many stages there were.
 */
size_t journal_clear_stages(const struct trees *trees, const struct journal *journal);

int journal_end(const struct trees *trees, struct error *err);
