#include "gpu/cache.h"

#include <openssl/sha.h>
#include <stdio.h>

#include "base/file_io.h"
#include "base/hex.h"
#include "base/memory.h"

enum { CACHE_FORMAT = 1, NAME_BYTES = 16, READ_BYTES = 1 << 16 };

struct cache_key cache_compute_key(const char *extension, const struct gpu_device *device, const char *text)
{
	char *input =
		format_string("%d\n%s\n%s\n%s\n%s", CACHE_FORMAT, device->platform, device->name, device->driver, text);
	uint8_t checksum[SHA256_DIGEST_LENGTH];
	struct cache_key key;

	SHA256((const uint8_t *)input, strlen(input), checksum);
	snprintf(hex_encode(key.name, checksum, NAME_BYTES), sizeof key.name - 2 * NAME_BYTES, ".%s", extension);
	free(input);
	return key;
}

static char *get_cache_path(const char *name)
{
	static const struct {
		const char *variable, *subdirectory;
	} locations[] = {{"CACHE_DIRECTORY", ""}, {"XDG_CACHE_HOME", "/assay"}, {"HOME", "/.cache/assay"}};

	for (size_t i = 0; i < COUNT_OF(locations); i++) {
		const char *root = getenv(locations[i].variable);

		if (root && root[0] == '/')
			return format_string("%s%s/%s", root, locations[i].subdirectory, name);
	}
	return nullptr;
}

/* A file ends with the SHA-256 of the rest, because a driver may crash on a corrupt binary. */
static bool strip_checksum(struct bytes *contents)
{
	uint8_t checksum[SHA256_DIGEST_LENGTH];

	if (contents->size < sizeof checksum)
		return false;
	contents->size -= sizeof checksum;
	return memcmp(SHA256(contents->data, contents->size, checksum), contents->data + contents->size,
		      sizeof checksum) == 0;
}

bool cache_load(const struct cache_key *key, struct bytes *contents)
{
	char *path = get_cache_path(key->name);
	FILE *file = path ? fopen(path, "rbe") : nullptr;

	free(path);
	if (!file)
		return false;
	for (size_t read_count = READ_BYTES; read_count == READ_BYTES; contents->size -= READ_BYTES - read_count)
		read_count = fread(bytes_extend(contents, READ_BYTES), 1, READ_BYTES, file);
	fclose(file);
	if (strip_checksum(contents))
		return true;
	bytes_clear(contents);
	return false;
}

void cache_store(const struct cache_key *key, const void *contents, size_t size)
{
	char *directory = get_cache_path(""), *path = get_cache_path(key->name);
	struct bytes file = {};

	bytes_append(&file, contents, size);
	SHA256(contents, size, bytes_extend(&file, SHA256_DIGEST_LENGTH));
	if (directory && path && create_directories(directory))
		file_replace(path, nullptr, file.data, file.size, 0600);
	bytes_clear(&file);
	free(path);
	free(directory);
}
