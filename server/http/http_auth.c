#include "http/http_auth.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/rate_limit.h"

enum { SOURCES_MAX = 64, CREDENTIALS_BYTES_MAX = 4096 };

static const struct rate_limit failure_limit = {.burst = 10, .interval_seconds = 6};
static const struct rate_limit public_limit = {.burst = 200, .interval_seconds = 0.05};

struct http_auth_source {
	struct in6_addr address;
	struct rate_limiter limiter;
};

struct http_auth {
	struct string_list hosts;
	struct subnets proxies;
	bool is_public;
	bool has_password;
	uint8_t password_hash[SHA256_DIGEST_LENGTH]; /* so that comparison time does not depend on the length */
	struct http_auth_source sources[SOURCES_MAX];
};

struct http_auth *http_auth_create(const struct http_settings *settings, bool is_public)
{
	struct http_auth *auth = allocate_array(1, sizeof *auth);

	auth->hosts =
		(struct string_list){allocate_array(settings->hosts.count, sizeof(char *)), settings->hosts.count};
	for (size_t i = 0; i < auth->hosts.count; i++)
		auth->hosts.items[i] = check_allocation(strdup(settings->hosts.items[i]));
	auth->proxies = (struct subnets){allocate_array(settings->proxies.count, sizeof(struct subnet)),
					 settings->proxies.count};
	for (size_t i = 0; i < auth->proxies.count; i++)
		auth->proxies.subnet[i] = settings->proxies.subnet[i];
	auth->is_public = is_public;
	auth->has_password = settings->password;
	if (settings->password)
		SHA256((const uint8_t *)settings->password, strlen(settings->password), auth->password_hash);
	return auth;
}

void http_auth_free(struct http_auth *auth)
{
	if (!auth)
		return;
	for (size_t i = 0; i < auth->hosts.count; i++)
		free(auth->hosts.items[i]);
	free(auth->hosts.items);
	free(auth->proxies.subnet);
	free(auth);
}

/* Any numeric address is allowed: DNS rebinding needs a name. */
static bool is_host_allowed(const struct http_auth *auth, const char *header)
{
	bool bracketed = *header == '[';
	char host[256];
	struct in6_addr numeric_address;

	snprintf(host, sizeof host, "%.*s", (int)strcspn(header + bracketed, bracketed ? "]" : ":"),
		 header + bracketed);
	for (size_t i = 0; i < auth->hosts.count; i++)
		if (strcasecmp(host, auth->hosts.items[i]) == 0 || strcasecmp(header, auth->hosts.items[i]) == 0)
			return true;
	return strcasecmp(host, "localhost") == 0 ||
	       inet_pton(bracketed ? AF_INET6 : AF_INET, host, &numeric_address) == 1;
}

/* Accepts "Bearer PASSWORD", or "Basic" with any user name. Returns "" for anything else. */
static const char *extract_password(const char *authorization, char decoded[CREDENTIALS_BYTES_MAX])
{
	const char *value = authorization + strcspn(authorization, " ");

	value += strspn(value, " ");
	if (strncasecmp(authorization, "Bearer ", 7) == 0)
		return value;
	if (strncasecmp(authorization, "Basic ", 6) != 0 || strlen(value) >= CREDENTIALS_BYTES_MAX)
		return "";
	EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)value, (int)strlen(value));
	const char *colon = strchr(decoded, ':');

	return colon ? colon + 1 : "";
}

static bool is_password_correct(const struct http_auth *auth, const char *authorization)
{
	char decoded[CREDENTIALS_BYTES_MAX] = "";
	const char *password = extract_password(authorization, decoded);
	uint8_t hash[SHA256_DIGEST_LENGTH];

	SHA256((const uint8_t *)password, strlen(password), hash);
	return CRYPTO_memcmp(hash, auth->password_hash, sizeof hash) == 0;
}

/* A new address replaces the entry with the fullest bucket and inherits it, so that changing address
 * does not reset the limit. */
static struct http_auth_source *find_source(struct http_auth *auth, struct in6_addr source)
{
	struct http_auth_source *victim = auth->sources;

	for (struct http_auth_source *entry = auth->sources; entry < auth->sources + SOURCES_MAX; entry++) {
		if (IN6_ARE_ADDR_EQUAL(&entry->address, &source))
			return entry;
		if (entry->limiter.refill_time < victim->limiter.refill_time)
			victim = entry;
	}
	victim->address = source;
	return victim;
}

/* Accepts an address with or without a port. */
static bool parse_forwarded_address(struct in6_addr *address, const char *text, size_t length)
{
	char copy[INET6_ADDRSTRLEN + 8];
	struct sockaddr_storage parsed;

	snprintf(copy, sizeof copy, "%.*s", (int)length, text);
	if (evutil_parse_sockaddr_port(copy, (struct sockaddr *)&parsed, &(int){sizeof parsed}) != 0)
		return false;
	*address = network_get_address((struct sockaddr *)&parsed);
	return true;
}

/* Each proxy appends its peer, and a client can write anything before that. So the client is the last entry that is not
 * a trusted proxy. */
static struct in6_addr find_client(const struct http_auth *auth, struct in6_addr peer, const struct evkeyvalq *headers)
{
	struct in6_addr client = peer, entry;

	for (const struct evkeyval *header = subnets_contain(&auth->proxies, &peer) ? headers->tqh_first : nullptr;
	     header; header = header->next.tqe_next) {
		if (strcasecmp(header->key, "X-Forwarded-For") != 0)
			continue;
		for (const char *cursor = header->value; *(cursor += strspn(cursor, ", \t"));) {
			size_t length = strcspn(cursor, ", \t");

			if (!parse_forwarded_address(&entry, cursor, length))
				client = peer;
			else if (!subnets_contain(&auth->proxies, &entry))
				client = entry;
			cursor += length;
		}
	}
	if (!IN6_IS_ADDR_V4MAPPED(&client))
		memset(client.s6_addr + 8, 0, 8);
	return client;
}

enum http_auth_result http_auth_check_request(struct http_auth *auth, const struct sockaddr *peer,
					      const struct evkeyvalq *headers)
{
	const char *host = evhttp_find_header(headers, "Host");
	const char *authorization = evhttp_find_header(headers, "Authorization");

	if (!auth->is_public && host && !is_host_allowed(auth, host))
		return HTTP_AUTH_UNKNOWN_HOST;
	if (!auth->is_public && !auth->has_password)
		return HTTP_AUTH_ALLOWED;
	if (!auth->is_public && !authorization)
		return HTTP_AUTH_BAD_PASSWORD;
	struct http_auth_source *source = find_source(auth, find_client(auth, network_get_address(peer), headers));
	struct rate_limit limit = auth->is_public ? public_limit : failure_limit;
	double now = get_monotonic_time();

	if (rate_limiter_get_delay(&source->limiter, limit, now) > 0)
		return HTTP_AUTH_RATE_LIMITED;
	if (!auth->is_public && is_password_correct(auth, authorization))
		return HTTP_AUTH_ALLOWED;
	rate_limiter_consume(&source->limiter, limit, now);
	return auth->is_public ? HTTP_AUTH_ALLOWED : HTTP_AUTH_BAD_PASSWORD;
}
