#include "policy/autorun.h"

#include "base/text.h"

bool autorun_is_armed(const struct policy *policy, const char *path, bool is_symlink)
{
	const size_t length = strlen(path);
	VECTOR_EACH(entry, &policy->fs.autorun)
		if (text_starts(entry->text, path) &&
		    (!entry->text[length] || (is_symlink && entry->text[length] == '/')))
			return true;
	return false;
}
