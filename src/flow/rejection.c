#include "flow/rejection.h"

#include "base/amount.h"

enum {
	QUOTE_BYTES_MAX = 200,
	TRACE_STEPS_MAX = 12,
};

struct position rejection_locate(struct bytes text, struct position from, uint32_t at)
{
	for (; from.at < at && from.at < text.size; from.at++) {
		const bool ends_line = text.data[from.at] == '\n';
		from.line += ends_line;
		from.column = ends_line ? 1 : from.column + 1;
	}
	return from;
}

const char *rejection_quote(struct pool *pool, struct bytes text, struct span span)
{
	const size_t size = span.end - span.at;
	const char *const start =
		pool_strndup(pool, text.data + span.at, least(size, QUOTE_BYTES_MAX));
	const size_t length = strcspn(start, "\n");
	return text_escape(
		pool, pool_printf(pool, "%.*s%s", (int)length, start, length < size ? " ..." : ""));
}

/* The taint's way from its source. Of a long way, only the source and the last steps are kept. */
static json_t *follow(struct pool *pool, struct bytes text, const struct origin *origin)
{
	json_t *const trace = json_array();
	for (; origin; origin = origin->parent) {
		if (json_array_size(trace) >= TRACE_STEPS_MAX && origin->parent)
			continue;
		const char *const what =
			pool_printf(pool, "%s%.200s", origin->prefix, origin->what);
		const struct position at = rejection_locate(text, POSITION_FIRST, origin->at);
		json_array_insert_new(trace, 0,
				      json_pack("{si si ss}", "line", at.line, "col", at.column,
						"what", text_escape(pool, what)));
	}
	return trace;
}

static const char *const label_names[] = { [LABEL_TAINTED] = "TAINTED", [LABEL_MIXED] = "MIXED" };

const char *rejection_describe(struct pool *pool, struct bytes text,
			       const struct rejection *rejection)
{
	const struct tainted_input *const input = &rejection->input;
	json_auto_t *trace = follow(pool, text, input->label.origin);
	struct position at = rejection_locate(text, POSITION_FIRST, rejection->span.at);
	const char *lines = pool_printf(
		pool, "  %-5s %s\n  %s %s", pool_printf(pool, "%u:%u", at.line, at.column),
		rejection_quote(pool, text, rejection->span),
		text_equal(rejection->code, "syntax") ? "error: " : "sink:  ",
		text_escape(pool, rejection->sink));
	for (size_t i = 0; i < json_array_size(trace); i++) {
		const char *what = "";
		json_unpack(json_array_get(trace, i), "{si si ss}", "line", &at.line, "col",
			    &at.column, "what", &what);
		const char *const place = pool_printf(pool, "%u:%u", at.line, at.column);
		if (i == 0)
			lines = pool_printf(pool,
					    "%s\n  value:  %s is %s\n  source: %-5s %s (TAINTED)",
					    lines, text_escape(pool, input->name),
					    label_names[input->label.bits], place, what);
		else
			lines = pool_printf(pool, i == 1 ? "%s\n  via:    %-5s %s" : "%s -> %s %s",
					    lines, place, what);
	}
	return pool_printf(pool, "%s\n  hint:   %s\n", lines, text_escape(pool, rejection->hint));
}

/* clang-format off */
json_t *rejection_json(struct pool *pool, struct bytes text, const struct rejection *rejection)
{
	const bool is_rejected = rejection->code;
	const struct position position = rejection_locate(text, POSITION_FIRST, rejection->span.at);
	return json_pack("{ss ss? so so ss? ss? ss? ss? so ss?}",
		"verdict", is_rejected ? "reject" : "accept",
		"code", rejection->code,
		"line", is_rejected ? json_integer(position.line) : json_null(),
		"col", is_rejected ? json_integer(position.column) : json_null(),
		"sink", is_rejected ? text_escape(pool, rejection->sink) : NULL,
		"dest", rejection->dest ? text_escape(pool, rejection->dest) : NULL,
		"input", rejection->input.kind,
		"label", label_names[rejection->input.label.bits],
		"trace", follow(pool, text, rejection->input.label.origin),
		"hint", is_rejected ? text_escape(pool, rejection->hint) : NULL);
}
/* clang-format on */
