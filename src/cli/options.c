#include "cli/options.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "base/text.h"
#include "policy/keys.h"
#include "policy/nearest.h"
#include "policy/profile.h"

#define AT(member) offsetof(struct options, member)

const struct option_spec option_specs[] = {
	{ "-c", "SCRIPT", OPTION_TEXT_ONCE, OPTIONS_COMMAND, AT(script),
	  "run a bash script, with the ARGs as $1..." },
	{ "--no-shell", NULL, OPTION_SWITCH, OPTIONS_COMMAND, AT(no_shell),
	  "start PROGRAM without bash" },
	{ "--dir", "DIR", OPTION_TEXT, 0, AT(dir), "the task dir (the current folder)" },
	{ "--profile", "NAME|FILE", OPTION_TEXT_ONCE, 0, AT(profile),
	  "the policy to start from (" PROFILE_DEFAULT ")" },
	{ "--set", "KEY=VALUE", OPTION_SETTING, 0, AT(settings),
	  "set any key, with a profile's value syntax" },
	{ "--within", "NAME|FILE", OPTION_CEILING, 0, AT(ceilings),
	  "refuse later options that ask for more than this profile" },
	{ "--box", "NAME", OPTION_TEXT_ONCE, 0, AT(box),
	  "run in a named jail that lasts between calls" },
	{ "--cgroup", "DIR", OPTION_TEXT, 0, AT(cgroup),
	  "a delegated cgroup v2 folder ($SBXRUN_CGROUP)" },
	{ "--report", "FILE", OPTION_TEXT, 0, AT(report_path), "write the JSON report to a file" },
	{ "--report-fd", "N", OPTION_FD, 0, AT(report_fd),
	  "write the JSON report to a descriptor" },
	{ "--quiet", NULL, OPTION_SWITCH, 0, AT(quiet), "print no limit line and no hints" },
	{ "--json", NULL, OPTION_SWITCH, OPTIONS_JSON, AT(json),
	  "print a subcommand's result as JSON" },
	{ "--force", NULL, OPTION_SWITCH, OPTIONS_FORCE, AT(force),
	  "box rm: drop unsaved work; box apply: overwrite host edits" },
	{ "--stat", NULL, OPTION_SWITCH, OPTIONS_STAT, AT(stat),
	  "box diff: a line for each file, in place of the patch" },
	{ "--message", "TEXT", OPTION_TEXT_ONCE, OPTIONS_MESSAGE, AT(message),
	  "box commit: the commit's message" },
	{ "--lines", "FIRST:LAST", OPTION_TEXT_ONCE, OPTIONS_LINES, AT(lines),
	  "view: the lines to show" },
	{ "--old", "TEXT", OPTION_ANY_TEXT, OPTIONS_EDIT, AT(old_text),
	  "edit: the text to replace" },
	{ "--new", "TEXT", OPTION_ANY_TEXT, OPTIONS_EDIT, AT(new_text),
	  "edit: what takes its place" },
	{ "--help", NULL, OPTION_SWITCH, 0, AT(help), "print this help" },
	{ "--version", NULL, OPTION_SWITCH, 0, AT(version), "print the version" },
	{ 0 },
};

struct parser {
	struct pool *pool;
	char *const *next;
	unsigned accept;
	struct options *options;
	bool stopped; /* what is left is not sbxrun's to read */
};

static const struct option_spec *find_spec(const char *flag)
{
	flag = text_equal(flag, "-h") ? "--help" : text_equal(flag, "-m") ? "--message" : flag;
	for (const struct option_spec *spec = option_specs; spec->flag; spec++)
		if (text_equal(spec->flag, flag))
			return spec;
	return NULL;
}

/* Takes the next word, unless "=" gave the value. One that starts with "--" is never a value. */
static int take_value(struct parser *parser, const char *flag, const char *argument,
		      const char **value, struct error *err)
{
	if (!*value && *parser->next && !text_starts(*parser->next, "--"))
		*value = *parser->next++;
	/* As in bash, an empty script is one that does nothing. */
	if (*value && (**value || text_equal(flag, "-c")))
		return 0;
	return error_set(err, 0, "%s needs a value; write %s %s", flag, flag, argument);
}

