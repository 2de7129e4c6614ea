/*
 * The notes: what the monitor saw, in memory of a fixed size that it shares with the supervisor.
 * So the monitor never waits for a reader. The job loses the mapping when it starts.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* Unless it says otherwise, the text is a path in the jail, with the jail's symlinks followed. */
enum note_kind {
	NOTE_COMMAND, /* a name that was looked for on the PATH */
	NOTE_RUN,     /* missing, and so are the next two */
	NOTE_READ,
	NOTE_LOOK,
	NOTE_WRITE,   /* missing or read-only */
	NOTE_CACHE,   /* a well-known cache folder that was written */
	NOTE_MADE,    /* written in scratch space */
	NOTE_RAN,     /* a program that is there */
	NOTE_LOADED,  /* a script or a library that is there */
	NOTE_SYSCALL, /* the name of a harmless call that the filter lacks */
	NOTE_KINDS
};

struct note {
	enum note_kind kind;
	const char *text;
};

struct note_list VECTOR(struct note);

struct notes;

/* Call it before init is started. Returns NULL on failure. */
struct notes *notes_create(struct error *err);

/* Keeps each note once. Each kind has its own room, so that a flood of one leaves the others. */
void notes_add(struct notes *notes, enum note_kind kind, const char *text);

/* A copy, sorted by kind and then by text. */
struct note_list notes_read(struct pool *pool, const struct notes *notes);

/* Whether a missed path found no room. */
bool notes_are_cut(const struct notes *notes);
