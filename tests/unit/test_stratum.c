/* The parts of the Stratum server that have no I/O. tests/system tests the whole server. */
#include "support/check.h"

#include <arpa/inet.h>

#include "base/memory.h"
#include "mining/extranonce.h"
#include "mining/share_limiter.h"
#include "net/proxy_protocol.h"
#include "sv1/codec.h"

#define SIZED(literal) literal, sizeof(literal) - 1
#define PROXY_V2 "\r\n\r\n\0\r\nQUIT\n"

static struct in6_addr parse_address(const char *text)
{
	struct in6_addr address;

	assert_int_equal(inet_pton(AF_INET6, text, &address), 1);
	return address;
}

TEST(object_frame_ends_at_matching_bracket)
{
	assert_int_equal(frame_object(SIZED("{\"a\":\"}\\\"}\",\"b\":[{}]}{\"next\"")), 21);
	assert_int_equal(frame_object(SIZED("{\"a\":[1]")), 0);
	assert_int_equal(frame_object(SIZED("{\"broken\n{}")), 9);
	assert_int_equal(frame_line(SIZED("{}{}")), 0);
}

TEST(deep_json_nesting_is_rejected)
{
	struct error error;

	assert_null(frame_parse(SIZED("{\"a\":[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]}"), &error));
	assert_non_null(strstr(error.text, "nests deeper"));
	json_t *message = frame_parse(SIZED("{\"a\":[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]}"), &error);

	assert_non_null(message);
	json_decref(message);
}

TEST(submit_scanner_accepts_real_miner_formats)
{
	static const char *const lines[] = {
		"{\"id\":4,\"method\":\"mining.submit\",\"params\":[\"u\",\"j\",\"00\",\"t\",\"n\"]}\n",
		"{\"params\": [\"u\", \"j\", \"00\", \"t\", \"n\", \"v\"], \"id\": 4, \"method\": "
		"\"mining.submit\"}\r\n",
		"{\"jsonrpc\":\"2.0\",\"method\": \"mining.submit\", \"params\": [\"u\",\"j\",\"\",\"t\",\"n\"], "
		"\"id\":\"4\"}",
	};
	struct submit submit;

	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		assert_true(submit_scan(&submit, lines[i], strlen(lines[i])));
		assert_int_equal(*submit.fields[SUBMIT_NONCE].text, 'n');
		assert_int_equal(submit.fields[SUBMIT_VERSION].size, i == 1);
		assert_memory_equal(submit.id.text, i == 2 ? "\"4\"" : "4", submit.id.size);
		for (size_t size = 0; lines[i][size] != '}'; size++)
			assert_false(submit_scan(&submit, lines[i], size + 1));
	}
}

static void assert_proxy_address(const char *header, size_t size, const char *expected)
{
	struct in6_addr source = parse_address("::1"), expected_address = parse_address(expected);
	uint8_t bytes[PROXY_HEADER_MAX];

	memset(bytes, '{', sizeof bytes);
	memcpy(bytes, header, size);
	for (size_t prefix_size = 0; prefix_size < size; prefix_size++)
		assert_int_equal(proxy_parse(&source, bytes, prefix_size), PROXY_INCOMPLETE);
	assert_int_equal(proxy_parse(&source, bytes, sizeof bytes), size);
	assert_memory_equal(&source, &expected_address, sizeof expected_address);
}

TEST(proxy_header_gives_client_address)
{
	assert_proxy_address(SIZED("PROXY TCP4 192.0.2.1 10.0.0.1 5000 3333\r\n"), "::ffff:192.0.2.1");
	assert_proxy_address(SIZED("PROXY TCP6 2001:db8::1 ::1 5000 3333\r\n"), "2001:db8::1");
	assert_proxy_address(SIZED("PROXY UNKNOWN\r\n"), "::1");
	assert_proxy_address(SIZED(PROXY_V2 "\x21\x11\0\x0f\xc0\0\2\1\x0a\0\0\1ppPP\4\0\0"), "::ffff:192.0.2.1");
	assert_proxy_address(SIZED(PROXY_V2 "\x21\x21\0\x24\x20\1\0\0\0\0\0\0\0\0\0\0\0\0\0\7destination addrppPP"),
			     "2001::7");
	assert_proxy_address(SIZED(PROXY_V2 "\x20\0\0\0"), "::1");
}

static int parse_proxy(const char *header, size_t size)
{
	return proxy_parse(&(struct in6_addr){}, (const uint8_t *)header, size);
}

TEST(malformed_proxy_header_is_rejected)
{
	assert_int_equal(parse_proxy(SIZED("{")), PROXY_INVALID);
	assert_int_equal(parse_proxy(SIZED("PROXY TCP4 192.0.2.1\r\n")), PROXY_INVALID);
	assert_int_equal(parse_proxy(SIZED("PROXY TCP4 ::1 ::1 1 2\r\n")), PROXY_INVALID);
	assert_int_equal(parse_proxy(SIZED(PROXY_V2 "\x21\x11\0\4")), PROXY_INVALID);
	assert_int_equal(parse_proxy(SIZED(PROXY_V2 "\x31\x11\0\x0c")), PROXY_INVALID);
	assert_int_equal(parse_proxy(SIZED(PROXY_V2 "\x21\x11\xff\xff")), PROXY_INVALID);
}

