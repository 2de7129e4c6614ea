#include "review/patch_text.h"

#include <stdarg.h>

#include "base/cleanup.h"
#include "base/text.h"

#define RESET "\033[m"
#define HEADER "diff --git "

bool patch_text_is_safe(struct bytes content)
{
	for (size_t at = 0, length; at < content.size; at += length)
		if (!(length = text_harmless_length(content.data + at)))
			return false;
	return true;
}

void patch_text_note(const struct patch_text *text, const char *format, ...)
{
	const char *const colour = text->display->colours[GIT_COLOUR_NOTE];
	va_list arguments;
	va_start(arguments, format);
	fprintf(text->out, "%s# ", colour ? colour : "");
	vfprintf(text->out, format, arguments);
	fputs(colour ? RESET "\n" : "\n", text->out);
	va_end(arguments);
}

/* Whatever git prints, nothing unsafe gets past this. `colour` may be NULL. */
static void put(FILE *out, const char *colour, const char *start, size_t size)
{
	if (colour && size)
		fputs(colour, out);
	for (size_t at = 0; at < size;) {
		const size_t length = text_harmless_length(start + at);
		if (length)
			fwrite_unlocked(start + at, 1, length, out);
		else
			fprintf(out, "\\x%02x", (unsigned char)start[at]);
		at += length ? length : 1;
	}
	if (colour && size)
		fputs(RESET, out);
}

/* Colours the signs at the end of a line such as "NAME | 3 ++-". */
static void put_stat_line(const struct patch_text *text, const char *line, size_t size)
{
	size_t minus = size;
	while (minus > 0 && line[minus - 1] == '-')
		minus--;
	size_t plus = minus;
	while (plus > 0 && line[plus - 1] == '+')
		plus--;
	put(text->out, NULL, line, plus);
	put(text->out, text->display->colours[GIT_COLOUR_NEW], line + plus, minus - plus);
	put(text->out, text->display->colours[GIT_COLOUR_OLD], line + minus, size - minus);
}

/*
 * Git cannot read back its own header for a path in a folder whose name ends with a space, unless
 * the two names are quoted. Returns the line with those quotes, or NULL if it needs none.
 */
static const char *quote_header(struct pool *pool, const char *line, size_t size)
{
	if (!text_starts(line, HEADER "a/") || !strstr(line, " /"))
		return NULL;
	const int length = (int)(size - strlen(HEADER "a/ b/")) / 2;
	const char *const old = line + strlen(HEADER "a/"), *const new = line + size - length;
	/* The names of a rename differ, but git reads those from the lines that follow. */
	if (!text_starts(old + length, " b/") || memcmp(old, new, (size_t)length) != 0)
		return NULL;
	return pool_printf(pool, HEADER "\"a/%.*s\" \"b/%.*s\"", length, old, length, new);
}

static void put_patch_line(const struct patch_text *text, const char *line, size_t size,
			   bool *is_in_hunk)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const *const colours = text->display->colours;
	const char *const quoted = quote_header(&pool, line, size);
	*is_in_hunk = line[0] == '@' || (*is_in_hunk && !text_starts(line, HEADER));
	const char *const colour = !*is_in_hunk	    ? colours[GIT_COLOUR_META]
				   : line[0] == '@' ? colours[GIT_COLOUR_HUNK]
				   : line[0] == '-' ? colours[GIT_COLOUR_OLD]
				   : line[0] == '+' ? colours[GIT_COLOUR_NEW]
						    : NULL;
	put(text->out, colour, quoted ? quoted : line, quoted ? strlen(quoted) : size);
}

int patch_text_copy(const struct patch_text *text, int fd, enum git_patch_form form,
		    const char *prefix, struct error *err)
{
	FILE *const input = fdopen(fd, "r");
	if (!input) {
		fd_close(&fd);
		return error_set(err, errno, "cannot read git's output");
	}
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	bool is_in_hunk = false;
	for (ssize_t whole; (whole = getline(&line, &capacity, input)) > 0;) {
		size_t size = (size_t)whole - (line[whole - 1] == '\n');
		size -= size > 0 && line[size - 1] == '\r';
		fputs(prefix, text->out);
		if (form == GIT_PATCH_STAT)
			put_stat_line(text, line, size);
		else
			put_patch_line(text, line, size, &is_in_hunk);
		put(text->out, NULL, line + size, (size_t)whole - size);
	}
	const bool is_whole = feof(input);
	fclose(input);
	return is_whole ? 0 : error_set(err, errno, "cannot read git's output");
}
