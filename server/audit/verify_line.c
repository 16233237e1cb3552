#include "audit/verify_line.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/hex.h"

enum { SIGNIFICANT_DIGITS = 10, EXPONENT_MIN = -100, EXPONENT_COUNT = 200 };

#define WRITE_LITERAL(output, literal) ((char *)mempcpy(output, literal, sizeof(literal) - 1))

/* Writes `count` zero-padded digits. Two digits per step halve the dependency chain of divisions. */
static inline char *write_digits(char *output, uint64_t number, size_t count)
{
	for (size_t remaining = count; remaining >= 2; remaining -= 2, number /= 100) {
		unsigned pair = (unsigned)(number % 100);

		output[remaining - 2] = (char)('0' + pair / 10);
		output[remaining - 1] = (char)('0' + pair % 10);
	}
	if (count % 2)
		*output = (char)('0' + number);
	return output + count;
}

static char *write_integer(char *output, uint64_t number)
{
	size_t count = 1;

	for (uint64_t power = 1; power <= number / 10; power *= 10)
		count++;
	return write_digits(output, number, count);
}

static double powers_of_ten[EXPONENT_COUNT];

static void init_powers_of_ten(void)
{
	for (int i = 0; i < EXPONENT_COUNT; i++)
		powers_of_ten[i] = pow(10, EXPONENT_MIN + i);
}

static double get_power_of_ten(int exponent)
{
	return powers_of_ten[exponent - EXPONENT_MIN];
}

/* Like %.10g, but rounds down, because the digest would not meet a difficulty that is rounded up. */
static char *write_decimal(char *output, double number)
{
	int exponent = (ilogb(number) * 1233 + 4096 * 100) / 4096 - 100 - 1; /* 1233 / 4096 is just under log10(2) */

	exponent += number >= get_power_of_ten(exponent + 1);
	exponent += number >= get_power_of_ten(exponent + 1);

	double scaled = number * get_power_of_ten(SIGNIFICANT_DIGITS - 1 - exponent);
	bool is_fixed_point = exponent >= -4 && exponent < SIGNIFICANT_DIGITS;
	int integer_digits = is_fixed_point ? exponent + 1 : 1;
	char *first = integer_digits > 0 ? output + 1 : WRITE_LITERAL(output, "0.000") - 3 - integer_digits;
	char *end = write_digits(first, (uint64_t)(int64_t)MIN(MAX(scaled, 1e9), 1e10 - 1), SIGNIFICANT_DIGITS);

	for (int i = 0; i < integer_digits; i++) {
		output[i] = output[i + 1];
		output[i + 1] = '.';
	}
	while (end[-1] == '0')
		end--;
	end -= end[-1] == '.';
	if (is_fixed_point)
		return end;
	return write_integer(exponent < 0 ? WRITE_LITERAL(end, "e-") : WRITE_LITERAL(end, "e+"),
			     (uint64_t)abs(exponent));
}

static char *write_digest(char *output, const struct digest *digest)
{
	struct digest reversed = digest_reverse(digest);

	return hex_encode(output, &reversed, sizeof reversed);
}

static char *write_text_line(char *output, const struct verify_line *line)
{
	static const char *const results[VERIFY_RESULT_COUNT] = {" valid   ", " invalid ", " duplicate ", " unproven "};

	output = stpcpy(write_integer(output, line->number), results[line->result]);
	if (line->digest)
		output = write_decimal(WRITE_LITERAL(write_digest(output, line->digest), " "), line->difficulty);
	else
		output = WRITE_LITERAL(output, "- -");
	if (line->reason)
		output = stpcpy(WRITE_LITERAL(output, " "), line->reason);
	return WRITE_LITERAL(output, "\n");
}

static char *write_json_line(char *output, const struct verify_line *line)
{
	static const char *const results[VERIFY_RESULT_COUNT] = {"true", "false", "false, \"duplicate\": true",
								 "false, \"unproven\": true"};

	output = write_integer(WRITE_LITERAL(output, "{\"line\": "), line->number);
	if (line->digest) {
		output = write_digest(WRITE_LITERAL(output, ", \"hash\": \""), line->digest);
		output = write_decimal(WRITE_LITERAL(output, "\", \"difficulty\": "), line->difficulty);
	}
	output = stpcpy(WRITE_LITERAL(output, ", \"valid\": "), results[line->result]);
	if (line->reason) {
		output = stpcpy(WRITE_LITERAL(output, ", \"reason\": \""), line->reason);
		output = WRITE_LITERAL(output, "\"");
	}
	return WRITE_LITERAL(output, "}\n");
}

char *format_verify_line(char *output, const struct verify_line *line, bool json)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_powers_of_ten);
	return json ? write_json_line(output, line) : write_text_line(output, line);
}
