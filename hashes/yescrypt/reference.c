/* The yescrypt family's reference implementation. Data stays in natural order, and is shuffled only within pwxform. */
#include "hashes/yescrypt/yescrypt.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/memory.h"

struct yescrypt_subblock {
	uint32_t words[16];
};

struct yescrypt_sbox_entry {
	uint64_t values[2];
};

struct pwxform_context {
	bool is_yespower;
	struct yescrypt_sbox_entry *sboxes[3];
	size_t entries, write_index;
};

typedef void mix_function(struct pwxform_context *context, struct yescrypt_subblock *block, size_t subblocks);

static void xor_subblocks(struct yescrypt_subblock *into, const struct yescrypt_subblock *from, size_t subblocks)
{
	for (size_t p = 0; p < subblocks; p++)
		for (int i = 0; i < 16; i++)
			into[p].words[i] ^= from[p].words[i];
}

static void shuffle_subblock(struct yescrypt_sbox_entry lanes[4], const struct yescrypt_subblock *subblock)
{
	for (int i = 0; i < 16; i += 2)
		lanes[i / 4].values[i / 2 % 2] =
			subblock->words[5 * i % 16] | (uint64_t)subblock->words[5 * (i + 1) % 16] << 32;
}

static void unshuffle_subblock(struct yescrypt_subblock *subblock, const struct yescrypt_sbox_entry lanes[4])
{
	for (int i = 0; i < 16; i++)
		subblock->words[5 * i % 16] = (uint32_t)(lanes[i / 4].values[i / 2 % 2] >> i % 2 * 32);
}

static void run_salsa20(const struct pwxform_context *context, struct yescrypt_subblock *subblock)
{
	static const int rotations[4] = {7, 9, 13, 18};
	struct yescrypt_subblock x = *subblock;

	/* Each quarter round starts on the square's diagonal, and goes down a column or along a row. */
	for (int round = 0; round < (context->is_yespower ? 2 : 8); round++) {
		for (int line = 0; line < 4; line++) {
			uint32_t *words[4];

			for (int i = 0; i < 4; i++)
				words[i] = &x.words[round % 2 ? 4 * line + (line + i) % 4 : (line + i) % 4 * 4 + line];
			for (int i = 0; i < 4; i++) {
				uint32_t sum = *words[i] + *words[(i + 3) % 4];

				*words[(i + 1) % 4] ^= sum << rotations[i] | sum >> (32 - rotations[i]);
			}
		}
	}
	for (int i = 0; i < 16; i++)
		subblock->words[i] += x.words[i];
}

static void pwxform_transform_lane(const struct pwxform_context *context, struct yescrypt_sbox_entry *lane)
{
	struct yescrypt_sbox_entry first = context->sboxes[0][lane->values[0] >> 4 & (context->entries - 1)];
	struct yescrypt_sbox_entry second = context->sboxes[1][lane->values[0] >> 36 & (context->entries - 1)];

	for (int i = 0; i < 2; i++)
		lane->values[i] =
			((lane->values[i] >> 32) * (uint32_t)lane->values[i] + first.values[i]) ^ second.values[i];
}

static void pwxform(struct pwxform_context *context, struct yescrypt_subblock *subblock)
{
	struct yescrypt_sbox_entry lanes[4];

	shuffle_subblock(lanes, subblock);
	for (int round = 0; round < (context->is_yespower ? 3 : 6); round++) {
		for (size_t lane = 0; lane < 4; lane++) {
			pwxform_transform_lane(context, &lanes[lane]);
			if (context->is_yespower && (round == 0 || lane < 2)) {
				context->sboxes[lane % 2][context->write_index] = lanes[lane];
				context->write_index += lane % 2;
			}
		}
	}
	unshuffle_subblock(subblock, lanes);
	if (context->is_yespower) {
		struct yescrypt_sbox_entry *third = context->sboxes[2];

		context->sboxes[2] = context->sboxes[1];
		context->sboxes[1] = context->sboxes[0];
		context->sboxes[0] = third;
		context->write_index %= context->entries;
	}
}

static void blockmix_salsa(struct pwxform_context *context, struct yescrypt_subblock *block, size_t subblocks)
{
	for (size_t p = 0; p < subblocks; p++) {
		xor_subblocks(&block[p], &block[(p ? p : subblocks) - 1], 1);
		run_salsa20(context, &block[p]);
	}
}

static void blockmix_pwxform(struct pwxform_context *context, struct yescrypt_subblock *block, size_t subblocks)
{
	for (size_t p = 0; p < subblocks; p++) {
		xor_subblocks(&block[p], &block[(p ? p : subblocks) - 1], 1);
		pwxform(context, &block[p]);
	}
	run_salsa20(context, &block[subblocks - 1]);
}

