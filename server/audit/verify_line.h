/* The results of `assay verify`, and its output lines, which are formatted without printf because that would take
 * longer than the hashing. Thread-safe. */
#ifndef ASSAY_AUDIT_VERIFY_LINE_H
#define ASSAY_AUDIT_VERIFY_LINE_H

#include "base/types.h"

enum verify_result {
	VERIFY_VALID,
	VERIFY_INVALID,
	VERIFY_DUPLICATE, /* it would be valid, but an earlier valid line has the same hash */
	VERIFY_UNPROVEN,  /* the input lacks what the header is built from */
	VERIFY_RESULT_COUNT,
};

struct verify_line {
	uint64_t number;
	enum verify_result result;
	const struct digest *digest; /* or nullptr */
	double difficulty;           /* of `digest`; in [1e-30, 1e99] */
	const char *reason;          /* or nullptr; it must need no JSON escaping */
};

enum { VERIFY_LINE_MAX = 256 };

/* Writes at most VERIFY_LINE_MAX bytes plus the reason, with a newline and no terminator, and returns their end. The
 * digest appears in RPC byte order. */
char *format_verify_line(char *output, const struct verify_line *line, bool json);

/* What the readers of every format share. */
struct verify_session {
	bool json, is_quiet; /* is_quiet omits the valid lines */
	double difficulty;   /* of lines that have none; or 0 */
	struct fingerprint_set *valid_digests;
	uint64_t result_counts[VERIFY_RESULT_COUNT], unreadable_count;
};

#endif
