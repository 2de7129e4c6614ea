#include "base/units.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"

#define KIB UINT64_C(1024)

struct suffix {
	const char *names[3]; /* the first is the one that is printed */
	uint64_t scale;
};

/* Largest first. A bare number has the suffix "". */
static const struct suffix sizes[] = {
	{ { "T", "TB", "TiB" }, KIB << 30 },
	{ { "G", "GB", "GiB" }, KIB << 20 },
	{ { "M", "MB", "MiB" }, KIB << 10 },
	{ { "K", "KB", "KiB" }, KIB },
	{ { "", "B" }, 1 },
};
static const struct suffix times[] = {
	{ { "h" }, 3600000 },
	{ { "m" }, 60000 },
	{ { "s", "" }, 1000 },
	{ { "ms" }, 1 },
};
static const struct suffix counts[] = { { { "" }, 1 } };
static const struct suffix rates[] = { { { "" }, 1000 } };
static const struct suffix amounts[] = { { { "" }, NANODOLLARS_PER_DOLLAR } };

static const struct notation {
	const struct suffix *suffixes; /* ends with the one of the smallest scale */
	size_t count;
	const char *noun, *examples;
} notations[] = {
	[UNIT_BYTES] = { sizes, ARRAY_SIZE(sizes), "size", "512K, 64M or 1.5G" },
	[UNIT_MILLISECONDS] = { times, ARRAY_SIZE(times), "time", "500ms, 30s, 10m or 1.5h" },
	[UNIT_COUNT] = { counts, ARRAY_SIZE(counts), "whole number", "64 or 2048" },
	[UNIT_MILLICPUS] = { rates, ARRAY_SIZE(rates), "number of cores", "0.5 or 2" },
	[UNIT_NANODOLLARS] = { amounts, ARRAY_SIZE(amounts), "number of dollars", "0.25 or 10" },
};

/* A number as written, in pieces. */
struct decimal {
	bool negative;
	const char *whole, *fraction, *suffix;
	size_t whole_length, fraction_length;
};

static struct decimal decimal_split(const char *text)
{
	static const char digits[] = "0123456789";
	struct decimal number = { .negative = *text == '-' };
	number.whole = text + number.negative;
	number.whole_length = strspn(number.whole, digits);
	number.fraction = number.whole + number.whole_length;
	if (number.fraction[0] == '.' && strspn(number.fraction + 1, digits) > 0)
		number.fraction_length = strspn(++number.fraction, digits);
	number.suffix = number.fraction + number.fraction_length;
	number.suffix += strspn(number.suffix, " \t");
	return number;
}

/* The number times `scale`, rounded down. False if that is over INT64_MAX. */
static bool decimal_scale(const struct decimal *number, uint64_t scale, uint64_t *value)
{
	/* Long multiplication from the last digit, which is exact for any number of them. */
	uint64_t part = 0, whole = 0;
	for (size_t i = number->fraction_length; i-- > 0;)
		part = (part + (uint64_t)(number->fraction[i] - '0') * scale) / 10;
	for (size_t i = 0; i < number->whole_length; i++)
		if (__builtin_mul_overflow(whole, 10, &whole) ||
		    __builtin_add_overflow(whole, number->whole[i] - '0', &whole))
			return false;
	return !__builtin_mul_overflow(whole, scale, &whole) &&
	       !__builtin_add_overflow(whole, part, value) && *value <= INT64_MAX;
}

static bool decimal_is_zero(const struct decimal *number)
{
	return strspn(number->whole, "0") == number->whole_length &&
	       strspn(number->fraction, "0") == number->fraction_length;
}

/* 0 if the notation has no such suffix. */
static uint64_t scale_of(const struct notation *notation, const char *name)
{
	for (size_t i = 0; i < notation->count; i++) {
		const struct suffix *const suffix = &notation->suffixes[i];
		for (size_t j = 0; j < ARRAY_SIZE(suffix->names) && suffix->names[j]; j++)
			if (strcasecmp(suffix->names[j], name) == 0)
				return suffix->scale;
	}
	return 0;
}

int units_parse(enum unit unit, const char *text, uint64_t *value, struct error *err)
{
	if (strcasecmp(text, "unlimited") == 0) {
		*value = UNLIMITED;
		return 0;
	}

	const struct notation *const notation = &notations[unit];
	const struct decimal number =
		decimal_split(text + (unit == UNIT_NANODOLLARS && *text == '$'));
	const uint64_t scale = scale_of(notation, number.suffix);
	/* No fraction of the smallest unit: "2.048" may be meant as 2048. */
	if (!scale || number.whole_length + number.fraction_length == 0 ||
	    (scale == 1 && number.fraction_length))
		return error_set(err, 0, "\"%.80s\" is not a %s; write one such as %s", text,
				 notation->noun, notation->examples);
	if (number.negative || decimal_is_zero(&number))
		return error_set(err, 0,
				 "\"%.80s\" is not above zero; no limit is spelled \"unlimited\"",
				 text);

	uint64_t scaled = 0;
	if (!decimal_scale(&number, scale, &scaled))
		return error_set(err, 0,
				 "\"%.80s\" is too large; no limit is spelled \"unlimited\"", text);
	if (scaled == 0)
		return error_set(err, 0, "\"%.80s\" is too small; write a %s such as %s", text,
				 notation->noun, notation->examples);
	*value = scaled;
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
