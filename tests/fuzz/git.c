/* What a jail can write in a git dir and sbxrun reads: the configuration, an index, a reftable. */
#include "base/text.h"
#include "fuzz.h"
#include "git/allowed.h"
#include "git/index.h"
#include "git/scan_steps.h"
#include "git/scripts.h"

static void read_config(struct pool *pool, struct bytes text)
{
	struct git_settings settings = { 0 }, again = { 0 };
	struct error err;
	if (gitconfig_parse(pool, text, &settings, &err) < 0)
		return;
	const struct git_settings shown = gitallowed_public(pool, &settings);
	require(gitconfig_parse(pool, text_bytes(gitconfig_format(pool, &shown)), &again, &err) ==
		0);
	require(again.count == shown.count);
	VECTOR_EACH(setting, &settings) {
		const struct named_scripts scripts = scripts_of(pool, setting);
		VECTOR_EACH(script, &scripts)
			require(script->path[0]);
	}
}

/* It serves as its own shared index. */
static void read_index(struct bytes index)
{
	static struct gitindex_answer answer;
	if (!gitindex_parse(index, index, GITINDEX_SHA1_BYTES, &answer))
		return;
	for (const char *path = answer.paths; path < answer.paths + answer.size;
	     path += strlen(path) + 1)
		require(path[0] && path[0] != '/' && !strstr(path, "/../"));
}

static void read_table(struct bytes table)
{
	const size_t whole = table.size;
	require(!reftable_cut_logs(&table) || table.size <= whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct bytes text = fuzz_bytes(&pool, data, size);
	if (text_starts(text.data, "DIRC"))
		read_index(text);
	else if (text_starts(text.data, "REFT"))
		read_table(text);
	else
		read_config(&pool, text);
	return 0;
}
