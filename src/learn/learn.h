/*
 * sbxrun learn. While the job runs, the monitor only notes what the jail lacks (watch.h). The host
 * is looked at once the job has ended, so that not even a delay tells it what the host has.
 */
#pragma once

#include "run/request.h"

struct learner;

/* `program` is one that sbxrun itself looks for on the jail's PATH, or NULL. */
struct learner *learn_new(struct pool *pool, const char *program);

/* Takes a word of the command, which may mention variables. */
void learn_add_word(struct learner *learner, const char *word);

/* A struct observer, whose context is the learner. From the first on, stdout leads to stderr. */
int learn_admit(void *context, struct policy *policy, struct error *err);
void learn_attach(void *context, struct plan *plan, const struct result *result);

/* Gives stdout back. If the command has run, prints the profile there and returns true. */
bool learn_finish(struct learner *learner, bool quiet);
