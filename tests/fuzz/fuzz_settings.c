/* Parses the input as settings and as a coin profile. */
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config/json_file.h"
#include "config/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path in "coin" would make the fuzzer open arbitrary files. */
static bool has_coin_path(json_t *root)
{
	const char *key;
	json_t *value;

	json_object_foreach (root, key, value)
		if (strcasestr(key, "coin") && json_is_string(value) && strpbrk(json_string_value(value), "/."))
			return true;
	return false;
}

static void read_as_settings(const uint8_t *data, size_t size)
{
	struct error error = {""};
	json_t *root = json_file_parse((const char *)data, size, &error);

	if (root && !has_coin_path(root)) {
		struct settings *settings = settings_from_json(root, &error);

		assert(settings ? settings->node_count + settings->upstream_count > 0 : error.text[0] != '\0');
		assert(!settings || !settings->http.enabled || settings->http.password ||
		       network_is_loopback((const struct sockaddr *)&settings->http.listen.address));
		settings_free(settings);
	}
	json_decref(root);
}

static void read_as_profile(const uint8_t *data, size_t size)
{
	struct error error;
	char path[32];
	int file = memfd_create("profile", 0);

	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	if (write(file, data, size) == (ssize_t)size)
		coin_free(coin_load(path, &error));
	close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_settings(data, size);
	read_as_profile(data, size);
	return 0;
}
