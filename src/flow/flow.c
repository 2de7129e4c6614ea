/* Analyses a program before its jail is made, and reports the verdict. */
#include "flow/flow.h"

#include <sha2.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "flow/check.h"
#include "flow/parse.h"

struct bytes flow_text_of(struct pool *pool, enum call_style style, const char *const *words)
{
	struct strings quoted = { 0 };
	if (style == CALL_SCRIPT || (style == CALL_PROGRAM && !words[1]))
		return text_bytes(words[0]);
	for (; *words; words++)
		VECTOR_PUSH(pool, &quoted, text_shell_quote(pool, *words));
	/* Empty quotes in front keep the name from being read as an assignment or as "with". */
	if (quoted.count && (strchr(quoted.items[0], '=') || text_equal(quoted.items[0], "with")))
		quoted.items[0] = pool_printf(pool, "''%s", quoted.items[0]);
	return text_bytes(text_list(pool, &quoted, " "));
}

int flow_analyse(struct pool *pool, const struct policy *policy, struct bytes text,
		 struct analysis *analysis, struct error *err)
{
	struct plan plan;
	analysis->profile = policy->profile;
	if (!parse_program(pool, text, &analysis->program, &analysis->rejection))
		return 0;
	if (plan_sketch(pool, policy, &plan, err) < 0)
		return -1;
	const char *const top = plan.view.task_target;
	const char *const start = policy->start_dir ? path_join(pool, top, policy->start_dir) : top;
	check_program(pool, &(struct facts){ policy, &plan.zones, start, plan.view.home },
		      &analysis->program, &analysis->rejection);
	return 0;
}

static const char *hash(struct pool *pool, struct bytes text)
{
	return SHA256Data((const uint8_t *)text.data, text.size,
			  pool_alloc(pool, SHA256_DIGEST_STRING_LENGTH));
}

static struct strings name_rights(struct pool *pool, const struct grant *grant)
{
	const char *const names[] = { grant->view == SUBJAIL_FILES ? "files" : NULL,
				      grant->has_stdin ? "stdin" : NULL,
				      grant->has_net ? "net" : NULL,
				      grant->view == SUBJAIL_WRITE ? "write" : NULL,
				      grant->has_env ? "env" : NULL };
	struct strings rights = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i])
			VECTOR_PUSH(pool, &rights, names[i]);
	return rights;
}

/* A command that gets a jail, and its grant, ready to be shown. */
struct listed {
	struct position position;
	const char *text, *destination; /* escaped; the destination may be NULL */
	struct strings rights;
};

struct listing VECTOR(struct listed);

static struct listing list_commands(struct pool *pool, const struct program *program)
{
	struct listing listing = { 0 };
	struct position position = POSITION_FIRST;
	VECTOR_EACH(command, &program->commands) {
		const struct span span = (*command)->span;
		const struct simple *const simple = (*command)->simple;
		const char *const destination = simple->grant.destination_name;
		if (!simple->words || simple->builtin)
			continue;
		position = rejection_locate(program->text, position, span.at);
		VECTOR_PUSH(pool, &listing,
			    (struct listed){ position, rejection_quote(pool, program->text, span),
					     destination ? text_escape(pool, destination) : NULL,
					     name_rights(pool, &simple->grant) });
	}
	return listing;
}

struct strings flow_list_grants(struct pool *pool, const struct program *program)
{
	const struct listing listing = list_commands(pool, program);
	struct strings lines = { 0 };
	VECTOR_EACH(command, &listing) {
		VECTOR_EACH(right, &command->rights)
			if (text_equal(*right, "net") && command->destination)
				*right = pool_printf(pool, "net=%s", command->destination);
		const char *const place = pool_printf(pool, "%u:%u", command->position.line,
						      command->position.column);
		const char *const rights =
			command->rights.count ? text_list(pool, &command->rights, ",") : "none";
		VECTOR_PUSH(pool, &lines,
			    pool_printf(pool, "%-6s %-24s %s", place, rights, command->text));
	}
	return lines;
}

static json_t *describe_commands(struct pool *pool, const struct program *program)
{
	const struct listing listing = list_commands(pool, program);
	json_t *const commands = json_array();
	VECTOR_EACH(command, &listing) {
		json_t *const rights = json_array();
		VECTOR_EACH(name, &command->rights)
			json_array_append_new(rights, json_string(*name));
		json_array_append_new(
			commands, json_pack("{si si ss so ss?}", "line", command->position.line,
					    "col", command->position.column, "text", command->text,
					    "rights", rights, "dest", command->destination));
	}
	return commands;
}

json_t *flow_json(struct pool *pool, const struct analysis *analysis)
{
	const struct program *const program = &analysis->program;
	json_t *const verdict = rejection_json(pool, program->text, &analysis->rejection);
	json_object_set_new(verdict, "profile", json_string(text_escape(pool, analysis->profile)));
	json_object_set_new(verdict, "program_sha256", json_string(hash(pool, program->text)));
	json_object_set_new(verdict, "commands",
			    analysis->rejection.code ? json_array()
						     : describe_commands(pool, program));
	return verdict;
}

void flow_set_result(struct pool *pool, const struct analysis *analysis, struct result *result)
{
	struct error err;
	json_auto_t *verdict = flow_json(pool, analysis);
	const size_t size = json_dumpb(verdict, NULL, 0, 0);
	char *const text = pool_alloc(pool, size + 1);
	json_dumpb(verdict, text, size, 0);
	error_format(&err, 0, "E_FLOW(%s): program rejected; nothing was run",
		     analysis->rejection.code);
	result_set_error(pool, result, OUTCOME_REFUSED, &err);
	result->details = rejection_describe(pool, analysis->program.text, &analysis->rejection);
	result->verdict_json = text;
}

static int record(struct pool *pool, const struct analysis *analysis, const struct audit *audit,
		  struct error *err)
{
	const struct rejection *const rejection = &analysis->rejection;
	if (!audit_is_kept(audit))
		return 0;
	const char *const digest = hash(pool, analysis->program.text);
	if (rejection->code)
		return audit_write(audit, "flow", digest, false,
				   pool_printf(pool, "%s: %s", rejection->code, rejection->sink),
				   err);
	if (audit_write(audit, "flow", digest, true, NULL, err) < 0)
		return -1;
	const struct strings grants = flow_list_grants(pool, &analysis->program);
	VECTOR_EACH(line, &grants)
		if (audit_write(audit, "grant", *line, true, NULL, err) < 0)
			return -1;
	return 0;
}

bool flow_admit(struct pool *pool, const struct policy *policy, struct bytes text,
		const struct audit *audit, struct result *result)
{
	AUTO_POOL struct pool scratch = { 0 };
	struct analysis analysis;
	struct error err;
	if (flow_analyse(&scratch, policy, text, &analysis, &err) < 0 ||
	    record(&scratch, &analysis, audit, &err) < 0) {
		result_set_error(pool, result, OUTCOME_REFUSED, &err);
		return false;
	}
	if (analysis.rejection.code)
		flow_set_result(pool, &analysis, result);
	return !analysis.rejection.code;
}
