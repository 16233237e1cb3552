/* Allocates a library's thread-local block at the page offset from which some sanitizer runtimes infer that it has a
 * header, as loading an OpenCL driver can. Built once as that library, and once as the program that loads it.
 * Usage: thread_local LIBRARY [leak] */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, INFERRED_HEADER_BYTES = 16, MIN_CHUNK_BYTES = 32 };

long *get_thread_local_word(void);

static pthread_barrier_t allocation_barrier;
static void *volatile leaked_pointer;

long *get_thread_local_word(void)
{
	static thread_local long word;

	return &word;
}

static void *allocate_thread_local_block(void *library)
{
	long *(*get_library_word)(void) = (long *(*)(void))dlsym(library, "get_thread_local_word");

	for (uintptr_t next_address = 0; next_address % PAGE_BYTES != INFERRED_HEADER_BYTES;) {
		void *chunk = malloc(sizeof(long));

		next_address = (uintptr_t)chunk + MIN_CHUNK_BYTES;
		free(chunk);
	}
	if ((uintptr_t)get_library_word() % PAGE_BYTES != INFERRED_HEADER_BYTES)
		abort();
	pthread_barrier_wait(&allocation_barrier);
	pause();
	return nullptr;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	pthread_barrier_init(&allocation_barrier, nullptr, 2);
	pthread_create(&thread, nullptr, allocate_thread_local_block, dlopen(argv[1], RTLD_NOW));
	pthread_barrier_wait(&allocation_barrier);
	for (int i = 0; argc > 2 && i < 8; i++)
		leaked_pointer = malloc(1);
	return 0;
}
