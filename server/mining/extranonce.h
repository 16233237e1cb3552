/* Extranonce1 and job ids: what makes each channel's work unique, and identifies the difficulty that it was sent with.
 * No I/O.
 *
 * If extranonce1 has at least 3 bytes, its first byte is a tag, and the rest is the channel's number, big-endian.
 * The miner is told only the number; the tag is sent with each job, at the end of coinb1. A job id is the low 24 bits
 * of the job's serial, followed by the same tag.
 *
 * The tag changes whenever a channel's difficulty or number does, and when a job is sent again. So a change
 * invalidates no work in progress, and a repeated job is new work. */
#ifndef ASSAY_MINING_EXTRANONCE_H
#define ASSAY_MINING_EXTRANONCE_H

#include <stddef.h>
#include <stdint.h>

enum { EXTRANONCE_SLOT_COUNT = 1 << 20 };

/* Initialize it with zeros; `next_number` may have any value. */
struct extranonce_allocator {
	uint32_t next_number;
	uint8_t in_use_bits[EXTRANONCE_SLOT_COUNT / 8];
};

static inline size_t extranonce_get_tag_size(size_t extranonce1_size)
{
	return extranonce1_size > 2;
}

/* Returns an unused number that fits extranonce1_size, or 0 if there is none. 0 is reserved for the local workers.
 * Numbers are allocated round-robin, so that a miner that reconnects does not repeat its work. */
uint32_t extranonce_allocate(struct extranonce_allocator *allocator, size_t extranonce1_size);
void extranonce_release(struct extranonce_allocator *allocator, uint32_t number); /* `number` may be 0 */

void extranonce_write(uint8_t *extranonce1, size_t extranonce1_size, uint8_t tag, uint32_t number);

/* What one tag stands for on one channel. */
struct job_params {
	double difficulty;
	uint32_t extranonce_number;
	uint32_t last_serial; /* of the newest job that was sent with this tag */
};

/* What each of a channel's tags last stood for. A block cannot be rebuilt without its difficulty, so an entry lasts
 * until its tag is reused, 256 changes later. Initialize it with zeros, and free `entries` afterwards. */
struct job_params_history {
	struct job_params *entries; /* by tag; grows with change_count */
	unsigned capacity, change_count;
};

/* Makes `params` current, under the next tag. */
void job_params_push(struct job_params_history *history, struct job_params params);

/* These two require an earlier job_params_push. */
static inline uint8_t job_params_get_tag(const struct job_params_history *history)
{
	return (uint8_t)(history->change_count - 1);
}

static inline struct job_params *job_params_get_current(struct job_params_history *history)
{
	return &history->entries[job_params_get_tag(history)];
}

/* Returns NULL if `tag` was never issued. */
static inline const struct job_params *job_params_find(const struct job_params_history *history, uint8_t tag)
{
	return tag < history->change_count ? &history->entries[tag] : nullptr;
}

static inline uint32_t job_id_encode(uint32_t serial, uint8_t tag)
{
	return serial << 8 | tag;
}

static inline uint8_t job_id_get_tag(uint32_t job_id)
{
	return (uint8_t)job_id;
}

/* Returns the greatest serial up to newest_serial that has the id's 24 bits. */
static inline uint32_t job_id_get_serial(uint32_t job_id, uint32_t newest_serial)
{
	return newest_serial - ((newest_serial - (job_id >> 8)) & 0xffffff);
}

#endif
