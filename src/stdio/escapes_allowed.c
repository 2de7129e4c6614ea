/* The codes are described in xterm's "Control Sequences", whose names the comments use. */
#include "stdio/escapes_allowed.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"

#define DIGITS "0123456789"

/*
 * Cursor keys, wrapping, margins, the cursor, the alternate screen, mouse and focus reports, the
 * meta key, bracketed paste, synchronised output, and notices of a new size or colour scheme. Not
 * the VT52 and Tektronix modes, in which a terminal reads the same bytes as other codes.
 */
#define PRIVATE_MODES                                                                      \
	"1 3 4 5 6 7 8 9 12 25 40 45 47 66 67 69 1000 1002 1003 1004 1005 1006 1007 1015 " \
	"1016 1034 1035 1036 1039 1047 1048 1049 2004 2026 2027 2031 2048 7727"

/* A CSI code is a prefix, numbers, intermediate bytes and a final byte. */
static const struct csi_rule {
	const char *prefix, *intermediates;
	const char *finals;  /* any one of them */
	const char *numbers; /* those that it may have, or NULL for any */
} csi_rules[] = {
	/* Colours, moving, erasing, scrolling, tabs, and the primary device attributes. */
	{ "", "", "m@ABCDEFGHIJKLMPSTXZ^`abcdefgjkrsu", NULL },
	{ "?", "", "hlrs", PRIVATE_MODES },
	/* Insert and newline modes, and screen's cursor. */
	{ "", "", "hl", "4 20 34" },
	/* The status, the cursor's position, and whether the colours are dark. */
	{ "", "", "n", "5 6" },
	{ "?", "", "n", "6 996" },
	/* The size, and saving and restoring the title. Others report the title or move windows. */
	{ "", "", "t", "14 16 18 22 22;0 22;1 22;2 22;0;0 23 23;0 23;1 23;2 23;0;0" },
	/* Selective erasing, tabs, the Linux console's cursor, and how keys are reported now. */
	{ "?", "", "JKWcmu", NULL },
	/* The terminal's kind and version, and how keys are to be reported. */
	{ ">", "", "cqmnu", NULL },
	{ "<", "", "u", NULL },
	{ "=", "", "u", NULL },
	/* Whether a mode is set, and operations on rectangles. Their checksum is "*y". */
	{ "?", "$", "p", NULL },
	{ "", "$", "prtvxz{", NULL },
	/* Sideways scrolling, the cursor's shape, a soft reset, columns, and saving colours. */
	{ "", " ", "@Aq", NULL },
	{ "", "!", "p", NULL },
	{ "", "'", "}~", NULL },
	{ "", "#", "{}", NULL },
};

bool escapes_allow_plain(const char *code)
{
	/* Saving the cursor, the keypad, scrolling, tabs, a reset, a flash, and shifts. */
	if (!code[1])
		return strchr("6789=>DEHMNOcgno|}~", code[0]);
	/* Character sets, the size of a line, and turning UTF-8 on, though never off. */
	return !code[2] && (strchr("()*+-./#", code[0]) || text_equal(code, "%G"));
}

/* Numbers are compared as text, since terminals differ on one that overflows. */
static bool are_listed(const char *list, const char *start, size_t length)
{
	char numbers[128];
	if (length >= sizeof(numbers))
		return false;
	snprintf(numbers, sizeof(numbers), "%.*s", (int)length, start);
	if (text_has_word(list, numbers))
		return true;
	char *rest = numbers;
	for (const char *number; (number = strsep(&rest, ";"));)
		if (!text_has_word(list, number))
			return false;
	return true;
}

static bool is_exactly(const char *wanted, const char *start, size_t length)
{
	return strlen(wanted) == length && memcmp(wanted, start, length) == 0;
}

bool escapes_allow_csi(const char *code)
{
	const char *const numbers = code + strspn(code, "<=>?");
	const char *const intermediates = numbers + strspn(numbers, DIGITS ":;");
	const char *const final = code + strlen(code) - 1;
	if (final < intermediates)
		return false;
	for (const struct csi_rule *rule = csi_rules; rule < csi_rules + ARRAY_SIZE(csi_rules);
	     rule++)
		if (strchr(rule->finals, *final) &&
		    is_exactly(rule->prefix, code, (size_t)(numbers - code)) &&
		    is_exactly(rule->intermediates, intermediates, (size_t)(final - intermediates)))
			return !rule->numbers || are_listed(rule->numbers, numbers,
							    (size_t)(intermediates - numbers));
	return false;
}

static bool is_printable(const char *text)
{
	for (size_t length; (length = text_printable_length(text));)
		text += length;
	return !*text;
}

bool escapes_allow_osc(const char *code)
{
	static const char colour[] =
		DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ;?#:/. ";
	const size_t length = strspn(code, DIGITS);
	const char *const text = code + length;
	if (*text && *text != ';')
		return false;
	/* Titles, which nothing that passes can read back, and hyperlinks. */
	if (are_listed("0 1 2 8", code, length))
		return is_printable(text);
	/* Setting, asking for and resetting colours. */
	if (are_listed("4 10 11 12 17 19 104 110 111 112 117 119", code, length))
		return !text[strspn(text, colour)];
	/* This is a progress bar. Other codes of number 9 notify, or even run programs. */
	return text_starts(code, "9;4;") && !text[strspn(text, DIGITS ";")];
}
