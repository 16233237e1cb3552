/* The headers and errors that were parsed from one segment of the input of `assay verify`. One thread at a time. */
#ifndef ASSAY_AUDIT_HEADER_LIST_H
#define ASSAY_AUDIT_HEADER_LIST_H

#include "audit/difficulty_cache.h"
#include "base/error.h"
#include "base/types.h"

enum { HEADER_DIGITS = 2 * sizeof(struct header) };

/* A zeroed list is empty. */
struct header_list {
	uint64_t first_line_number; /* which line indices are relative to */
	uint32_t line_count;        /* so far; the index of the line being parsed */

	struct listed_header {
		struct header header;
		double difficulty; /* 0 if the line has none */
		uint32_t line_index;
	} *entries;
	size_t count, capacity;
	const struct header *raw_headers; /* if not nullptr, `count` headers in place of `entries`, one for each line */

	struct line_error {
		uint32_t line_index;
		char *message;
	} *errors;
	size_t error_count, error_capacity;

	struct difficulty_cache difficulty_cache;
};

void header_list_add(struct header_list *list, const struct header *header, double difficulty);
void header_list_add_error(struct header_list *list, const struct error *error);
void header_list_reset(struct header_list *list); /* empties it, and keeps its arrays */
void header_list_clear(struct header_list *list); /* frees them */

/* Parses a header, or the header of a block, from `length` hex digits with an optional 0x. */
[[nodiscard]] bool parse_header_hex(struct header *header, const char *text, size_t length, struct error *error);

bool is_block_hex(const char *text, size_t length); /* whether a coinbase transaction follows the header */
bool has_hex_run(const char *text, const char *end, size_t digit_count);

#endif
