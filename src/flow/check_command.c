/* Simple commands: their inputs, their output, and the grant that each gets. */
#include "base/text.h"
#include "flow/checker.h"
#include "flow/needs.h"

struct command {
	struct checker *checker;
	struct node *node;
	struct simple *simple;
	const struct label *piped;
	struct redirected redirected;
	bool expands_globs;
	struct secret_use secrets;
	struct inputs inputs;
};

/* A rejection calls the argument by `prefix` and then `name`, or `number` if that is NULL. */
static void add_argument(struct command *command, struct label label, const char *prefix,
			 const char *name, size_t number)
{
	struct inputs *const inputs = &command->inputs;
	if (label_is_tainted(label) && !inputs->tainted_argument)
		inputs->tainted_argument =
			name ? pool_printf(command->checker->pool, "%s%.80s", prefix, name)
			     : pool_printf(command->checker->pool, "%s%zu", prefix, number);
	inputs->of[INPUT_KIND_ARGS] = label_join(inputs->of[INPUT_KIND_ARGS], label);
}

static bool has_substitution(const struct word *word)
{
	LINKED_EACH(part, word->parts)
		if (part->kind == PART_OUTPUT)
			return true;
	return false;
}

/* Those in front of a command, with `is_prefix`, are exported until the caller undoes them. */
static void check_assignments(struct command *command, bool is_prefix)
{
	struct checker *const checker = command->checker;
	struct secret_use secrets = { .destination = command->secrets.destination };
	LINKED_EACH(assignment, command->simple->assignments) {
		if (!is_prefix)
			checker_refuse_secret(checker, command->node, assignment->variable);
		if (secrets.is_used && has_substitution(assignment->value))
			checker_reject(
				checker, "env", assignment->value->span,
				"a secret, which the commands of this substitution would inherit",
				"put the assignment of the secret last");
		const struct label label = check_word(checker, assignment->value, false, &secrets);
		add_argument(command, label, "$",
			     checker->program->variables.items[assignment->variable], 0);
		checker_assign(checker, assignment->variable, assignment->at, label, is_prefix);
	}
	command->secrets.is_used |= secrets.is_used;
}

/* All the values are expanded before any is assigned. */
static void check_export(struct command *command)
{
	struct checker *const checker = command->checker;
	struct VECTOR(struct label) labels = { 0 };
	LINKED_EACH(target, command->simple->targets)
		VECTOR_PUSH(checker->pool, &labels,
			    target->value ? check_word(checker, target->value, false, NULL)
					  : LABEL_NONE);
	const struct assignment *target = command->simple->targets;
	VECTOR_EACH(label, &labels) {
		checker_refuse_secret(checker, command->node, target->variable);
		checker_assign(checker, target->variable, target->at,
			       target->value ? *label
					     : state_get(&checker->state, target->variable)->label,
			       true);
		target = target->next;
	}
}

/* Checks the words and the redirections, in the order in which the interpreter expands them. */
static void check_words(struct command *command)
{
	struct checker *const checker = command->checker;
	struct grant *const grant = &command->simple->grant;
	size_t number = 0;
	for (const struct word *word = command->simple->words, *before = NULL; word;
	     before = word, word = word->next, number++) {
		if (word == grant->output) {
			grant->output_view = check_output(checker, word, grant->output_skip,
							  &command->redirected);
			continue;
		}
		const struct label label =
			check_word(checker, word, command->expands_globs, &command->secrets);
		add_argument(command, label, "argument ", NULL, number);
		if (before && before->start[0] == '-' && before->start[1] != '-' &&
		    strchr(before->start, 'c'))
			check_shell(checker, command->node, word, label);
	}
	if (command->simple->builtin == BUILTIN_EXPORT)
		check_export(command);
	if (command->simple->words)
		check_redirections(checker, command->node->redirections, &command->redirected);
}

/* Rule 3: only what leads straight into the command can be trusted. */
static struct label find_input(const struct command *command)
{
	if (command->redirected.has_input)
		return command->redirected.input;
	/* The command's own substitutions run first, and can take a part of what the pipe holds. */
	return command->piped ? label_join(*command->piped, label_taint_of(command->checker->seen))
			      : checker_source(command->checker, command->node->span.at, "",
					       "inherited stdin");
}

/* Every exported variable counts as an argument. One that is tainted is enough. */
static void add_exports(struct command *command)
{
	struct state *const state = &command->checker->state;
	for (uint32_t i = 0; state->tainted_exports && !command->inputs.tainted_argument; i++) {
		state->steps += i % 64 == 0; /* this scan is cheap, but not free */
		if (state_get(state, i)->is_exported)
			add_argument(command, state_get(state, i)->label, "the exported $",
				     command->checker->program->variables.items[i], 0);
	}
}

static bool writes_protected(struct checker *checker, const struct word *first)
{
	LINKED_EACH(word, first) {
		const struct zone *const zone =
			word->start[0] == '-' ? NULL : checker_find_path(checker, word, 0).zone;
		if (zone && zone->kind == ZONE_PROTECTED)
			return true;
	}
	return false;
}

static struct needs find_needs(const struct command *command)
{
	struct checker *const checker = command->checker;
	const struct rights *const rights = &command->simple->rights;
	struct needs needs = needs_of(&checker->destinations, command->simple->words);
	if (needs.second_output)
		checker_reject(checker, "syntax", needs.second_output->span,
			       "a command can have only one output file",
			       "write one command for each file");
	needs.net |= rights->has_net;
	needs.write = rights->has_write || writes_protected(checker, needs.written);
	needs.files &= !rights->is_clean;
	return needs;
}

