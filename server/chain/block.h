/* Block serialization and block IDs. Any thread may call these functions. */
#ifndef ASSAY_CHAIN_BLOCK_H
#define ASSAY_CHAIN_BLOCK_H

#include "chain/template.h"

/* Returns `prefix`, the block in hex as submitblock takes it, and `suffix`, as one string that the caller frees.
 * `coinbase` has no witness; this adds one if `template` has a witness commitment. */
char *block_serialize_hex(const char *prefix, const struct template *template, const struct header *header,
			  const uint8_t *coinbase, size_t coinbase_size, const char *suffix);

/* The same for a merged block, whose header is followed by `auxpow`. */
char *block_serialize_auxpow_hex(const char *prefix, const struct template *template, const struct header *header,
				 const struct bytes *auxpow, const uint8_t *coinbase, size_t coinbase_size,
				 const char *suffix);

/* Returns the block ID in header order: sha256d(header), or the proof-of-work `digest` if coin->id_is_work_hash. */
struct digest block_compute_id(const struct coin *coin, const struct header *header, const struct digest *digest);

#endif
