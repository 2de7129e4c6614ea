/* Landlock: a second wall that repeats the view, and carries exec.allow. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "plan/view.h"

/* With no ruleset (ABI 0), every function below does nothing. */
struct landlock {
	int ruleset_fd;
	uint64_t handled;
	uint64_t execute; /* the right to run what can be read; 0 under exec.allow */
};

/* The kernel's ABI if it is usable; else -1, with the reason and the fix. */
int landlock_probe(struct error *err);

int landlock_begin(struct landlock *landlock, int abi, bool restricts_exec, struct error *err);

/* Whatever lies below the jail's root can be read; no other file can, by any route. */
int landlock_allow_root(const struct landlock *landlock, int root_fd, struct error *err);
int landlock_allow_entry(const struct landlock *landlock, const struct entry *entry, int fd,
			 struct error *err);

/* A kernel file system whose existing files are read and written. */
int landlock_allow_special(const struct landlock *landlock, int fd, struct error *err);

/* POSIX message queues, which live on a file system that the view need not show. */
int landlock_allow_queues(const struct landlock *landlock, int fd, struct error *err);

/* A file, or everything in a folder. */
int landlock_allow_read(const struct landlock *landlock, int fd, struct error *err);

/* The same for running: it adds the loader that a program names. */
int landlock_allow_program(const struct landlock *landlock, const char *path, struct error *err);

/* Only that loader. */
int landlock_allow_loader(const struct landlock *landlock, const char *path, struct error *err);

/* Confines the calling thread and all its future children. Needs no_new_privs. */
int landlock_enforce(struct landlock *landlock, struct error *err);
