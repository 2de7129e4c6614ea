#include "tools/mcp_tools.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "plan/inside.h"
#include "record/report.h"
#include "tools/files.h"

enum {
	DEFAULT_SECONDS = 30,
	OUTPUT_BYTES = 1 << 20,
	/* What the kernel takes as one argument of a program. */
	WORD_BYTES_MAX = (128 << 10) - 1,
};

enum parameter_type {
	PARAMETER_WORD,	   /* a required string that becomes an argument */
	PARAMETER_TEXT,	   /* a required string that goes to stdin */
	PARAMETER_LINE,	   /* an optional integer from 1, which becomes an argument */
	PARAMETER_SECONDS, /* an optional number: the call's time */
};

struct parameter {
	const char *name;
	enum parameter_type type;
	const char *description;
	uint64_t otherwise; /* for a line */
};

#define ANALYSED_BASH                                                                             \
	"Run a program in a subset of bash in the sandbox, starting in the task dir. It is "      \
	"analysed "                                                                               \
	"first, and rejected with a hint if fetched data or file contents could reach the "       \
	"network or a "                                                                           \
	"protected path. There are no functions, case, [[, arithmetic or &; bash -c '...' has "   \
	"them, "                                                                                  \
	"with no network. Files last between calls. Returns stdout and stderr together, up to 1 " \
	"MiB."

#define PATH_PARAMETER                                                                       \
	{                                                                                    \
		"path", PARAMETER_WORD, "Relative to the task dir, or absolute within it", 0 \
	}

static const struct mcp_tool {
	const char *name, *description;
	const char *words[3]; /* before the arguments; none for a script */
	bool is_read_only;
	struct parameter parameters[3];
} tools[] = {
	{ "bash",
	  "Run a bash script in the sandbox, starting in the task dir. Files and background "
	  "processes "
	  "last between calls; the current folder and variables do not. Returns stdout and stderr "
	  "together, up to 1 MiB, with the exit code and any limit or denial.",
	  { NULL },
	  false,
	  { { "command", PARAMETER_WORD, "The script", 0 },
	    { "timeout", PARAMETER_SECONDS, "Seconds until it is stopped; 30 by default", 0 } } },
	{ "view",
	  "Show a text file with line numbers, or two levels of a folder.",
	  { INSIDE_PROGRAM, FILES_COMMAND, "view" },
	  true,
	  { PATH_PARAMETER,
	    { "first_line", PARAMETER_LINE, "The first line to show; 1 by default", 1 },
	    { "last_line", PARAMETER_LINE, "The last line to show; the end by default",
	      UINT64_MAX } } },
	{ "create",
	  "Write a file, and the folders above it. A file that is there is replaced.",
	  { INSIDE_PROGRAM, FILES_COMMAND, "create" },
	  false,
	  { PATH_PARAMETER, { "content", PARAMETER_TEXT, "All of the file", 0 } } },
	{ "edit",
	  "Replace a text that is in a file exactly once.",
	  { INSIDE_PROGRAM, FILES_COMMAND, "edit" },
	  false,
	  { PATH_PARAMETER,
	    { "old", PARAMETER_TEXT, "The text as it is, with its white space", 0 },
	    { "new", PARAMETER_TEXT, "What takes its place", 0 } } },
	{ "fetch",
	  "GET a URL under one of these, and return up to 1 MiB of its body:",
	  { INSIDE_PROGRAM, "fetch" },
	  true,
	  { { "url", PARAMETER_WORD, "An http or https URL", 0 } } },
};

#define EACH_PARAMETER(parameter, tool)                                           \
	for (const struct parameter *parameter = (tool)->parameters;              \
	     (parameter) < (tool)->parameters + ARRAY_SIZE((tool)->parameters) && \
	     (parameter)->name;                                                   \
	     (parameter)++)

static bool is_fetch(const struct mcp_tool *tool)
{
	return text_equal(tool->name, "fetch");
}

const struct mcp_tool *mcp_tools_find(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		if (text_equal(tools[i].name, name) &&
		    (!is_fetch(&tools[i]) || policy->fetch.allow.count))
			return &tools[i];
	return NULL;
}

