/*
 * Making one folder of several layers, and copying a job's folder. Run these in a worker
 * (worker.h) with `copies_attributes`: the folders are a job's, and may be closed to their owner.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/*
 * Makes the folder `path`, which as a layer does what these do together, the first on top. Its
 * small files are copies, and the rest are hard links to theirs; both keep their stamps (held.h).
 * The paths in the sorted list `dropped` are left out, but a folder only if that leaves it empty.
 */
int merge_layers(const struct strings *layers, const struct strings *dropped, const char *path,
		 struct error *err);

/* Copies these files and folders to another folder. No file is shared, as a job will write them. */
int merge_copy(const char *from_dir, const struct strings *names, const char *to_dir,
	       struct error *err);