TEST(allocated_extranonces_are_unique)
{
	static const size_t capacities[] = {[1] = 255, [2] = 65535, [3] = 65535};

	for (size_t size = 1; size < COUNT_OF(capacities); size++) {
		struct extranonce_allocator *allocator = allocate_array(1, sizeof *allocator);
		bool *is_allocated = allocate_array(capacities[size] + 1, sizeof *is_allocated);
		uint32_t number = 0;

		allocator->next_number = (uint32_t)get_random_uint64();
		for (size_t i = 0; i < capacities[size]; i++) {
			number = extranonce_allocate(allocator, size);
			assert_in_range(number, 1, capacities[size]);
			assert_false(is_allocated[number]);
			is_allocated[number] = true;
		}
		assert_int_equal(extranonce_allocate(allocator, size), 0);
		extranonce_release(allocator, number);
		assert_int_equal(extranonce_allocate(allocator, size), number);
		free(is_allocated);
		free(allocator);
	}
}

TEST(job_id_decodes_to_serial_and_job_params)
{
	struct job_params_history history = {};

	assert_null(job_params_find(&history, 0));
	for (uint32_t change = 1; change < 1000; change++) {
		uint32_t serial = change % 2 ? (uint32_t)get_random_uint64() : UINT32_MAX - 3;

		job_params_push(&history, (struct job_params){.extranonce_number = change});
		uint32_t id = job_id_encode(serial, job_params_get_tag(&history));

		assert_int_equal(job_id_get_serial(id, serial + (uint32_t)get_random_below(100000)), serial);
		for (uint32_t age = 0; age < 256; age++) {
			const struct job_params *params =
				job_params_find(&history, (uint8_t)(job_id_get_tag(id) - age));

			assert_int_equal(params ? params->extranonce_number : 0, age < change ? change - age : 0);
		}
	}
	free(history.entries);
}

static unsigned send_shares(struct share_limiter *limiter, struct peer_score *score, unsigned max_count,
			    enum share_outcome outcome)
{
	unsigned sent_count = 0;

	for (; sent_count < max_count && share_limiter_has_capacity(limiter, score) &&
	       !share_limiter_should_ban(limiter, score);
	     sent_count++)
		share_limiter_end_share(limiter, score, share_limiter_begin_share(score), outcome);
	return sent_count;
}

TEST(reconnecting_flood_is_limited_and_neighbours_are_not)
{
	enum { SECONDS = 100 };
	struct share_limiter limiter = {.max_ban_score = 64};
	struct in6_addr shared_address = parse_address("::ffff:10.0.0.1"),
			other_address = parse_address("::ffff:10.0.0.2");
	struct peer_score neighbour, new_peer, flood;
	unsigned hashed_count = 0;

	assert_true(share_limiter_add_peer(&limiter, &neighbour, &shared_address, 2));
	assert_int_equal(send_shares(&limiter, &neighbour, 1, OUTCOME_VALID), 1);
	for (int second = 0; second < SECONDS; second++) {
		for (int i = 0; i < 50; i++) {
			assert_true(share_limiter_add_peer(&limiter, &flood, &shared_address, 2));
			assert_false(share_limiter_add_peer(&limiter, &new_peer, &shared_address, 2));
			hashed_count += send_shares(&limiter, &flood, 1000, OUTCOME_INVALID);
			share_limiter_remove_peer(&limiter, &flood);
		}
		assert_int_equal(send_shares(&limiter, &neighbour, 1000, OUTCOME_VALID), 1000);
		assert_true(share_limiter_add_peer(&limiter, &new_peer, &other_address, 2));
		assert_true(share_limiter_has_capacity(&limiter, &new_peer));
		share_limiter_remove_peer(&limiter, &new_peer);
		share_limiter_tick(&limiter);
	}
	assert_in_range(hashed_count, 64, 128 + 4 * SECONDS);
	share_limiter_remove_peer(&limiter, &neighbour);
	for (int second = 0; second < 32; second++)
		share_limiter_tick(&limiter);
	assert_null(limiter.ip_states);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(object_frame_ends_at_matching_bracket),
		cmocka_unit_test(deep_json_nesting_is_rejected),
		cmocka_unit_test(submit_scanner_accepts_real_miner_formats),
		cmocka_unit_test(proxy_header_gives_client_address),
		cmocka_unit_test(malformed_proxy_header_is_rejected),
		cmocka_unit_test(allocated_extranonces_are_unique),
		cmocka_unit_test(job_id_decodes_to_serial_and_job_params),
		cmocka_unit_test(reconnecting_flood_is_limited_and_neighbours_are_not),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
