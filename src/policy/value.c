#include "policy/value.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define NO_BREAK_SPACE "\xc2\xa0"

struct scanner {
	const char *start, *next;
	char *out; /* where the next byte of an item goes */
	bool is_list;
};

/* The length of the blank at `text`, or 0. */
static size_t blank_at(const char *text)
{
	if (text[0] == ' ' || text[0] == '\t')
		return 1;
	return text[0] == NO_BREAK_SPACE[0] && text[1] == NO_BREAK_SPACE[1] ? 2 : 0;
}

/* The length of the blank that ends the first `length` bytes, or 0. */
static size_t blank_before(const char *text, size_t length)
{
	if (length >= 2 && blank_at(text + length - 2) == 2)
		return 2;
	return length >= 1 && blank_at(text + length - 1) == 1;
}

const char *value_skip_blanks(const char *text)
{
	while (blank_at(text))
		text += blank_at(text);
	return text;
}

size_t value_trimmed_length(const char *text, size_t length)
{
	while (blank_before(text, length))
		length -= blank_before(text, length);
	return length;
}

static bool at_word_start(const struct scanner *scanner)
{
	return blank_before(scanner->start, (size_t)(scanner->next - scanner->start)) > 0;
}

static bool at_item_end(const struct scanner *scanner)
{
	const char *const next = scanner->next;
	const bool is_comment_sign =
		*next == ';' || (*next == '#' && (!next[1] || blank_at(next + 1)));
	return !*next || (scanner->is_list && *next == ',') ||
	       (is_comment_sign && at_word_start(scanner));
}

/* The length of the "?" or "NAME=" that may stand before an opening quote. */
static size_t prefix_length(const char *text)
{
	if (*text == '?')
		return 1;
	const size_t length = strspn(text, WORD_CHARACTERS);
	return text[length] == '=' ? length + 1 : 0;
}

static int scan_quoted(struct scanner *scanner, struct error *err)
{
	const char *const opening = scanner->next++;
	for (; *scanner->next != '"'; *scanner->out++ = *scanner->next++) {
		if (!*scanner->next)
			return error_set(err, 0, "the quote is never closed in %.80s", opening);
		if (*scanner->next == '\\' && (scanner->next[1] == '"' || scanner->next[1] == '\\'))
			scanner->next++;
	}
	scanner->next = value_skip_blanks(scanner->next + 1);
	if (!at_item_end(scanner))
		return error_set(err, 0,
				 "text follows the closing quote in %.80s; quote the whole value, "
				 "and write \\\" for a quote inside it",
				 opening);
	return 0;
}

/* Refuses what reads as one thing here and as another in a shell or another INI dialect. */
static int scan_plain(struct scanner *scanner, struct error *err)
{
	char *const text = scanner->out;
	bool open_quote = false;
	for (; !at_item_end(scanner); *scanner->out++ = *scanner->next++) {
		if (*scanner->next == '#' && at_word_start(scanner))
			return error_set(err, 0,
					 "\"%.80s\" may be a comment or part of the value; start a "
					 "comment with \" ;\", or put the value in double quotes",
					 scanner->next);
		open_quote ^= *scanner->next == '"';
	}
	scanner->out = text + value_trimmed_length(text, (size_t)(scanner->out - text));
	*scanner->out = '\0';

	if (open_quote)
		return error_set(err, 0,
				 "unpaired quote in %.80s; quote the whole value, and write \\\" "
				 "for a quote inside it",
				 text);
	if (*text == '\'')
		return error_set(err, 0, "single quotes do not quote in %.80s; use double quotes",
				 text);
	return 0;
}

int value_parse(struct pool *pool, const char *text, bool is_list, struct value *value,
		struct error *err)
{
	/* The items fit in the text's own size: each NUL takes the place of a comma. */
	struct scanner scanner = { text, text, pool_alloc(pool, strlen(text) + 1), is_list };
	*value = (struct value){ 0 };
	for (;; scanner.next++) {
		const char *const start = value_skip_blanks(scanner.next);
		const size_t prefix = prefix_length(start);
		const struct value_item item = { scanner.out, start[prefix] == '"' };
		scanner.out = mempcpy(scanner.out, start, prefix);
		scanner.next = start + prefix;
		if ((item.quoted ? scan_quoted(&scanner, err) : scan_plain(&scanner, err)) < 0)
			return -1;
		*scanner.out++ = '\0';
		if (item.quoted || *item.text)
			VECTOR_PUSH(pool, &value->items, item);
		if (*scanner.next != ',')
			break;
	}
	value->has_comment = *scanner.next != '\0';
	return 0;
}

const char *value_lower(struct pool *pool, const char *text)
{
	char *const lower = pool_strdup(pool, text);
	for (char *letter = lower; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return lower;
}

const char *value_quote(struct pool *pool, const char *text)
{
	if (*text && !strpbrk(text, " \t,\"';#") && !strstr(text, NO_BREAK_SPACE) &&
	    strcasecmp(text, "none") != 0)
		return text;

	char *const quoted = pool_alloc(pool, strlen(text) * 2 + 3);
	char *out = quoted;
	*out++ = '"';
	for (; *text; *out++ = *text++)
		if (*text == '"' || *text == '\\')
			*out++ = '\\';
	*out = '"';
	return quoted;
}
