#include "tools/mcp_result.h"

#include <inttypes.h>

#include "base/text.h"
#include "record/report.h"
#include "tools/image.h"
#include "tools/readable.h"

/* The room of each part of a result. The output is sent twice, as text and as a member. */
enum {
	OUTPUT_ROOM = READABLE_OUTPUT_ROOM,
	NOTES_ROOM = 5000,
	DENIALS_ROOM = 5000,
	MESSAGE_ROOM = 2000,
	/* The id, the members' names, and twice the line that marks a cut. */
	FRAME_ROOM = 3000,
	PROGRESS_ROOM = 200,
	/* A cut moves this far to fall between two lines. */
	LINE_SEARCH_BYTES = 400,
};

_Static_assert(2 * OUTPUT_ROOM + NOTES_ROOM + DENIALS_ROOM + MESSAGE_ROOM + FRAME_ROOM <=
		       MCP_RESULT_BYTES_MAX,
	       "the parts must fit a result");
_Static_assert(OUTPUT_ROOM / 2 + 4 <= TOOL_OUTPUT_TAIL_BYTES, "the tail must fill its room");

bool mcp_result_cuts(const struct tool_output *output)
{
	size_t room = OUTPUT_ROOM;
	return readable_start(output->head, &room).size < output->size;
}

static const char *tell_where(struct pool *pool, const struct tool_output *output, const char *log)
{
	if (!log)
		return "to see them, send the output to a file";
	if (output->spool_bytes == output->size)
		return pool_printf(pool, "the whole output is in %s", log);
	return pool_printf(pool, "the first %" PRIu64 " bytes are in %s", output->spool_bytes, log);
}

static const char *show_output(struct pool *pool, const struct tool_output *output, const char *log)
{
	if (!mcp_result_cuts(output))
		return readable_text(pool, output->head);
	size_t room = OUTPUT_ROOM / 2;
	struct bytes head = readable_start(output->head, &room),
		     tail = readable_end(output->tail, OUTPUT_ROOM / 2);
	const char *const head_end =
		memrchr(head.data + head.size - LINE_SEARCH_BYTES, '\n', LINE_SEARCH_BYTES);
	char *const tail_start = memchr(tail.data, '\n', LINE_SEARCH_BYTES);
	if (head_end)
		head.size = (size_t)(head_end + 1 - head.data);
	if (tail_start)
		tail = (struct bytes){ tail_start + 1,
				       tail.size - (size_t)(tail_start + 1 - tail.data) };
	size_t line = 1;
	for (size_t i = 0; i < head.size; i++)
		line += head.data[i] == '\n';
	return pool_printf(pool, "%s%s[%" PRIu64 " bytes are left out here, from line %zu; %s]\n%s",
			   readable_text(pool, head), head_end ? "" : "\n",
			   output->size - head.size - tail.size, line,
			   tell_where(pool, output, log), readable_text(pool, tail));
}

static const char *advise_on_time(struct pool *pool, const struct tool_call *call)
{
	const uint64_t time_ms = call->policy.limits.time_ms.value;
	const char *const time = units_format(pool, UNIT_MILLISECONDS, time_ms);
	if (time_ms == call->time_ms_max)
		return pool_printf(pool,
				   "stopped after %s; that is the policy's limit, which holds "
				   "whatever the timeout, so split the work",
				   time);
	return pool_printf(
		pool, "stopped after %s; pass a longer timeout%s%s%s", time,
		call->time_ms_max == UNLIMITED ? "" : ", up to ",
		call->time_ms_max == UNLIMITED
			? ""
			: units_format(pool, UNIT_MILLISECONDS, call->time_ms_max),
		policy_is_flow(&call->policy) ? "" : ", or run it with background set to true");
}

/* What a model can do about it, where the limit's own message speaks of flags. */
static const char *advise(struct pool *pool, const struct tool_call *call, bool is_script)
{
	const struct result *const result = &call->result;
	if (result->limit == LIMIT_TIME && is_script)
		return advise_on_time(pool, call);
	if (result->limit == LIMIT_OUTPUT)
		return pool_printf(
			pool,
			"stopped after %s of output, the policy's limit; send it to a file, and "
			"read a part of that",
			units_describe(pool, UNIT_BYTES, call->policy.limits.output_bytes.value));
	return result->message ? text_escape(pool, result->message) : NULL;
}

