#include "net/resolver.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/memory.h"
#include "base/task_group.h"

struct resolver_lookup {
	struct resolver *resolver;
	char *host;
	struct resolver_result result;
	resolver_result_fn *handle_result;
	void *context;
};

struct resolver {
	struct event_base *base;
	struct task_group *tasks; /* NULL until a host is not numeric */
	struct resolver_lookup *current_lookup;
};

static bool resolve_host(struct resolver_result *result, const char *host, int flags)
{
	struct addrinfo *entries, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags};
	int status = getaddrinfo(host, nullptr, &hints, &entries);

	*result = (struct resolver_result){.error_message = status ? gai_strerror(status) : "the host has no address"};
	if (status != 0)
		return false;
	for (const struct addrinfo *entry = entries; entry && result->count < RESOLVED_ADDRESSES_MAX;
	     entry = entry->ai_next)
		if (getnameinfo(entry->ai_addr, entry->ai_addrlen, result->addresses[result->count],
				sizeof *result->addresses, nullptr, 0, NI_NUMERICHOST) == 0)
			result->count++;
	freeaddrinfo(entries);
	return true;
}

static bool is_numeric_host(const char *host)
{
	return strchr(host, ':') || inet_aton(host, &(struct in_addr){});
}

static void run_lookup(void *context)
{
	struct resolver_lookup *lookup = context;

	resolve_host(&lookup->result, lookup->host, 0);
}

static void free_lookup(void *context)
{
	struct resolver_lookup *lookup = context;

	free(lookup->host);
	free(lookup);
}

static void finish_lookup(void *context)
{
	struct resolver_lookup *lookup = context;

	if (lookup->resolver->current_lookup == lookup) {
		lookup->resolver->current_lookup = nullptr;
		lookup->handle_result(lookup->context, &lookup->result);
	}
	free_lookup(lookup);
}

struct resolver *resolver_create(struct event_base *base)
{
	struct resolver *resolver = allocate_array(1, sizeof *resolver);

	resolver->base = base;
	return resolver;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	task_group_free(resolver->tasks);
	free(resolver);
}

void resolver_look_up(struct resolver *resolver, const char *host, resolver_result_fn *handle_result, void *context)
{
	static const struct task_functions functions = {run_lookup, finish_lookup, free_lookup};
	struct resolver_result numeric_result;

	resolver->current_lookup = nullptr;
	if (is_numeric_host(host) && resolve_host(&numeric_result, host, AI_NUMERICHOST)) {
		handle_result(context, &numeric_result);
		return;
	}
	if (!resolver->tasks)
		resolver->tasks = task_group_try_create(resolver->base);
	resolver->current_lookup = allocate_array(1, sizeof *resolver->current_lookup);
	*resolver->current_lookup = (struct resolver_lookup){resolver, check_allocation(strdup(host)),
							     .handle_result = handle_result, .context = context};
	if (resolver->tasks && task_group_run(resolver->tasks, &functions, resolver->current_lookup))
		return;
	resolver->current_lookup->result.error_message =
		"no thread or file descriptor is available for the name lookup";
	finish_lookup(resolver->current_lookup);
}