static json_t *input_schema(const struct mcp_tool *tool)
{
	json_t *const properties = json_object(), *const required = json_array();
	EACH_PARAMETER(parameter, tool)
	{
		json_t *const schema =
			parameter->type == PARAMETER_LINE
				? json_pack("{ss si}", "type", "integer", "minimum", 1)
			: parameter->type == PARAMETER_SECONDS
				? json_pack("{ss si}", "type", "number", "exclusiveMinimum", 0)
				: json_pack("{ss}", "type", "string");
		json_object_set_new(schema, "description", json_string(parameter->description));
		json_object_set_new(properties, parameter->name, schema);
		if (parameter->type <= PARAMETER_TEXT)
			json_array_append_new(required, json_string(parameter->name));
	}
	return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
			 required, "additionalProperties", false);
}

/* clang-format off */
static json_t *output_schema(void)
{
	return json_pack("{ss s{s{ss} s{ss} s{ss} s{s[ss]} s{s[ss]} s{ss s{ss}}} s[ssssss]}",
		"type", "object",
		"properties",
			"output", "type", "string",
			"exit_code", "type", "integer",
			"outcome", "type", "string",
			"limit", "type", "string", "null",
			"message", "type", "string", "null",
			"denials", "type", "array", "items", "type", "object",
		"required", "output", "exit_code", "outcome", "limit", "message", "denials");
}
/* clang-format on */

json_t *mcp_tools_list(const struct policy *policy)
{
	AUTO_POOL struct pool pool = { 0 };
	json_t *const list = json_array();
	for (const struct mcp_tool *tool = tools; tool < tools + ARRAY_SIZE(tools); tool++) {
		const char *description = tool->description;
		VECTOR_EACH(prefix, &policy->fetch.allow)
			description = is_fetch(tool) ? pool_printf(&pool, "%s %s", description,
								   prefix->text)
						     : description;
		if (!tool->words[0] && policy_is_flow(policy))
			description = ANALYSED_BASH;
		if (mcp_tools_find(policy, tool->name))
			json_array_append_new(
				list, json_pack("{ss ss so so s{sb sb}}", "name", tool->name,
						"description", description, "inputSchema",
						input_schema(tool), "outputSchema", output_schema(),
						"annotations", "readOnlyHint", tool->is_read_only,
						"openWorldHint",
						is_fetch(tool) || (!tool->words[0] &&
								   policy_needs_gate(policy))));
	}
	return json_pack("{so}", "tools", list);
}

struct preparing {
	struct pool *pool;
	struct strings words, texts;
	uint64_t time_ms;
};

static int take_argument(struct preparing *work, const struct parameter *parameter,
			 const json_t *value, struct error *err)
{
	const bool is_given = value && !json_is_null(value);
	if (parameter->type == PARAMETER_SECONDS) {
		const double seconds = json_number_value(value);
		if (is_given && !(seconds > 0))
			return error_set(err, 0, "%s must be a positive number of seconds",
					 parameter->name);
		work->time_ms = !is_given	  ? work->time_ms
				: seconds > 1e9	  ? UNLIMITED
				: seconds < 0.001 ? 1
						  : (uint64_t)(seconds * 1000);
	} else if (parameter->type == PARAMETER_LINE) {
		if (is_given && json_integer_value(value) < 1)
			return error_set(err, 0, "%s must be an integer from 1", parameter->name);
		VECTOR_PUSH(work->pool, &work->words,
			    pool_printf(work->pool, "%" PRIu64,
					is_given ? (uint64_t)json_integer_value(value)
						 : parameter->otherwise));
	} else if (!json_is_string(value) ||
		   strlen(json_string_value(value)) != json_string_length(value)) {
		return error_set(err, 0, "%s must be a string with no NUL", parameter->name);
	} else if (parameter->type == PARAMETER_WORD &&
		   json_string_length(value) > WORD_BYTES_MAX) {
		return error_set(
			err, 0,
			"%s has more than %d bytes; put a long script in a file with create",
			parameter->name, WORD_BYTES_MAX);
	} else {
		struct strings *const list =
			parameter->type == PARAMETER_WORD ? &work->words : &work->texts;
		VECTOR_PUSH(work->pool, list, pool_strdup(work->pool, json_string_value(value)));
	}
	return 0;
}

