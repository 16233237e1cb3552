#include "hashes/dynamo/rehash.h"

#include "hashes/dynamo/dynamo.h"
#include "hashes/dynamo/vm.h"
#include "hashes/sha256d/streams.h"
#include "hashes/transpose.h"

static_assert(DYNAMO_BATCH_SIZE == LANES32, "a VM batch must be one vector");

/* STREAMS hashes are interleaved, which is faster than a vector for up to STREAM_BATCH_MAX states. */
#if !defined(__SHA__)
enum { STREAMS = 1, STREAM_BATCH_MAX = LANES32 > 1 };
#elif defined(__AVX512F__)
enum { STREAMS = SHA256_STREAMS_MAX, STREAM_BATCH_MAX = 6 };
#else
enum { STREAMS = SHA256_STREAMS_MAX, STREAM_BATCH_MAX = DYNAMO_BATCH_SIZE };
#endif

LANE_FN void rehash_streams(struct dynamo_vm *vms, int streams)
{
	quad hashes[STREAMS][2], blocks[STREAMS][4];

	UNROLL
	for (int s = 0; s < streams; s++) {
		sha256_init_quads(hashes[s]);
		blocks[s][0] = quad_bswap(quad_load(vms[s].state.words));
		blocks[s][1] = quad_bswap(quad_load(vms[s].state.words + 4));
		sha256_pad_quads(blocks[s], 2, sizeof(struct dynamo_value));
	}
	sha256_compress_streams(hashes, blocks, streams);
	UNROLL
	for (int s = 0; s < streams; s++) {
		quad low = quad_bswap(hashes[s][0]), high = quad_bswap(hashes[s][1]);

		memcpy(vms[s].state.words, &low, sizeof low);
		memcpy(vms[s].state.words + 4, &high, sizeof high);
	}
}

[[gnu::noinline]] static void rehash_in_streams(struct dynamo_vm *vms, size_t count)
{
	size_t done = 0;

#if defined(__SHA__) && defined(__AVX__)
	_mm256_zeroupper(); /* avoids the SSE/AVX transition penalty; see streams.h */
#endif
	for (; done + STREAMS <= count; done += STREAMS)
		rehash_streams(vms + done, STREAMS);
	for (; done < count; done++)
		rehash_streams(vms + done, 1);
}

[[gnu::noinline]] static void rehash_in_lanes(struct dynamo_vm *vms, size_t count)
{
	lane32 states[8];

	lanes_load(states, 8, &vms->state, sizeof *vms, count);
	rehash_state(states);
	lanes_store(&vms->state, sizeof *vms, count, states, 8);
}

static void rehash_batch(struct dynamo_vm *vms, size_t count)
{
	if (count > STREAM_BATCH_MAX)
		rehash_in_lanes(vms, count);
	else
		rehash_in_streams(vms, count);
}

const rehash_function PATH_SYMBOL(dynamo_rehash_batch) = rehash_batch;
