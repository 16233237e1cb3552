#include "base/descriptor_reserve.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int spares[RESERVED_DESCRIPTORS_MAX];
static size_t spare_count, reserve_size;

/* An eventfd needs no path, and counts against the system's limit as well as the process's. */
static int open_spare(void)
{
	return eventfd(0, EFD_CLOEXEC);
}

void descriptor_reserve_set_size(size_t count)
{
	pthread_mutex_lock(&lock);
	reserve_size = count < RESERVED_DESCRIPTORS_MAX ? count : RESERVED_DESCRIPTORS_MAX;
	while (spare_count > reserve_size)
		/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): spare_count is at most an earlier reserve_size */
		close(spares[--spare_count]);
	pthread_mutex_unlock(&lock);
	descriptor_reserve_refill();
}

void descriptor_reserve_make_available(void)
{
	pthread_mutex_lock(&lock);
	int fd = open_spare();

	if (fd >= 0)
		close(fd);
	else if (spare_count)
		close(spares[--spare_count]);
	pthread_mutex_unlock(&lock);
}

void descriptor_reserve_refill(void)
{
	pthread_mutex_lock(&lock);
	for (int fd; spare_count < reserve_size && (fd = open_spare()) >= 0;)
		spares[spare_count++] = fd;
	pthread_mutex_unlock(&lock);
}
