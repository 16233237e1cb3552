#include "tests/unit/support/check.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "base/hex.h"
#include "base/memory.h"
#include "base/types.h"
#include "sv2/noise.h"

enum { COLUMN_COUNT_MAX = 10, VALID_FROM = 1800000000, NOT_VALID_AFTER = VALID_FROM + 86400 };

/* Calls `check_row` for each of the `expected_row_count` rows of a BIP's file in the directory $SV2_VECTORS. */
static void check_vector_file(const char *name, unsigned expected_row_count, void (*check_row)(char **columns))
{
	const char *directory = getenv("SV2_VECTORS");
	unsigned row_count = 0;
	char line[2048];

	if (!directory)
		skip();
	char *path = format_string("%s/%s", directory, name);
	FILE *file = fopen(path, "r");

	free(path);
	if (!file || !fgets(line, sizeof line, file)) /* the column names */
		fail_test("cannot read %s in %s", name, directory);
	for (; fgets(line, sizeof line, file); row_count++) {
		char *columns[COLUMN_COUNT_MAX], *rest = line;

		for (size_t index = 0; index < COLUMN_COUNT_MAX; index++)
			columns[index] = strsep(&rest, ",");
		check_row(columns);
	}
	fclose(file);
	assert_int_equal(row_count, expected_row_count);
}

static void assert_hex_equal(const uint8_t actual[32], const char *expected_hex)
{
	uint8_t expected[32];

	assert_true(hex_parse(expected, sizeof expected, expected_hex));
	assert_memory_equal(actual, expected, sizeof expected);
}

static void check_decode_row(char **columns)
{
	struct ellswift encoding;
	uint8_t x[32];

	assert_true(hex_parse(&encoding, sizeof encoding, columns[0]));
	ellswift_decode(x, &encoding);
	assert_hex_equal(x, columns[1]);
}

static void check_inverse_row(char **columns)
{
	struct ellswift encoding;
	uint8_t x[32];

	assert_true(hex_parse(encoding.u, sizeof encoding.u, columns[0]) && hex_parse(x, sizeof x, columns[1]));
	for (unsigned case_index = 0; case_index < ELLSWIFT_CASE_COUNT; case_index++) {
		const char *expected_t = columns[2 + case_index];

		assert_int_equal(ellswift_solve(&encoding, x, case_index), *expected_t != '\0');
		if (*expected_t)
			assert_hex_equal(encoding.t, expected_t);
	}
}

static void check_signature_row(char **columns)
{
	uint8_t message[32], signature[SIGNATURE_SIZE];
	struct authority_key signer;
	struct secret_key key;

	assert_true(hex_parse(&signer, sizeof signer, columns[2]) &&
		    hex_parse(signature, sizeof signature, columns[5]));
	if (hex_parse(message, sizeof message, columns[4])) /* Stratum V2 signs no other length */
		assert_int_equal(signature_is_valid(signature, message, &signer), strcmp(columns[6], "TRUE") == 0);
	if (hex_parse(&key, sizeof key, columns[1])) {
		secret_key_get_public(&key, signer.x);
		assert_hex_equal(signer.x, columns[2]);
	}
}

TEST(decoding_matches_bip324_vectors)
{
	check_vector_file("ellswift_decode_test_vectors.csv", 76, check_decode_row);
}

TEST(encoding_matches_bip324_vectors)
{
	check_vector_file("xswiftec_inv_test_vectors.csv", 32, check_inverse_row);
}

TEST(signatures_match_bip340_vectors)
{
	check_vector_file("bip340_test_vectors.csv", 19, check_signature_row);
}

