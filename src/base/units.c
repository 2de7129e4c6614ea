#include "base/units.h"

#include <inttypes.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define DIGITS "0123456789"

struct suffix {
	uint64_t scale;
	const char *names[4]; /* the first is the one that is printed; a bare number has "" */
};

static const struct notation {
	const char *noun, *examples;
	struct suffix suffixes[6]; /* largest first */
} notations[] = {
	[UNIT_BYTES] = { "size",
			 "512K, 64M or 1.5G",
			 { { KIB << 30, { "T", "TB", "TiB" } },
			   { KIB << 20, { "G", "GB", "GiB" } },
			   { KIB << 10, { "M", "MB", "MiB" } },
			   { KIB, { "K", "KB", "KiB" } },
			   { 1, { "", "B" } } } },
	[UNIT_MILLISECONDS] = { "time",
				"500ms, 30s, 10m or 1.5h",
				{ { 3600000, { "h" } },
				  { 60000, { "m" } },
				  { 1000, { "s", "" } },
				  { 1, { "ms" } } } },
	[UNIT_COUNT] = { "whole number", "64 or 2048", { { 1, { "" } } } },
	[UNIT_MILLICPUS] = { "number of cores", "0.5 or 2", { { 1000, { "" } } } },
	[UNIT_NANODOLLARS] = { "number of dollars",
			       "0.25 or 10",
			       { { NANODOLLARS_PER_DOLLAR, { "" } } } },
};

/* 0 if the notation has no such suffix. */
static uint64_t scale_of(const struct notation *notation, const char *wanted)
{
	for (const struct suffix *suffix = notation->suffixes; suffix->scale; suffix++)
		for (const char *const *name = suffix->names; *name; name++)
			if (strcasecmp(*name, wanted) == 0)
				return suffix->scale;
	return 0;
}

int units_parse(enum unit unit, const char *text, uint64_t *value, struct error *err)
{
	if (strcasecmp(text, "unlimited") == 0) {
		*value = UNLIMITED;
		return 0;
	}

	const struct notation *const notation = &notations[unit];
	const char *const sign = text + (unit == UNIT_NANODOLLARS && *text == '$');
	const char *const whole = sign + (*sign == '-');
	const char *const point = whole + strspn(whole, DIGITS);
	const size_t places = *point == '.' ? strspn(point + 1, DIGITS) : 0;
	const char *const end = places ? point + 1 + places : point;
	const uint64_t scale = scale_of(notation, end + strspn(end, " \t"));
	/* No fraction of the smallest unit: "2.048" may be meant as 2048. */
	if (!scale || end == whole || (scale == 1 && places))
		return error_set(err, 0, "\"%.80s\" is not a %s; write one such as %s", text,
				 notation->noun, notation->examples);
	if (*sign == '-' || whole + strspn(whole, "0.") >= end)
		return error_set(err, 0,
				 "\"%.80s\" is not above zero; no limit is spelled \"unlimited\"",
				 text);

	/* Long multiplication from the last digit, which is exact for any number of them. */
	uint64_t part = 0, scaled;
	for (size_t i = places; i > 0; i--)
		part = (part + (uint64_t)(point[i] - '0') * scale) / 10;
	if (__builtin_mul_overflow(strtoull(whole, NULL, 10), scale, &scaled) ||
	    scaled > INT64_MAX - part)
		return error_set(err, 0,
				 "\"%.80s\" is too large; no limit is spelled \"unlimited\"", text);
	if (scaled + part == 0)
		return error_set(err, 0, "\"%.80s\" is too small; write a %s such as %s", text,
				 notation->noun, notation->examples);
	*value = scaled + part;
	return 0;
}

static const char *format_decimal(struct pool *pool, uint64_t value, uint64_t scale, int places)
{
	char *const text =
		pool_printf(pool, "%" PRIu64 ".%0*" PRIu64, value / scale, places, value % scale);
	char *last = text + strlen(text) - 1;
	while (*last == '0')
		last--;
	last[*last != '.'] = '\0';
	return text;
}

const char *units_format(struct pool *pool, enum unit unit, uint64_t value)
{
	if (value == UNLIMITED)
		return "unlimited";
	if (unit == UNIT_MILLICPUS)
		return format_decimal(pool, value, 1000, 3);
	if (unit == UNIT_NANODOLLARS)
		return format_decimal(pool, value, NANODOLLARS_PER_DOLLAR, 9);

	const struct suffix *suffix = notations[unit].suffixes;
	while (suffix->scale > 1 && (value == 0 || value % suffix->scale))
		suffix++;
	return pool_printf(pool, "%" PRIu64 "%s", value / suffix->scale, suffix->names[0]);
}

const char *units_describe(struct pool *pool, enum unit unit, uint64_t value)
{
	const char *const text = units_format(pool, unit, value);
	if (unit != UNIT_BYTES || text[strspn(text, DIGITS)])
		return text;
	return pool_printf(pool, "%s byte%s", text, value == 1 ? "" : "s");
}

const char *units_round_size(struct pool *pool, uint64_t bytes)
{
	const char *unit = "KMGT";
	double size = (double)bytes / 1024;
	for (; size >= 1024 && unit[1]; unit++)
		size /= 1024;
	return pool_printf(pool, "%.*f%c", size < 10, size, *unit);
}
