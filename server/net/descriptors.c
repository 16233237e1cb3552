#include "net/descriptors.h"

#include <sys/param.h>
#include <sys/resource.h>

enum { BLOCK_DESCRIPTORS_MAX = 96, HTTP_DESCRIPTORS_MAX = 32 };

static struct rlimit get_descriptor_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit;
}

void descriptors_raise_limit(void)
{
	rlim_t hard_limit = get_descriptor_limit().rlim_max;

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){hard_limit, hard_limit});
}

bool descriptor_is_reserved(int fd, enum client_kind kind)
{
	rlim_t limit = get_descriptor_limit().rlim_cur;
	rlim_t reserved_count = MIN(limit / 5, BLOCK_DESCRIPTORS_MAX);

	if (kind == CLIENT_MINER)
		reserved_count += MIN(limit / 16, HTTP_DESCRIPTORS_MAX);
	return (rlim_t)fd >= limit - reserved_count;
}
