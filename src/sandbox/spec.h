/*
 * The spec: everything that a jail is built from, as plain data. Whoever fills it in decides what
 * the jail may see and use. This folder applies it, and adds the walls that every jail has.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/pool.h"
#include "base/trace.h"
#include "sandbox/syscalls.h"

/* The one user of the jail: who it is inside, and whose rights it has on the host. */
struct ids {
	uid_t uid, host_uid; /* init's uid is never 0 */
	gid_t gid, host_gid;
	bool leaves_root; /* the caller is root, and init must switch to these ids */
	bool maps_groups; /* all of them, so that an overlay can copy up a file of any group */
};

/* A file or a folder of the host, with all that is mounted below it. */
struct host_path {
	const char *path; /* with no symlink in it */
	/* The same as a detached mount, or -1. Init cannot reach every path that root can. */
	int tree_fd;
	const struct stat *expected; /* if set, the path must still lead to this file */
};

struct layer {
	struct host_path source;
	const char *files; /* the folder in it that holds the layer's files */
	const char *work;  /* for an upper layer: an empty folder in it, which the kernel needs */
};

/* Where the changes to a stack go. */
enum upper_kind {
	UPPER_NONE,
	UPPER_MEMORY,  /* they count as scratch space, and end with the jail */
	UPPER_DROPPED, /* to `upper`, which the caller will remove, so nothing is synced */
	UPPER_KEPT,    /* to `upper` */
};

/* Layers that are shown as one folder, by overlayfs. */
struct stack {
	struct VECTOR(struct layer) lowers; /* never written; the first covers the others */
	enum upper_kind upper_kind;
	struct layer upper;
	bool shares_context; /* send the supervisor a handle by which it can remount the stack */
};

enum mount_kind {
	MOUNT_BIND,    /* `source` */
	MOUNT_DEVICE,  /* `source`, which is a device that can be used */
	MOUNT_STACK,   /* `stack` */
	MOUNT_SCRATCH, /* an empty folder in memory with `mode`, which ends with the jail */
	/* From here on they are made in the root itself, and nothing is mounted. */
	MOUNT_FOLDER,  /* an empty folder */
	MOUNT_FILE,    /* a file that holds `content` */
	MOUNT_SYMLINK, /* a symlink that reads `content` */
	MOUNT_SOCKET,  /* `source.tree_fd` is a socket, which init makes listen here */
};

/* If the mounts make this file, it covers /proc/meminfo, read-only. */
#define SPEC_MEMINFO "/run/sbxrun/meminfo"

/* The source for a layer of the root that holds the spec's `base`. */
#define SPEC_BASE "/proc/new-root"

/* One thing in the jail's file system. Nothing else is there, but for /proc and /dev/pts. */
struct mount {
	enum mount_kind kind;
	const char *target; /* an absolute path in the jail */
	struct host_path source;
	const struct stack *stack;
	struct bytes content;
	struct timespec mtime; /* of a file, unless it is zero */
	mode_t mode;
	bool is_dir, is_writable;
	bool is_optional;   /* the jail does without it if the source cannot be opened */
	bool target_exists; /* it lies in a folder of the host, where init must never make a file */
	bool is_system;	    /* read-only, in no other mount, and on a path that no jail can write */
	bool is_in_kept;    /* it lies in a folder where an earlier jail may have left anything */
	bool is_inherited;  /* in an inner jail: it is there already, and needs only its rights */
};

struct mounts VECTOR(struct mount);

enum mask_kind {
	MASK_PIN,	/* the folder stays writable, but cannot be renamed or removed */
	MASK_READ_ONLY, /* the path is shown, but cannot be changed */
	MASK_HIDE,	/* an empty, read-only file or folder takes its place */
	MASK_STAND_IN,	/* a read-only file of `text`, or else a folder of `parts`, does */
	MASK_MOVED,	/* the mount at `moved_from` does, and is hidden where it was */
};

/* Nothing else that init makes has these modes, so a program in the jail can tell a hidden path. */
enum {
	MASK_HIDDEN_FILE_MODE = 0444,
	MASK_HIDDEN_DIR_MODE = 0555,
};

/* A restriction on one path inside a mount. */
struct mask {
	enum mask_kind kind;
	const char *target;
	const char *name; /* what a message calls it */
	const char *text, *moved_from;
	/* Their targets are relative. A MOUNT_BIND shows the original of that name, read-only. */
	struct mounts parts;
	bool may_be_missing;
};

/* A program that may be run, or a folder of them. */
struct program_rule {
	const char *name;   /* an absolute path, or a name on `search_path` */
	const char *origin; /* what a message blames for it */
	bool is_optional;
};

struct spec {
	/*
	 * An inner jail is made inside another, by an interpreter (hooks.h). It keeps that jail's
	 * user and root, and its mounts go over what is there.
	 */
	bool is_inner;
	struct ids ids;

	/* The network has only a loopback device, with 127.0.0.1 and `host_address`. */
	const char *host_name, *host_address, *resolver_address;

	/* A MOUNT_STACK, or NULL for an empty, read-only folder. */
	const struct mount *root;
	struct mounts base;   /* folders, files and symlinks that are made first, in SPEC_BASE */
	struct mounts mounts; /* each folder comes before what is in it */
	struct VECTOR(struct mask) masks;      /* the pins, then the others in that same order */
	uint64_t scratch_bytes, scratch_files; /* of all scratch space together; 0 for no limit */
	const char *workdir;		       /* or NULL to stay in the current folder */
	const char *start_dir;		       /* where to go from there, or NULL */

	int landlock_abi; /* from landlock_probe(), or 0 to do without */
	struct {
		bool is_restricted; /* otherwise whatever can be read can be run */
		struct VECTOR(struct program_rule) allowed;
		const char *search_path;
	} programs;

	struct syscall_lists syscalls;
	/* If set, the run is refused where no call can reach the monitor, and this is blamed. */
	const char *needs_listener;
	/* The job may make them. Whoever sets this must keep the masks in place (nested.h). */
	bool allows_user_namespaces;
	int *quotas_fd; /* with hooks.open_user: where init leaves a writable /proc/sys/user */

	/* The command's resource limits. The last two only lower the caller's own. */
	struct rlimit open_files;
	rlim_t file_size_bytes, tasks;

	bool waits_for_go;	     /* after MESSAGE_READY, until the supervisor is ready too */
	struct VECTOR(int) kept_fds; /* what the hooks need; init closes all others */
	struct trace *trace;
};
