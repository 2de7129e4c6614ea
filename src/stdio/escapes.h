/*
 * Filters the control codes in output that goes to a terminal. Pure.
 *
 * Some codes make a terminal act outside its screen, or type an answer that the jail can read or
 * has chosen. Only those on a list pass. A code is held back until it is complete, so the terminal
 * is never left in the middle of one that later output could finish.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	/* A longer code is dropped. This fits the longest hyperlink that terminals take. */
	ESCAPES_HELD_MAX = 4096
};

enum escapes_state {
	ESCAPES_TEXT,
	ESCAPES_CHARACTER,   /* inside a UTF-8 character */
	ESCAPES_ESCAPE,	     /* after ESC */
	ESCAPES_CSI,	     /* after ESC [ */
	ESCAPES_OSC,	     /* after ESC ] */
	ESCAPES_OSC_END,     /* after an ESC that may end the OSC */
	ESCAPES_OTHER_STRING /* in a string of a kind that never passes */
};

/* Zero-initialised is the start of a stream to a UTF-8 terminal. */
struct escapes {
	bool is_8bit; /* the terminal takes every byte from 0x80 to 0x9f for a control code */
	enum escapes_state state;
	bool is_too_long;
	size_t length;
	char held[ESCAPES_HELD_MAX + 1];
};

/* Whether a locale's name, such as "de_DE.ISO-8859-1", has a character set other than UTF-8. */
bool escapes_locale_is_8bit(const char *locale);

/*
 * Returns how many bytes it has put in `out`, which needs room for size + ESCAPES_HELD_MAX. `in`
 * may be the last `size` bytes of that room.
 */
size_t escapes_filter(struct escapes *escapes, const char *in, size_t size, char *out);
