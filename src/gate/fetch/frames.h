/*
 * The protocol of sbxrun fetch, between a jail and the gate. The request is a URL and a line feed.
 * The answer is any number of frames with a part of the body each, and then an ending frame.
 */
#pragma once

#include <stdint.h>

struct frame {
	uint32_t is_ending;
	uint32_t status; /* of an ending: the exit status of sbxrun fetch */
	uint32_t size;	 /* of the body's part, or of the ending's message, that follows */
};

/* The server answered with an error, or did not answer. */
enum {
	FRAME_STATUS_FAILED = 1
};
