/*
 * The codes that pass are those that draw, those that choose how keys and the mouse are reported,
 * and queries about the terminal itself. The comments use the names of xterm's "Control Sequences".
 * Below the lists, the stream is split into text and codes by ECMA-48.
 */
#include "stdio/escapes.h"

#include "base/cleanup.h"
#include "base/text.h"

enum {
	BEL = 0x07,
	SHIFT_IN = 0x0f,
	CAN = 0x18,
	SUB = 0x1a,
	ESC = 0x1b,
	DEL = 0x7f,
	/* ESC and the byte that says what kind of code follows. */
	INTRODUCER_LENGTH = 2,
};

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

/* `code` follows ESC, up to and with its final byte. */
static bool allow_plain(const char *code)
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

/* `code` follows ESC [, up to and with its final byte. */
static bool allow_csi(const char *code)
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

/* `code` follows ESC ], without its terminator. */
static bool allow_osc(const char *code)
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

bool escapes_locale_is_8bit(const char *locale)
{
	const char *const dot = strchr(locale, '.');
	return dot && strncasecmp(dot + 1, "utf", strlen("utf")) != 0;
}

static void hold(struct escapes *escapes, unsigned char byte)
{
	escapes->is_too_long |= escapes->length == ESCAPES_HELD_MAX;
	if (escapes->is_too_long)
		return;
	escapes->held[escapes->length++] = (char)byte;
	escapes->held[escapes->length] = '\0';
}

static void begin(struct escapes *escapes, enum escapes_state state, unsigned char byte)
{
	escapes->state = state;
	escapes->length = 0;
	escapes->is_too_long = false;
	hold(escapes, byte);
}

/* Passes or drops what is held. Like each function below, it returns the output's new end. */
static char *finish(struct escapes *escapes, bool is_allowed, char *out)
{
	escapes->state = ESCAPES_TEXT;
	return is_allowed && !escapes->is_too_long ? mempcpy(out, escapes->held, escapes->length)
						   : out;
}

/* The C1 controls: each is a short form of ESC and a letter, such as 0x9d for ESC ]. */
static bool is_c1(unsigned char byte)
{
	return byte >= 0x80 && byte <= 0x9f;
}

/*
 * Of the C0 controls, those from the bell to the character set shifts pass. Among the others, ENQ
 * asks for the answerback text, and SOH and CAN start Kermit and ZMODEM transfers.
 */
static char *take_text(struct escapes *escapes, unsigned char byte, char *out)
{
	if (byte == ESC)
		begin(escapes, ESCAPES_ESCAPE, byte);
	else if (byte >= 0xc2 && byte <= 0xf4 && !escapes->is_8bit)
		begin(escapes, ESCAPES_CHARACTER, byte);
	else if (byte >= ' ' ? !is_c1(byte) : byte >= BEL && byte <= SHIFT_IN)
		*out++ = (char)byte;
	return out;
}

/* Whether `byte` may come next in the held character. No spelling of a control code may. */
static bool continues_character(const struct escapes *escapes, unsigned char byte)
{
	const unsigned char lead = escapes->length == 1 ? (unsigned char)escapes->held[0] : 0;
	const unsigned char least = lead == 0xc2 || lead == 0xe0 ? 0xa0
				    : lead == 0xf0		 ? 0x90
								 : 0x80;
	const unsigned char most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
	return byte >= least && byte <= most;
}

static char *take_character(struct escapes *escapes, unsigned char byte, char *out)
{
	const unsigned char lead = (unsigned char)escapes->held[0];
	if (continues_character(escapes, byte)) {
		hold(escapes, byte);
		const size_t whole = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
		return escapes->length == whole ? finish(escapes, true, out) : out;
	}
	/* It is not UTF-8. Its other bytes may be text in another character set. */
	for (size_t i = 0; i < escapes->length; i++)
		if (!is_c1((unsigned char)escapes->held[i]))
			*out++ = escapes->held[i];
	escapes->state = ESCAPES_TEXT;
	return take_text(escapes, byte, out);
}

