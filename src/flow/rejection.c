#include "flow/rejection.h"

#include "base/text.h"

enum {
	QUOTE_BYTES_MAX = 200,
	TRACE_STEPS_MAX = 12,
};

struct position rejection_locate(struct bytes text, struct cursor *cursor, uint32_t at)
{
	if (at < cursor->at)
		*cursor = (struct cursor){ 0 };
	for (; cursor->at < at && cursor->at < text.size; cursor->at++) {
		if (text.data[cursor->at] != '\n')
			continue;
		cursor->feeds++;
		cursor->line_start = cursor->at + 1;
	}
	return (struct position){ cursor->feeds + 1, cursor->at - cursor->line_start + 1 };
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

struct step {
	struct position position;
	const char *what;
};

struct trace_steps VECTOR(struct step);

/* From the source on. Of a long way, the steps nearest to the sink are kept. */
static struct trace_steps follow(struct pool *pool, struct bytes text, const struct origin *origin)
{
	struct trace_steps back = { 0 }, forth = { 0 };
	for (; origin; origin = origin->parent)
		if (back.count < TRACE_STEPS_MAX || !origin->parent)
			VECTOR_PUSH(pool, &back,
				    (struct step){ rejection_locate(text, &(struct cursor){ 0 },
								    origin->at),
						   text_escape(pool, pool_printf(pool, "%s%.200s",
										 origin->prefix,
										 origin->what)) });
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
	const struct trace_steps steps = follow(pool, text, rejection->label.origin);
	const char *lines =
		pool_printf(pool, "  %-5s %s\n  %s %s\n",
			    name_position(pool, rejection_locate(text, &(struct cursor){ 0 },
								 rejection->span.at)),
			    rejection_quote(pool, text, rejection->span),
			    text_equal(rejection->code, "syntax") ? "error: " : "sink:  ",
			    text_escape(pool, rejection->sink));
	if (steps.count)
		lines = pool_printf(
			pool, "%s  value:  %s is %s\n  source: %-5s %s (TAINTED)\n", lines,
			text_escape(pool, rejection->value), name_label(rejection->label),
			name_position(pool, steps.items[0].position), steps.items[0].what);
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
	const struct position position = rejection_locate(text, &(struct cursor){ 0 }, rejection->span.at);
	const struct trace_steps steps = follow(pool, text, rejection->label.origin);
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
		"input", rejection->input,
		"label", name_label(rejection->label),
		"trace", trace,
		"hint", escaped(pool, rejection->hint));
}
/* clang-format on */
