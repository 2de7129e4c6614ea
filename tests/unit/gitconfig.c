/* Git's configuration syntax, compared with git's own reading of it. */
#include <check.h>
#include <spawn.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "git/allowed.h"
#include "seeded.h"
#include "suite.h"

static bool parse(struct pool *pool, const char *text, struct git_settings *settings,
		  struct error *err)
{
	*settings = (struct git_settings){ 0 };
	return gitconfig_parse(pool, (struct bytes){ (char *)text, strlen(text) }, settings, err) ==
	       0;
}

/* "section.subsection.key=value|" for each setting. */
static const char *list(struct pool *pool, const struct git_settings *settings)
{
	const char *text = "";
	VECTOR_EACH(setting, settings)
		text = pool_printf(pool, "%s%s%s%s%s%s=%s|", text, setting->section,
				   setting->subsection ? "." : "",
				   setting->subsection ? setting->subsection : "",
				   setting->section[0] || setting->subsection ? "." : "",
				   setting->key, setting->value);
	return text;
}

/* The same list from git, or NULL if git refuses the text. */
static const char *list_by_git(struct pool *pool, const char *text)
{
	static const char *const words[] = { "git",    "config", "--file", "/dev/stdin",
					     "--list", "-z",	 NULL };
	static const char *const environment[] = { "GIT_DIR=/nonexistent", "GIT_CONFIG_NOSYSTEM=1",
						   NULL };
	AUTO_CLOSE int in_fd = memfd_create("in", MFD_CLOEXEC);
	AUTO_CLOSE int out_fd = memfd_create("out", MFD_CLOEXEC);
	ck_assert_int_eq(file_write_all(in_fd, text, strlen(text)), 0);

	pid_t pid;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, in_fd, 0);
	posix_spawn_file_actions_adddup2(&actions, out_fd, 1);
	posix_spawn_file_actions_adddup2(&actions, out_fd, 2);
	ck_assert_msg(posix_spawnp(&pid, "git", &actions, NULL, (char *const *)words,
				   (char *const *)environment) == 0,
		      "this test needs git");
	posix_spawn_file_actions_destroy(&actions);
	if (process_reap(pid) != 0)
		return NULL;

	struct bytes out;
	struct error err;
	ck_assert_int_eq(lseek(out_fd, 0, SEEK_SET), 0);
	ck_assert_int_eq(file_read_fd(pool, out_fd, "output", 1 << 20, &out, &err), 0);
	const char *all = "";
	for (char *next = out.data; next < out.data + out.size;) {
		char *value = next;
		next += strlen(next) + 1;
		const char *const name = strsep(&value, "\n");
		all = pool_printf(pool, "%s%s=%s|", all, name, value ? value : "true");
	}
	return all;
}

static const struct {
	const char *text, *expected;
} readings[] = {
	{ "", "" },
	{ "[Core]\n\tHooksPath = Hooks\n", "core.hookspath=Hooks|" },
	{ "[core] hooksPath = a", "core.hookspath=a|" },
	{ "[a][core]hooksPath=a", "core.hookspath=a|" },
	{ "\xef\xbb\xbf[core]\r\nbare\r\n", "core.bare=true|" },
	{ "[core]\nhooksPath = ho\\\noks\n", "core.hookspath=hooks|" },
	{ "[core]\nhooksPath = \" a;\"b  c ; d\n", "core.hookspath= a;b  c|" },
	{ "[a]\n# b \\\nc = \\t\\n\\\"\\\\\n", "a.c=\t\n\"\\|" },
	{ "[a]\nb =\n", "a.b=|" },
	{ "[Remote \"Up\\\"]\\x\"]\nurl = u", "remote.Up\"]x.url=u|" },
	{ "[Remote.Up]\nurl = u", "remote.up.url=u|" },
	{ "[Remote.Up \"Down\"]\nurl = u", "remote.up.Down.url=u|" },
};

