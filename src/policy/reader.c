/*
 * inih's builds differ in their line buffer, and cut long lines and section names without a word.
 * So it is fed only the head of each line, "[section]" or "name =", which fits every build; the
 * value stays here. No line that it sees is indented, so none is joined to the one above.
 */
#include "policy/reader.h"

#include <ini.h>
#include <string.h>

#include "base/text.h"
#include "policy/value.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	/* inih keeps 49 bytes of a section's name. */
	HEAD_MAX = 50
};

struct reader {
	struct pool *pool;
	const char *label;
	const char *next; /* the start of the next line */
	unsigned line_number;
	const char *line;  /* the one that inih has not yet reported, or NULL */
	const char *value; /* in that line; NULL for a section line */
	bool probe_due;
	bool failed;
	struct statements *statements;
	struct error *err;
};

static bool is_empty_or_comment(const char *text)
{
	return strchr(";#\r\n", *value_skip_blanks(text)) != NULL;
}

/* Moves to the next line that says something. It stays NULL at the end. */
static int next_line(struct reader *reader)
{
	while (*reader->next && !reader->line) {
		const char *start = reader->next;
		/* On any line, because files get concatenated. */
		if (text_starts(start, BYTE_ORDER_MARK))
			start += strlen(BYTE_ORDER_MARK);
		const char *const end = start + strcspn(start, "\r\n");
		reader->next = end + (text_starts(end, "\r\n") ? 2 : *end != '\0');
		reader->line_number++;

		if (end - start > READER_LINE_MAX)
			return error_set(reader->err, 0,
					 "the line is longer than 64 KiB; split a list by "
					 "repeating its key");
		start = value_skip_blanks(start);
		if (!is_empty_or_comment(start))
			reader->line = pool_strndup(reader->pool, start, (size_t)(end - start));
	}
	return 0;
}

static int refuse_line(const struct reader *reader)
{
	return error_set(reader->err, 0,
			 "cannot read \"%.80s\"; write [section], key = value, or a comment that "
			 "starts with ; or #",
			 reader->line);
}

/* Copies the head of the current line. */
static int split_line(struct reader *reader, char *head)
{
	const char *const line = reader->line;
	const bool is_section = *line == '[';
	const char *const mark = strpbrk(line, is_section ? "]" : "=:");
	/* inih would drop whatever follows a "]", and stay in the old section at a ";". */
	if (!mark || (is_section && !is_empty_or_comment(mark + 1)) ||
	    memchr(line, ';', (size_t)(mark - line)))
		return refuse_line(reader);

	const size_t length = value_trimmed_length(line, (size_t)(mark - line));
	if (length == 0 || length > HEAD_MAX)
		return refuse_line(reader);
	memcpy(mempcpy(head, line, length), (const char[]){ *mark, '\0' }, 2);
	reader->value = is_section ? NULL : mark + 1;
	reader->probe_due = is_section;
	return 0;
}

/* Returns 1 with a head, 0 at the end, or -1. */
static int next_head(struct reader *reader, char *head)
{
	/* inih reports a section only along with a key, so each gets a stand-in. */
	if (reader->probe_due) {
		reader->probe_due = false;
		memcpy(head, "probe=", sizeof("probe="));
		return 1;
	}
	if (reader->line)
		return refuse_line(reader);
	if (next_line(reader) < 0)
		return -1;
	if (!reader->line)
		return 0;
	return split_line(reader, head) < 0 ? -1 : 1;
}

static char *feed(char *buffer, int size, void *stream)
{
	struct reader *const reader = stream;
	const int result = size < HEAD_MAX + 2
				   ? error_set(reader->err, 0, "inih's line buffer is too small")
				   : next_head(reader, buffer);
	reader->failed = result < 0;
	return result > 0 ? buffer : NULL;
}

static int record(void *user, const char *section, const char *name, const char *value)
{
	struct reader *const reader = user;
	struct pool *const pool = reader->pool;
	(void)value;
	VECTOR_PUSH(
		pool, reader->statements,
		(struct statement){
			.origin = pool_printf(pool, "%s:%u", reader->label, reader->line_number),
			.section = pool_strdup(pool, value_skip_blanks(section)),
			.name = reader->value ? pool_strdup(pool, name) : NULL,
			.value = reader->value,
		});
	reader->line = NULL;
	return 1;
}

static int check_encoding(const char *label, const char *data, size_t size, struct error *err)
{
	if (text_starts(data, "\xff\xfe") || text_starts(data, "\xfe\xff") ||
	    (size >= 4 && !data[0] != !data[1] && !data[2] != !data[3]))
		return error_set(err, 0, "%s:1: the file is UTF-16 or UTF-32; save it as UTF-8",
				 label);
	if (strlen(data) == size)
		return 0;

	unsigned line_number = 1;
	for (; *data; data++)
		line_number += *data == '\n' || (*data == '\r' && data[1] != '\n');
	return error_set(err, 0, "%s:%u: the line holds a NUL byte; save the profile as UTF-8 text",
			 label, line_number);
}

int reader_parse(struct pool *pool, const char *label, const char *data, size_t size,
		 struct statements *statements, struct error *err)
{
	if (check_encoding(label, data, size, err) < 0)
		return -1;

	struct reader reader = {
		.pool = pool, .label = label, .next = data, .statements = statements, .err = err
	};
	*statements = (struct statements){ 0 };
	const int result = ini_parse_stream(feed, &reader, record, &reader);
	if (reader.failed)
		return error_prefix(err, "%s:%u", label, reader.line_number);
	if (result != 0)
		return error_set(err, 0, "%s: inih cannot parse the file", label);
	return 0;
}
