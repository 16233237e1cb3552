#include "base/bytes.h"

#include <string.h>

#include "base/hex.h"
#include "base/memory.h"

void bytes_clear(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){};
}

uint8_t *bytes_extend(struct bytes *bytes, size_t size)
{
	if (!bytes->data || size > bytes->capacity - bytes->size) {
		bytes->capacity = 2 * bytes->size + size + 32;
		bytes->data = resize_array(bytes->data, bytes->capacity, 1);
	}
	bytes->size += size;
	return bytes->data + bytes->size - size;
}

void bytes_append(struct bytes *bytes, const void *data, size_t size)
{
	if (size)
		memcpy(bytes_extend(bytes, size), data, size);
}

void bytes_append_le(struct bytes *bytes, uint64_t number, size_t size)
{
	uint8_t *destination = bytes_extend(bytes, size);

	for (size_t i = 0; i < size; i++)
		destination[i] = (uint8_t)(number >> 8 * i);
}

void bytes_append_compact_size(struct bytes *bytes, uint64_t number)
{
	size_t size = number < 0xfd ? 1 : number <= UINT16_MAX ? 2 : number <= UINT32_MAX ? 4 : 8;

	if (size > 1)
		bytes_append_le(bytes, 0xfd + size / 4, 1);
	bytes_append_le(bytes, number, size);
}

void bytes_append_var_bytes(struct bytes *bytes, const void *data, size_t size)
{
	bytes_append_compact_size(bytes, size);
	bytes_append(bytes, data, size);
}

bool bytes_append_hex(struct bytes *bytes, const char *text)
{
	if (!text)
		return false;
	size_t size = strlen(text) / 2;

	if (text[2 * size])
		return false;
	if (hex_decode(bytes_extend(bytes, size), size, text))
		return true;
	bytes->size -= size;
	return false;
}

bool bytes_equal(const struct bytes *a, const struct bytes *b)
{
	return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

char *bytes_to_hex(const struct bytes *bytes)
{
	char *text = resize_array(nullptr, 2 * bytes->size + 1, 1);

	hex_encode(text, bytes->data, bytes->size);
	return text;
}
