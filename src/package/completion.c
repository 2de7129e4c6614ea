/* completion-generate bash|zsh: prints a shell's completion, from the tables that --help uses. */
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "policy/keys.h"
#include "policy/profile.h"

struct flag {
	const char *name, *argument, *help;
	const char *choices; /* its values, with spaces between; or NULL */
};

struct flags VECTOR(struct flag);

static struct flags list_flags(struct pool *pool)
{
	struct flags flags = { 0 };
	struct strings settings = { 0 };
	for (const struct key *key = key_table; key->name; key++)
		VECTOR_PUSH(pool, &settings, pool_printf(pool, "%s=", key->name));
	for (const struct option_spec *spec = option_specs; spec->flag; spec++) {
		struct flag flag = { spec->flag, spec->argument, spec->help, NULL };
		if (spec->type == OPTION_SETTING)
			flag.choices = text_list(pool, &settings, " ");
		if (spec->argument && text_equal(spec->argument, "NAME|FILE"))
			flag.choices = profile_shipped_names(pool, " ");
		VECTOR_PUSH(pool, &flags, flag);
	}
	for (const struct key *key = key_table; key->name; key++) {
		struct flag flag = { key->flag, key->argument, key->help, NULL };
		for (const char *const *word = key->choices; word && *word; word++)
			flag.choices = flag.choices
					       ? pool_printf(pool, "%s %s", flag.choices, *word)
					       : *word;
		if (key->flag && key_find_flag(key->flag, NULL) == key)
			VECTOR_PUSH(pool, &flags, flag);
	}
	return flags;
}

static const char *list_subcommands(struct pool *pool)
{
	struct strings names = { 0 };
	for (const struct subcommand *subcommand = subcommands; subcommand->help; subcommand++)
		VECTOR_PUSH(pool, &names, subcommand->name);
	return text_list(pool, &names, " ");
}

static void print_bash(struct pool *pool, const struct flags *flags)
{
	printf("# bash completion for sbxrun\n_sbxrun() {\n"
	       "\tlocal now=${COMP_WORDS[COMP_CWORD]} words=\n"
	       "\tCOMPREPLY=()\n"
	       "\t[[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" != *' -- '* ]] || return 0\n"
	       "\tcase $COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]}:$now in\n"
	       "\t*:*:-*) words='");
	VECTOR_EACH(flag, flags)
		printf(" %s", flag->name);
	printf("' ;;\n\t1:*) words='%s' ;;\n", list_subcommands(pool));
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
		if (subcommand->verbs)
			printf("\t2:%s:*) words='%s' ;;\n", subcommand->name, subcommand->verbs);
	VECTOR_EACH(flag, flags)
		if (flag->choices)
			printf("\t*:%s:*) words='%s' ;;\n", flag->name, flag->choices);
	printf("\tesac\n"
	       "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$now\")\n"
	       "\t[[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null || true\n"
	       "}\ncomplete -o default -F _sbxrun sbxrun\n");
}

static void print_zsh(struct pool *pool, const struct flags *flags)
{
	printf("#compdef sbxrun\n\nlocal verbs\ncase $words[2] in\n");
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
		if (subcommand->verbs)
			printf("%s) verbs='2:verb:(%s)' ;;\n", subcommand->name, subcommand->verbs);
	printf("esac\n_arguments -S \\\n");
	VECTOR_EACH(flag, flags) {
		const char *value = flag->argument ? ":value:_files" : "";
		if (flag->choices)
			value = pool_printf(pool, ":value:(%s)", flag->choices);
		printf("\t%s \\\n",
		       text_shell_quote(pool, pool_printf(pool, "*%s[%s]%s", flag->name, flag->help,
							  value)));
	}
	printf("\t'1:subcommand:(%s)' $verbs '*:argument:_files'\n", list_subcommands(pool));
}

int main(int argc, char **argv)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct flags flags = list_flags(&pool);
	if (argc == 2 && text_equal(argv[1], "zsh"))
		print_zsh(&pool, &flags);
	else
		print_bash(&pool, &flags);
	return fflush(stdout) != 0 || ferror(stdout);
}
