/* scrypt (RFC 7914) with the header as password and salt, and r = p = 1. N is 1024 unless `scrypt:N` says otherwise. */
#include "hashes/scrypt/scrypt.h"

#include <openssl/evp.h>

#include "base/memory.h"
#include "base/text.h"

static void compute_reference(const struct algorithm *algorithm, struct digest *digest, const struct header *header)
{
	/* With these arguments, only an allocation can fail. */
	if (!EVP_PBE_scrypt((const char *)header->bytes, sizeof *header, header->bytes, sizeof *header,
			    scrypt_get_block_count(algorithm), 1, 1, 0, digest->bytes, sizeof *digest))
		check_allocation(nullptr);
}

static const struct algorithm *find_by_argument(const char *argument, struct error *error);

#define SCRYPT(n)                                                                                           \
	.share_scale = 65536, .start_difficulty = 65536.0 * 1024 / (n), .parameters = &(const uint32_t){n}, \
	.cpu = {CPU_TABLE(scrypt)}, .kernels = &scrypt_kernels, .compute_reference = compute_reference,     \
	.find_by_argument = find_by_argument
#define SCRYPT_N(n) (&(const struct algorithm){.name = "scrypt:" #n, SCRYPT(n)})

const struct algorithm algorithm_scrypt = {
	.name = "scrypt",
	SCRYPT(1024),
	/* A block of Litecoin */
	.known_answer = {"03000000f094ad2acce308ead317892d4a8001f3de386d789078288caad2591bbf665ccba40c1c05"
			 "c2a46a3f0ce9c828a46a85e90e323d37b7f0ee8dfb0d41a0d81f41af60743456774e011b7171bd75",
			 "efb7da7265b7bde5d9803b68620551956c02c9c6cacbb322954a010000000000"},
};

/* Every N that the RFC allows for r = 1. */
static const struct algorithm *const variants[] = {
	SCRYPT_N(2),    SCRYPT_N(4),    SCRYPT_N(8),    SCRYPT_N(16),    SCRYPT_N(32),
	SCRYPT_N(64),   SCRYPT_N(128),  SCRYPT_N(256),  SCRYPT_N(512),   &algorithm_scrypt,
	SCRYPT_N(2048), SCRYPT_N(4096), SCRYPT_N(8192), SCRYPT_N(16384), SCRYPT_N(32768),
};

static const struct algorithm *find_by_argument(const char *argument, struct error *error)
{
	uint64_t block_count;
	bool is_number = parse_unsigned(&block_count, argument, UINT32_MAX);

	for (size_t i = 0; is_number && i < COUNT_OF(variants); i++)
		if (scrypt_get_block_count(variants[i]) == block_count)
			return variants[i];
	error_set(error, "the N of scrypt:N must be a power of two from 2 to %u, such as scrypt:2048, not \"%.64s\"",
		  scrypt_get_block_count(variants[COUNT_OF(variants) - 1]), argument);
	return nullptr;
}