START_TEST(a_text_is_read_as_git_reads_it)
{
	AUTO_POOL struct pool pool = { 0 };
	struct git_settings settings;
	struct error err;
	ck_assert(parse(&pool, readings[_i].text, &settings, &err));
	ck_assert_str_eq(list(&pool, &settings), readings[_i].expected);
	ck_assert_pstr_eq(list_by_git(&pool, readings[_i].text), readings[_i].expected);
}
END_TEST

static const char *const mistakes[] = { "[a",	 "[]",	"[a b]",   "[a \"b]", "[a \"b\" ]",
					"1 = a", "b c", "b_c = 1", "b = \"c", "b = \\x" };

START_TEST(a_mistake_is_refused_with_its_line)
{
	AUTO_POOL struct pool pool = { 0 };
	struct git_settings settings;
	struct error err;
	const char *const text = pool_printf(&pool, "[a]\nb = c\n%s\n", mistakes[_i]);
	ck_assert(!parse(&pool, text, &settings, &err));
	ck_assert_str_eq(err.text, "line 3 is not valid git configuration");
	ck_assert_ptr_null(list_by_git(&pool, text));
}
END_TEST

static const char *random_text(struct pool *pool, uint64_t *state)
{
	static const char *const starts[] = {
		"[core]",   "[Core] ", "[a \"B c\"]", "[a.B]",	  "[a.b \"C\"]", "[a\t\"\\\"\\x\"]",
		"[a \"\"]", "[a.]",    "[.a]",	      "[ \"b\"]", "k = ",	 "K-2=",
		"\tk\t= ",  "k = ",    "k = ",	      "k",	  "# ",		 ";",
		""
	};
	static const char *const pieces[] = { "a",     "B",	  "x y",  " ",	  "  ",	    "\t",
					      "\"q\"", "\" ;#\"", "\"\"", "\\\n", "\\\r\n", "\\n",
					      "\\t",   "\\b",	  "\\\\", "\\\"", ";",	    "#",
					      "=",     "\xe9",	  "\v",	  "\r" };
	static const char *const noise[] = { "\"", "\\", "[", "]", "\n", ".", "\\q", "_" };
	static const char *const ends[] = { "\n", "\n", "\n", "\r\n", " \n", "" };
	const char *text = "";
	for (uint64_t lines = seeded_next(state) % 5 + 1; lines > 0; lines--) {
		const char *const start = SEEDED_PICK(state, starts);
		text = pool_printf(pool, "%s%s", text, start);
		for (uint64_t left = strpbrk(start, "=#;") ? seeded_next(state) % 6 : 0; left > 0;
		     left--)
			text = pool_printf(pool, "%s%s", text, SEEDED_PICK(state, pieces));
		if (seeded_next(state) % 8 == 0)
			text = pool_printf(pool, "%s%s", text, SEEDED_PICK(state, noise));
		text = pool_printf(pool, "%s%s", text, SEEDED_PICK(state, ends));
	}
	return text;
}

/* Before version 2.45, git turned white space inside an unquoted value into plain spaces. */
static const char *with_plain_spaces(struct pool *pool, const char *text)
{
	char *const copy = pool_strdup(pool, text);
	for (char *c = copy; (c = strpbrk(c, "\t\r"));)
		*c = ' ';
	return text_escape(pool, copy);
}

START_TEST(random_texts_are_read_or_refused_as_by_git)
{
	AUTO_POOL struct pool pool = { 0 };
	uint64_t state = UINT64_C(0x9e3779b97f4a7c15) * (uint64_t)_i;
	int accepted = 0;
	for (int round = 0; round < 200; round++) {
		struct git_settings settings;
		struct error err;
		const char *const text = random_text(&pool, &state);
		const char *const by_git = list_by_git(&pool, text);
		const char *const theirs = with_plain_spaces(&pool, by_git ? by_git : "refused");
		const char *const ours = with_plain_spaces(
			&pool,
			parse(&pool, text, &settings, &err) ? list(&pool, &settings) : "refused");
		ck_assert_msg(text_equal(ours, theirs), "%s: got %s, git has %s",
			      text_escape(&pool, text), ours, theirs);
		accepted += by_git != NULL;
	}
	ck_assert_int_gt(accepted, 80);
	ck_assert_int_lt(accepted, 190);
}
END_TEST

