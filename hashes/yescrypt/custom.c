/* Descriptors for yescrypt:N:R:PERSONALIZATION and yespower:N:R:PERSONALIZATION. */
#include <pthread.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "hashes/yescrypt/yescrypt.h"

/* The ranges of Openwall's yespower, but for N_MAX, at which one hash needs up to 256 MiB. */
enum { N_MIN = 1024, N_MAX = 65536, R_MIN = 8, R_MAX = 32 };
enum { SALT_BYTES_MAX = 4 * SALT_WORDS_MAX - SALT_OVERHEAD_BYTES };

struct custom_algorithm {
	struct custom_algorithm *next;
	struct algorithm descriptor;
	struct yescrypt_parameters parameters;
	char name[sizeof "yespower:65536:32:" + SALT_BYTES_MAX];
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct custom_algorithm *registry;

/* Parses the digits before the next colon, and advances `text` past that. */
static bool parse_next_integer(uint32_t *value, const char **text, uint32_t min, uint32_t max)
{
	size_t length = strcspn(*text, ":");
	char *digits = check_allocation(strndup(*text, length));
	uint64_t number = 0;
	bool ok = parse_unsigned(&number, digits, max) && number >= min;

	free(digits);
	*value = (uint32_t)number;
	*text += length + ((*text)[length] == ':');
	return ok;
}

static void prepare_salt(struct salt_message *message, const char *salt)
{
	uint8_t bytes[sizeof message->words] = {};
	uint32_t size = (uint32_t)strlen(salt);

	memcpy(bytes, salt, size + 1);
	bytes[size + 4] = 0x80;
	message->index_offset = size + 3;
	message->word_count = (size + SALT_OVERHEAD_BYTES + 63) / 64 * 16;
	for (size_t i = 0; i < message->word_count; i++)
		message->words[i] = load_be32(bytes + 4 * i);
	message->words[message->word_count - 1] = 8 * (64 + size + 4);
}

static bool set_personalization(struct yescrypt_parameters *parameters, const char *text, struct error *error)
{
	struct yescrypt_variant *variant = &parameters->variant;
	bool is_salt = variant->version == YESPOWER;
	size_t length = strlen(text), max_length = is_salt ? SALT_BYTES_MAX : sizeof variant->personalization - 1;

	if (length > max_length)
		return fail(error, "the personalization is %zu bytes long; the maximum is %zu", length, max_length);
	for (size_t i = 0; i < length; i++)
		if (text[i] < ' ' || text[i] > '~')
			return fail(error, "the personalization must be printable ASCII");
	if (!is_salt && strpbrk(text, "\"\\?")) /* it becomes a string literal in OpenCL */
		return fail(error, "the personalization of yescrypt must not contain \", \\ or ?");
	if (!is_salt)
		memcpy(variant->personalization, text, length + 1);
	else if (length)
		prepare_salt(&parameters->salt_message, text);
	return true;
}

/* Takes ownership of `custom`. */
static const struct algorithm *intern_algorithm(struct custom_algorithm *custom)
{
	pthread_mutex_lock(&registry_lock);
	struct custom_algorithm *match = registry;

	while (match && strcmp(match->name, custom->name) != 0)
		match = match->next;
	if (match) {
		free(custom);
	} else {
		custom->next = registry;
		match = registry = custom;
	}
	pthread_mutex_unlock(&registry_lock);
	return &match->descriptor;
}

const struct algorithm *yescrypt_find_custom(const struct algorithm *base, const char *argument, struct error *error)
{
	const struct yescrypt_variant *base_variant = yescrypt_get_variant(base);
	struct yescrypt_parameters parameters = {.variant.version = base_variant->version};
	struct yescrypt_variant *variant = &parameters.variant;

	if (!parse_next_integer(&variant->n, &argument, N_MIN, N_MAX) || (variant->n & (variant->n - 1)) ||
	    !parse_next_integer(&variant->r, &argument, R_MIN, R_MAX)) {
		error_set(
			error,
			"expected %s:N:R or %s:N:R:PERSONALIZATION, with N a power of two from %d to %d and R from %d "
			"to %d",
			base->name, base->name, N_MIN, N_MAX, R_MIN, R_MAX);
		return nullptr;
	}
	if (!set_personalization(&parameters, argument, error))
		return nullptr;
	struct custom_algorithm *custom = allocate_array(1, sizeof *custom);
	int length = snprintf(custom->name, sizeof custom->name, "%s:%u:%u%s%s", base->name, variant->n, variant->r,
			      *argument ? ":" : "", argument);

	custom->parameters = parameters;
	custom->parameters.salt = variant->version == YESPOWER ? custom->name + length - strlen(argument) : nullptr;
	custom->descriptor = *base;
	custom->descriptor.name = custom->name;
	custom->descriptor.parameters = &custom->parameters;
	custom->descriptor.start_difficulty *= (double)(base_variant->n * base_variant->r) / (variant->n * variant->r);
	custom->descriptor.known_answer = (struct known_answer){};
	return intern_algorithm(custom);
}
