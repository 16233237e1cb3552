/* A share takes four messages of under 40 bytes, and OpenSSL's EVP_chacha20_poly1305 spends most of its time on them in
 * parameter handling. Calling its provider's ChaCha20 and Poly1305 directly, combined as in RFC 8439, section 2.8, is
 * over twice as fast. tests/unit/test_noise.c compares the two. */
#include "sv2/cipher.h"

#include <openssl/core_dispatch.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <pthread.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/types.h"
#include "sv2/require.h"

enum { CHACHA_BLOCK_SIZE = 64, POLY1305_KEY_SIZE = 32, POLY1305_BLOCK_SIZE = 16, HANDSHAKE_HASH_SIZE = 32 };

static struct {
	OSSL_PROVIDER *provider;
	OSSL_FUNC_cipher_newctx_fn *create_chacha;
	OSSL_FUNC_cipher_freectx_fn *free_chacha;
	OSSL_FUNC_cipher_encrypt_init_fn *start_chacha;
	OSSL_FUNC_cipher_update_fn *update_chacha;
	OSSL_FUNC_mac_newctx_fn *create_poly1305;
	OSSL_FUNC_mac_freectx_fn *free_poly1305;
	OSSL_FUNC_mac_init_fn *start_poly1305;
	OSSL_FUNC_mac_update_fn *update_poly1305;
	OSSL_FUNC_mac_final_fn *finish_poly1305;
	pthread_key_t contexts_key;
} openssl;

/* One pair for each thread: a pair for each connection would take a kilobyte, and setting a key costs little. */
struct cipher_contexts {
	void *chacha, *poly1305;
};

static const OSSL_DISPATCH *find_function(int operation, const char *algorithm_name, int function_id)
{
	int is_uncached;
	const OSSL_ALGORITHM *algorithm = OSSL_PROVIDER_query_operation(openssl.provider, operation, &is_uncached);

	for (; algorithm && algorithm->algorithm_names; algorithm++)
		for (const OSSL_DISPATCH *function = algorithm->implementation; function->function_id; function++)
			if (function->function_id == function_id &&
			    strcasecmp(algorithm->algorithm_names, algorithm_name) == 0)
				return function;
	log_fatal("OpenSSL's default provider lacks %s, which Stratum V2 requires", algorithm_name);
}

static const OSSL_DISPATCH *find_chacha_function(int function_id)
{
	return find_function(OSSL_OP_CIPHER, "ChaCha20", function_id);
}

static const OSSL_DISPATCH *find_poly1305_function(int function_id)
{
	return find_function(OSSL_OP_MAC, "Poly1305", function_id);
}

static void free_contexts(void *pointer)
{
	struct cipher_contexts *contexts = pointer;

	openssl.free_chacha(contexts->chacha);
	openssl.free_poly1305(contexts->poly1305);
	free(contexts);
}

static void load_functions(void)
{
	openssl.provider = OSSL_PROVIDER_try_load(nullptr, "default", true);
	require_success(openssl.provider && pthread_key_create(&openssl.contexts_key, free_contexts) == 0);
	openssl.create_chacha = OSSL_FUNC_cipher_newctx(find_chacha_function(OSSL_FUNC_CIPHER_NEWCTX));
	openssl.free_chacha = OSSL_FUNC_cipher_freectx(find_chacha_function(OSSL_FUNC_CIPHER_FREECTX));
	openssl.start_chacha = OSSL_FUNC_cipher_encrypt_init(find_chacha_function(OSSL_FUNC_CIPHER_ENCRYPT_INIT));
	openssl.update_chacha = OSSL_FUNC_cipher_update(find_chacha_function(OSSL_FUNC_CIPHER_UPDATE));
	openssl.create_poly1305 = OSSL_FUNC_mac_newctx(find_poly1305_function(OSSL_FUNC_MAC_NEWCTX));
	openssl.free_poly1305 = OSSL_FUNC_mac_freectx(find_poly1305_function(OSSL_FUNC_MAC_FREECTX));
	openssl.start_poly1305 = OSSL_FUNC_mac_init(find_poly1305_function(OSSL_FUNC_MAC_INIT));
	openssl.update_poly1305 = OSSL_FUNC_mac_update(find_poly1305_function(OSSL_FUNC_MAC_UPDATE));
	openssl.finish_poly1305 = OSSL_FUNC_mac_final(find_poly1305_function(OSSL_FUNC_MAC_FINAL));
}

