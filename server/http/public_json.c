#include "http/public_json.h"

#include <pthread.h>
#include <regex.h>
#include <string.h>

#include "base/memory.h"

static regex_t network_address;

static void compile_pattern(void)
{
	if (regcomp(&network_address,
		    "[a-z][a-z0-9+]*://[^ ]*[^ ,.:;]|([0-9]{1,3}\\.){3}[0-9]{1,3}|([0-9a-f]{0,4}:){2,7}[0-9a-f.]*",
		    REG_EXTENDED | REG_ICASE) != 0)
		abort();
}

/* A node's error names its URL, and a refusal may name the miner's address. */
static void redact_network_addresses(json_t *string)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	regmatch_t match;

	pthread_once(&once, compile_pattern);
	for (const char *text;
	     strpbrk(text = json_string_value(string), ".:") && regexec(&network_address, text, 1, &match, 0) == 0;) {
		char *redacted = format_string("%.*s[hidden]%s", (int)match.rm_so, text, text + match.rm_eo);

		json_string_set_nocheck(string, redacted);
		free(redacted);
	}
}

bool is_public_key(const char *key, const char *const *keys)
{
	while (*keys && strcmp(*keys, key) != 0)
		keys++;
	return *keys;
}

/* NOLINTNEXTLINE(misc-no-recursion): the documents have a fixed depth */
json_t *make_json_public(json_t *value, const char *const *public_keys)
{
	const char *key;
	json_t *child;
	void *next;
	size_t index;

	if (!public_keys)
		return value;
	if (json_is_string(value))
		redact_network_addresses(value);
	json_array_foreach (value, index, child)
		make_json_public(child, public_keys);
	json_object_foreach_safe(value, next, key, child)
	{
		if (is_public_key(key, public_keys))
			make_json_public(child, public_keys);
		else
			json_object_del(value, key);
	}
	return value;
}
