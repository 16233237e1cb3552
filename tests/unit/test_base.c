#include "tests/unit/support/check.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/file_io.h"
#include "base/hex.h"
#include "base/memory.h"
#include "base/rate_limit.h"
#include "base/target.h"
#include "base/text.h"

TEST(hex_round_trips_for_any_size_and_case)
{
	uint8_t bytes[70], decoded[sizeof bytes];
	char text[2 * sizeof bytes + 1], pair[3];

	for (size_t size = 0; size <= sizeof bytes; size++) {
		fill_random_bytes(bytes, size);
		assert_ptr_equal(hex_encode(text, bytes, size), text + 2 * size);
		for (size_t i = 0; i < size; i++) {
			snprintf(pair, sizeof pair, "%02x", bytes[i]);
			assert_memory_equal(text + 2 * i, pair, 2);
			text[2 * i] = (char)toupper(text[2 * i]);
		}
		assert_true(hex_parse(decoded, size, text));
		assert_memory_equal(decoded, bytes, size);
	}
}

TEST(hex_decode_rejects_invalid_digits_and_lengths)
{
	uint8_t bytes[20];
	char text[2 * sizeof bytes];
	uint32_t number;

	for (int character = 0; character < 256; character++) {
		memset(text, '0', sizeof text);
		text[get_random_below(sizeof text)] = (char)character;
		assert_int_equal(hex_decode(bytes, sizeof bytes, text), isxdigit(character) != 0);
		assert_int_equal(hex_parse_uint32(&number, &(char){(char)character}, 1), isxdigit(character) != 0);
	}
	assert_false(hex_parse_uint32(&number, "123456789", 9));
	assert_false(hex_parse(bytes, 2, "abc"));
	assert_false(hex_parse(bytes, 2, "abcde"));
}

TEST(nbits_expansion_matches_bitcoin)
{
	struct digest target;

	assert_true(target_from_nbits(&target, 0x1d00ffff));
	assert_string_equal(digest_format(&target).text,
			    "00000000ffff0000000000000000000000000000000000000000000000000000");
	assert_true(target_to_difficulty(&target, 1) == 1);
	assert_true(target_from_nbits(&target, 0x02123456));
	assert_int_equal(load_le32(target.bytes), 0x1234);
	assert_true(target_from_nbits(&target, 0x220000ff));
	assert_false(target_from_nbits(&target, 0x22000100)); /* too large */
	assert_false(target_from_nbits(&target, 0x1d80ffff)); /* negative */
	assert_false(target_from_nbits(&target, 0x01003456)); /* zero */
}

TEST(difficulty_and_target_are_inverses)
{
	for (int i = 0; i < 2000; i++) {
		double scale = i % 2 ? 1 : 65536,
		       difficulty = scale * exp2((double)get_random_below(100000) / 1000 - 31);
		struct digest target = target_from_difficulty(difficulty, scale),
			      lower_target = target_from_difficulty(difficulty * 1.000001, scale);

		assert_true(fabs(target_to_difficulty(&target, scale) / difficulty - 1) < 1e-14);
		assert_true(meets_target(&target, &target) && meets_target(&lower_target, &target) &&
			    !meets_target(&target, &lower_target));
	}
	struct digest max_target = target_from_difficulty(1e-10, 1);

	assert_int_equal(strspn(digest_format(&max_target).text, "f"), 64);
}

TEST(compact_sizes_change_width_at_their_limits)
{
	struct bytes bytes = {};

	bytes_append_compact_size(&bytes, 0xfc);
	bytes_append_compact_size(&bytes, 0xfd);
	bytes_append_compact_size(&bytes, 0xffff);
	bytes_append_compact_size(&bytes, 0x10000);
	assert_false(bytes_append_hex(&bytes, "00zz"));
	assert_int_equal(bytes.size, 12);
	assert_memory_equal(bytes.data, "\xfc\xfd\xfd\x00\xfd\xff\xff\xfe\x00\x00\x01\x00", 12);
	bytes_clear(&bytes);
}

TEST(control_characters_and_invalid_utf8_are_escaped)
{
	char escaped[64], bidi_override[] = {'\xe2', '\x80', '\xae', 0};

	text_escape(escaped, sizeof escaped, "r\xc3\xa9g\n\x1b[2J\xff\xc2\x9b");
	assert_string_equal(escaped, "r\xc3\xa9g\\x0a\\x1b[2J\\xff\\xc2\\x9b");
	text_escape(escaped, sizeof escaped, bidi_override);
	assert_string_equal(escaped, "\\xe2\\x80\\xae");
	text_escape(escaped, 3, "a\xc3\xa9");
	assert_string_equal(escaped, "a");
}

TEST(escaped_text_is_valid_utf8)
{
	for (int i = 0; i < 20000; i++) {
		char raw[5] = {(char)(0xe0 + get_random_below(32))}, escaped[32];

		for (int offset = 1; offset < 4; offset++)
			raw[offset] = (char)(0x80 + get_random_below(64));
		text_escape(escaped, sizeof escaped, raw);
		json_t *string = json_string(escaped);

		assert_non_null(string);
		json_decref(string);
	}
}

TEST(quantities_are_formatted_with_units)
{
	assert_string_equal(format_hashrate(7.36e9).text, "7.36 GH/s");
	assert_string_equal(format_hashrate(999.7e3).text, "1.00 MH/s");
	assert_string_equal(format_duration(3.2 * 31557600).text, "3.2 years");
	assert_string_equal(format_duration(INFINITY).text, "never");
}