/* Returns the array V, which the caller frees. */
static struct yescrypt_subblock *run_smix1(struct pwxform_context *context, struct yescrypt_subblock *block,
					   size_t subblocks, size_t steps, mix_function *mix)
{
	struct yescrypt_subblock *array = allocate_array(steps * subblocks, sizeof *array);

	for (size_t step = 0, window = 1; step < steps; step++) {
		if (step == 2 * window)
			window = step;
		memcpy(&array[step * subblocks], block, subblocks * sizeof *block);
		if (step >= 2)
			xor_subblocks(block,
				      &array[(step - window + block[subblocks - 1].words[0] % window) * subblocks],
				      subblocks);
		mix(context, block, subblocks);
	}
	return array;
}

/* Returns the S-box memory, which the caller frees. */
static struct yescrypt_sbox_entry *init_sboxes(struct pwxform_context *context, struct yescrypt_subblock *block)
{
	size_t steps = context->is_yespower ? 768 : 64;
	struct yescrypt_subblock *array = run_smix1(context, block, 2, steps, blockmix_salsa);
	struct yescrypt_sbox_entry *entries = allocate_array(8 * steps, sizeof *entries);

	for (size_t p = 0; p < 2 * steps; p++)
		shuffle_subblock(&entries[4 * p], &array[p]);
	free(array);
	context->entries = context->is_yespower ? 2048 : 256;
	for (size_t i = 0; i < 3; i++)
		context->sboxes[i] = entries + i * context->entries;
	return entries;
}

static void run_smix2(struct pwxform_context *context, struct yescrypt_subblock *block, size_t subblocks,
		      struct yescrypt_subblock *array, size_t n)
{
	size_t third = (n + 2) / 3, steps = third + third % 2;
	size_t write_back_count = context->is_yespower ? steps : third - third % 2;

	for (size_t step = 0; step < steps; step++) {
		struct yescrypt_subblock *reference_block = &array[block[subblocks - 1].words[0] % n * subblocks];

		xor_subblocks(block, reference_block, subblocks);
		if (step < write_back_count)
			memcpy(reference_block, block, subblocks * sizeof *block);
		blockmix_pwxform(context, block, subblocks);
	}
}

static void run_smix(const struct yescrypt_variant *variant, uint8_t *bytes, size_t subblocks)
{
	struct pwxform_context context = {.is_yespower = variant->version == YESPOWER};
	struct yescrypt_subblock *block = allocate_array(subblocks, sizeof *block);

	for (size_t i = 0; i < 16 * subblocks; i++)
		block[i / 16].words[i % 16] = load_le32(bytes + 4 * i);

	struct yescrypt_sbox_entry *sboxes = init_sboxes(&context, block);

	for (size_t p = 2; context.is_yespower && p < subblocks; p += 2) {
		memcpy(&block[p], &block[p - 2], 2 * sizeof *block);
		blockmix_pwxform(&context, &block[p], 2);
	}

	struct yescrypt_subblock *array = run_smix1(&context, block, subblocks, variant->n, blockmix_pwxform);

	run_smix2(&context, block, subblocks, array, variant->n);
	for (size_t i = 0; i < 16 * subblocks; i++)
		store_le32(bytes + 4 * i, block[i / 16].words[i % 16]);
	free(array);
	free(sboxes);
	free(block);
}

/* With these arguments, only an allocation can fail. */
static void derive_pbkdf2(uint8_t *out, size_t size, const uint8_t password[32], const uint8_t *salt, size_t salt_size)
{
	if (!PKCS5_PBKDF2_HMAC((const char *)password, 32, salt, (int)salt_size, 1, EVP_sha256(), (int)size, out))
		check_allocation(nullptr);
}

static void compute_hmac(uint8_t mac[32], const uint8_t *key, int key_size, const void *message, size_t size)
{
	check_allocation(HMAC(EVP_sha256(), key, key_size, message, size, mac, nullptr));
}

void yescrypt_compute_reference(const struct algorithm *algorithm, struct digest *digest, const struct header *header)
{
	const struct yescrypt_parameters *parameters = algorithm->parameters;
	const struct yescrypt_variant *variant = &parameters->variant;
	const char *salt = parameters->salt ? parameters->salt : "";
	size_t size = 128 * (size_t)variant->r, length = strlen(variant->personalization);
	uint8_t *block = allocate_array(size, 1), password[32], key[32], derived[32], mac[32];

	SHA256(header->bytes, sizeof *header, password);
	if (variant->version == YESPOWER)
		derive_pbkdf2(block, size, password, (const uint8_t *)salt, strlen(salt));
	else
		derive_pbkdf2(block, size, password, header->bytes, sizeof *header);
	memcpy(key, block, sizeof key);
	run_smix(variant, block, size / 64);
	if (variant->version == YESPOWER) {
		compute_hmac(digest->bytes, block + size - 64, 64, key, sizeof key);
	} else {
		derive_pbkdf2(derived, sizeof derived, key, block, size);
		if (length)
			compute_hmac(mac, derived, sizeof derived, variant->personalization, length);
		else
			compute_hmac(mac, derived, sizeof derived, header, sizeof *header);
		SHA256(mac, sizeof mac, digest->bytes);
	}
	free(block);
}
