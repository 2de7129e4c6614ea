/* The filter between a jail and a terminal. */
#include "stdio/escapes.h"

#include <check.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "seeded.h"
#include "suite.h"

#define ESC "\033"
#define ST ESC "\\"

static struct pool pool;

static const char *const harmless[] = {
	"text\t\b\a\r\n",
	"é Ý ” 日本 🐛",
	"caf\xe9 au lait",
	ESC "[0;1;38;2;1;2;3m",
	ESC "[4:3m",
	ESC "[12;40H",
	ESC "[?1049h",
	ESC "[?1006;1000l",
	ESC "[?2004h",
	ESC "[6n",
	ESC "[c",
	ESC "[>c",
	ESC "[>q",
	ESC "[18t",
	ESC "[22;0;0t",
	ESC "[?2026$p",
	ESC "[2 q",
	ESC "[>4;2m",
	ESC "[?u",
	ESC "[!p",
	ESC "(0"
	    "\016\017",
	ESC "7",
	ESC "M",
	ESC "=",
	ESC "]0;a títle\a",
	ESC "]8;id=1;https://example.org/?a=b" ST,
	ESC "]8;;" ST,
	ESC "]11;?\a",
	ESC "]4;1;rgb:ff/00/00" ST,
	ESC "]112\a",
	ESC "]9;4;1;50" ST,
};

/* What is left of each: at most text, and codes that are harmless. */
static const char *const harmful[][2] = {
	{ ESC "]52;c;?\a", "" },
	{ ESC "]52;c;aGk=" ST, "" },
	{ ESC "]052;c;?\a", "" },
	{ ESC "]5522;type=read" ST, "" },
	{ ESC "]4294967348;c;?\a", "" },
	{ ESC "]5\n2;c;?\a", "\n2;c;?\a" },
	{ ESC "_never ended\ntext", "\ntext" },
	{ ESC "]50;?\a", "" },
	{ ESC "]7;file:///tmp\a", "" },
	{ ESC "]1337;File=name=eA==:eA==\a", "" },
	{ ESC "]5113;ac=send" ST, "" },
	{ ESC "]9;7;calc" ST, "" },
	{ ESC "]0;a\rb\a", "" },
	{ ESC "]0;a\xc2\x9c\xc2\x9d"
	      "52;c;?\a",
	  "" },
	{ ESC "]4;1;$(x)\a", "" },
	{ ESC "]0;a" ESC "]52;c;?\a", "" },
	{ ESC "[21t", "" },
	{ ESC "[20t", "" },
	{ ESC "[021t", "" },
	{ ESC "[18;21t", "" },
	{ ESC "[2\n1t", "\n" },
	{ ESC "[2\x7f"
	      "1t",
	  "\x7f" },
	{ ESC "[1;1;1;1;9;9*y", "" },
	{ ESC "[1;1;9;9#|", "" },
	{ ESC "[5i", "" },
	{ ESC "[=c", "" },
	{ ESC "[?2l", "" },
	{ ESC "[?25;38h", "" },
	{ ESC "[?5522h", "" },
	{ ESC "[62\"p", "" },
	{ ESC "P$qm" ST, "" },
	{ ESC "P+q544e" ST, "" },
	{ ESC "P@kitty-cmd{}" ST, "" },
	{ ESC "P1000p" ST, "" },
	{ ESC "_Gt=f;L2V0Yw==" ST, "" },
	{ ESC "^x" ST, "" },
	{ ESC "Xx" ST, "" },
	{ ESC "kname" ST, "" },
	{ ESC "Ptmux;" ESC ESC "]52;c;?\a" ST, "" },
	{ ESC "P" ESC "]52;c;?\a" ST, "" },
	{ ESC ESC "[21t]52;c;?\a", "]52;c;?\a" },
	{ ESC "\005]52;c;?\a", "" },
	{ "\005", "" },
	{ "**\030B00", "**B00" },
	{ ESC "Z", "" },
	{ ESC "%@", "" },
	{ ESC " G", "" },
	{ ESC "]R", "" },
	{ ESC "]P1ff0000", "" },
	{ "\x9d"
	  "52;c;?\x9c",
	  "52;c;?" },
	{ "\xc2\x9b"
	  "21t",
	  "\xc2"
	  "21t" },
	{ "\xc0\x9b[21t", "\xc0[21t" },
	{ "\xe0\x82\x9b"
	  "21t",
	  "\xe0"
	  "21t" },
	{ "\xc2" ESC "[21t\x9b"
	  "21t",
	  "\xc2"
	  "21t" },
};

