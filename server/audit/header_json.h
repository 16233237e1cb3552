/* Parses block headers from JSON: objects, in arrays or not, in any layout of lines. An object has "header" in hex and
 * optionally "difficulty", as `assay report shares --json` writes; or the fields of getblockheader or getblock; or
 * either, or a hex string, as the "result" of an RPC reply. Not thread-safe. */
#ifndef ASSAY_AUDIT_HEADER_JSON_H
#define ASSAY_AUDIT_HEADER_JSON_H

#include "audit/header_list.h"
#include "hashes/scratch.h"

/* Initialize it with zeros and `algorithm`, and clear `scratch` afterwards. */
struct header_json_parser {
	const struct algorithm *algorithm;
	struct scratch scratch;
	size_t array_depth;
	bool is_skipping; /* after a syntax error, until a line starts with an object */
	bool is_at_line_start;
};

/* Parses the complete objects of `text` into `list`, and returns the start of an incomplete one, or `end`. With
 * `is_exhausted`, an incomplete object at `text` is an error. */
const char *header_json_parse(struct header_json_parser *parser, struct header_list *list, const char *text,
			      const char *end, bool is_exhausted);

void header_json_finish(struct header_json_parser *parser, struct header_list *list); /* at the end of the input */

#endif
