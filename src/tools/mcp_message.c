#include "tools/mcp_message.h"

#include <inttypes.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "plan/inside.h"
#include "record/report.h"
#include "tools/files.h"

#define LATEST_VERSION "2025-11-25"
/* 2025-03-26 is left out, since it alone requires batches. */
#define VERSIONS LATEST_VERSION " 2025-06-18 2024-11-05"

enum rpc_error {
	RPC_PARSE = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
};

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

static const char analysed_bash[] =
	"Run a program in a subset of bash in the sandbox, starting in the task dir. It is "
	"analysed first, and rejected with a hint if fetched data or file contents could reach the "
	"network or a protected path. There are no functions, case, [[, arithmetic or &; bash -c "
	"'...' has them, with no network. Files last between calls. Returns stdout and stderr "
	"together, up to 1 MiB.";

#define FILE_TOOL INSIDE_PROGRAM " " FILES_COMMAND
#define ABOUT_PATH "Relative to the task dir, or absolute within it"

static const struct tool {
	const char *name, *description;
	const char *command; /* the words before the arguments; empty for a script */
	bool is_read_only;
	struct parameter parameters[4]; /* up to one with no name */
} tools[] = {
	{ "bash",
	  "Run a bash script in the sandbox, starting in the task dir. Files and background "
	  "processes last between calls; the current folder and variables do not. Returns stdout "
	  "and stderr together, up to 1 MiB, with the exit code and any limit or denial.",
	  "",
	  false,
	  { { "command", PARAMETER_WORD, "The script", 0 },
	    { "timeout", PARAMETER_SECONDS, "Seconds until it is stopped; 30 by default", 0 } } },
	{ "view",
	  "Show a text file with line numbers, or two levels of a folder.",
	  FILE_TOOL " view",
	  true,
	  { { "path", PARAMETER_WORD, ABOUT_PATH, 0 },
	    { "first_line", PARAMETER_LINE, "The first line to show; 1 by default", 1 },
	    { "last_line", PARAMETER_LINE, "The last line to show; the end by default",
	      UINT64_MAX } } },
	{ "create",
	  "Write a file, and the folders above it. A file that is there is replaced.",
	  FILE_TOOL " create",
	  false,
	  { { "path", PARAMETER_WORD, ABOUT_PATH, 0 },
	    { "content", PARAMETER_TEXT, "All of the file", 0 } } },
	{ "edit",
	  "Replace a text that is in a file exactly once.",
	  FILE_TOOL " edit",
	  false,
	  { { "path", PARAMETER_WORD, ABOUT_PATH, 0 },
	    { "old", PARAMETER_TEXT, "The text as it is, with its white space", 0 },
	    { "new", PARAMETER_TEXT, "What takes its place", 0 } } },
	{ "fetch",
	  "GET a URL under one of these, and return up to 1 MiB of its body:",
	  INSIDE_PROGRAM " fetch",
	  true,
	  { { "url", PARAMETER_WORD, "An http or https URL", 0 } } },
};

static const char *text_of(const json_t *object, const char *name)
{
	const char *const text = json_string_value(json_object_get(object, name));
	return text ? text : "";
}

static bool is_fetch(const struct tool *tool)
{
	return text_equal(tool->name, "fetch");
}

/* NULL if the policy has no such tool. */
static const struct tool *find_tool(const struct policy *policy, const char *name)
{
	for (const struct tool *tool = tools; tool < tools + ARRAY_SIZE(tools); tool++)
		if (text_equal(tool->name, name) && (!is_fetch(tool) || policy->fetch.allow.count))
			return tool;
	return NULL;
}

