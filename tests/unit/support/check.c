#include "tests/unit/support/check.h"

#include <stdlib.h>

/* SplitMix64. */
uint64_t get_random_uint64(void)
{
	static uint64_t generator_state;

	if (!generator_state) {
		const char *seed = getenv("TEST_SEED");

		generator_state = seed ? strtoull(seed, nullptr, 0) : 1;
	}
	uint64_t mixed = generator_state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

uint64_t get_random_below(uint64_t limit)
{
	return get_random_uint64() % limit;
}

void fill_random_bytes(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = (uint8_t)get_random_uint64();
}
