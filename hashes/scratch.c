#include "hashes/scratch.h"

#include <sys/mman.h>

#include "base/memory.h"

enum { CACHE_LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20 };

void scratch_clear(struct scratch *scratch)
{
	free(scratch->memory);
	*scratch = (struct scratch){};
}

void *scratch_reserve(struct scratch *scratch, const struct algorithm *algorithm, size_t count)
{
	size_t required_bytes = algorithm_get_scratch_bytes(algorithm, cpu_path_get_best(), count);
	size_t alignment = required_bytes >= HUGE_PAGE_BYTES / 4 ? HUGE_PAGE_BYTES : CACHE_LINE_BYTES;

	if (required_bytes <= scratch->size)
		return scratch->memory;
	scratch_clear(scratch);
	scratch->size = (required_bytes + alignment - 1) / alignment * alignment;
	scratch->memory = check_allocation(aligned_alloc(alignment, scratch->size));
	if (alignment == HUGE_PAGE_BYTES) /* with 4 KiB pages, most random reads would miss the TLB */
		madvise(scratch->memory, scratch->size, MADV_HUGEPAGE);
	return scratch->memory;
}

void scratch_hash_headers(struct scratch *scratch, const struct algorithm *algorithm, struct digest *digests,
			  const struct header *headers, size_t count)
{
	const struct cpu_implementation *implementation = algorithm->cpu[cpu_path_get_best()];

	implementation->hash_headers(algorithm, digests, headers, count, scratch_reserve(scratch, algorithm, count));
}
