/* Unpredictable bytes from OpenSSL's generator. Thread-safe. */
#ifndef ASSAY_BASE_RANDOM_H
#define ASSAY_BASE_RANDOM_H

#include <openssl/rand.h>
#include <stdlib.h>

/* Aborts if the system has no entropy source. */
static inline void generate_random_bytes(void *bytes, size_t size)
{
	if (RAND_bytes(bytes, (int)size) != 1)
		abort();
}

#endif
