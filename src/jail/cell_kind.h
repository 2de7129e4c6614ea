/* What a cell sees of the files of the run's jail. */
#pragma once

enum cell_view {
	CELL_FILES, /* scratch is there; protected paths are read-only */
	CELL_CLEAN, /* scratch is absent */
	CELL_WRITE, /* the same, and protected paths are writable */
};