static json_t *input_schema(const struct tool *tool)
{
	json_t *const properties = json_object(), *const required = json_array();
	for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
		json_t *schema;
		if (parameter->type == PARAMETER_LINE)
			schema = json_pack("{ss si}", "type", "integer", "minimum", 1);
		else if (parameter->type == PARAMETER_SECONDS)
			schema = json_pack("{ss si}", "type", "number", "exclusiveMinimum", 0);
		else
			schema = json_pack("{ss}", "type", "string");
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

static json_t *list_tools(struct pool *pool, const struct policy *policy)
{
	json_t *const list = json_array();
	for (const struct tool *tool = tools; tool < tools + ARRAY_SIZE(tools); tool++) {
		const bool is_script = !tool->command[0];
		const bool is_open = is_fetch(tool) || (is_script && policy_needs_gate(policy));
		const char *about =
			is_script && policy_is_flow(policy) ? analysed_bash : tool->description;
		for (size_t i = 0; is_fetch(tool) && i < policy->fetch.allow.count; i++)
			about = pool_printf(pool, "%s %s", about,
					    policy->fetch.allow.items[i].text);
		if (find_tool(policy, tool->name))
			json_array_append_new(
				list, json_pack("{ss ss so so s{sb sb}}", "name", tool->name,
						"description", about, "inputSchema",
						input_schema(tool), "outputSchema", output_schema(),
						"annotations", "readOnlyHint", tool->is_read_only,
						"openWorldHint", is_open));
	}
	return json_pack("{so}", "tools", list);
}

static int check_argument(const struct parameter *parameter, const json_t *value, struct error *err)
{
	const char *const name = parameter->name;
	const size_t length = json_string_length(value);
	const bool is_given = value && !json_is_null(value);
	if (parameter->type == PARAMETER_SECONDS && is_given && !(json_number_value(value) > 0))
		return error_set(err, 0, "%s must be a positive number of seconds", name);
	if (parameter->type == PARAMETER_LINE && is_given && json_integer_value(value) < 1)
		return error_set(err, 0, "%s must be an integer from 1", name);
	if (parameter->type <= PARAMETER_TEXT && !is_given)
		return error_set(err, 0, "the argument %s is missing", name);
	if (parameter->type <= PARAMETER_TEXT &&
	    (!json_is_string(value) || strlen(json_string_value(value)) != length))
		return error_set(err, 0, "%s must be a string with no NUL", name);
	if (parameter->type == PARAMETER_WORD && length > WORD_BYTES_MAX)
		return error_set(
			err, 0,
			"%s has more than %d bytes; put a long script in a file with create", name,
			WORD_BYTES_MAX);
	return 0;
}

/* Fills in all of the request but its box. An error says what is wrong with the arguments. */
static int prepare(struct pool *pool, const struct tool *tool, json_t *arguments,
		   struct tool_request *request, struct error *err)
{
	struct strings words = text_words(pool, tool->command, " "), texts = { 0 }, known = { 0 };
	request->time_ms = is_fetch(tool) ? UNLIMITED : DEFAULT_SECONDS * 1000;
	for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
		const json_t *const value = json_object_get(arguments, parameter->name);
		const double seconds = json_number_value(value);
		const uint64_t line = (uint64_t)json_integer_value(value);
		if (check_argument(parameter, value, err) < 0)
			return -1;
		VECTOR_PUSH(pool, &known, parameter->name);
		if (parameter->type == PARAMETER_WORD)
			VECTOR_PUSH(pool, &words, pool_strdup(pool, json_string_value(value)));
		else if (parameter->type == PARAMETER_TEXT)
			VECTOR_PUSH(pool, &texts, json_string_value(value));
		else if (parameter->type == PARAMETER_LINE)
			VECTOR_PUSH(
				pool, &words,
				pool_printf(pool, "%" PRIu64, line ? line : parameter->otherwise));
		else if (seconds > 0)
			request->time_ms =
				seconds > 1e9 ? UNLIMITED : most(1, (uint64_t)(seconds * 1000));
	}
	const char *name;
	const json_t *value;
	json_object_foreach(arguments, name, value)
		if (!text_is_listed(&known, name))
			return error_set(err, 0, "%s has no argument \"%.60s\"; it takes %s",
					 tool->name, name, text_list(pool, &known, ", "));
	/* Inside a jail, sbxrun would take it for an option. */
	if (is_fetch(tool) && text_starts(text_of(arguments, "url"), "-"))
		return error_set(err, 0, "a URL starts with https:// or http://");

	VECTOR_PUSH(pool, &words, NULL);
	request->style = tool->command[0] ? CALL_NO_SHELL : CALL_SCRIPT;
	request->words = words.items;
	request->output_bytes = OUTPUT_BYTES;
	if (texts.count) {
		request->input = text_join(pool, &texts, "", '\0');
		request->input.size--;
	}
	return 0;
}

/* Valid UTF-8, with its lines and tabs. Any other control code or byte becomes \xNN. */
static const char *make_readable(struct pool *pool, const char *data, size_t size)
{
	char *const ended = pool_alloc(pool, size + 1);
	char *const text = pool_alloc(pool, size * 4 + 1);
	char *out = text;
	if (size)
		memcpy(ended, data, size);
	for (size_t at = 0; at < size;) {
		const size_t length = ended[at] == '\r' ? 1 : text_harmless_length(ended + at);
		if (length)
			out = mempcpy(out, ended + at, length);
		else
			out += snprintf(out, sizeof("\\xNN"), "\\x%02x", (unsigned char)ended[at]);
		at += length ? length : 1;
	}
	return text;
}

/* What a model can do about it, where the limit's own message speaks of flags. */
static const char *advise(struct pool *pool, const struct tool_call *call, bool is_script)
{
	const struct result *const result = &call->result;
	const uint64_t most_ms = call->box.policy.limits.time_ms.value;
	if (result->limit == LIMIT_TIME && is_script)
		return pool_printf(
			pool,
			"stopped after %s; pass a longer timeout, up to %s, or run it in the "
			"background with &",
			units_format(pool, UNIT_MILLISECONDS, call->policy.limits.time_ms.value),
			units_format(pool, UNIT_MILLISECONDS, most_ms));
	if (result->limit == LIMIT_OUTPUT)
		return pool_printf(
			pool,
			"stopped after %s of output; send it to a file, and read a part of that",
			units_format(pool, UNIT_BYTES, call->policy.limits.output_bytes.value));
	return result->message ? text_escape(pool, result->message) : NULL;
}