/* Writes the grant of a command that gets a jail. Returns the label of its output and status. */
static struct label check_external(struct command *command)
{
	struct checker *const checker = command->checker;
	struct simple *const simple = command->simple;
	struct label *const of = command->inputs.of;
	const uint32_t at = command->node->span.at;
	const struct needs needs = find_needs(command);
	const struct destination destination =
		needs.net ? check_destination(checker, command->node, needs.destination)
			  : (struct destination){ 0 };
	struct grant *const grant = &simple->grant;
	*grant = (struct grant){ .view = needs.write   ? SUBJAIL_WRITE
					 : needs.files ? SUBJAIL_FILES
						       : SUBJAIL_CLEAN,
				 .has_net = needs.net,
				 .has_env = needs.env,
				 .expands_globs =
					 needs.files || !(needs.net || needs.write || needs.env),
				 .destination = destination.id,
				 .destination_name = destination.name,
				 .dir = state_get(&checker->state, VARIABLE_PWD)->constant,
				 .output = needs.output,
				 .output_skip = needs.output_skip };
	command->expands_globs = grant->expands_globs;
	command->secrets.destination = destination.id ? &destination : NULL;
	check_words(command);
	const size_t mark = state_mark(&checker->state);
	check_assignments(command, true);
	add_exports(command);
	state_undo(&checker->state, mark);
	grant->has_secret = command->secrets.is_used;

	const bool is_direct = command->redirected.has_input || command->piped;
	grant->has_stdin = (needs.input || needs.files) && (is_direct || !simple->rights.is_clean);
	if (grant->has_stdin && (is_direct || !needs.files))
		of[INPUT_KIND_STDIN] = find_input(command);
	if (needs.input_becomes_arguments && grant->has_stdin)
		add_argument(command, find_input(command), "", "what xargs reads", 0);
	if (needs.files)
		of[INPUT_KIND_FILES] =
			checker_source(checker, at, "the scratch files that can be read by ",
				       simple->words->start);
	of[INPUT_KIND_CONTROL] = checker_control(checker);
	if (is_direct && !command->redirected.is_input_a_file)
		check_shell(checker, command->node, NULL, of[INPUT_KIND_STDIN]);
	check_sinks(checker, command->node, &destination, &command->inputs);

	/* Rule 4. */
	const struct label passed =
		checker_trace(checker, label_join(of[INPUT_KIND_ARGS], of[INPUT_KIND_STDIN]), at,
			      "", simple->words->start);
	const char *const server = destination.hosts.count == 1 ? destination.hosts.items->name
				   : destination.id		? destination.name
								: "the network";
	const struct label reply =
		needs.net ? checker_source(checker, at, "response from ", server) : LABEL_NONE;
	const struct label output = label_join(label_join(reply, passed), of[INPUT_KIND_FILES]);
	return label_is_tainted(output) ? label_taint_of(output) : output;
}

static void check_cd(struct command *command)
{
	struct checker *const checker = command->checker;
	const struct word *const word = command->simple->words->next;
	const struct variable *const home = state_get(&checker->state, VARIABLE_HOME);
	const struct known_path known =
		word ? checker_find_path(checker, word, 0)
		     : (struct known_path){ home->constant, home->constant != NULL, NULL };
	state_set(&checker->state, VARIABLE_PWD,
		  (struct variable){ .label = LABEL_OF_LITERAL,
				     .constant = known.is_whole ? known.path : NULL });
}

/* Builtins and bare assignments. Returns the label of the output and the status. */
static struct label check_builtin(struct command *command)
{
	struct checker *const checker = command->checker;
	const struct simple *const simple = command->simple;
	command->expands_globs = true;
	check_words(command);
	const size_t mark = state_mark(&checker->state);
	const struct label words =
		label_join(command->inputs.of[INPUT_KIND_ARGS], LABEL_OF_LITERAL);
	check_assignments(command, simple->words);
	if (!simple->words) {
		/* Its status is that of its last substitution. */
		struct label status = LABEL_OF_LITERAL;
		LINKED_EACH(assignment, simple->assignments)
			status = has_substitution(assignment->value) ? checker->status : status;
		check_redirections(checker, command->node->redirections, &command->redirected);
		return status;
	}
	state_undo(&checker->state, mark);

	struct label input = { 0 };
	if (simple->builtin == BUILTIN_READ) {
		input = find_input(command);
		LINKED_EACH(target, simple->targets) {
			checker_refuse_secret(checker, command->node, target->variable);
			checker_assign(checker, target->variable, target->at, input, false);
		}
	}
	if (simple->builtin == BUILTIN_PWD)
		input = checker_current_folder(checker, command->node->span.at);
	if (simple->builtin == BUILTIN_CD)
		check_cd(command);
	if ((simple->turns_on | simple->turns_off) & OPTION_PIPEFAIL)
		state_set(&checker->state, VARIABLE_PIPEFAIL,
			  (struct variable){ .label = LABEL_OF_LITERAL });
	return label_join(words, input);
}

void check_simple(struct checker *checker, struct node *node, const struct label *piped)
{
	struct command command = {
		.checker = checker, .node = node, .simple = node->simple, .piped = piped
	};
	const struct label outer = checker->seen;
	checker->seen = LABEL_NONE;
	checker->state.steps += (node->span.end - node->span.at) / CHECKER_BYTES_PER_STEP;
	const bool is_external = node->simple->words && !node->simple->builtin;
	const struct label own = is_external ? check_external(&command) : check_builtin(&command);
	const struct label result = label_join(own, command.redirected.paths);
	check_written(checker, node, &command.redirected, result);
	checker->status = result;
	checker->seen = label_join(label_join(outer, checker->seen), result);
}
