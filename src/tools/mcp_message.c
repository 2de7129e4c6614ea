#include "tools/mcp_message.h"

#include "base/text.h"

#define LATEST_VERSION "2025-11-25"
/* 2025-03-26 is left out, since it alone requires batches. */
#define VERSIONS LATEST_VERSION " 2025-06-18 2024-11-05"

enum rpc_error {
	RPC_PARSE = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
};

static struct mcp_action fail(struct pool *pool, json_t *id, enum rpc_error code,
			      const char *message)
{
	return (struct mcp_action){ .reply = json_pack("{ss sO? s{si ss}}", "jsonrpc", "2.0", "id",
						       id, "error", "code", code, "message",
						       text_escape(pool, message)) };
}

json_t *mcp_message_reply(json_t *id, json_t *result)
{
	return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
}

static const char *text_of(const json_t *object, const char *name)
{
	const char *const text = json_string_value(json_object_get(object, name));
	return text ? text : "";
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

static struct mcp_action call_tool(struct pool *pool, const struct policy *policy, json_t *id,
				   const json_t *params)
{
	const char *const name = text_of(params, "name");
	json_t *const arguments = json_object_get(params, "arguments");
	struct mcp_action action = { .tool = mcp_tools_find(policy, name) };
	struct error err;
	if (!action.tool || (arguments && !json_is_object(arguments))) {
		const char *const why =
			action.tool ? "arguments must be an object"
				    : pool_printf(pool, "there is no tool \"%.60s\"", name);
		action = fail(pool, id, RPC_INVALID_PARAMS, why);
		action.refusal = why;
	} else if (mcp_tools_prepare(pool, action.tool, arguments, &action.request, &err) < 0) {
		action.reply = mcp_message_reply(id, mcp_tools_refusal(err.text));
		action.refusal = pool_strdup(pool, err.text);
	} else {
		action.id = json_incref(id);
	}
	return action;
}

static struct mcp_action dispatch(struct pool *pool, const struct policy *policy,
				  const json_t *message)
{
	json_t *const id = json_object_get(message, "id");
	const json_t *const params = json_object_get(message, "params");
	const char *const method = text_of(message, "method");
	const bool has_id = json_is_string(id) || json_is_integer(id);
	/* This server sends no requests, so it ignores replies. */
	if (!method[0] && (json_object_get(message, "result") || json_object_get(message, "error")))
		return (struct mcp_action){ 0 };
	if (!text_equal(text_of(message, "jsonrpc"), "2.0") || !method[0] || (id && !has_id))
		return fail(pool, has_id ? id : NULL, RPC_INVALID_REQUEST,
			    "this is not one JSON-RPC 2.0 request");
	if (!id)
		return (struct mcp_action){ .id = text_equal(method, "notifications/cancelled")
							  ? json_incref(json_object_get(
								    params, "requestId"))
							  : NULL };
	if (text_equal(method, "tools/call"))
		return call_tool(pool, policy, id, params);

	json_t *const result = text_equal(method, "initialize")	  ? introduce(pool, policy, params)
			       : text_equal(method, "tools/list") ? mcp_tools_list(policy)
			       : text_equal(method, "ping")	  ? json_object()
								  : NULL;
	return result ? (struct mcp_action){ .reply = mcp_message_reply(id, result) }
		      : fail(pool, id, RPC_NO_METHOD,
			     pool_printf(pool, "there is no method \"%.60s\"", method));
}

struct mcp_action mcp_message_read(struct pool *pool, const struct policy *policy, const char *line,
				   size_t size)
{
	if (!line)
		return fail(pool, NULL, RPC_INVALID_REQUEST,
			    pool_printf(pool, "a message may have at most %d MiB",
					MCP_MESSAGE_BYTES_MAX >> 20));
	if (size == 0 || (size == 1 && line[0] == '\r'))
		return (struct mcp_action){ 0 };
	json_error_t error;
	json_t *const message = json_loadb(line, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
	const struct mcp_action action =
		message ? dispatch(pool, policy, message) : fail(pool, NULL, RPC_PARSE, error.text);
	json_decref(message);
	return action;
}
