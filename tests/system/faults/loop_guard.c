/* Preloaded into every daemon under test. Reports each file, database or name service call that a thread makes inside
 * event_base_dispatch, except a write to the ledger's journal. The report has a sanitizer's format, so it fails the
 * test. Calls that libc makes internally are not visible, so its entry points are wrapped as well as system calls. */
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <linux/fcntl.h>
#include <netdb.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

/* The wrappers' prototypes differ from libc's, so libc's headers cannot be included. */
long syscall(long number, ...);
int snprintf(char *text, size_t size, const char *format, ...);
int dprintf(int fd, const char *format, ...);

enum { STDERR_FD = 2, FRAMES_MAX = 16 };

static _Thread_local bool is_in_loop;

static void report_call(const char *function, const char *subject)
{
	void *frames[FRAMES_MAX];

	if (!is_in_loop)
		return;
	is_in_loop = false;
	dprintf(STDERR_FD, "ERROR: EventLoopSanitizer: the event loop called %s(%s)\n", function, subject);
	backtrace_symbols_fd(frames, backtrace(frames, FRAMES_MAX), STDERR_FD);
	is_in_loop = true;
}

/* /proc and /sys are in memory. */
static void check_path(const char *function, const char *path)
{
	if (is_in_loop && strncmp(path, "/proc/", strlen("/proc/")) != 0 &&
	    strncmp(path, "/sys/", strlen("/sys/")) != 0)
		report_call(function, path);
}

/* Sockets, pipes and eventfds have no absolute path. */
static void check_descriptor(const char *function, intptr_t fd)
{
	char link_path[32], path[PATH_MAX];

	if (!is_in_loop)
		return;
	snprintf(link_path, sizeof link_path, "/proc/self/fd/%d", (int)fd);
	long size = syscall(SYS_readlinkat, AT_FDCWD, link_path, path, sizeof path - 1);

	path[size > 0 ? size : 0] = '\0';
	if (*path == '/' && !(strstr(function, "write") && strstr(path, "/ledger.journal")))
		check_path(function, path);
}

/* A numeric address is only parsed. */
static void check_lookup(const char *host, const struct addrinfo *hints)
{
	bool is_numeric = !host || strchr(host, ':') || !host[strspn(host, "0123456789.")];

	if (!is_numeric && !(hints && hints->ai_flags & AI_NUMERICHOST))
		report_call("getaddrinfo", host);
}

/* Every wrapped function takes at most six integer or pointer arguments, which are passed in registers. The calls that
 * it makes in turn, such as a fault injector's, are checked only if `runs_loop`. */
#define PARAMETERS void *first, void *second, void *third, void *fourth, void *fifth, void *sixth
#define WRAP(name, check, runs_loop)                                                                      \
	void *wrap_##name(PARAMETERS) __asm__(#name);                                                     \
	void *wrap_##name(PARAMETERS)                                                                     \
	{                                                                                                 \
		static void *_Atomic next;                                                                \
		bool was_in_loop = is_in_loop;                                                            \
		if (!next)                                                                                \
			next = dlsym(RTLD_NEXT, #name);                                                   \
		check;                                                                                    \
		is_in_loop = runs_loop;                                                                   \
		void *result = ((void *(*)(PARAMETERS))next)(first, second, third, fourth, fifth, sixth); \
		is_in_loop = was_in_loop;                                                                 \
		return result;                                                                            \
	}
#define WRAP_PATH(name) WRAP(name, check_path(#name, first), false)
#define WRAP_RELATIVE_PATH(name) WRAP(name, check_path(#name, second), false)
#define WRAP_DESCRIPTOR(name) WRAP(name, check_descriptor(#name, (intptr_t)first), false)
#define WRAP_ALWAYS(name) WRAP(name, report_call(#name, ""), false)

/* clang-format off */
WRAP_PATH(open) WRAP_PATH(open64) WRAP_PATH(fopen) WRAP_PATH(fopen64) WRAP_PATH(mkostemp) WRAP_PATH(access)
WRAP_PATH(stat) WRAP_PATH(stat64) WRAP_PATH(lstat) WRAP_PATH(lstat64) WRAP_PATH(statvfs)
WRAP_PATH(rename) WRAP_PATH(link) WRAP_PATH(unlink) WRAP_PATH(remove) WRAP_PATH(mkdir) WRAP_PATH(truncate)
WRAP_PATH(opendir) WRAP_PATH(scandir) WRAP_PATH(glob)
WRAP_RELATIVE_PATH(openat) WRAP_RELATIVE_PATH(fstatat) WRAP_RELATIVE_PATH(faccessat) WRAP_RELATIVE_PATH(renameat)
WRAP_RELATIVE_PATH(unlinkat)
WRAP_DESCRIPTOR(read) WRAP_DESCRIPTOR(pread) WRAP_DESCRIPTOR(pread64) WRAP_DESCRIPTOR(write) WRAP_DESCRIPTOR(pwrite)
WRAP_DESCRIPTOR(pwrite64) WRAP_DESCRIPTOR(pwritev) WRAP_DESCRIPTOR(fsync) WRAP_DESCRIPTOR(fdatasync)
WRAP_DESCRIPTOR(ftruncate) WRAP_DESCRIPTOR(fallocate) WRAP_DESCRIPTOR(posix_fallocate) WRAP_DESCRIPTOR(flock)
WRAP_DESCRIPTOR(fstat)
WRAP_ALWAYS(sqlite3_open_v2) WRAP_ALWAYS(sqlite3_exec) WRAP_ALWAYS(sqlite3_prepare_v2) WRAP_ALWAYS(sqlite3_prepare_v3)
WRAP_ALWAYS(sqlite3_step) WRAP_ALWAYS(sqlite3_close)
WRAP(getaddrinfo, check_lookup(first, third), false)
WRAP(event_base_dispatch, (void)0, true)
	/* clang-format on */

	void *event_base_dispatch(PARAMETERS);