/* Dynamo on the CPU: a batch of VMs whose SHA-256 steps run together. A VM that terminates starts the next hash
 * immediately, so every lane stays occupied although hashes differ tenfold in length. */
#define LANES_SINGLE
#include "hashes/dynamo/dynamo.h"

#include "hashes/dynamo/prehash_posthash.h"

/* One call's work: either `headers` and `digests`, or `search` and `hits`. */
struct dynamo_batch {
	const struct dynamo_program *program;
	size_t count, started_count;

	const struct header *headers;
	struct digest *digests;

	const struct search *search;
	struct hits *hits;
	struct dynamo_prehash prehash;
	uint32_t first_nonce;
};

static size_t get_scratch_bytes(const struct algorithm *algorithm, size_t count)
{
	const struct dynamo_program *program = algorithm->parameters;

	return (count < DYNAMO_BATCH_SIZE ? count : DYNAMO_BATCH_SIZE) * program->capacity *
	       sizeof(struct dynamo_value);
}

static void prehash_header(struct dynamo_prehash *prehash, const struct header *header)
{
	uint32_t words[20];

	for (size_t i = 0; i < 20; i++)
		words[i] = load_le32(header->bytes + 4 * i);
	prehash_init(prehash, words);
}

/* Returns the index of the hash that it starts. */
static size_t start_next_hash(struct dynamo_batch *batch, struct dynamo_vm *vm)
{
	size_t index = batch->started_count++;
	uint32_t nonce = batch->first_nonce + (uint32_t)index;

	if (!batch->search) {
		prehash_header(&batch->prehash, &batch->headers[index]);
		nonce = load_le32(batch->headers[index].bytes + HEADER_NONCE);
	}
	vm->context = batch->prehash.context;
	vm_reset(vm, prehash_get_state(&batch->prehash, nonce));
	return index;
}

static void report_result(const struct dynamo_batch *batch, const struct dynamo_vm *vm, size_t index)
{
	uint32_t digest[8];

	vm_get_digest(vm, digest);
	if (!batch->search)
		for (size_t i = 0; i < 8; i++)
			store_le32(batch->digests[index].bytes + 4 * i, digest[i]);
	else if (vm->program_counter == VM_ABORTED)
		batch->hits->aborted_count++;
	else if (digest[7] <= batch->search->threshold)
		hits_add(batch->hits, load_le32(batch->search->header.bytes + HEADER_VERSION),
			 batch->first_nonce + (uint32_t)index);
}

/* Executes instructions until `vm` has a pending hash. Returns false if `vm` has terminated and `batch` has no hash
 * left to start. */
static bool run_until_hash_needed(struct dynamo_batch *batch, struct dynamo_vm *vm, size_t *index)
{
	while (!vm->pending_hashes) {
		if (vm->program_counter < batch->program->length) {
			vm_execute_instruction(vm, &batch->program->instructions[vm->program_counter]);
			continue;
		}
		report_result(batch, vm, *index);
		if (batch->started_count == batch->count)
			return false;
		*index = start_next_hash(batch, vm);
	}
	return true;
}

static void run_batch(struct dynamo_batch *batch, struct dynamo_value *rings)
{
	uint32_t capacity = batch->program->capacity;
	struct dynamo_vm vms[DYNAMO_BATCH_SIZE];
	size_t indices[DYNAMO_BATCH_SIZE], active_count = 0;

	while (active_count < DYNAMO_BATCH_SIZE && batch->started_count < batch->count) {
		vms[active_count] = (struct dynamo_vm){.ring = rings + active_count * capacity,
						       .capacity = capacity,
						       .is_searching = batch->search != nullptr};
		indices[active_count] = start_next_hash(batch, &vms[active_count]);
		active_count += run_until_hash_needed(batch, &vms[active_count], &indices[active_count]);
	}
	while (active_count) {
		PATH_SYMBOL(dynamo_rehash_batch)(vms, active_count);
		for (size_t i = active_count; i--;) {
			vm_complete_hash(&vms[i]);
			if (!vms[i].pending_hashes && !run_until_hash_needed(batch, &vms[i], &indices[i])) {
				vms[i] = vms[--active_count];
				indices[i] = indices[active_count];
			}
		}
	}
}

static void hash_headers(const struct algorithm *algorithm, struct digest *digests, const struct header *headers,
			 size_t count, void *scratch)
{
	struct dynamo_batch batch = {
		.program = algorithm->parameters, .count = count, .headers = headers, .digests = digests};

	run_batch(&batch, scratch);
}

static uint64_t search_nonces(const struct algorithm *algorithm, struct hits *hits, const struct search *search,
			      uint32_t first, uint32_t count, void *scratch)
{
	struct dynamo_batch batch = {
		.program = algorithm->parameters, .count = count, .search = search, .hits = hits, .first_nonce = first};
	uint32_t dropped_before = hits->aborted_count;

	prehash_header(&batch.prehash, &search->header);
	run_batch(&batch, scratch);
	return count - (hits->aborted_count - dropped_before);
}

const struct cpu_implementation PATH_SYMBOL(dynamo) = {
	.batch_size = DYNAMO_BATCH_SIZE,
	.get_scratch_bytes = get_scratch_bytes,
	.hash_headers = hash_headers,
	.search_nonces = search_nonces,
};