/* After ESC or ESC [. */
static char *take_sequence(struct escapes *escapes, unsigned char byte, char *out)
{
	/* A terminal acts on a control such as a line feed at once, and goes on with the code. */
	if (byte == CAN || byte == SUB || byte > DEL)
		escapes->state = ESCAPES_TEXT;
	if (byte < ' ' || byte >= DEL)
		return take_text(escapes, byte, out);

	hold(escapes, byte);
	const char *const held = escapes->held;
	if (escapes->state == ESCAPES_CSI)
		return byte < '@' ? out : finish(escapes, allow_csi(held + INTRODUCER_LENGTH), out);
	if (escapes->length > INTRODUCER_LENGTH || !strchr("[]PX^_k", byte))
		return byte < '0' ? out : finish(escapes, allow_plain(held + 1), out);
	escapes->state = byte == '['   ? ESCAPES_CSI
			 : byte == ']' ? ESCAPES_OSC
				       : ESCAPES_OTHER_STRING;
	return out;
}

static char *finish_osc(struct escapes *escapes, const char *terminator, char *out)
{
	bool is_allowed = strlen(escapes->held) == escapes->length &&
			  allow_osc(escapes->held + INTRODUCER_LENGTH);
	for (size_t i = 0; escapes->is_8bit && i < escapes->length; i++)
		is_allowed &= !is_c1((unsigned char)escapes->held[i]);
	for (; *terminator; terminator++)
		hold(escapes, (unsigned char)*terminator);
	return finish(escapes, is_allowed, out);
}

static char *take_osc(struct escapes *escapes, unsigned char byte, char *out)
{
	if (byte == BEL)
		return finish_osc(escapes, "\a", out);
	if (byte == ESC) {
		escapes->state = ESCAPES_OSC_END;
		return out;
	}
	hold(escapes, byte);
	/* The Linux console's two palette codes have no terminator. */
	const char *const text = escapes->held + INTRODUCER_LENGTH;
	const bool is_palette =
		text[0] == 'R' || (text[0] == 'P' && strlen(text) == strlen("Pnrrggbb"));
	return byte == CAN || byte == SUB || is_palette ? finish(escapes, false, out) : out;
}

static char *take(struct escapes *escapes, unsigned char byte, char *out)
{
	/* A string that is never ended, as in binary output, must not swallow all that follows. */
	if (byte == '\n' &&
	    (escapes->state == ESCAPES_OSC || escapes->state == ESCAPES_OTHER_STRING))
		escapes->state = ESCAPES_TEXT;
	switch (escapes->state) {
	case ESCAPES_TEXT:
		return take_text(escapes, byte, out);
	case ESCAPES_CHARACTER:
		return take_character(escapes, byte, out);
	case ESCAPES_ESCAPE:
	case ESCAPES_CSI:
		return take_sequence(escapes, byte, out);
	case ESCAPES_OSC:
		return take_osc(escapes, byte, out);
	case ESCAPES_OSC_END:
		if (byte == '\\')
			return finish_osc(escapes, "\033\\", out);
		begin(escapes, ESCAPES_ESCAPE, ESC);
		return take_sequence(escapes, byte, out);
	case ESCAPES_OTHER_STRING:
		/* Any ESC ends it, so a code that is wrapped for tmux is judged like a bare one. */
		if (byte == ESC)
			begin(escapes, ESCAPES_ESCAPE, byte);
		else if (byte == CAN || byte == SUB)
			escapes->state = ESCAPES_TEXT;
		break;
	}
	return out;
}

size_t escapes_filter(struct escapes *escapes, const char *in, size_t size, char *out)
{
	char *end = out;
	for (size_t i = 0; i < size; i++)
		end = take(escapes, (unsigned char)in[i], end);
	return (size_t)(end - out);
}
