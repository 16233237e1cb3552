#include "mining/extranonce.h"

#include "base/memory.h"

uint32_t extranonce_allocate(struct extranonce_allocator *allocator, size_t extranonce1_size)
{
	size_t number_size = extranonce1_size - extranonce_get_tag_size(extranonce1_size);
	uint32_t mask = number_size < 4 ? (1U << 8 * number_size) - 1 : UINT32_MAX;

	for (uint32_t attempt = 0; attempt <= mask % EXTRANONCE_SLOT_COUNT; attempt++) {
		uint32_t number = allocator->next_number++ & mask, slot = number % EXTRANONCE_SLOT_COUNT;
		uint8_t bit = (uint8_t)(1U << slot % 8);

		if (slot && !(allocator->in_use_bits[slot / 8] & bit)) {
			allocator->in_use_bits[slot / 8] |= bit;
			return number;
		}
	}
	return 0;
}

void extranonce_release(struct extranonce_allocator *allocator, uint32_t number)
{
	allocator->in_use_bits[number % EXTRANONCE_SLOT_COUNT / 8] &= (uint8_t)~(1U << number % 8);
}

void extranonce_write(uint8_t *extranonce1, size_t extranonce1_size, uint8_t tag, uint32_t number)
{
	for (size_t index = extranonce1_size; index-- > 0; number >>= 8)
		extranonce1[index] = (uint8_t)number;
	if (extranonce_get_tag_size(extranonce1_size))
		extranonce1[0] = tag;
}

void job_params_push(struct job_params_history *history, struct job_params params)
{
	history->change_count++;
	RESERVE_ARRAY(history->entries, history->capacity, job_params_get_tag(history) + 1U);
	*job_params_get_current(history) = params;
}
