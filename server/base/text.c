#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <openssl/asn1.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

struct short_text format_hashrate(double hashes_per_second)
{
	static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E", "Z"};
	struct short_text result;
	size_t i = 0;

	for (; hashes_per_second >= 999.5 && i + 1 < COUNT_OF(prefixes); i++)
		hashes_per_second /= 1000;
	int decimals = hashes_per_second < 9.995 ? 2 : hashes_per_second < 99.95;

	snprintf(result.text, sizeof result.text, "%.*f %sH/s", decimals, hashes_per_second, prefixes[i]);
	return result;
}

struct short_text format_duration(double seconds)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = {{"years", 31557600}, {"days", 86400}, {"hours", 3600}, {"minutes", 60}, {"seconds", 1}};
	struct short_text result = {"never"};
	size_t i = 0;

	if (!isfinite(seconds))
		return result;
	while (i + 1 < COUNT_OF(units) && seconds < 2 * units[i].seconds)
		i++;
	double count = seconds / units[i].seconds;

	if (count < 100 || count >= 1e9)
		snprintf(result.text, sizeof result.text, "%.3g %s", count, units[i].name);
	else
		snprintf(result.text, sizeof result.text, "%.0f %s", count, units[i].name);
	return result;
}

char *format_host_port(const char *host, unsigned port)
{
	char suffix[16] = "";

	if (port)
		snprintf(suffix, sizeof suffix, ":%u", port);
	return format_string(strchr(host, ':') ? "[%s]%s" : "%s%s", host, suffix);
}

static bool is_printable(unsigned long code_point)
{
	bool is_control = code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
	bool is_separator_or_bidi =
		(code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);

	return !is_control && !is_separator_or_bidi;
}

void text_escape(char *output, size_t size, const char *text)
{
	const unsigned char *cursor = (const unsigned char *)text;
	size_t output_size = 0;

	while (*cursor) {
		unsigned long code_point;
		int length = UTF8_getc(cursor, (int)strnlen((const char *)cursor, 4), &code_point);
		bool is_verbatim = length > 0 && is_printable(code_point);
		size_t encoded_size = is_verbatim ? (size_t)length : 4;

		if (output_size + encoded_size >= size)
			break;
		if (is_verbatim)
			memcpy(output + output_size, cursor, encoded_size);
		else
			snprintf(output + output_size, encoded_size + 1, "\\x%02x", *cursor);
		cursor += is_verbatim ? encoded_size : 1;
		output_size += encoded_size;
	}
	output[output_size] = '\0';
}

bool parse_unsigned(uint64_t *value, const char *text, uint64_t max)
{
	errno = 0;
	uint64_t number = strtoull(text, nullptr, 10);

	if (!*text || text[strspn(text, "0123456789")] || errno || number > max)
		return false;
	*value = number;
	return true;
}

const char *skip_byte_order_mark(const char *text)
{
	return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

const char *find_password_option(const char *password, const char *name, size_t *length)
{
	size_t name_length = strlen(name);

	for (const char *field = password; *field; field += strspn(field, PASSWORD_SEPARATORS)) {
		size_t field_length = strcspn(field, PASSWORD_SEPARATORS);

		if (field_length > name_length && field[name_length] == '=' &&
		    strncasecmp(field, name, name_length) == 0) {
			*length = field_length - name_length - 1;
			return field + name_length + 1;
		}
		field += field_length;
	}
	return nullptr;
}