static int parse_fd(const char *flag, const char *text, int *fd, struct error *err)
{
	errno = 0;
	const long number = strtol(text, NULL, 10);
	if (text[strspn(text, "0123456789")] || errno || number > INT_MAX)
		return error_set(err, 0,
				 "%s: \"%.80s\" is not a descriptor; write a number such as 3",
				 flag, text);
	*fd = (int)number;
	return 0;
}

static bool repeats(const char *value, const char *given)
{
	return given && text_equal(value, given);
}

/* After --within, an option may repeat a host file, box or cgroup, but not name another. */
static int check_untrusted(const struct options *options, const struct option_spec *spec,
			   const char *value, struct error *err)
{
	const void *const field = (const char *)options + spec->offset;
	bool is_allowed = true;
	if (spec->offset == AT(profile) || spec->offset == AT(ceilings))
		is_allowed = !strchr(value, '/') || repeats(value, options->profile) ||
			     repeats(value, options->ceilings.items[0].name);
	else if (spec->offset == AT(box) || spec->offset == AT(cgroup) ||
		 spec->offset == AT(report_path))
		is_allowed = repeats(value, *(const char *const *)field);
	else if (spec->type == OPTION_FD)
		is_allowed = false;
	if (is_allowed)
		return 0;
	return error_set(
		err, 0,
		"%s %.200s: an option after --within cannot name another host file, box or "
		"cgroup; put it before the first --within",
		spec->flag, value);
}

static int store_value(struct parser *parser, const struct option_spec *spec, const char *value,
		       struct error *err)
{
	struct options *const options = parser->options;
	void *const field = (char *)options + spec->offset;
	/* After --within, check_untrusted() has made sure that a second --box names the same box.
	 */
	const bool may_repeat =
		spec->type == OPTION_TEXT || (options->ceilings.count && spec->offset == AT(box));
	switch (spec->type) {
	case OPTION_SWITCH:
		*(bool *)field = true;
		return value ? error_set(err, 0, "%s takes no value; write it alone", spec->flag)
			     : 0;
	case OPTION_FD:
		return parse_fd(spec->flag, value, field, err);
	case OPTION_SETTING:
		VECTOR_PUSH(parser->pool, &options->settings,
			    (struct setting){ spec->flag, value });
		return 0;
	case OPTION_CEILING:
		if (!options->ceilings.count)
			options->has_own_profile = options->profile != NULL;
		VECTOR_PUSH(parser->pool, &options->ceilings,
			    (struct ceiling){ value, options->dir, options->settings.count });
		return 0;
	default:
		if (*(const char **)field && !may_repeat)
			return error_set(err, 0, "%s is given twice; keep one", spec->flag);
		*(const char **)field = value;
		return 0;
	}
}

static int refuse_misplaced(const struct option_spec *spec, unsigned accept, struct error *err)
{
	error_format(err, 0, "%s does not apply here", spec->flag);
	if (spec->needs == OPTIONS_JSON && (accept & OPTIONS_COMMAND))
		return error_fix(err, "a run writes JSON with --report FILE");
	if (spec->needs == OPTIONS_COMMAND)
		return error_fix(err, "this subcommand runs no command, so remove it");
	return error_fix(err, "remove it");
}

static int read_spec(struct parser *parser, const struct option_spec *spec, const char *value,
		     struct error *err)
{
	if (spec->type == OPTION_ANY_TEXT && (value || *parser->next))
		value = value ? value : *parser->next++;
	else if (spec->type != OPTION_SWITCH &&
		 take_value(parser, spec->flag, spec->argument, &value, err) < 0)
		return -1;
	if (spec->needs & ~parser->accept)
		return refuse_misplaced(spec, parser->accept, err);
	if (parser->options->ceilings.count && value &&
	    check_untrusted(parser->options, spec, value, err) < 0)
		return -1;
	return store_value(parser, spec, value, err);
}

static int read_key_flag(struct parser *parser, const struct key *key, const char *value,
			 struct error *err)
{
	if (key->shape == KEY_SWITCH)
		value = value ? value : "yes";
	else if (take_value(parser, key->flag, key->argument, &value, err) < 0)
		return -1;
	VECTOR_PUSH(parser->pool, &parser->options->settings, (struct setting){ key->flag, value });
	return 0;
}

