/* An LD_PRELOAD library that fails, blocks or counts file calls, and shifts the wall clock.
 *
 * SYSTEM_FAULT_FILE is the path of a file that holds a struct control. It is mapped shared, so a test changes the rules
 * and reads their counters while the program runs. harness/system_faults.py mirrors the layout and is the interface. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum action { ACTION_NONE, ACTION_FAIL, ACTION_BLOCK, ACTION_COUNT, ACTION_FAIL_GROWTH };
enum { RULES_MAX = 64, POLL_INTERVAL_MICROSECONDS = 5000, BLOCK_SIZE = 512 };

struct rule {
	_Atomic int32_t action; /* set last, and reset to remove the rule */
	int32_t error_number;
	int32_t max_hit_count;
	int32_t main_thread_only;
	_Atomic int32_t hit_count;
	char calls[108]; /* the names of call groups */
	char pattern[512];
	char last_hit[512];
};

static struct control {
	_Atomic int64_t clock_offset_seconds;
	struct rule rules[RULES_MAX];
} *control;

/* Cached, because dlsym takes the loader's lock. */
#define GET_REAL_FUNCTION(function)                            \
	({                                                     \
		static void *_Atomic address;                  \
		if (!address)                                  \
			address = dlsym(RTLD_NEXT, #function); \
		(typeof(&(function)))address;                  \
	})

[[gnu::constructor]] static void map_control_file(void)
{
	const char *path = getenv("SYSTEM_FAULT_FILE");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	void *mapping = mmap(nullptr, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapping == MAP_FAILED)
		abort();
	control = mapping;
	close(fd);
}

/* `name` is relative to `fd`, or is nullptr for `fd` itself. */
static void format_path(char path[PATH_MAX], int fd, const char *name)
{
	char link[32] = "/proc/self/cwd";
	ssize_t length = 0;

	if (fd != AT_FDCWD)
		snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (!name || *name != '/')
		length = readlink(link, path, PATH_MAX - 2);
	if (name && length > 0)
		path[length++] = '/';
	length = length < 0 ? 0 : length;
	snprintf(path + length, PATH_MAX - (size_t)length, "%s", name ? name : "");
}

static bool needs_allocation(int fd, off_t end_offset)
{
	struct stat status;

	return end_offset > 0 && fstat(fd, &status) == 0 && end_offset > status.st_blocks * BLOCK_SIZE;
}

/* Applies each matching rule. Returns true, with errno set, if the call must fail. `end_offset` is that of a write. */
static bool apply_rules(const char *call, int fd, const char *name, off_t end_offset)
{
	char path[PATH_MAX];
	int saved_errno = errno;

	for (size_t i = 0; control && i < RULES_MAX; i++) {
		struct rule *rule = &control->rules[i];
		int32_t action = rule->action;

		if (!action || !strstr(rule->calls, call) || (rule->main_thread_only && gettid() != getpid()))
			continue;
		format_path(path, fd, name);
		if (fnmatch(rule->pattern, path, FNM_EXTMATCH) != 0 || rule->hit_count >= rule->max_hit_count ||
		    (action == ACTION_FAIL_GROWTH && !needs_allocation(fd, end_offset)))
			continue;
		snprintf(rule->last_hit, sizeof rule->last_hit, "%s %.480s", call, path);
		rule->hit_count++;
		while (rule->action == ACTION_BLOCK)
			usleep(POLL_INTERVAL_MICROSECONDS);
		if (action == ACTION_FAIL || action == ACTION_FAIL_GROWTH) {
			errno = rule->error_number;
			return true;
		}
	}
	errno = saved_errno;
	return false;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` include theirs */
/* Defines `function`, which returns `failure` if `is_failing`. */
#define INTERCEPT(type, function, parameters, arguments, is_failing, failure)            \
	type function parameters                                                         \
	{                                                                                \
		return (is_failing) ? (failure) : GET_REAL_FUNCTION(function) arguments; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define INTERCEPT_OPEN(function, directory, ...)                                                                      \
	{                                                                                                             \
		va_list arguments;                                                                                    \
		va_start(arguments, flags);                                                                           \
		mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(arguments, mode_t) : 0;                          \
		va_end(arguments);                                                                                    \
		return apply_rules("open", directory, path, 0) ? -1 : GET_REAL_FUNCTION(function)(__VA_ARGS__, mode); \
	}

static off_t get_write_end(int fd, size_t size)
{
	int saved_errno = errno;
	off_t offset = lseek(fd, 0, SEEK_CUR);

	errno = saved_errno;
	return offset + (off_t)size;
}

/* clang-format off */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...) INTERCEPT_OPEN(open, AT_FDCWD, path, flags)
int open64(const char *path, int flags, ...) INTERCEPT_OPEN(open64, AT_FDCWD, path, flags)
int openat(int fd, const char *path, int flags, ...) INTERCEPT_OPEN(openat, fd, fd, path, flags)
INTERCEPT(FILE *, fopen, (const char *path, const char *mode), (path, mode),
	  apply_rules("open", AT_FDCWD, path, 0), nullptr)
INTERCEPT(int, mkostemp, (char *path, int flags), (path, flags), apply_rules("open", AT_FDCWD, path, 0), -1)
INTERCEPT(int, mkdir, (const char *path, mode_t mode), (path, mode), apply_rules("open", AT_FDCWD, path, 0), -1)
INTERCEPT(ssize_t, read, (int fd, void *data, size_t size), (fd, data, size), apply_rules("read", fd, nullptr, 0), -1)
INTERCEPT(ssize_t, pread, (int fd, void *data, size_t size, off_t offset), (fd, data, size, offset),
	  apply_rules("read", fd, nullptr, 0), -1)
INTERCEPT(ssize_t, pread64, (int fd, void *data, size_t size, off64_t offset), (fd, data, size, offset),
	  apply_rules("read", fd, nullptr, 0), -1)
INTERCEPT(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size),
	  apply_rules("write", fd, nullptr, get_write_end(fd, size)), -1)
INTERCEPT(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t offset), (fd, data, size, offset),
	  apply_rules("write", fd, nullptr, offset + (off_t)size), -1)
INTERCEPT(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t offset), (fd, data, size, offset),
	  apply_rules("write", fd, nullptr, offset + (off_t)size), -1)
INTERCEPT(int, fallocate, (int fd, int mode, off_t offset, off_t size), (fd, mode, offset, size),
	  apply_rules("write", fd, nullptr, offset + size), -1)
INTERCEPT(int, posix_fallocate, (int fd, off_t offset, off_t size), (fd, offset, size),
	  apply_rules("write", fd, nullptr, offset + size), errno)
INTERCEPT(int, ftruncate, (int fd, off_t size), (fd, size), apply_rules("write", fd, nullptr, 0), -1)
INTERCEPT(int, ftruncate64, (int fd, off64_t size), (fd, size), apply_rules("write", fd, nullptr, 0), -1)
INTERCEPT(int, fsync, (int fd), (fd), apply_rules("sync", fd, nullptr, 0), -1)
INTERCEPT(int, fdatasync, (int fd), (fd), apply_rules("sync", fd, nullptr, 0), -1)
INTERCEPT(int, rename, (const char *old, const char *new), (old, new), apply_rules("rename", AT_FDCWD, new, 0), -1)
INTERCEPT(int, renameat, (int old_fd, const char *old, int fd, const char *new), (old_fd, old, fd, new),
	  apply_rules("rename", fd, new, 0), -1)
INTERCEPT(int, unlink, (const char *path), (path), apply_rules("unlink", AT_FDCWD, path, 0), -1)
INTERCEPT(int, unlinkat, (int fd, const char *path, int flags), (fd, path, flags),
	  apply_rules("unlink", fd, path, 0), -1)
INTERCEPT(int, access, (const char *path, int mode), (path, mode), apply_rules("stat", AT_FDCWD, path, 0), -1)
INTERCEPT(int, stat, (const char *path, struct stat *status), (path, status),
	  apply_rules("stat", AT_FDCWD, path, 0), -1)
INTERCEPT(int, stat64, (const char *path, struct stat64 *status), (path, status),
	  apply_rules("stat", AT_FDCWD, path, 0), -1)
INTERCEPT(int, getaddrinfo,
	  (const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **result),
	  (host, service, hints, result), host && apply_rules("resolve", -1, host, 0), EAI_AGAIN)
	/* clang-format on */

	static time_t get_clock_offset(void)
{
	return control ? control->clock_offset_seconds : 0;
}

int clock_gettime(clockid_t clock_id, struct timespec *now)
{
	int status = GET_REAL_FUNCTION(clock_gettime)(clock_id, now);

	if (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE)
		now->tv_sec += get_clock_offset();
	return status;
}

int gettimeofday(struct timeval *now, void *zone)
{
	int status = GET_REAL_FUNCTION(gettimeofday)(now, zone);

	now->tv_sec += get_clock_offset();
	return status;
}

time_t time(time_t *result)
{
	time_t now = GET_REAL_FUNCTION(time)(nullptr) + get_clock_offset();

	if (result)
		*result = now;
	return now;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
