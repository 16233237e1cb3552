#include "hashes/dynamo/program.h"

#include <ctype.h>
#include <string.h>

#include "base/hex.h"
#include "base/memory.h"

#define WHITESPACE " \t\r\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum dynamo_operand { NO_OPERAND, LITERAL, COUNT };

/* A line is one of these mnemonics, followed by its operand. */
static const struct dynamo_syntax {
	const char *mnemonic;
	enum dynamo_opcode opcode;
	enum dynamo_operand operand;
	uint32_t min_count, max_count; /* with NO_OPERAND, the count is min_count */
} syntaxes[] = {
	{"ADD", OP_ADD, LITERAL, 0, 0},
	{"XOR", OP_XOR, LITERAL, 0, 0},
	{"SHA2", OP_SHA2, NO_OPERAND, 1, 0},
	{"SHA2", OP_SHA2, COUNT, 0, DYNAMO_WORK_MAX},
	{"MEMGEN SHA2", OP_MEMGEN, COUNT, 1, DYNAMO_ENTRIES_MAX},
	{"MEMADD", OP_MEMADD, LITERAL, 0, 0},
	{"MEMXOR", OP_MEMXOR, LITERAL, 0, 0},
	{"MEMADDHASHPREV", OP_MEMADD_HASHPREV, NO_OPERAND, 0, 0},
	{"MEMXORHASHPREV", OP_MEMXOR_HASHPREV, NO_OPERAND, 0, 0},
	{"READMEM MERKLE", OP_READMEM_MERKLE, NO_OPERAND, 0, 0},
	{"READMEM HASHPREV", OP_READMEM_HASHPREV, NO_OPERAND, 0, 0},
	{"READMEM2 ADD HASHPREVSHA2", OP_READMEM2_ADD, NO_OPERAND, 0, 0},
	{"READMEM2 XOR HASHPREVSHA2", OP_READMEM2_XOR, NO_OPERAND, 0, 0},
	{"LOOP", OP_LOOP, COUNT, 1, DYNAMO_WORK_MAX},
	{"ENDLOOP", OP_ENDLOOP, NO_OPERAND, 0, 0},
	{"IF", OP_IF, COUNT, 1, INT32_MAX},
	{"STORETEMP", OP_STORETEMP, NO_OPERAND, 0, 0},
	{"EXECOP TEMP", OP_EXECOP, NO_OPERAND, 0, 0},
};

/* The parser's state between lines. */
struct dynamo_parser {
	struct dynamo_program *program;
	char *text_end;
	uint32_t loop_body; /* the first instruction in the open loop, or 0 */
	uint64_t work, update_count;
	bool has_temp; /* STORETEMP has run on every control flow path */
};

static bool normalize_line(char normalized[DYNAMO_LINE_BYTES_MAX + 1], const char *line, struct error *error)
{
	size_t length = 0;

	for (const char *cursor = line + strspn(line, WHITESPACE); *cursor && *cursor != '\n';
	     cursor += strspn(cursor, WHITESPACE)) {
		size_t size = strcspn(cursor, WHITESPACE "\n");

		if (length + (length > 0) + size > DYNAMO_LINE_BYTES_MAX)
			return fail(error, "the line is longer than %d characters", DYNAMO_LINE_BYTES_MAX);
		if (length)
			normalized[length++] = ' ';
		for (; size; size--, cursor++) {
			unsigned char byte = (unsigned char)*cursor;

			if (!isascii(byte) || !(isalnum(byte) || byte == '_'))
				return fail(error, "invalid byte 0x%02x; expected letters, digits, '_' or spaces",
					    byte);
			normalized[length++] = (char)toupper(byte);
		}
	}
	normalized[length] = '\0';
	return length || fail(error, "the line is blank, which a node cannot execute");
}

static bool parse_operand(struct dynamo_instruction *instruction, const struct dynamo_syntax *syntax, const char *rest)
{
	*instruction = (struct dynamo_instruction){.opcode = syntax->opcode, .count = syntax->min_count};
	if (syntax->operand == NO_OPERAND)
		return !*rest;
	if (*rest++ != ' ')
		return false;
	if (syntax->operand == COUNT) {
		unsigned long long count = strtoull(rest, nullptr, 10);

		instruction->count = (uint32_t)count;
		return !rest[strspn(rest, "0123456789")] && count >= syntax->min_count && count <= syntax->max_count;
	}

	uint8_t bytes[32];

	if (!hex_parse(bytes, sizeof bytes, rest))
		return false;
	for (size_t i = 0; i < 8; i++)
		instruction->literal.words[i] = load_le32(bytes + 4 * i);
	return true;
}