static int refuse_unknown(const struct parser *parser, const char *flag, struct error *err)
{
	const char *const word = flag + strspn(flag, "-");
	struct nearest nearest = { .word = pool_printf(parser->pool, "--%s", word) };
	for (const struct key *key = key_table; key->name; key++) {
		if (!key->flag)
			continue;
		/* Prefers the flag of a key with that name, such as --max-output for --output. */
		if (text_equal(word, key->name) || text_equal(word, strrchr(key->name, '.') + 1))
			nearest = (struct nearest){ .word = nearest.word, .best = key->flag };
		nearest_offer(&nearest, key->flag);
	}
	for (const struct option_spec *spec = option_specs; spec->flag; spec++)
		if (!(spec->needs & ~parser->accept))
			nearest_offer(&nearest, spec->flag);
	return error_set(err, 0, "unknown option %.80s; the nearest is %s (see sbxrun --help)",
			 flag, nearest.best);
}

static int read_option(struct parser *parser, const char *word, struct error *err)
{
	const char *const equals = text_starts(word, "--") ? strchr(word, '=') : NULL;
	const char *const value = equals ? equals + 1 : NULL;
	const char *const flag =
		equals ? pool_strndup(parser->pool, word, (size_t)(equals - word)) : word;

	const struct option_spec *const spec = find_spec(flag);
	const struct key *const key = spec ? NULL : key_find_flag(flag, NULL);
	if ((parser->accept & OPTIONS_NO_POLICY) &&
	    (key || (spec && !spec->needs && !text_has_word("--help --version", spec->flag))))
		return error_set(
			err, 0,
			"%s does not apply here; this subcommand uses no policy, so remove it",
			flag);
	if (spec)
		return read_spec(parser, spec, value, err);
	if (key)
		return read_key_flag(parser, key, value, err);

	/* The next word is probably the unknown option's value, so it is passed over. */
	if (!value && *parser->next && **parser->next != '-')
		parser->next++;
	return refuse_unknown(parser, flag, err);
}

static int refuse_word(struct parser *parser, const char *word, struct error *err)
{
	bool separator_follows = false;
	for (char *const *rest = parser->next; *rest && !separator_follows; rest++)
		separator_follows = text_equal(*rest, "--");

	/* Without "--" the rest is a command, and a --report in it must not overwrite a file. */
	parser->stopped = !separator_follows;
	error_format(err, 0, "unexpected word \"%.80s\"", word);
	if (!(parser->accept & OPTIONS_COMMAND))
		return error_fix(err, "this subcommand takes only options");
	if (separator_follows || parser->options->script)
		return error_fix(err, "an option takes one value, a subcommand comes first, and "
				      "arguments go after \"--\"");
	return error_fix(err, "put \"--\" before a command, as in: sbxrun -- %.80s%s",
			 text_shell_quote(parser->pool, word), *parser->next ? " ..." : "");
}

static int check_command(const struct options *options, unsigned accept, struct error *err)
{
	if (options->help || options->version)
		return 0;
	if (!(accept & OPTIONS_COMMAND))
		return *options->words ? error_set(err, 0,
						   "this subcommand runs no command; remove "
						   "\"--\" and what follows it")
				       : 0;
	if (options->script && options->no_shell)
		return error_set(err, 0, "-c needs the shell that --no-shell leaves out; keep one");
	return 0;
}

int options_parse(struct pool *pool, char *const *args, unsigned accept, struct options *options,
		  struct error *err)
{
	static char *const no_words[] = { NULL };
	const char *const cgroup = getenv("SBXRUN_CGROUP");
	*options = (struct options){ .cgroup = cgroup && *cgroup ? cgroup : NULL,
				     .report_fd = -1,
				     .words = no_words };

	struct parser parser = { pool, args, accept, options, false };
	bool failed = false, takes_no_more = false;
	while (*parser.next && !parser.stopped) {
		const char *const word = *parser.next++;
		const bool is_option = word[0] == '-' && word[1] && !takes_no_more;
		if ((accept & OPTIONS_OPERANDS) && (!is_option || text_equal(word, "--"))) {
			if (is_option)
				takes_no_more = true;
			else
				VECTOR_PUSH(pool, &options->operands, word);
			continue;
		}
		if (text_equal(word, "--")) {
			options->words = parser.next;
			break;
		}
		/* Only the first error is reported. */
		struct error later;
		struct error *const target = failed ? &later : err;
		if ((is_option ? read_option(&parser, word, target)
			       : refuse_word(&parser, word, target)) < 0)
			failed = true;
	}
	return failed ? -1 : check_command(options, accept, err);
}