/* Filters in place, as a relay does, `step` bytes at a time. */
static const char *filter(const char *text, size_t step, bool is_8bit)
{
	struct escapes escapes = { .is_8bit = is_8bit };
	char *const result = pool_alloc(&pool, strlen(text) + ESCAPES_HELD_MAX + 1);
	char *out = result;
	for (size_t size; (size = strnlen(text, step)); text += size)
		out += escapes_filter(&escapes, memcpy(out + ESCAPES_HELD_MAX, text, size), size,
				      out);
	*out = '\0';
	return result;
}

static void assert_becomes(const char *code, const char *wanted)
{
	for (size_t step = 1; step < strlen(code) + 3; step++)
		ck_assert_str_eq(filter(pool_printf(&pool, "<%s>", code), step, false),
				 pool_printf(&pool, "<%s>", wanted));
}

START_TEST(what_draws_passes_however_it_is_cut)
{
	assert_becomes(harmless[_i], harmless[_i]);
}
END_TEST

START_TEST(what_leaks_is_dropped_however_it_is_cut)
{
	assert_becomes(harmful[_i][0], harmful[_i][1]);
}
END_TEST

START_TEST(an_unfinished_code_is_not_left_for_other_output_to_finish)
{
	static const char *const starts[] = { ESC,     ESC "[2", ESC "]52;c;", ESC "]0;x" ESC,
					      ESC "(", "\xc2" };
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		ck_assert_str_eq(filter(starts[i], 1, false), "");
}
END_TEST

START_TEST(a_code_passes_up_to_the_limit_and_is_dropped_whole_past_it)
{
	const char *const longest = pool_printf(&pool, ESC "]2;%0*d\a", ESCAPES_HELD_MAX - 5, 0);
	ck_assert_str_eq(filter(longest, 1, false), longest);
	ck_assert_str_eq(
		filter(pool_printf(&pool, ESC "]2;%0*d\ax", ESCAPES_HELD_MAX - 4, 0), 99, false),
		"x");
	ck_assert_str_eq(
		filter(pool_printf(&pool, ESC "[%0*dmx", ESCAPES_HELD_MAX * 9, 0), 99, false), "x");
}
END_TEST

START_TEST(an_8_bit_terminal_gets_no_control_inside_a_utf_8_character)
{
	ck_assert_str_eq(filter("Ý52;c;?\a" ESC "]0;Ý\a\xe9", 1, true), "\xc3"
									"52;c;?\a\xe9");
	ck_assert(escapes_locale_is_8bit("de_DE.ISO-8859-1"));
	ck_assert(!escapes_locale_is_8bit("de_DE.utf8") && !escapes_locale_is_8bit("C"));
}
END_TEST

/* Otherwise dropping one code would have joined its neighbours into another. */
START_TEST(filtered_output_has_nothing_more_to_filter)
{
	static const char *const pieces[] = { ESC,    ESC,    "[",    "]",    "P",    "\\", "\a",
					      "52;",  "0;",   "21",   "t",    "m",    "?",  "\n",
					      "\030", "\xc2", "\x9b", "\xe2", "\xa0", "(" };
	uint64_t seed = 1;
	for (int round = 0; round < 3000; round++) {
		struct strings text = { 0 };
		while (text.count < 24)
			VECTOR_PUSH(&pool, &text, SEEDED_PICK(&seed, pieces));
		VECTOR_PUSH(&pool, &text, "\030.");
		const char *const once = filter(text_list(&pool, &text, ""), 5, false);
		ck_assert_str_eq(filter(once, 3, false), once);
		ck_assert(!strstr(once, ESC "]52") && !strstr(once, ESC "[21t") &&
			  !strstr(once, "\xc2\x9b"));
		pool_free(&pool);
	}
}
END_TEST

int main(void)
{
	Suite *const suite = suite_create("escapes");
	TCase *const tests = tcase_create("escapes");
	suite_add_tcase(suite, tests);
	tcase_set_timeout(tests, 60);
	tcase_add_loop_test(tests, what_draws_passes_however_it_is_cut, 0, ARRAY_SIZE(harmless));
	tcase_add_loop_test(tests, what_leaks_is_dropped_however_it_is_cut, 0, ARRAY_SIZE(harmful));
	tcase_add_test(tests, an_unfinished_code_is_not_left_for_other_output_to_finish);
	tcase_add_test(tests, a_code_passes_up_to_the_limit_and_is_dropped_whole_past_it);
	tcase_add_test(tests, an_8_bit_terminal_gets_no_control_inside_a_utf_8_character);
	tcase_add_test(tests, filtered_output_has_nothing_more_to_filter);
	return suite_run(suite);
}
