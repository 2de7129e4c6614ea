/* A line from an MCP client, and the same bytes as a tool's output. */
#include "fuzz.h"
#include "tools/mcp_message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct policy_text prefix = { .text = "https://a.test" };
	const struct policy policy = { .task_dir = "/task", .fetch.allow = { &prefix, 1, 1 } };
	AUTO_POOL struct pool pool = { 0 };
	const struct bytes line = fuzz_bytes(&pool, data, size);
	struct mcp_action action = { 0 };
	json_decref(mcp_message_read(&pool, &policy, line.data, size, &action));
	json_decref(action.id);

	const struct tool_call call = { .output = { line.data, size, size } };
	json_auto_t *reply = mcp_message_result(json_null(), &call, true);
	require(json_object_get(json_object_get(reply, "result"), "structuredContent"));
	return 0;
}
