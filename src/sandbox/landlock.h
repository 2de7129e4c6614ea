/*
 * Landlock: the second wall around the files. It repeats what the mounts allow, so a file outside
 * them cannot be opened even through a folder's descriptor that has leaked in. It alone limits
 * which programs may run. From Linux 6.12 it also keeps signals and abstract sockets inside the
 * jail.
 */
#pragma once

#include <linux/landlock.h>
#include <stdint.h>

#include "base/error.h"
#include "sandbox/spec.h"

/* Newer than the oldest kernel headers that sbxrun builds with. */
#define ACCESS_REFER (UINT64_C(1) << 13)	       /* ABI 2 */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)	       /* ABI 3 */
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS UINT64_C(3) /* ABI 6 */

#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

/* With no ruleset (ABI 0), every function below does nothing. */
struct landlock {
	int ruleset_fd;
	uint64_t handled; /* the rights that this kernel can withhold */
	uint64_t execute; /* the right to run what can be read, or 0 if the programs are listed */
};

/* What a rule allows on a file, or on everything below a folder. */
enum rights {
	RIGHTS_READ_FOLDER,
	RIGHTS_WRITE_FILES,   /* those that exist */
	RIGHTS_CHANGE_FOLDER, /* also make, rename and remove, but for device nodes */
	RIGHTS_USE_QUEUES,
};

/* The kernel's ABI if it is usable; else -1, with the reason and the fix. */
int landlock_probe(struct error *err);

/* Starts a ruleset that allows nothing. */
int landlock_begin(struct landlock *landlock, const struct spec *spec, struct error *err);

int landlock_allow(const struct landlock *landlock, int fd, enum rights rights, struct error *err);

/* The same with the kernel's bits. Those that this kernel cannot withhold are left out. */
int landlock_allow_access(const struct landlock *landlock, int fd, uint64_t access,
			  struct error *err);

/* Lets /dev/stdin open the file again, wherever it lies. */
int landlock_allow_stdin(const struct landlock *landlock, int fd, struct error *err);

/* Allows the spec's programs, if it restricts them. They are looked up in the finished jail. */
int landlock_allow_programs(const struct landlock *landlock, const struct spec *spec,
			    bool needs_shell, struct error *err);

/* Confines the calling thread and all its future children. */
int landlock_enforce(struct landlock *landlock, struct error *err);
