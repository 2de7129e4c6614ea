/* One line of the Model Context Protocol, read as JSON-RPC 2.0. Pure. */
#pragma once

#include "tools/mcp_tools.h"

enum {
	MCP_MESSAGE_BYTES_MAX = 16 << 20
};

/* What a message asks for. Its JSON values are the receiver's to free. */
struct mcp_action {
	json_t *reply;		     /* to send at once, or NULL */
	json_t *id;		     /* of the call to start or to cancel, or NULL */
	const struct mcp_tool *tool; /* NULL for a cancellation */
	struct tool_request request;
	const char *refusal; /* why a tool was not called, for the audit log; or NULL */
};

/* A NULL line stands for one that was too long. */
struct mcp_action mcp_message_read(struct pool *pool, const struct policy *policy, const char *line,
				   size_t size);

/* Takes over `result`. */
json_t *mcp_message_reply(json_t *id, json_t *result);
