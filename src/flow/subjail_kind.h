/* What a subjail sees of the files of the run's jail. */
#pragma once

enum subjail_view {
	SUBJAIL_FILES, /* scratch is there; protected paths are read-only */
	SUBJAIL_CLEAN, /* scratch is absent */
	SUBJAIL_WRITE, /* the same, and protected paths are writable */
};
