/*
 * No system call shows that a program missed a variable. So this guesses: those of the caller's
 * that its code mentions, or that point into what was granted.
 */
#pragma once

#include "learn/paths.h"

/* `environment` is the jail's, and `words` are the command's. */
void variables_learn(struct draft *draft, const char *const *environment,
		     const struct learned *learned, const struct strings *words);