TEST(any_encoding_decodes_to_a_point_that_encodes_again)
{
	struct secret_key one = {.bytes[31] = 1};

	for (unsigned index = 0; index < 200; index++) {
		uint8_t x[32], actual[32];
		struct ellswift encoding;

		fill_random_bytes(&encoding, sizeof encoding);
		if (index % 5 < 2)
			memset(encoding.u, index % 5 ? 0xff : 0, sizeof encoding.u);
		if (index % 7 < 2)
			memset(encoding.t, index % 7 ? 0xff : 0, sizeof encoding.t);
		ellswift_decode(x, &encoding);
		secret_key_multiply(&one, actual, x); /* aborts unless x is on the curve */
		ellswift_encode(&encoding, x);
		ellswift_decode(actual, &encoding);
		assert_memory_equal(actual, x, sizeof x);
	}
}

TEST(authority_key_has_the_specified_text_and_rejects_typing_errors)
{
	char text[] = "9bXiEd8boQVhq7WddEcERUL5tyyJVFYdU8th3HfbNXK3Yw6GRXh";
	struct authority_key key;
	struct error error;

	assert_success(authority_key_parse(&key, text, &error));
	assert_hex_equal(key.x, "76637000979c1c11af0c300bcd8c7fe48610fce9b9c11e3daee35ae0b08a7455");
	struct base58_text formatted = authority_key_format(&key), obsolete = base58check_encode(key.x, sizeof key.x);

	assert_string_equal(formatted.text, text);
	assert_false(authority_key_parse(&key, obsolete.text, &error));
	assert_non_null(strstr(error.text, "obsolete"));
	for (size_t index = strlen(text); index-- > 0;) {
		formatted.text[index] ^= 1;
		assert_false(authority_key_parse(&key, formatted.text, &error));
		assert_non_null(strstr(error.text, "checksum"));
		formatted.text[index] ^= 1;
		text[index] = '\0';
		assert_false(authority_key_parse(&key, text, &error));
		assert_non_null(strstr(error.text, "expected 51"));
	}
}

TEST(base58check_preserves_every_size_and_leading_zeros)
{
	for (size_t size = 1; size <= BASE58_PAYLOAD_SIZE_MAX; size++) {
		uint8_t expected[BASE58_PAYLOAD_SIZE_MAX], actual[BASE58_PAYLOAD_SIZE_MAX];

		fill_random_bytes(expected, size);
		memset(expected, 0, size % 2 * get_random_below(size + 1));
		struct base58_text encoded = base58check_encode(expected, size);

		assert_int_equal(base58check_decode(actual, encoded.text), size);
		assert_memory_equal(actual, expected, size);
	}
}

static void seal_with_openssl(const struct cipher *cipher, uint8_t *text, int size, const uint8_t *handshake_hash)
{
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	uint8_t nonce[12] = {};
	int length;

	store_le32(nonce + 4, (uint32_t)cipher->nonce);
	store_le32(nonce + 8, (uint32_t)(cipher->nonce >> 32));
	assert_true(EVP_EncryptInit_ex2(context, EVP_chacha20_poly1305(), cipher->key, nonce, nullptr) &&
		    (!handshake_hash || EVP_EncryptUpdate(context, nullptr, &length, handshake_hash, 32)) &&
		    EVP_EncryptUpdate(context, text, &length, text, size) &&
		    EVP_EncryptFinal_ex(context, text + size, &length) &&
		    EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG_SIZE, text + size));
	EVP_CIPHER_CTX_free(context);
}

TEST(cipher_matches_openssl_chacha20_poly1305_at_every_size)
{
	enum { SIZE_MAX_TESTED = 1200 };

	for (size_t index = 0; index <= 2UL * SIZE_MAX_TESTED; index++) {
		uint8_t expected[SIZE_MAX_TESTED + CIPHER_TAG_SIZE], actual[sizeof expected], hash[32];
		const uint8_t *handshake_hash = index % 2 ? hash : nullptr;
		size_t size = index / 2;
		struct cipher cipher;

		fill_random_bytes(&cipher, sizeof cipher);
		fill_random_bytes(hash, sizeof hash);
		fill_random_bytes(expected, size);
		memcpy(actual, expected, size);
		seal_with_openssl(&cipher, expected, (int)size, handshake_hash);
		cipher_seal(&cipher, actual, actual, size, handshake_hash);
		assert_memory_equal(actual, expected, size + CIPHER_TAG_SIZE);
	}
}