TEST(reserve_array_grows_geometrically_and_keeps_elements)
{
	size_t *values = nullptr, resize_count = 0;
	uint32_t capacity = 0;

	for (size_t i = 0; i < 1024; i++) {
		resize_count += i == capacity;
		RESERVE_ARRAY(values, capacity, i + 1);
		values[i] = i;
	}
	assert_int_equal(resize_count, 11);
	RESERVE_ARRAY(values, capacity, 5000);
	assert_int_equal(capacity, 5000);
	for (size_t i = 0; i < 1024; i++)
		assert_int_equal(values[i], i);
	free(values);
}

TEST(rate_limiter_allows_a_burst_then_one_event_per_interval)
{
	struct rate_limit limit = {.burst = 3, .interval_seconds = 6};
	struct rate_limiter limiter = {};

	for (int now = 0; now <= 1000; now += 1000) { /* idle time refills no more than one burst */
		for (unsigned i = 0; i < limit.burst; i++) {
			assert_true(rate_limiter_get_delay(&limiter, limit, now) == 0);
			rate_limiter_consume(&limiter, limit, now);
		}
		assert_true(rate_limiter_get_delay(&limiter, limit, now + 2) == 4);
		assert_true(rate_limiter_get_delay(&limiter, limit, now + 6) == 0);
	}
}

TEST(backoff_doubles_up_to_the_maximum)
{
	assert_true(backoff_get_seconds(1, 0.5, 30) == 0.5);
	assert_true(backoff_get_seconds(4, 0.5, 30) == 4);
	assert_true(backoff_get_seconds(UINT32_MAX, 0.5, 30) == 30);
}

TEST(host_port_has_brackets_only_for_ipv6)
{
	char *texts[] = {format_host_port("localhost", 3333), format_host_port("::1", 80), format_host_port("::1", 0)};
	const char *expected[] = {"localhost:3333", "[::1]:80", "[::1]"};

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		assert_string_equal(texts[i], expected[i]);
		free(texts[i]);
	}
}

TEST(parse_unsigned_accepts_only_digits_in_range)
{
	const char *invalid[] = {"", " 1", "+1", "-1", "1 ", "0x1", "1.0", "18446744073709551616"};
	uint64_t value = 0;

	assert_true(parse_unsigned(&value, "065535", 65535));
	assert_false(parse_unsigned(&value, "65536", 65535));
	for (size_t i = 0; i < COUNT_OF(invalid); i++)
		assert_false(parse_unsigned(&value, invalid[i], UINT64_MAX));
	assert_int_equal(value, 65535);
}

TEST(only_a_complete_byte_order_mark_is_skipped)
{
	assert_string_equal(skip_byte_order_mark("\xef\xbb\xbf{}"), "{}");
	assert_string_equal(skip_byte_order_mark("\xef\xbb"), "\xef\xbb");
}

TEST(password_option_matches_a_complete_field_name)
{
	const char *password = ",d id=1;diff=22, D=333,d=4;empty=";
	size_t length;

	assert_ptr_equal(find_password_option(password, "d", &length), strstr(password, "333"));
	assert_int_equal(length, 3);
	assert_non_null(find_password_option(password, "empty", &length));
	assert_int_equal(length, 0);
	assert_null(find_password_option(password, "dif", &length));
}

TEST(file_replace_is_atomic_and_leaves_no_temporary_file)
{
	char directory[] = "/tmp/assay-test-XXXXXX";
	struct stat status;

	assert_non_null(mkdtemp(directory));
	char *path = format_string("%s/file", directory), *temporary_path = format_string("%s/sub/file", directory);

	assert_true(file_replace(path, nullptr, "first", 5, 0640));
	assert_false(file_replace(path, temporary_path, "second", 6, 0600));
	assert_int_equal(errno, ENOENT);
	assert_true(stat(path, &status) == 0 && status.st_size == 5 && (status.st_mode & 0777) == 0640);
	*strrchr(temporary_path, '/') = '\0';
	assert_true(file_replace(path, temporary_path, "second", 6, 0600));
	assert_true(stat(path, &status) == 0 && status.st_size == 6 && (status.st_mode & 0777) == 0600);
	assert_true(unlink(path) == 0 && create_directories(path));
	assert_false(file_replace(path, nullptr, "third", 5, 0600));
	assert_int_equal(errno, EISDIR);
	assert_true(rmdir(path) == 0 && rmdir(directory) == 0);
	free(temporary_path);
	free(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hex_round_trips_for_any_size_and_case),
		cmocka_unit_test(hex_decode_rejects_invalid_digits_and_lengths),
		cmocka_unit_test(nbits_expansion_matches_bitcoin),
		cmocka_unit_test(difficulty_and_target_are_inverses),
		cmocka_unit_test(compact_sizes_change_width_at_their_limits),
		cmocka_unit_test(control_characters_and_invalid_utf8_are_escaped),
		cmocka_unit_test(escaped_text_is_valid_utf8),
		cmocka_unit_test(quantities_are_formatted_with_units),
		cmocka_unit_test(reserve_array_grows_geometrically_and_keeps_elements),
		cmocka_unit_test(rate_limiter_allows_a_burst_then_one_event_per_interval),
		cmocka_unit_test(backoff_doubles_up_to_the_maximum),
		cmocka_unit_test(host_port_has_brackets_only_for_ipv6),
		cmocka_unit_test(parse_unsigned_accepts_only_digits_in_range),
		cmocka_unit_test(only_a_complete_byte_order_mark_is_skipped),
		cmocka_unit_test(password_option_matches_a_complete_field_name),
		cmocka_unit_test(file_replace_is_atomic_and_leaves_no_temporary_file),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
