#include "mining/job_table.h"

#include "base/clock.h"
#include "base/memory.h"

enum { INITIAL_SET_BITS = 6, SET_GROWTH_BITS = 2 };

/* Open addressing, at most half full. A key is the 64 least significant bits of a digest; 0 marks an empty slot. */
struct duplicate_set {
	unsigned reference_count, capacity_bits;
	size_t count;
	uint64_t multiplier; /* random, so that a miner cannot choose colliding keys */
	uint64_t *slots;
};

/* Holds the serials from oldest_serial up to but excluding next_serial, each at serial % JOB_TABLE_CAPACITY. */
struct job_table {
	struct job *ring[JOB_TABLE_CAPACITY];
	uint32_t oldest_serial, next_serial;
};

static struct duplicate_set *create_duplicate_set(void)
{
	struct duplicate_set *set = allocate_array(1, sizeof *set);

	arc4random_buf(&set->multiplier, sizeof set->multiplier);
	set->multiplier |= 1;
	set->capacity_bits = INITIAL_SET_BITS;
	set->slots = allocate_array((size_t)1 << set->capacity_bits, sizeof *set->slots);
	return set;
}

static uint64_t get_key(const struct digest *digest)
{
	uint64_t key;

	memcpy(&key, digest, sizeof key);
	return key ? key : 1;
}

static size_t hash_key(const struct duplicate_set *set, uint64_t key)
{
	return (size_t)(key * set->multiplier >> (64 - set->capacity_bits));
}

static uint64_t *find_slot(const struct duplicate_set *set, uint64_t key)
{
	size_t mask = ((size_t)1 << set->capacity_bits) - 1, index = hash_key(set, key);

	while (set->slots[index] && set->slots[index] != key)
		index = (index + 1) & mask;
	return &set->slots[index];
}

static void grow_set(struct duplicate_set *set)
{
	uint64_t *old_slots = set->slots;
	size_t old_capacity = (size_t)1 << set->capacity_bits;

	set->capacity_bits += SET_GROWTH_BITS;
	set->slots = allocate_array((size_t)1 << set->capacity_bits, sizeof *set->slots);
	for (size_t i = 0; i < old_capacity; i++)
		if (old_slots[i])
			*find_slot(set, old_slots[i]) = old_slots[i];
	free(old_slots);
}

void job_prefetch_share(const struct job *job, const struct digest *digest)
{
	const struct duplicate_set *set = job_get_context(job)->duplicates;

	__builtin_prefetch(&set->slots[hash_key(set, get_key(digest))], 1);
}

bool job_record_share(const struct job *job, const struct digest *digest)
{
	struct duplicate_set *set = job_get_context(job)->duplicates;
	uint64_t key = get_key(digest), *slot = find_slot(set, key);

	if (*slot)
		return false;
	*slot = key;
	if (++set->count > (size_t)1 << (set->capacity_bits - 1))
		grow_set(set);
	return true;
}

static void free_context(void *pointer)
{
	struct job_context *context = pointer;

	if (context->duplicates && --context->duplicates->reference_count == 0) {
		free(context->duplicates->slots);
		free(context->duplicates);
	}
	context->free(context);
}

void job_set_context(struct job *job, struct job_context *context)
{
	job->context = context;
	job->free_context = free_context;
}

struct job_table *job_table_create(void)
{
	struct job_table *table = allocate_array(1, sizeof *table);

	table->oldest_serial = table->next_serial = arc4random();
	return table;
}

static struct job *get_job(const struct job_table *table, uint32_t serial)
{
	return table->ring[serial % JOB_TABLE_CAPACITY];
}

static void mark_stale(struct job *job)
{
	if (job_get_context(job)->stale_time <= 0)
		job_get_context(job)->stale_time = get_monotonic_time();
}

static void evict_oldest(struct job_table *table)
{
	struct job *job = get_job(table, table->oldest_serial++);

	mark_stale(job);
	job_unref(job);
}

void job_table_free(struct job_table *table)
{
	while (table && table->oldest_serial != table->next_serial)
		evict_oldest(table);
	free(table);
}

/* Jobs that differ only in fields that a miner may roll can produce the same header, so they need the same set. */
static struct duplicate_set *find_or_create_set(const struct job_table *table, const struct job *job)
{
	for (uint32_t serial = table->oldest_serial; serial != table->next_serial; serial++) {
		const struct job *other = get_job(table, serial);

		if (job_has_same_work(other, job))
			return job_get_context(other)->duplicates;
	}
	return create_duplicate_set();
}

void job_table_add(struct job_table *table, struct job *job)
{
	job_get_context(job)->duplicates = find_or_create_set(table, job);
	job_get_context(job)->duplicates->reference_count++;
	if (table->next_serial - table->oldest_serial == JOB_TABLE_CAPACITY)
		evict_oldest(table);
	job->serial = table->next_serial++;
	table->ring[job->serial % JOB_TABLE_CAPACITY] = job_ref(job);
	job_table_evict_expired(table);
}

void job_table_mark_all_stale(struct job_table *table)
{
	for (uint32_t serial = table->oldest_serial; serial != table->next_serial; serial++)
		mark_stale(get_job(table, serial));
}

static bool exceeds_limits(const struct job_table *table)
{
	size_t byte_count = 0, share_count = 0;

	for (uint32_t serial = table->oldest_serial; serial != table->next_serial; serial++) {
		const struct job_context *context = job_get_context(get_job(table, serial));

		byte_count += context->retained_bytes;
		share_count += context->duplicates->count;
	}
	return byte_count > JOB_TABLE_BYTES_MAX || share_count > JOB_TABLE_SHARES_MAX;
}

void job_table_evict_expired(struct job_table *table)
{
	double cutoff_time = get_monotonic_time() - STALE_JOB_SECONDS;

	while (table->next_serial - table->oldest_serial > 1) {
		double stale_time = job_get_context(get_job(table, table->oldest_serial))->stale_time;
		bool is_expired = stale_time > 0 && stale_time < cutoff_time;

		if (!is_expired && !exceeds_limits(table))
			break;
		evict_oldest(table);
	}
}

struct job *job_table_find(const struct job_table *table, uint32_t serial)
{
	return serial - table->oldest_serial < table->next_serial - table->oldest_serial ? get_job(table, serial)
											 : nullptr;
}

struct job *job_table_get_current(const struct job_table *table)
{
	struct job *newest = job_table_find(table, table->next_serial - 1);

	return newest && job_get_context(newest)->stale_time <= 0 ? newest : nullptr;
}

bool job_was_broadcast(const struct job *job)
{
	return job_get_context(job)->duplicates;
}

bool job_needs_renewal(const struct job *job)
{
	return job_get_context(job)->duplicates->count >= JOB_RENEWAL_SHARES;
}

bool job_is_full(const struct job *job)
{
	return job_get_context(job)->duplicates->count >= JOB_SHARES_MAX;
}

bool job_is_stale(const struct job *job)
{
	return job_get_context(job)->stale_time > 0 || job_is_full(job);
}