START_TEST(git_reads_formatted_settings_back_exactly)
{
	AUTO_POOL struct pool pool = { 0 };
	uint64_t state = 7;
	struct git_settings settings = { 0 }, again;
	struct error err;
	for (int round = 0; round < 100; round++) {
		char *const subsection = pool_strdup(&pool, random_text(&pool, &state));
		subsection[strcspn(subsection, "\n")] = '\0';
		VECTOR_PUSH(&pool, &settings,
			    (struct git_setting){ .section = "a",
						  .subsection = round % 2 ? subsection : NULL,
						  .key = "k",
						  .value = random_text(&pool, &state) });
	}
	const char *const text = gitconfig_format(&pool, &settings);
	ck_assert_pstr_eq(list_by_git(&pool, text), list(&pool, &settings));
	ck_assert(parse(&pool, text, &again, &err));
	ck_assert_str_eq(list(&pool, &again), list(&pool, &settings));
}
END_TEST

static const struct {
	const char *text, *expected;
} filterings[] = {
	{ "[core]\nfileMode=false\nhooksPath=h\nfsmonitor=x\nsshCommand=x\npager=x",
	  "core.filemode=false|" },
	{ "[user]\nname=N\nsigningKey=hush", "user.name=N|" },
	{ "[filter \"f\"]\nclean=x\n[alias]\na=!x\n[include]\npath=x\n[credential]\nhelper=x", "" },
	{ "[submodule \"s\"]\nactive\nupdate=!x", "submodule.s.active=true|" },
	{ "[remote \"o\"]\nurl=https://u:hush@example.org/r?t=hush\npushurl=x",
	  "remote.o.url=https://example.org/r|" },
	{ "[remote \"o\"]\nurl=https://u:a@b/c@example.org/r",
	  "remote.o.url=https://example.org/r|" },
	{ "[remote \"o\"]\nurl=https://example.org/@s/r",
	  "remote.o.url=https://example.org/@s/r|" },
	{ "[remote \"o\"]\nurl=ssh://git@example.org/r", "remote.o.url=ssh://git@example.org/r|" },
	{ "[remote \"o\"]\nurl=ssh://git:hush@example.org/r", "remote.o.url=ssh://example.org/r|" },
	{ "[remote \"https://hush@example.org\"]\npromisor", "" },
};

START_TEST(public_settings_hold_no_credential_and_nothing_that_runs)
{
	AUTO_POOL struct pool pool = { 0 };
	struct git_settings settings;
	struct error err;
	ck_assert(parse(&pool, filterings[_i].text, &settings, &err));
	const struct git_settings kept = gitallowed_public(&pool, &settings);
	ck_assert_str_eq(list(&pool, &kept), filterings[_i].expected);
}
END_TEST

int main(void)
{
	TCase *const tests = tcase_create("gitconfig");
	tcase_set_timeout(tests, 60);
	tcase_add_loop_test(tests, a_text_is_read_as_git_reads_it, 0, ARRAY_SIZE(readings));
	tcase_add_loop_test(tests, a_mistake_is_refused_with_its_line, 0, ARRAY_SIZE(mistakes));
	tcase_add_loop_test(tests, random_texts_are_read_or_refused_as_by_git, 1, 6);
	tcase_add_test(tests, git_reads_formatted_settings_back_exactly);
	tcase_add_loop_test(tests, public_settings_hold_no_credential_and_nothing_that_runs, 0,
			    ARRAY_SIZE(filterings));

	Suite *const suite = suite_create("gitconfig");
	suite_add_tcase(suite, tests);
	return suite_run(suite);
}
