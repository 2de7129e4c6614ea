#include "plan/settings.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <locale.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

#define ZONE_DIR "/usr/share/zoneinfo"

/* Patterns for matches(). A rule is a zone that is spelled out, as in CET-1CEST,M3.5.0,M10.5.0/3.
 */
#define NUMBER "[0-9]?([0-9])?([0-9])"
#define COLOUR "@(" NUMBER "|default)"
#define DISPLAY "@(" COLOUR "?(;" COLOUR ")?(;" COLOUR ")|truecolor|24bit|true|false|yes|no)"
#define ZONE_NAME "@([A-Za-z][A-Za-z][A-Za-z]?([A-Za-z])?([A-Za-z])|<[-+]" NUMBER "?([0-9])>)"
#define CLOCK "?([-+])" NUMBER "?(:[0-9][0-9])?(:[0-9][0-9])"
#define DAY ",?([JM])" NUMBER "?(.[1-5].[0-6])?(/" CLOCK ")"
#define ZONE_RULE "@(UTC|GMT|" ZONE_NAME CLOCK "?(" ZONE_NAME "?(" CLOCK ")?(" DAY DAY ")))"
#define LANGUAGE "@(C|[a-z][a-z]?([a-z])?(_[A-Z][A-Z]))"
#define LOCALE LANGUAGE "?(.+([-0-9A-Za-z]))?(@@(euro|latin|cyrillic|devanagari|valencia))"

enum {
	MAX_VALUE_BYTES = 64,
	MAX_TERMINFO_BYTES = 32768
};

static bool matches(const char *pattern, const char *value)
{
	return strlen(value) <= MAX_VALUE_BYTES && fnmatch(pattern, value, FNM_EXTMATCH) == 0;
}

static void add(struct pool *pool, struct strings *found, const char *name, const char *value)
{
	VECTOR_PUSH(pool, found, pool_printf(pool, "%s=%s", name, value));
}

static bool is_zone(struct pool *pool, const char *value)
{
	const char *const path = path_join(pool, ZONE_DIR, value + (value[0] == ':'));
	return !value[0] || matches(ZONE_RULE, value) ||
	       (path_within(path, ZONE_DIR) && !strstr(path, "..") && access(path, R_OK) == 0);
}

void settings_add_display(struct pool *pool, struct strings *found)
{
	static const char *const names[] = { "COLORTERM",      "COLORFGBG",   "CLICOLOR",
					     "CLICOLOR_FORCE", "FORCE_COLOR", "COLUMNS",
					     "LINES" };
	const char *value;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if ((value = getenv(names[i])) && matches(DISPLAY, value))
			add(pool, found, names[i], value);
	/* Any value means the same. */
	if ((value = getenv("NO_COLOR")) && value[0])
		add(pool, found, "NO_COLOR", "1");
	if ((value = getenv("TZ")) && is_zone(pool, value))
		add(pool, found, "TZ", value);
}

/* A jail may have put a symlink to any file there, so it must be a compiled description. */
static bool read_terminfo(struct pool *pool, const char *path, struct bytes *out)
{
	return file_read_regular(pool, AT_FDCWD, path, MAX_TERMINFO_BYTES, out, ERROR_IGNORED) ==
		       0 &&
	       (text_starts(out->data, "\x1a\x01") || text_starts(out->data, "\x1e\x02"));
}

/* ncurses takes the description itself in TERMINFO. Unlike a file, that can differ with each call.
 */
void settings_add_terminal(struct pool *pool, struct strings *found)
{
	const char *const term = getenv("TERM"), *const own = getenv("TERMINFO");
	const char *const more = getenv("TERMINFO_DIRS"), *home;
	if (!term || !term[0] || strchr(term, '/') || text_equal(term, "dumb"))
		return;
	struct strings dirs = { 0 };
	const struct strings others = text_words(pool, more ? more : "", ":");
	if (own)
		VECTOR_PUSH(pool, &dirs, own);
	if ((home = home_dir(pool)))
		VECTOR_PUSH(pool, &dirs, path_join(pool, home, ".terminfo"));
	VECTOR_APPEND(pool, &dirs, &others);
	VECTOR_EACH(dir, &dirs) {
		struct bytes file;
		if (!read_terminfo(pool, pool_printf(pool, "%s/%c/%s", *dir, term[0], term), &file))
			continue;
		char *const hex = pool_alloc(pool, 2 * file.size + 1);
		for (size_t i = 0; i < 2 * file.size; i++)
			hex[i] = "0123456789ABCDEF"[((unsigned char)file.data[i / 2] >>
						     (i % 2 ? 0 : 4)) &
						    15];
		VECTOR_PUSH(pool, found, pool_printf(pool, "TERMINFO=hex:%s", hex));
		return;
	}
}

/* The jail has the host's /usr/lib/locale, but not the folders of LOCPATH. */
static bool is_locale(const char *name)
{
	if (text_has_word("C POSIX C.UTF-8", name))
		return true;
	if (getenv("LOCPATH") || !matches(LOCALE, name))
		return false;
	/* This also refuses a character set that is not the locale's. */
	const locale_t locale = newlocale(LC_NUMERIC_MASK, name, NULL);
	if (locale)
		freelocale(locale);
	return locale;
}

void settings_add_locale(struct pool *pool, struct strings *found)
{
	static const char *const names[] = { "LANG",	       "LC_ALL",	   "LC_CTYPE",
					     "LC_NUMERIC",     "LC_TIME",	   "LC_COLLATE",
					     "LC_MONETARY",    "LC_MESSAGES",	   "LC_PAPER",
					     "LC_NAME",	       "LC_ADDRESS",	   "LC_TELEPHONE",
					     "LC_MEASUREMENT", "LC_IDENTIFICATION" };
	const char *value, *known = "C";
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if ((value = getenv(names[i])) && value[0] &&
		    (text_equal(value, known) || is_locale(value)))
			add(pool, found, names[i], known = value);
	if ((value = getenv("LANGUAGE")) && matches(LANGUAGE "*(:" LANGUAGE ")", value))
		add(pool, found, "LANGUAGE", value);
}
