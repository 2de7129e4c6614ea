#include "flow/rejection.h"

#include "base/text.h"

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
	const char *const start = pool_strndup(pool, text.data + span.at,
					       size < QUOTE_BYTES_MAX ? size : QUOTE_BYTES_MAX);
	const size_t length = strcspn(start, "\n");
	return text_escape(
		pool, pool_printf(pool, "%.*s%s", (int)length, start, length < size ? " ..." : ""));
}

struct trace_step {
	struct position position;
	const char *what;
};

struct trace_steps VECTOR(struct trace_step);

/* The taint's way from its source. Of a long way, only the source and the last steps are kept. */
static struct trace_steps follow(struct pool *pool, struct bytes text, const struct origin *origin)
{
	struct trace_steps back = { 0 }, forth = { 0 };
	for (; origin; origin = origin->parent) {
		if (back.count >= TRACE_STEPS_MAX && origin->parent)
			continue;
		const char *const what =
			pool_printf(pool, "%s%.200s", origin->prefix, origin->what);
		const struct position position = rejection_locate(text, POSITION_FIRST, origin->at);
		VECTOR_PUSH(pool, &back, (struct trace_step){ position, text_escape(pool, what) });
	}
	while (back.count > 0)
		VECTOR_PUSH(pool, &forth, back.items[--back.count]);
	return forth;
}

static const char *name_label(struct label label)
{
	return label.bits == LABEL_MIXED ? "MIXED" : label.bits == LABEL_TAINTED ? "TAINTED" : NULL;
}

static const char *name_position(struct pool *pool, struct position position)
{
	return pool_printf(pool, "%u:%u", position.line, position.column);
}

const char *rejection_describe(struct pool *pool, struct bytes text,
			       const struct rejection *rejection)
{
	const struct trace_steps steps = follow(pool, text, rejection->input.label.origin);
	const struct position position = rejection_locate(text, POSITION_FIRST, rejection->span.at);
	const char *lines =
		pool_printf(pool, "  %-5s %s\n  %s %s\n", name_position(pool, position),
			    rejection_quote(pool, text, rejection->span),
			    text_equal(rejection->code, "syntax") ? "error: " : "sink:  ",
			    text_escape(pool, rejection->sink));
	if (steps.count)
		lines = pool_printf(pool, "%s  value:  %s is %s\n  source: %-5s %s (TAINTED)\n",
				    lines, text_escape(pool, rejection->input.name),
				    name_label(rejection->input.label),
				    name_position(pool, steps.items[0].position),
				    steps.items[0].what);
	for (size_t i = 1; i < steps.count; i++)
		lines = pool_printf(pool, i == 1 ? "%s  via:    %-5s %s%s" : "%s -> %s %s%s", lines,
				    name_position(pool, steps.items[i].position),
				    steps.items[i].what, i + 1 == steps.count ? "\n" : "");
	return pool_printf(pool, "%s  hint:   %s\n", lines, text_escape(pool, rejection->hint));
}

static json_t *escaped(struct pool *pool, const char *text)
{
	return text ? json_string(text_escape(pool, text)) : json_null();
}

/* clang-format off */
json_t *rejection_json(struct pool *pool, struct bytes text, const struct rejection *rejection)
{
	const bool is_rejected = rejection->code;
	const struct position position = rejection_locate(text, POSITION_FIRST, rejection->span.at);
	const struct trace_steps steps = follow(pool, text, rejection->input.label.origin);
	json_t *const trace = json_array();
	VECTOR_EACH(step, &steps)
		json_array_append_new(trace, json_pack("{si si ss}",
			"line", step->position.line, "col", step->position.column, "what", step->what));
	return json_pack("{ss ss? so so so so ss? ss? so so}",
		"verdict", is_rejected ? "reject" : "accept",
		"code", rejection->code,
		"line", is_rejected ? json_integer(position.line) : json_null(),
		"col", is_rejected ? json_integer(position.column) : json_null(),
		"sink", escaped(pool, rejection->sink),
		"dest", escaped(pool, rejection->dest),
		"input", rejection->input.kind,
		"label", name_label(rejection->input.label),
		"trace", trace,
		"hint", escaped(pool, rejection->hint));
}
/* clang-format on */
