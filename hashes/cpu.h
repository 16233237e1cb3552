/* CPU paths: the instruction sets for which every *.lanes.c is compiled. One is selected at run time. All functions
 * are thread-safe. */
#ifndef ASSAY_HASHES_CPU_H
#define ASSAY_HASHES_CPU_H

/* In ascending order of speed. The Makefile defines each path's compiler flags. */
#if defined(__x86_64__)
#define CPU_PATHS(X, name) X(name, portable) X(name, avx2) X(name, avx2_vaes) X(name, avx512) X(name, avx512_gfni)
#elif defined(__aarch64__)
#define CPU_PATHS(X, name) X(name, portable) X(name, neon)
#else
#define CPU_PATHS(X, name) X(name, portable)
#endif

#define CPU_ENUMERATOR(prefix, path) prefix##_##path,
enum cpu_path { CPU_PATHS(CPU_ENUMERATOR, CPU) CPU_PATH_COUNT };

/* In a *.lanes.c, `const struct cpu_implementation PATH_SYMBOL(scrypt)` defines scrypt_avx2 and its siblings. Elsewhere
 * `DECLARE_PATH_SYMBOLS(struct cpu_implementation, scrypt)` declares them all and `{CPU_TABLE(scrypt)}` lists their
 * addresses. */
#define CPU_JOIN(name, path) name##_##path
#define CPU_EXPAND_AND_JOIN(name, path) CPU_JOIN(name, path)
#define CPU_DECLARATOR(name, path) name##_##path,
#define CPU_ADDRESS(name, path) &name##_##path,
#define PATH_SYMBOL(name) CPU_EXPAND_AND_JOIN(name, CPU_PATH)
#define DECLARE_PATH_SYMBOLS(type, name) extern const type CPU_PATHS(CPU_DECLARATOR, name) name##_on_no_path
#define CPU_TABLE(name) CPU_PATHS(CPU_ADDRESS, name)

const char *cpu_path_get_name(enum cpu_path path);
bool cpu_path_is_supported(enum cpu_path path);

/* Returns the path named by the environment variable ASSAY_CPU if this CPU supports it, and otherwise the fastest
 * supported path. The result is constant for the process. */
enum cpu_path cpu_path_get_best(void);

#endif
