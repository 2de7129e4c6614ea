/* A run that sbxrun makes for its own use, with the output and the report kept in memory. */
#pragma once

#include <jansson.h>

#include "base/file.h"
#include "run/supervisor.h"

struct capture {
	int status;
	struct bytes out, errors;
	json_t *report; /* the caller frees it */
};

#define AUTO_CAPTURE __attribute__((cleanup(capture_free)))

/*
 * Runs the request from a child process, with `input_fd` (-1 for none) as stdin. The request's
 * report is not used. A run that is refused or stopped is no failure here: its report says so.
 */
int capture_run(struct pool *pool, const struct request *request, int input_fd,
		struct capture *capture, struct error *err);

/* A text member of the report, or "" if it is null. */
const char *capture_text(const struct capture *capture, const char *name);

void capture_free(const struct capture *capture);