static json_t *make_reply(json_t *id, json_t *result)
{
	return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
}

static json_t *make_result(json_t *id, const char *text, bool is_error, json_t *structured)
{
	return make_reply(id,
			  json_pack("{s[{ss ss}] sb so*}", "content", "type", "text", "text", text,
				    "isError", is_error, "structuredContent", structured));
}

json_t *mcp_message_result(json_t *id, const struct tool_call *call, bool is_script)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct result *const result = &call->result;
	const char *const output = make_readable(&pool, call->output.items, call->output.count);
	const char *const message = advise(&pool, call, is_script);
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
	if (is_script)
		notes = pool_printf(&pool, "%s[exit code %d]", notes, result->exit_code);

	json_t *const structured =
		json_pack("{ss si ss ss? ss? so}", "output", output, "exit_code", result->exit_code,
			  "outcome", report_outcome(result), "limit", limit_name(result->limit),
			  "message", message, "denials", report_denials(result));
	return make_result(id, pool_printf(&pool, "%s%s", output, notes), result->exit_code != 0,
			   structured);
}

static json_t *make_error(struct pool *pool, json_t *id, enum rpc_error code, const char *message)
{
	return json_pack("{ss sO? s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
			 "message", text_escape(pool, message));
}

static json_t *introduce(struct pool *pool, const struct policy *policy, const json_t *params)
{
	const char *const wanted = text_of(params, "protocolVersion");
	const char *const dir =
		policy->fs.mount_at.text ? policy->fs.mount_at.text : policy->task_dir;
	return json_pack(
		"{ss s{s{}} s{ss ss} ss}", "protocolVersion",
		text_has_word(VERSIONS, wanted) ? wanted : LATEST_VERSION, "capabilities", "tools",
		"serverInfo", "name", "sbxrun", "version", PACKAGE_VERSION, "instructions",
		pool_printf(pool, "These tools work in a sandbox whose task dir is %s.%s",
			    text_escape(pool, dir),
			    policy->fs.task.value == TASK_REVIEW
				    ? " Changes to it are held until a person has reviewed them."
				    : ""));
}

json_t *mcp_message_refuse(struct pool *pool, struct mcp_action *action, json_t *id,
			   const char *why)
{
	action->refusal = pool_strdup(pool, why);
	return make_result(id, text_escape(pool, why), true, NULL);
}

static json_t *call_tool(struct pool *pool, const struct policy *policy, json_t *id,
			 const json_t *params, struct mcp_action *action)
{
	const char *const name = text_of(params, "name");
	const struct tool *const tool = find_tool(policy, name);
	json_t *const arguments = json_object_get(params, "arguments");
	struct error err;
	if (!tool)
		action->refusal = pool_printf(pool, "there is no tool \"%.60s\"", name);
	else if (arguments && !json_is_object(arguments))
		action->refusal = "arguments must be an object";
	else if (prepare(pool, tool, arguments, &action->request, &err) < 0)
		return mcp_message_refuse(pool, action, id, err.text);
	else
		action->id = json_incref(id);
	return action->id ? NULL : make_error(pool, id, RPC_INVALID_PARAMS, action->refusal);
}

json_t *mcp_message_read(struct pool *pool, const struct policy *policy, const char *line,
			 size_t size, struct mcp_action *action)
{
	if (size > MCP_MESSAGE_BYTES_MAX)
		return make_error(pool, NULL, RPC_INVALID_REQUEST,
				  "a message may have at most 16 MiB");
	if (size == 0 || (size == 1 && line[0] == '\r'))
		return NULL;
	json_error_t error;
	json_auto_t *message = json_loadb(line, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
	if (!message)
		return make_error(pool, NULL, RPC_PARSE, error.text);

	json_t *const id = json_object_get(message, "id");
	const json_t *const params = json_object_get(message, "params");
	const char *const method = text_of(message, "method");
	const bool has_id = json_is_string(id) || json_is_integer(id);
	/* This server sends no requests, so it ignores replies. */
	if (!method[0] && (json_object_get(message, "result") || json_object_get(message, "error")))
		return NULL;
	if (!text_equal(text_of(message, "jsonrpc"), "2.0") || !method[0] || (id && !has_id))
		return make_error(pool, has_id ? id : NULL, RPC_INVALID_REQUEST,
				  "this is not one JSON-RPC 2.0 request");
	if (!id && text_equal(method, "notifications/cancelled"))
		action->id = json_incref(json_object_get(params, "requestId"));
	if (!id)
		return NULL;
	if (text_equal(method, "tools/call"))
		return call_tool(pool, policy, id, params, action);
	if (text_equal(method, "initialize"))
		return make_reply(id, introduce(pool, policy, params));
	if (text_equal(method, "tools/list"))
		return make_reply(id, list_tools(pool, policy));
	if (text_equal(method, "ping"))
		return make_reply(id, json_object());
	return make_error(pool, id, RPC_NO_METHOD,
			  pool_printf(pool, "there is no method \"%.60s\"", method));
}
