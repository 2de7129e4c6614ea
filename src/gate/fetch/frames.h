/*
 * sbxrun fetch, between a jail and the gate. The request is a URL and a line end. The answer is
 * frames: any number with a part of the body, then one that tells the ending.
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
