#include "sv2/authority_file.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_io.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

enum { KEY_DIGIT_COUNT = 2 * sizeof(struct secret_key), KEY_FILE_MODE = 0600 };

static char *format_key_path(const char *data_directory)
{
	return format_string("%s/authority.key", data_directory);
}

/* An editor may have added a byte order mark or changed the line ending. */
static bool parse_key(struct secret_key *key, const char *text)
{
	static const char whitespace[] = " \t\r\n";
	const char *digits = skip_byte_order_mark(text);

	digits += strspn(digits, whitespace);
	const char *end = digits + strcspn(digits, whitespace);

	return end - digits == KEY_DIGIT_COUNT && !end[strspn(end, whitespace)] &&
	       hex_decode(key->bytes, sizeof key->bytes, digits) && secret_key_is_valid(key);
}

enum authority_file_result authority_file_read(struct secret_key *key, const char *data_directory, struct error *error)
{
	char *path = format_key_path(data_directory), text[4 * KEY_DIGIT_COUNT] = {};
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
	int error_number = errno;
	enum authority_file_result result = AUTHORITY_FILE_FAILED;

	if (size < 0 && error_number == ENOENT && lstat(path, &(struct stat){}) != 0) /* not a dangling link */
		result = AUTHORITY_FILE_ABSENT;
	else if (size < 0)
		error_set(error, "cannot read the Stratum V2 authority key %s: %s", path, describe_errno(error_number));
	else if (parse_key(key, text))
		result = AUTHORITY_FILE_READ;
	else
		error_set(error,
			  "%s is not a key of %d hex digits; restore it from a backup, or remove it and give every "
			  "Stratum V2 miner the new key",
			  path, KEY_DIGIT_COUNT);
	if (fd >= 0)
		close(fd);
	OPENSSL_cleanse(text, sizeof text);
	free(path);
	return result;
}

[[nodiscard]] static bool create_key_file(struct secret_key *key, const char *path, struct error *error)
{
	char text[KEY_DIGIT_COUNT + 1];

	secret_key_generate(key);
	hex_encode(text, key->bytes, sizeof key->bytes);
	text[KEY_DIGIT_COUNT] = '\n';
	bool ok = file_replace(path, nullptr, text, sizeof text, KEY_FILE_MODE) ||
		  fail(error, "cannot write the Stratum V2 authority key %s: %s", path, describe_errno(errno));

	OPENSSL_cleanse(text, sizeof text);
	return ok;
}

static void restrict_mode(const char *path)
{
	struct stat status;

	if (stat(path, &status) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)))
		log_warning("other users had access to the secret key %s; its mode %s 0600", path,
			    chmod(path, KEY_FILE_MODE) == 0 ? "is now" : "should be");
}

bool authority_file_load(struct secret_key *key, const char *data_directory, struct error *error)
{
	enum authority_file_result result = authority_file_read(key, data_directory, error);
	char *path = format_key_path(data_directory);
	bool ok =
		result == AUTHORITY_FILE_READ || (result == AUTHORITY_FILE_ABSENT && create_key_file(key, path, error));

	if (result == AUTHORITY_FILE_READ)
		restrict_mode(path);
	free(path);
	return ok;
}

struct base58_text authority_format_public_key(const struct secret_key *key)
{
	struct authority_key public_key;

	secret_key_get_public(key, public_key.x);
	return authority_key_format(&public_key);
}
