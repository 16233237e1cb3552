#include "tests/unit/support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/verify_line.h"

enum { HASH_DIGITS = 2 * sizeof(struct digest) };

static const char *format_line(uint64_t number, double difficulty)
{
	static char text[VERIFY_LINE_MAX];

	*format_verify_line(text, &(struct verify_line){number, VERIFY_VALID, &(struct digest){}, difficulty, nullptr},
			    false) = '\0';
	return text;
}

static const char *format_difficulty(double difficulty)
{
	return format_line(1, difficulty) + strlen("1 valid   ") + HASH_DIGITS + 1;
}

TEST(difficulty_has_no_trailing_zeros)
{
	assert_string_equal(format_difficulty(1), "1\n");
	assert_string_equal(format_difficulty(2500), "2500\n");
	assert_string_equal(format_difficulty(0.5), "0.5\n");
	assert_string_equal(format_difficulty(0x1p-11), "0.00048828125\n");
	assert_string_equal(format_difficulty(0x1p-14), "6.103515625e-5\n");
	assert_string_equal(format_difficulty(9999999999.9), "9999999999\n");
	assert_string_equal(format_difficulty(1e10), "1e+10\n");
}

TEST(any_difficulty_is_rounded_down_to_ten_digits)
{
	for (int i = 0; i < 100000; i++) {
		double difficulty = pow(10, -30 + 1e-7 * (double)get_random_below(1290000000));
		double ratio = strtod(format_difficulty(difficulty), nullptr) / difficulty;

		if (ratio > 1 + 1e-15 || ratio < 1 - 1.01e-9)
			fail_test("%.17g is formatted as %s", difficulty, format_difficulty(difficulty));
	}
}

TEST(line_numbers_of_any_length_are_not_truncated)
{
	for (unsigned long long power = 1; power <= 1000000000000000000; power *= 10) {
		for (unsigned long long number = power - 1; number <= power; number++) {
			char expected[32];
			size_t length = (size_t)snprintf(expected, sizeof expected, "%llu valid", number);

			assert_memory_equal(format_line(number, 1), expected, length);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(difficulty_has_no_trailing_zeros),
		cmocka_unit_test(any_difficulty_is_rounded_down_to_ten_digits),
		cmocka_unit_test(line_numbers_of_any_length_are_not_truncated),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