static const char *list_notes(struct pool *pool, const struct result *result, const char *message,
			      const char *note)
{
	const char *notes = "";
	if (message)
		notes = pool_printf(pool, "[%s]\n%s", message,
				    result->details ? result->details : "");
	if (note)
		notes = pool_printf(pool, "%s[%s]\n", notes, note);
	VECTOR_EACH(denial, &result->denials)
		notes = pool_printf(
			pool,
			"%s[denied by the sandbox: %s %s. Only its operator can change that: %s]\n",
			notes, denial->kind, denial->what, denial->hint);
	if (result->note)
		notes = pool_printf(pool, "%s[%s]\n", notes, text_escape(pool, result->note));
	notes = readable_clip(pool, notes, NOTES_ROOM);
	return notes[0] && !text_ends(notes, "\n") ? pool_printf(pool, "%s\n", notes) : notes;
}

/* The audit log has those that do not fit. */
static json_t *list_denials(const struct result *result)
{
	json_t *const denials = report_denials(result);
	while (json_dumpb(denials, NULL, 0, JSON_COMPACT) > DENIALS_ROOM)
		json_array_remove(denials, json_array_size(denials) - 1);
	return denials;
}

static json_t *make_result(const char *text, bool is_error, json_t *structured)
{
	return json_pack("{s[{ss ss}] sb so*}", "content", "type", "text", "text", text, "isError",
			 is_error, "structuredContent", structured);
}

json_t *mcp_result_of(enum mcp_tool tool, const struct tool_call *call, struct mcp_extras extras)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct result *const result = &call->result;
	const struct bytes head = call->output.head;
	const char *const image_type =
		tool == MCP_TOOL_VIEW && !result->exit_code && head.size == call->output.size
			? image_media_type(head)
			: NULL;
	/* With structured content beside it, some clients would drop the image. */
	if (image_type)
		return json_pack("{s[{ss ss ss}] sb}", "content", "type", "image", "mimeType",
				 image_type, "data", image_base64(&pool, head), "isError", false);

	const bool is_script = tool == MCP_TOOL_BASH;
	const char *const output = show_output(&pool, &call->output, extras.log);
	const char *message = advise(&pool, call, is_script);
	const char *const note = extras.note ? text_escape(&pool, extras.note) : NULL;
	const char *const text = pool_printf(
		&pool, "%s%s%s%s", output, output[0] && !text_ends(output, "\n") ? "\n" : "",
		list_notes(&pool, result, message, note),
		is_script ? pool_printf(&pool, "[exit code %d]", result->exit_code) : "");
	/* Some clients show a model nothing but the structured content. */
	if (note)
		message = message ? pool_printf(&pool, "%s; %s", message, note) : note;
	return make_result(text, result->exit_code != 0,
			   json_pack("{ss ss? si ss ss? ss? so}", "output", output, "output_file",
				     extras.log, "exit_code", result->exit_code, "outcome",
				     report_outcome(result), "limit", limit_name(result->limit),
				     "message",
				     message ? readable_clip(&pool, message, MESSAGE_ROOM) : NULL,
				     "denials", list_denials(result)));
}

json_t *mcp_result_refusal(const char *why)
{
	AUTO_POOL struct pool pool = { 0 };
	return make_result(text_escape(&pool, why), true, NULL);
}

json_t *mcp_result_progress(json_t *token, uint64_t seconds, const struct tool_output *output)
{
	AUTO_POOL struct pool pool = { 0 };
	/* A progress bar ends its lines with a carriage return. */
	const char *const data = output->tail.data;
	size_t end = output->tail.size, room = PROGRESS_ROOM;
	while (end && (data[end - 1] == '\n' || data[end - 1] == '\r'))
		end--;
	size_t start = end;
	while (start && data[start - 1] != '\n' && data[start - 1] != '\r')
		start--;
	const struct bytes line =
		readable_start((struct bytes){ output->tail.data + start, end - start }, &room);
	return json_pack("{sO sI ss*}", "progressToken", token, "progress", (json_int_t)seconds,
			 "message", line.size ? readable_text(&pool, line) : NULL);
}