struct exchange {
	struct authority_key authority;
	struct noise_key_pair client_key;
	struct noise_session client, server;
	uint8_t response[NOISE_RESPONSE_SIZE];
};

static struct exchange start_exchange(void)
{
	struct noise_identity identity;
	struct secret_key authority;
	struct exchange exchange;

	secret_key_generate(&authority);
	secret_key_get_public(&authority, exchange.authority.x);
	noise_identity_generate(&identity, &authority, VALID_FROM, NOT_VALID_AFTER);
	noise_key_pair_generate(&exchange.client_key);
	noise_respond(&exchange.server, exchange.response, (const uint8_t *)&exchange.client_key.encoded, &identity);
	return exchange;
}

static bool complete_exchange(struct exchange *exchange, double now, struct error *error)
{
	return noise_complete(&exchange->client, &exchange->client_key, exchange->response, &exchange->authority, now,
			      error);
}

static void assert_rejected(struct exchange *exchange, double now, const char *expected_reason)
{
	struct error error;

	assert_false(complete_exchange(exchange, now, &error));
	if (!strstr(error.text, expected_reason))
		fail_test("the reason is \"%s\"; expected \"%s\"", error.text, expected_reason);
}

TEST(session_carries_messages_both_ways_and_detects_changes_and_replays)
{
	struct exchange exchange = start_exchange();
	struct error error;

	assert_success(complete_exchange(&exchange, VALID_FROM, &error));
	for (size_t size = 1; size < 400; size++) {
		struct cipher *sending = size % 2 ? &exchange.client.sending : &exchange.server.sending,
			      *receiving = size % 2 ? &exchange.server.receiving : &exchange.client.receiving;
		struct cipher copy = *receiving;
		uint8_t expected[400], sealed[400 + CIPHER_TAG_SIZE], actual[400];

		fill_random_bytes(expected, size);
		cipher_seal(sending, sealed, expected, size, nullptr);
		assert_true(cipher_open(receiving, actual, sealed, size, nullptr));
		assert_memory_equal(actual, expected, size);
		struct cipher replayed = *receiving;

		assert_false(cipher_open(&replayed, actual, sealed, size, nullptr));
		sealed[get_random_below(size + CIPHER_TAG_SIZE)] ^= 1;
		assert_false(cipher_open(&copy, actual, sealed, size, nullptr));
	}
}

TEST(client_rejects_a_wrong_key_dates_or_changed_response_with_the_reason)
{
	struct exchange exchange = start_exchange();

	assert_rejected(&exchange, NOT_VALID_AFTER + 61, "expired at 2027-01-16 08:00:00 UTC");
	assert_rejected(&exchange, VALID_FROM - 61, "not valid before 2027-01-15 08:00:00 UTC");
	for (size_t offset = 0; offset < NOISE_RESPONSE_SIZE; offset++) {
		exchange.response[offset] ^= 1;
		assert_rejected(&exchange, VALID_FROM, "does not decrypt");
		exchange.response[offset] ^= 1;
	}
	exchange.authority = start_exchange().authority;
	assert_rejected(&exchange, VALID_FROM, "not signed by the authority key");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decoding_matches_bip324_vectors),
		cmocka_unit_test(encoding_matches_bip324_vectors),
		cmocka_unit_test(signatures_match_bip340_vectors),
		cmocka_unit_test(any_encoding_decodes_to_a_point_that_encodes_again),
		cmocka_unit_test(authority_key_has_the_specified_text_and_rejects_typing_errors),
		cmocka_unit_test(base58check_preserves_every_size_and_leading_zeros),
		cmocka_unit_test(cipher_matches_openssl_chacha20_poly1305_at_every_size),
		cmocka_unit_test(session_carries_messages_both_ways_and_detects_changes_and_replays),
		cmocka_unit_test(client_rejects_a_wrong_key_dates_or_changed_response_with_the_reason),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
