/* Transaction outputs and script classification. Any thread may call these functions. */
#ifndef ASSAY_CHAIN_OUTPUT_H
#define ASSAY_CHAIN_OUTPUT_H

#include "base/bytes.h"
#include "base/script.h"

struct output {
	int64_t amount;        /* satoshis */
	const uint8_t *script; /* borrowed */
	size_t script_size;
};

enum {
	OUTPUT_OVERHEAD = 9,   /* bytes for the amount and a one-byte script length */
	PAYEE_SCRIPT_MAX = 35, /* bytes in a pay-to-32-byte-hash script, the longest that an address encodes */
};

void output_serialize(struct bytes *bytes, const struct output *output);

/* Calls `visit` for each output of `coinbase`, which has no witness. Returns false if it is truncated. */
bool decode_coinbase_outputs(const uint8_t *coinbase, size_t size,
			     void (*visit)(void *context, const struct output *output), void *context);

enum script_type {
	SCRIPT_EMPTY,
	SCRIPT_KEY,         /* P2PK or P2PKH */
	SCRIPT_HASH,        /* P2SH */
	SCRIPT_LEGACY_HASH, /* P2SH whose address is in base58 */
	SCRIPT_WITNESS_0,
	SCRIPT_TAPROOT,
	SCRIPT_OTHER, /* nonstandard, or an undefined witness version */
};

enum script_type script_get_type(const struct script *script); /* never SCRIPT_LEGACY_HASH */
enum script_type script_get_address_type(const struct script *script, const char *address);

/* `types` has the bit 1 << type for each of its script types. */
static inline bool script_is_in_types(const struct script *script, const char *address, unsigned types)
{
	return types && types >> script_get_address_type(script, address) & 1;
}

#endif
