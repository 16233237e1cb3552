#include "pool/issued_work.h"

#include <sys/param.h>

/* Jobs with the same work have the same first header, apart from its version and ntime. */
static uint64_t hash_work(const struct job *job)
{
	uint8_t extranonce[EXTRANONCE_MAX] = {};
	struct header header;
	struct work work;
	uint64_t hash = 0;

	work_init(&work, job, &(struct payee){}, extranonce, 1);
	work_build_header(&work, &header, extranonce, 0);
	for (size_t offset = HEADER_PREVHASH; offset < HEADER_NTIME; offset += sizeof hash)
		hash ^= load_le32(header.bytes + offset) | (uint64_t)load_le32(header.bytes + offset + 4) << 32;
	return hash;
}

bool issued_work_reserve_ntimes(struct issued_work *issued, struct job *job, uint32_t ntime_count)
{
	uint64_t hash = hash_work(job);
	uint32_t fingerprint = (uint32_t)(hash >> 32);
	struct issued_work_slot *slot = &issued->slots[hash % ISSUED_WORK_SLOT_COUNT];

	if (slot->next_ntime <= job->max_ntime)
		job->ntime = MAX(job->ntime, (uint32_t)slot->next_ntime);
	else if (slot->fingerprint == fingerprint)
		return false;
	/* Otherwise the bound came from a pool whose clock is over an hour ahead, and must not block the slot. */
	*slot = (struct issued_work_slot){fingerprint, (uint64_t)job->ntime + ntime_count};
	return true;
}
