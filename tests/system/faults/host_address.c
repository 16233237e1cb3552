/* Preload this to resolve the host name "node.test" to the numeric address in the file $HOST_ADDRESS_FILE. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **result)
{
	int (*next)(const char *, const char *, const struct addrinfo *, struct addrinfo **) =
		dlsym(RTLD_NEXT, "getaddrinfo");
	const char *path = getenv("HOST_ADDRESS_FILE");
	char address[64];

	if (!path || !host || strcmp(host, "node.test") != 0 || (hints && hints->ai_flags & AI_NUMERICHOST))
		return next(host, service, hints, result);
	FILE *file = fopen(path, "re");
	bool has_address = file && fgets(address, sizeof address, file);

	if (file)
		fclose(file);
	return has_address ? next(address, service, hints, result) : EAI_AGAIN;
}
