/* Formatting and parsing of null-terminated text. Thread-safe. */
#ifndef ASSAY_BASE_TEXT_H
#define ASSAY_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* Returned by value, so that `format_hashrate(x).text` can be an argument of printf. */
struct short_text {
	char text[40];
};

struct short_text format_hashrate(double hashes_per_second); /* "7.36 GH/s" */
struct short_text format_duration(double seconds);           /* "3.2 years"; "never" if not finite */

/* Returns "host:port", or "[host]:port" for an IPv6 address. Omits ":port" if `port` is 0. The caller frees it. */
char *format_host_port(const char *host, unsigned port);

/* Copies `text`, replacing each byte of a control character, a bidirectional override or invalid UTF-8 with \xNN.
 * Truncates at a character boundary to fit `size` > 0 bytes, including the terminator. */
void text_escape(char *output, size_t size, const char *text);

/* Parses decimal digits, with no sign, whitespace or suffix. Returns false, and leaves `*value` unchanged, for any
 * other text or a value above `max`. */
[[nodiscard]] bool parse_unsigned(uint64_t *value, const char *text, uint64_t max);

/* Returns `text` without its leading UTF-8 byte order mark, if it has one. */
const char *skip_byte_order_mark(const char *text);

/* The characters that separate the fields of a Stratum password, as in "x,d=1024;doge=ADDRESS". */
#define PASSWORD_SEPARATORS ",; "

/* Finds the first field "name=value", ignoring the case of `name`. Returns a pointer to the value in `password` and
 * sets `*length`, which may be 0. Returns null if there is no such field. */
const char *find_password_option(const char *password, const char *name, size_t *length);

#endif
