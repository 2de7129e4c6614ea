/* The Model Context Protocol: from a line of JSON-RPC 2.0 to a tool's call, and back. Pure. */
#pragma once

#include <jansson.h>

#include "box/tool_call.h"

enum {
	MCP_MESSAGE_BYTES_MAX = 16 << 20
};

/* What a message asks for, beside a reply. */
struct mcp_action {
	json_t *id; /* of the call to start or to cancel, or NULL; the receiver frees it */
	struct tool_request request; /* it has no words for a cancellation */
	const char *refusal;	     /* why a tool was not called, for the audit log; or NULL */
};

/* Fills in a zeroed action, and returns any reply. A line that is too long need not be whole. */
json_t *mcp_message_read(struct pool *pool, const struct policy *policy, const char *line,
			 size_t size, struct mcp_action *action);

/* The reply to a call that will not begin. */
json_t *mcp_message_refuse(struct pool *pool, struct mcp_action *action, json_t *id,
			   const char *why);

/* The reply to a call that has ended. */
json_t *mcp_message_result(json_t *id, const struct tool_call *call, bool is_script);
