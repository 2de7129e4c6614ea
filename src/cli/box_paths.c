#include "cli/box_paths.h"

#include "base/path.h"
#include "base/text.h"

int box_paths_read(const struct box *box, const struct options *options, struct strings *paths,
		   struct error *err)
{
	struct pool *const pool = box->pool;
	const char *const top = box->policy.task_dir;
	const char *start;
	*paths = (struct strings){ 0 };
	if (path_absolute(pool, ".", &start, err) < 0 || !path_within(start, top))
		start = top;
	for (size_t i = 1; i < options->operands.count; i++) {
		const char *const word = options->operands.items[i];
		if (!word[0])
			return error_set(err, 0, "a path is empty; write . for the current folder");
		const char *const path = path_normalize(pool, path_join(pool, start, word));
		if (!path_within(path, top))
			return error_set(err, 0, "%.300s is outside the box's task dir, %s", word,
					 top);
		VECTOR_PUSH(pool, paths,
			    text_equal(path, top) ? "." : path + strlen(top) + (top[1] != '\0'));
	}
	return 0;
}
