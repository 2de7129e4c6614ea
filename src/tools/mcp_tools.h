/* The MCP server's tools: their schemas, and the way from arguments to a call and back. */
#pragma once

#include <jansson.h>

#include "box/tool_call.h"

struct mcp_tool;

/* The result of tools/list. */
json_t *mcp_tools_list(const struct policy *policy);

/* NULL if the policy has no such tool. */
const struct mcp_tool *mcp_tools_find(const struct policy *policy, const char *name);

/* Fills in all of the request but its box. An error says what is wrong with the arguments. */
int mcp_tools_prepare(struct pool *pool, const struct mcp_tool *tool, json_t *arguments,
		      struct tool_request *request, struct error *err);

/* The result of tools/call, for a call that has ended, or for one that never began. */
json_t *mcp_tools_result(const struct mcp_tool *tool, const struct tool_call *call);
json_t *mcp_tools_refusal(const char *message);
