#include "base/amount.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint64_t compute_power_of_ten(size_t exponent)
{
	uint64_t power = 1;

	while (exponent--)
		power *= 10;
	return power;
}

struct short_text amount_format(int64_t amount, unsigned decimals)
{
	uint64_t magnitude = amount < 0 ? -(uint64_t)amount : (uint64_t)amount, unit = compute_power_of_ten(decimals);
	struct short_text result;

	/* With a precision of 0, the value 0 prints no digit. */
	snprintf(result.text, sizeof result.text, "%s%" PRIu64 "%s%.*" PRIu64, amount < 0 ? "-" : "", magnitude / unit,
		 decimals ? "." : "", (int)decimals, magnitude % unit);
	return result;
}

bool amount_parse(int64_t *amount, const char *text, unsigned decimals)
{
	size_t integer_length = strcspn(text, ".");
	const char *fraction = text + integer_length + (text[integer_length] == '.');
	char digits[2 * DECIMALS_MAX + 4];
	uint64_t value;

	if (strlen(fraction) > decimals || strlen(text) >= sizeof digits)
		return false;
	uint64_t scale = compute_power_of_ten(decimals - strlen(fraction));

	stpcpy(mempcpy(digits, text, integer_length), fraction);
	if (!parse_unsigned(&value, digits, INT64_MAX / scale))
		return false;
	*amount = (int64_t)(value * scale);
	return true;
}
