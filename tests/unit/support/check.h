/* Common unit test support: cmocka and a deterministic random number generator. Tests run in the root of the source
 * tree. */
#ifndef ASSAY_TESTS_CHECK_H
#define ASSAY_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h defines another `fail`: include this file first, and use fail_test */

#define fail_test(...)                     \
	do {                               \
		print_error(__VA_ARGS__);  \
		print_error("\n");         \
		_fail(__FILE__, __LINE__); \
		__builtin_unreachable();   \
	} while (0)

/* Fails the test with error.text if `call` returns false. Requires a `struct error error` in scope. */
#define assert_success(call)                         \
	do {                                         \
		if (!(call))                         \
			fail_test("%s", error.text); \
	} while (0)

#define TEST(name) static void name([[maybe_unused]] void **state)

/* The seed is the environment variable TEST_SEED, or 1. Not thread-safe. */
uint64_t get_random_uint64(void);
uint64_t get_random_below(uint64_t limit);
void fill_random_bytes(void *bytes, size_t size);

#endif
