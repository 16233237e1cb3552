/* A growable byte buffer with Bitcoin's serialization formats. A zeroed struct is empty. Not thread-safe. */
#ifndef ASSAY_BASE_BYTES_H
#define ASSAY_BASE_BYTES_H

#include <stddef.h>
#include <stdint.h>

struct bytes {
	uint8_t *data; /* owned; any append may move it */
	size_t size, capacity;
};

void bytes_clear(struct bytes *bytes); /* frees `data` and leaves the buffer empty */

uint8_t *bytes_extend(struct bytes *bytes, size_t size); /* appends `size` uninitialized bytes and returns them */
void bytes_append(struct bytes *bytes, const void *data, size_t size);
void bytes_append_le(struct bytes *bytes, uint64_t number, size_t size); /* little-endian; size <= 8 */
void bytes_append_compact_size(struct bytes *bytes, uint64_t number);
void bytes_append_var_bytes(struct bytes *bytes, const void *data, size_t size); /* a CompactSize, then `data` */

/* Returns false, and appends nothing, if `text` is null or invalid hex. */
bool bytes_append_hex(struct bytes *bytes, const char *text);

bool bytes_equal(const struct bytes *a, const struct bytes *b);
char *bytes_to_hex(const struct bytes *bytes); /* the caller frees the result */

#endif
