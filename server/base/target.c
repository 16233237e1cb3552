#include "base/target.h"

#include <math.h>

static constexpr double DIFFICULTY_ONE_TARGET = 0xffffp208;

bool target_from_nbits(struct digest *target, uint32_t nbits)
{
	int mantissa_offset = (int)(nbits >> 24) - 3;
	bool is_nonzero = false;

	*target = (struct digest){};
	for (int i = 0; i < 3; i++) {
		uint8_t byte = (uint8_t)((nbits & 0x7fffff) >> 8 * i);

		if (!byte || mantissa_offset + i < 0)
			continue;
		if (mantissa_offset + i >= 32)
			return false;
		target->bytes[mantissa_offset + i] = byte;
		is_nonzero = true;
	}
	return is_nonzero && !(nbits & 0x800000);
}

struct digest target_from_difficulty(double difficulty, double scale)
{
	double remaining = DIFFICULTY_ONE_TARGET * scale / difficulty;
	struct digest target;

	if (remaining >= 0x1p256) {
		memset(&target, 0xff, sizeof target);
		return target;
	}
	remaining *= 0x1p-224;
	for (int offset = 28; offset >= 0; offset -= 4) {
		uint32_t word = (uint32_t)remaining;

		store_le32(target.bytes + offset, word);
		remaining = (remaining - word) * 0x1p32;
	}
	return target;
}

double target_to_difficulty(const struct digest *target, double scale)
{
	double value = 0;

	for (int offset = 28; offset >= 0; offset -= 4)
		value = value * 0x1p32 + load_le32(target->bytes + offset);
	return DIFFICULTY_ONE_TARGET * scale / (value < 1 ? 1 : value);
}

double difficulty_to_hashes(double difficulty, double scale)
{
	return fmax(1, difficulty * (0x1p256 / DIFFICULTY_ONE_TARGET) / scale);
}