static const struct cipher_contexts *get_thread_contexts(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_functions);
	struct cipher_contexts *contexts = pthread_getspecific(openssl.contexts_key);

	if (!contexts) {
		void *provider_context = OSSL_PROVIDER_get0_provider_ctx(openssl.provider);

		contexts = allocate_array(1, sizeof *contexts);
		contexts->chacha = check_allocation(openssl.create_chacha(provider_context));
		contexts->poly1305 = check_allocation(openssl.create_poly1305(provider_context));
		require_success(pthread_setspecific(openssl.contexts_key, contexts) == 0);
	}
	return contexts;
}

/* The state of one message. OpenSSL computes two blocks of key stream about as fast as one. */
struct cipher_message {
	const struct cipher_contexts *contexts;
	uint8_t key_stream[2 * CHACHA_BLOCK_SIZE]; /* the first block keys Poly1305, and the second starts the text */
};

static void update_chacha(const struct cipher_message *message, uint8_t *output, const uint8_t *input, size_t size)
{
	size_t written_size;

	require_success(openssl.update_chacha(message->contexts->chacha, output, &written_size, size, input, size));
}

static void start_message(struct cipher_message *message, struct cipher *cipher)
{
	static const uint8_t zeros[sizeof message->key_stream];
	uint64_t counter_and_nonce[2] = {0, htole64(cipher->nonce++)};

	message->contexts = get_thread_contexts();
	require_success(openssl.start_chacha(message->contexts->chacha, cipher->key, sizeof cipher->key,
					     (const uint8_t *)counter_and_nonce, sizeof counter_and_nonce, nullptr));
	update_chacha(message, message->key_stream, zeros, sizeof zeros);
}

static void apply_key_stream(const struct cipher_message *message, uint8_t *output, const uint8_t *input, size_t size)
{
	size_t head_size = MIN(size, CHACHA_BLOCK_SIZE);

	for (size_t index = 0; index < head_size; index++)
		output[index] = input[index] ^ message->key_stream[CHACHA_BLOCK_SIZE + index];
	if (size > head_size)
		update_chacha(message, output + head_size, input + head_size, size - head_size);
}

static void compute_tag(const struct cipher_message *message, uint8_t tag[CIPHER_TAG_SIZE], const uint8_t *ciphertext,
			size_t size, const uint8_t *handshake_hash)
{
	void *poly1305 = message->contexts->poly1305;
	size_t padding_size = -size % POLY1305_BLOCK_SIZE, tag_size;
	uint64_t trailer[4] = {0, 0, htole64(handshake_hash ? HANDSHAKE_HASH_SIZE : 0), htole64(size)};

	require_success(openssl.start_poly1305(poly1305, message->key_stream, POLY1305_KEY_SIZE, nullptr) &&
			(!handshake_hash || openssl.update_poly1305(poly1305, handshake_hash, HANDSHAKE_HASH_SIZE)) &&
			openssl.update_poly1305(poly1305, ciphertext, size) &&
			openssl.update_poly1305(poly1305, (const uint8_t *)&trailer[2] - padding_size,
						padding_size + POLY1305_BLOCK_SIZE) &&
			openssl.finish_poly1305(poly1305, tag, &tag_size, CIPHER_TAG_SIZE));
}

void cipher_seal(struct cipher *cipher, void *sealed, const void *plain, size_t size, const uint8_t *handshake_hash)
{
	struct cipher_message message;

	start_message(&message, cipher);
	apply_key_stream(&message, sealed, plain, size);
	compute_tag(&message, (uint8_t *)sealed + size, sealed, size, handshake_hash);
	explicit_bzero(&message, sizeof message);
}

bool cipher_open(struct cipher *cipher, void *plain, const void *sealed, size_t size, const uint8_t *handshake_hash)
{
	uint8_t expected_tag[CIPHER_TAG_SIZE];
	struct cipher_message message;

	start_message(&message, cipher);
	compute_tag(&message, expected_tag, sealed, size, handshake_hash);
	bool is_authentic = CRYPTO_memcmp(expected_tag, (const uint8_t *)sealed + size, CIPHER_TAG_SIZE) == 0;

	if (is_authentic)
		apply_key_stream(&message, plain, sealed, size);
	explicit_bzero(&message, sizeof message);
	return is_authentic;
}