/* Appends a description of `syntax` to the message in `error`. */
static void append_expected_syntax(struct error *error, const struct dynamo_syntax *syntax, const char *conjunction)
{
	error_set(error, "%s %s %s", error->text, conjunction, syntax->mnemonic);
	if (syntax->operand == LITERAL)
		error_set(error, "%s and 64 hex digits", error->text);
	if (syntax->operand == COUNT)
		error_set(error, "%s and a number from %u to %u", error->text, syntax->min_count, syntax->max_count);
}

static bool parse_instruction(struct dynamo_instruction *instruction, const char *line, struct error *error)
{
	size_t word_length = strcspn(line, " ");
	bool is_known = false;

	error_set(error, "\"%s\" should", line);
	for (const struct dynamo_syntax *syntax = syntaxes; syntax < syntaxes + COUNT_OF(syntaxes); syntax++) {
		size_t length = strlen(syntax->mnemonic);

		if (strcspn(syntax->mnemonic, " ") != word_length || strncmp(syntax->mnemonic, line, word_length) != 0)
			continue;
		if (strncmp(syntax->mnemonic, line, length) == 0 && parse_operand(instruction, syntax, line + length))
			return true;
		append_expected_syntax(error, syntax, is_known ? "or" : "be");
		is_known = true;
	}
	*instruction = (struct dynamo_instruction){.opcode = OP_NOP};
	return !is_known;
}

static bool check_control_flow(struct dynamo_parser *parser, struct dynamo_instruction *instruction,
			       struct error *error)
{
	uint32_t index = parser->program->length;
	bool may_be_skipped = index && parser->program->instructions[index - 1].opcode == OP_IF;

	switch (instruction->opcode) {
	case OP_LOOP:
		if (parser->loop_body)
			return fail(error, "one loop cannot be inside another");
		parser->loop_body = index + 1;
		return !may_be_skipped || fail(error, "LOOP cannot follow IF, which may skip it");
	case OP_ENDLOOP:
		instruction->count = parser->loop_body;
		parser->loop_body = 0;
		return instruction->count || fail(error, "ENDLOOP has no LOOP");
	case OP_STORETEMP:
		parser->has_temp |= !may_be_skipped;
		return true;
	case OP_EXECOP:
		return parser->has_temp || fail(error, "EXECOP may run before any STORETEMP has");
	default:
		return true;
	}
}

/* An update in a loop may apply to a memory that a later line generates, so every update is costed at the largest
 * memory size. */
static bool check_work_limit(struct dynamo_parser *parser, const struct dynamo_instruction *instruction,
			     struct error *error)
{
	struct dynamo_program *program = parser->program;
	enum dynamo_opcode opcode = instruction->opcode;
	uint64_t iterations = parser->loop_body ? program->instructions[parser->loop_body - 1].count : 1;
	uint64_t hashes = opcode == OP_SHA2 || opcode == OP_MEMGEN ? instruction->count : opcode == OP_EXECOP;

	parser->work += iterations * (1 + hashes);
	parser->update_count += opcode_updates_memory(opcode) ? iterations : 0;
	while (opcode == OP_MEMGEN && program->capacity < instruction->count)
		program->capacity *= 2;
	return parser->work + parser->update_count * program->capacity / 16 <= DYNAMO_WORK_MAX ||
	       fail(error, "the worst-case work per hash exceeds the limit of %d steps", DYNAMO_WORK_MAX);
}

static bool parse_line(struct dynamo_parser *parser, const char *line, struct error *error)
{
	struct dynamo_program *program = parser->program;
	struct dynamo_instruction *instruction = program->instructions + program->length;

	if (program->length == DYNAMO_LINES_MAX)
		return fail(error, "a program may have %d lines at most", DYNAMO_LINES_MAX);
	if (!normalize_line(parser->text_end, line, error) ||
	    !parse_instruction(instruction, parser->text_end, error) || !check_work_limit(parser, instruction, error) ||
	    !check_control_flow(parser, instruction, error))
		return false;
	parser->text_end = stpcpy(strchr(parser->text_end, '\0'), "\n");
	program->length++;
	return true;
}

static bool is_blank(const char *text)
{
	return !text[strspn(text, WHITESPACE "\n")];
}

bool program_parse(struct dynamo_program *program, const char *text, struct error *error)
{
	struct dynamo_parser parser = {.program = program, .text_end = program->text};
	size_t first_line = 1;

	*program = (struct dynamo_program){.capacity = 1};
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (; *text && strchr(WHITESPACE "\n", *text); text++)
		first_line += *text == '\n';
	for (; !is_blank(text); text += *text == '\n') {
		if (!parse_line(&parser, text, error))
			return fail(error, "line %zu of the program: %s", first_line + program->length, error->text);
		text = strchrnul(text, '\n');
	}
	if (parser.loop_body)
		return fail(error, "line %zu of the program: LOOP has no ENDLOOP", first_line + parser.loop_body - 1);
	program_set_abort_thresholds(program);
	return true;
}
