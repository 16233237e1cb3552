#include "hashes/cpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define CPU_NAME(unused, path) #path,

const char *cpu_path_get_name(enum cpu_path path)
{
	static const char *const names[] = {CPU_PATHS(CPU_NAME, _)};

	return names[path];
}

#ifdef __x86_64__
#include <cpuid.h>

#define HAS_FEATURE __builtin_cpu_supports

/* Some compilers' __builtin_cpu_supports lacks "sha" and "vaes", so read CPUID. */
static bool has_sha_and_vaes(void)
{
	unsigned a, b, c, d;

	return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA) && (c & bit_VAES);
}

bool cpu_path_is_supported(enum cpu_path path)
{
	switch (path) {
	case CPU_avx2:
		return HAS_FEATURE("avx2") && HAS_FEATURE("bmi2") && HAS_FEATURE("aes");
	case CPU_avx2_vaes:
		return cpu_path_is_supported(CPU_avx2) && has_sha_and_vaes();
	case CPU_avx512:
		return cpu_path_is_supported(CPU_avx2) && HAS_FEATURE("avx512f") && HAS_FEATURE("avx512vl") &&
		       HAS_FEATURE("avx512bw") && HAS_FEATURE("avx512dq");
	case CPU_avx512_gfni:
		return cpu_path_is_supported(CPU_avx512) && has_sha_and_vaes() && HAS_FEATURE("gfni") &&
		       HAS_FEATURE("avx512vbmi");
	default:
		return true;
	}
}
#else
bool cpu_path_is_supported(enum cpu_path path)
{
	return path < CPU_PATH_COUNT; /* every arm64 has NEON */
}
#endif

static enum cpu_path best_path;

static void select_path(void)
{
	const char *requested_name = getenv("ASSAY_CPU");

	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++) {
		if (!cpu_path_is_supported(path))
			continue;
		best_path = path;
		if (requested_name && strcmp(requested_name, cpu_path_get_name(path)) == 0)
			break;
	}
}

enum cpu_path cpu_path_get_best(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, select_path);
	return best_path;
}
