#include "chain/block.h"

#include "base/memory.h"
#include "hashes/sha256d/merkle.h"

/* BIP144 serialization: a marker and flag after the version, and a witness of 32 zero bytes before the lock time. */
static void append_segwit_coinbase(struct bytes *block, const uint8_t *coinbase, size_t size)
{
	static const uint8_t marker[] = {0, 1}, witness[34] = {1, 32};

	bytes_append(block, coinbase, 4);
	bytes_append(block, marker, sizeof marker);
	bytes_append(block, coinbase + 4, size - 8);
	bytes_append(block, witness, sizeof witness);
	bytes_append(block, coinbase + size - 4, 4);
}

char *block_serialize_hex(const char *prefix, const struct template *template, const struct header *header,
			  const uint8_t *coinbase, size_t coinbase_size, const char *suffix)
{
	return block_serialize_auxpow_hex(prefix, template, header, &(struct bytes){}, coinbase, coinbase_size, suffix);
}

char *block_serialize_auxpow_hex(const char *prefix, const struct template *template, const struct header *header,
				 const struct bytes *auxpow, const uint8_t *coinbase, size_t coinbase_size,
				 const char *suffix)
{
	struct bytes start = {};

	bytes_append(&start, header, sizeof *header);
	bytes_append(&start, auxpow->data, auxpow->size);
	bytes_append_compact_size(&start, template->transaction_count + 1);
	if (template->segwit && template->has_witness_commitment)
		append_segwit_coinbase(&start, coinbase, coinbase_size);
	else
		bytes_append(&start, coinbase, coinbase_size);
	char *text =
		resize_array(nullptr, strlen(prefix) + 2 * (start.size + template->body.size) + strlen(suffix) + 1, 1);
	char *cursor = hex_encode(stpcpy(text, prefix), start.data, start.size);

	stpcpy(hex_encode(cursor, template->body.data, template->body.size), suffix);
	bytes_clear(&start);
	return text;
}

struct digest block_compute_id(const struct coin *coin, const struct header *header, const struct digest *digest)
{
	struct digest id = *digest;

	if (!coin->id_is_work_hash)
		sha256d(&id, header, sizeof *header);
	return id;
}
