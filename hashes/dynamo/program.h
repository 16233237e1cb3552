/* The parser for Dynamo programs, whose text comes from a node or a file. Thread-safe; it does not allocate.
 *
 * A program that parses has a defined result for every header, and does at most DYNAMO_WORK_MAX units of work. */
#ifndef ASSAY_HASHES_DYNAMO_PROGRAM_H
#define ASSAY_HASHES_DYNAMO_PROGRAM_H

#include <stddef.h>

#include "base/error.h"
#include "hashes/dynamo/instruction.h"

/* The main network's largest programs have 30 lines and 512 entries, and do under 5,000 units of work. */
enum {
	DYNAMO_LINES_MAX = 100,
	DYNAMO_LINE_BYTES_MAX = 80, /* after normalization */
	DYNAMO_ENTRIES_MAX = 2048,
	DYNAMO_WORK_MAX = 32768, /* on the longest path; a unit is an instruction, a SHA-256, or 16 entries changed */
};

struct dynamo_program {
	uint32_t length;
	uint32_t capacity; /* of its memory: a power of two that no MEMGEN exceeds */
	struct dynamo_instruction instructions[DYNAMO_LINES_MAX];

	/* Canonical text: upper case, with one space between words and a newline after each line. */
	char text[DYNAMO_LINES_MAX * (DYNAMO_LINE_BYTES_MAX + 1) + 1];
};

/* Ignores case, redundant whitespace, a byte order mark, and leading and trailing blank lines. On failure, `error`
 * names the line number. */
[[nodiscard]] bool program_parse(struct dynamo_program *program, const char *text, struct error *error);

/* Sets each loop's abort_threshold. program_parse calls this. */
void program_set_abort_thresholds(struct dynamo_program *program);

#endif
