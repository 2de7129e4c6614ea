#include "git/display.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/place.h"

struct finder {
	struct pool *pool;
	struct git_program git;
	struct strings territory;
	struct strings options; /* "-c" and KEY=VALUE, for each setting that matters here */
	const char *diff_pager; /* pager.diff, or NULL */
};

static bool can_jail_write(const struct finder *finder, const char *path)
{
	const struct place place = place_find(finder->pool, "/", path);
	return !place.path || place_in_territory(&finder->territory, place.path) ||
	       place_planted_link(&finder->territory, &place.links);
}

/* The settings are read once, so that what was checked is what is used. */
static void read_settings(struct finder *finder)
{
	static const char *const words[] = { "config", "--list", "--show-origin", "-z", NULL };
	static const char *const no_repository[] = { "GIT_DIR=/dev/null", NULL };
	const struct git_command command = {
		.words = words, .variables = no_repository, .dir = "/", .as_user = true
	};
	struct strings options = { 0 };
	const char *diff_pager = NULL, *checked = "";
	struct bytes list;
	struct error ignored;
	if (git_read(finder->pool, &finder->git, &command, &list, &ignored) < 0)
		return;
	/* Each is ORIGIN, a NUL, KEY, a line break and VALUE if there is one, and a NUL. */
	for (char *origin = list.data, *value, *const end = list.data + list.size;
	     origin < end && (value = strchr(origin, '\0') + 1) < end;) {
		if (!text_equal(origin, checked) && text_starts(origin, "file:") &&
		    can_jail_write(finder, origin + strlen("file:")))
			return;
		checked = origin;
		origin = strchr(value, '\0') + 1;
		const char *const key = strsep(&value, "\n");
		if (text_equal(key, "pager.diff"))
			diff_pager = value;
		if (!text_equal(key, "core.pager") && !text_starts(key, "color."))
			continue;
		VECTOR_PUSH(finder->pool, &options, "-c");
		VECTOR_PUSH(finder->pool, &options,
			    pool_printf(finder->pool, "%s=%s", key, value ? value : "true"));
	}
	finder->options = options;
	finder->diff_pager = diff_pager;
}

/* Git's answer with those settings and no others, without its line end; or NULL. */
static const char *ask(const struct finder *finder, const char *const *question)
{
	static const char *const no_files[] = {
		"GIT_DIR=/dev/null",	       "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_COUNT=0",
		"GIT_CONFIG_PARAMETERS=",      "HOME=/dev/null",
		"XDG_CONFIG_HOME=/dev/null",   NULL
	};
	struct strings words = { 0 };
	struct bytes out;
	struct error ignored;
	VECTOR_EACH(option, &finder->options)
		VECTOR_PUSH(finder->pool, &words, *option);
	do
		VECTOR_PUSH(finder->pool, &words, *question);
	while (*question++);
	const struct git_command command = {
		.words = words.items, .variables = no_files, .dir = "/", .as_user = true
	};
	if (git_read(finder->pool, &finder->git, &command, &out, &ignored) < 0)
		return NULL;
	if (out.size && out.data[out.size - 1] == '\n')
		out.data[out.size - 1] = '\0';
	return out.data;
}

static const char *find_pager(struct finder *finder)
{
	/* pager.diff is a yes, a no, or a command that takes the place of core.pager. */
	struct pool *const pool = finder->pool;
	const char *const own = finder->diff_pager;
	if (own) {
		const char *const is_on =
			ask(finder, (const char *[]){ "-c", pool_printf(pool, "pager.diff=%s", own),
						      "config", "--bool", "pager.diff", NULL });
		if (is_on && text_equal(is_on, "false"))
			return NULL;
		if (!is_on) {
			VECTOR_PUSH(pool, &finder->options, "-c");
			VECTOR_PUSH(pool, &finder->options,
				    pool_printf(pool, "core.pager=%s", own));
		}
	}
	const char *const pager = ask(finder, (const char *[]){ "var", "GIT_PAGER", NULL });
	if (!pager || text_equal(pager, "cat"))
		return NULL;

	/* The user's choice may still name a program or a script that a jail can write. */
	char *rest = pool_strdup(pool, pager);
	for (const char *word; (word = strsep(&rest, " \t\n\"'|&;<>()="));) {
		const char *const home = getenv("HOME");
		if (home && (text_starts(word, "~/") || text_starts(word, "$HOME/")))
			word = pool_printf(pool, "%s%s", home, strchr(word, '/'));
		if (word[0] == '/' && access(word, F_OK) == 0 && can_jail_write(finder, word))
			return NULL;
	}
	return pager;
}

static void find_colours(const struct finder *finder, struct git_display *display)
{
	static const char *const slots[GIT_COLOUR_COUNT][2] = {
		[GIT_COLOUR_META] = { "color.diff.meta", "bold" },
		[GIT_COLOUR_HUNK] = { "color.diff.frag", "cyan" },
		[GIT_COLOUR_OLD] = { "color.diff.old", "red" },
		[GIT_COLOUR_NEW] = { "color.diff.new", "green" },
		[GIT_COLOUR_NOTE] = { "color.diff.commit", "yellow" },
	};
	const char *const refusal = getenv("NO_COLOR");
	const char *const is_on = ask(finder, (const char *[]){ "config", "--get-colorbool",
								"color.diff", "true", NULL });
	if ((refusal && *refusal) || !is_on || !text_equal(is_on, "true"))
		return;
	for (size_t i = 0; i < GIT_COLOUR_COUNT; i++)
		display->colours[i] =
			ask(finder, (const char *[]){ "config", "--get-color", slots[i][0],
						      slots[i][1], NULL });
}

struct git_display git_display_find(struct pool *pool, const struct policy *policy)
{
	struct finder finder = { .pool = pool };
	struct git_display display = { 0 };
	struct error ignored;
	if (git_find(pool, policy, &finder.git, &ignored) < 0 ||
	    place_territory(pool, policy, &finder.territory, &ignored) < 0)
		return display;
	read_settings(&finder);
	find_colours(&finder, &display);
	display.pager = find_pager(&finder);
	display.search_path = finder.git.search_path;
	return display;
}
