/* Fuzzes the Dynamo parser. A program that parses must reparse identically from its canonical text, and hash as the
 * reference implementation does. */
#include <assert.h>

#include "base/memory.h"
#include "hashes/dynamo/dynamo.h"
#include "hashes/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_hash(const struct dynamo_program *program, const uint8_t *data, size_t size)
{
	struct algorithm algorithm = dynamo_make_descriptor(program);
	struct header header = {};
	struct digest actual, expected;
	static struct scratch scratch;

	for (size_t i = 0; i < size; i++)
		header.bytes[i % sizeof header] ^= data[i];
	scratch_hash_headers(&scratch, &algorithm, &actual, &header, 1);
	algorithm.compute_reference(&algorithm, &expected, &header);
	assert(memcmp(&actual, &expected, sizeof actual) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct dynamo_program program, reparsed;
	char *text = check_allocation(strndup(size ? (const char *)data : "", size));
	struct error error;

	if (program_parse(&program, text, &error)) {
		assert(program_parse(&reparsed, program.text, &error));
		assert(reparsed.length == program.length && strcmp(reparsed.text, program.text) == 0);
		check_hash(&program, data, size);
	} else {
		assert(strncmp(error.text, "line ", 5) == 0);
	}
	free(text);
	return 0;
}