int mcp_tools_prepare(struct pool *pool, const struct mcp_tool *tool, json_t *arguments,
		      struct tool_request *request, struct error *err)
{
	struct preparing work = { .pool = pool,
				  .time_ms = is_fetch(tool) ? UNLIMITED : DEFAULT_SECONDS * 1000 };
	struct strings known = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(tool->words) && tool->words[i]; i++)
		VECTOR_PUSH(pool, &work.words, tool->words[i]);
	EACH_PARAMETER(parameter, tool)
	{
		VECTOR_PUSH(pool, &known, parameter->name);
		if (take_argument(&work, parameter, json_object_get(arguments, parameter->name),
				  err) < 0)
			return -1;
	}
	const char *name;
	const json_t *value;
	json_object_foreach(arguments, name, value)
		if (!text_has_word(text_list(pool, &known, " "), name))
			return error_set(err, 0, "%s has no argument \"%.60s\"; it takes %s",
					 tool->name, name, text_list(pool, &known, ", "));
	/* Inside a jail, sbxrun would take it for an option. */
	if (is_fetch(tool) &&
	    text_starts(json_string_value(json_object_get(arguments, "url")), "-"))
		return error_set(err, 0, "a URL starts with https:// or http://");

	VECTOR_PUSH(pool, &work.words, NULL);
	request->style = tool->words[0] ? CALL_NO_SHELL : CALL_SCRIPT;
	request->words = work.words.items;
	request->time_ms = work.time_ms;
	request->output_bytes = OUTPUT_BYTES;
	if (work.texts.count) {
		request->input = text_join(pool, &work.texts, "", '\0');
		request->input.size--;
	}
	return 0;
}

/* Valid UTF-8, with its lines and tabs. Any other control code, and any other byte, becomes \xNN.
 */
static const char *make_readable(struct pool *pool, const char *data, size_t size)
{
	char *const ended = pool_alloc(pool, size + 1), *const text =
								pool_alloc(pool, size * 4 + 1);
	char *out = text;
	if (size)
		memcpy(ended, data, size);
	for (size_t at = 0; at < size;) {
		const size_t length = ended[at] && strchr("\t\n\r", ended[at])
					      ? 1
					      : text_printable_length(ended + at);
		if (length)
			out = mempcpy(out, ended + at, length);
		else
			out += snprintf(out, sizeof("\\xNN"), "\\x%02x", (unsigned char)ended[at]);
		at += length ? length : 1;
	}
	return text;
}

/* What a model can do about it, where the limit's own message speaks of flags. */
static const char *advise(struct pool *pool, const struct mcp_tool *tool,
			  const struct tool_call *call)
{
	const struct result *const result = &call->result;
	if (result->limit == LIMIT_TIME && !tool->words[0])
		return pool_printf(
			pool,
			"stopped after %s; pass a longer timeout, up to %s, or run it in the "
			"background with &",
			units_format(pool, UNIT_MILLISECONDS, call->policy.limits.time_ms.value),
			units_format(pool, UNIT_MILLISECONDS,
				     call->box.policy.limits.time_ms.value));
	if (result->limit == LIMIT_OUTPUT)
		return pool_printf(
			pool,
			"stopped after %s of output; send it to a file, and read a part of that",
			units_format(pool, UNIT_BYTES, call->policy.limits.output_bytes.value));
	return result->message ? text_escape(pool, result->message) : NULL;
}

static json_t *make_result(const char *text, bool is_error, json_t *structured)
{
	return json_pack("{s[{ss ss}] sb so*}", "content", "type", "text", "text", text, "isError",
			 is_error, "structuredContent", structured);
}

json_t *mcp_tools_result(const struct mcp_tool *tool, const struct tool_call *call)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct result *const result = &call->result;
	const char *const output = make_readable(&pool, call->output.items, call->output.count);
	const char *const message = advise(&pool, tool, call);
	const char *notes = output[0] && !text_ends(output, "\n") ? "\n" : "";
	if (message)
		notes = pool_printf(&pool, "%s[%s]\n%s", notes, message,
				    result->details ? result->details : "");
	VECTOR_EACH(denial, &result->denials)
		notes = pool_printf(
			&pool,
			"%s[denied by the sandbox: %s %s. Only its operator can change that: %s]\n",
			notes, denial->kind, denial->what, denial->hint);
	if (result->note)
		notes = pool_printf(&pool, "%s[%s]\n", notes, text_escape(&pool, result->note));
	if (!tool->words[0])
		notes = pool_printf(&pool, "%s[exit code %d]", notes, result->exit_code);

	json_t *const structured =
		json_pack("{ss si ss ss? ss? so}", "output", output, "exit_code", result->exit_code,
			  "outcome", report_outcome(result), "limit", limit_name(result->limit),
			  "message", message, "denials", report_denials(result));
	return make_result(pool_printf(&pool, "%s%s", output, notes), result->exit_code != 0,
			   structured);
}

json_t *mcp_tools_refusal(const char *message)
{
	AUTO_POOL struct pool pool = { 0 };
	return make_result(text_escape(&pool, message), true, NULL);
}
