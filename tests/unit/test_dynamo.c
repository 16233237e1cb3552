/* Dynamo's parser, and the equivalence of the optimized VM and the reference implementation. */
#include "support/check.h"

#include <pthread.h>
#include <stdio.h>

#include "base/memory.h"
#include "hashes/dynamo/dynamo.h"

#define HEX "0123456789ABCDEFFFFFFFFFFFFFFFFF80000000000000807F00FF00DEADBEEF"

enum { BATCH_MAX = 19 }; /* the largest VM batch, plus a remainder */

static const struct algorithm *load_valid_program(const char *text)
{
	struct error error;
	const struct algorithm *algorithm = algorithm_dynamo.load_program(text, &error);

	if (!algorithm)
		fail_test("%s\n%s", error.text, text);
	return algorithm;
}

static void check_rejected(const char *text, unsigned line, const char *reason)
{
	struct error error;
	char location[32];

	snprintf(location, sizeof location, "line %u of", line);
	assert_null(algorithm_dynamo.load_program(text, &error));
	if (!strstr(error.text, location) || !strstr(error.text, reason))
		fail_test("expected \"%s\" and \"%s\" in: %s", location, reason, error.text);
}

TEST(equivalent_program_texts_share_one_descriptor)
{
	const struct algorithm *canonical = load_valid_program("MEMGEN SHA2 8\nXOR " HEX "\n");

	assert_string_equal(canonical->program, "MEMGEN SHA2 8\nXOR " HEX "\n");
	assert_ptr_equal(load_valid_program("\xef\xbb\xbfMEMGEN SHA2 8\r\nXOR " HEX "\r\n"), canonical);
	assert_ptr_equal(load_valid_program("\n \n\tmemgen   Sha2 8 \n  xor\t" HEX), canonical);
	assert_ptr_equal(load_valid_program("MEMGEN SHA2 8\nXOR " HEX "\n\r\n\n"), canonical);
	assert_ptr_not_equal(load_valid_program("MEMGEN SHA2 9\nXOR " HEX "\n"), canonical);
	assert_ptr_equal(load_valid_program(algorithm_dynamo.program), &algorithm_dynamo);
}

TEST(invalid_program_is_rejected_with_line_number)
{
	check_rejected("\n\nSHA2\n\nSHA2\n", 4, "blank");
	check_rejected("SHA2\nLOOP 0\nENDLOOP\n", 2, "from 1");
	check_rejected("IF 0\n", 1, "from 1");
	check_rejected("IF 4294967297\n", 1, "from 1");
	check_rejected("MEMGEN SHA2 0\n", 1, "from 1");
	check_rejected("MEMGEN MD5 4\n", 1, "should be MEMGEN SHA2 and a number");
	check_rejected("READMEM\n", 1, "READMEM MERKLE or READMEM HASHPREV");
	check_rejected("SHA2 1 2\n", 1, "should be SHA2 or");
	check_rejected("ADD " HEX "0\n", 1, "64 hex digits");
	check_rejected("SHA2\nSHA2 1); }\n", 2, "0x29");
	check_rejected("EXECOP TEMP\n", 1, "STORETEMP");
	check_rejected("IF 2\nSTORETEMP\nEXECOP TEMP\n", 3, "STORETEMP");
	check_rejected("LOOP 2\nLOOP 2\nENDLOOP\nENDLOOP\n", 2, "inside another");
	check_rejected("IF 2\nLOOP 2\nENDLOOP\n", 2, "may skip");
	check_rejected("SHA2\nENDLOOP\n", 2, "no LOOP");
	check_rejected("SHA2\nLOOP 2\nSHA2\n", 2, "no ENDLOOP");
}

TEST(oversized_program_is_rejected_with_line_number)
{
	char text[5 * (DYNAMO_LINES_MAX + 1) + 1], *end = text;

	for (int line = 0; line < DYNAMO_LINES_MAX; line++)
		end = stpcpy(end, "SHA2\n");
	load_valid_program(text);
	stpcpy(end, "SHA2\n");
	check_rejected(text, DYNAMO_LINES_MAX + 1, "lines at most");
	check_rejected("SHA2\n" HEX HEX, 2, "longer than");
	check_rejected("MEMGEN SHA2 2049\n", 1, "to 2048");
	check_rejected("SHA2 20000\nSHA2 20000\n", 2, "limit");
	check_rejected("LOOP 200\nSHA2\nSHA2 200\nENDLOOP\n", 3, "limit");
	check_rejected("MEMGEN SHA2 2048\nLOOP 300\nMEMXORHASHPREV\nENDLOOP\n", 3, "limit");
	check_rejected("LOOP 15\nMEMXORHASHPREV\nMEMXORHASHPREV\nMEMGEN SHA2 2048\nENDLOOP\n", 4, "limit");
}

TEST(schedule_switches_program_at_exact_timestamp)
{
	const struct algorithm *first = algorithm_dynamo.find_by_time(0);

	assert_ptr_equal(algorithm_dynamo.find_by_time(1641754799), first);
	assert_ptr_not_equal(algorithm_dynamo.find_by_time(1641754800), first);
	assert_ptr_not_equal(algorithm_dynamo.find_by_time(1648566670), &algorithm_dynamo);
	assert_ptr_equal(algorithm_dynamo.find_by_time(1648566671), &algorithm_dynamo);
	assert_ptr_equal(algorithm_dynamo.find_by_time(UINT32_MAX), &algorithm_dynamo);
	assert_ptr_equal(load_valid_program(first->program), first);
}

/* Small memories and frequent reads, so that cached hashes, ring wraparound and deferred updates interact. */
static char *append_random_line(char *end)
{
	static const char *const lines[] = {
		"ADD " HEX,       "XOR " HEX,         "MEMADD " HEX,  "MEMXOR " HEX,
		"MEMADDHASHPREV", "MEMXORHASHPREV",   "STORETEMP",    "EXECOP TEMP",
		"READMEM MERKLE", "READMEM HASHPREV", "UNKNOWN WORD", "READMEM2 ADD HASHPREVSHA2",
	};
	unsigned operand = (unsigned)get_random_below(9);

	if (get_random_below(4) == 0)
		end += sprintf(end, "IF %u\n", 1 + operand % 3);
	switch (get_random_below(6)) {
	case 0:
		return end + sprintf(end, "MEMGEN SHA2 %u\n", 1 + operand);
	case 1:
		return end + sprintf(end, "SHA2 %u\n", operand / 2);
	case 2:
		return stpcpy(end, "READMEM2 XOR HASHPREVSHA2\n");
	default:
		return end + sprintf(end, "%s\n", lines[get_random_below(COUNT_OF(lines))]);
	}
}

static void generate_random_program(struct dynamo_program *program)
{
	char text[sizeof program->text], *end = stpcpy(text, "STORETEMP\n");
	struct error error;

	for (int part = 0; part < 4; part++) {
		if (part % 2)
			end = stpcpy(end, "LOOP 5\n");
		for (uint64_t lines = get_random_below(8); lines; lines--)
			end = append_random_line(end);
		if (part % 2)
			end = stpcpy(end, get_random_below(4) ? "ENDLOOP\n" : "IF 3\nENDLOOP\n");
	}
	if (!program_parse(program, text, &error))
		fail_test("%s\n%s", error.text, text);
}

static void check_against_reference(const struct algorithm *algorithm)
{
	struct header headers[BATCH_MAX];
	struct digest expected[BATCH_MAX], actual[BATCH_MAX];

	fill_random_bytes(headers, sizeof headers);
	for (size_t i = 0; i < BATCH_MAX; i++)
		algorithm->compute_reference(algorithm, &expected[i], &headers[i]);
	for (enum cpu_path path = 0; path < CPU_PATH_COUNT; path++) {
		if (!cpu_path_is_supported(path))
			continue;
		size_t count = 1 + get_random_below(BATCH_MAX);
		void *scratch = allocate_array(1, algorithm_get_scratch_bytes(algorithm, path, count));

		algorithm->cpu[path]->hash_headers(algorithm, actual, headers, count, scratch);
		free(scratch);
		if (memcmp(actual, expected, count * sizeof *actual) != 0)
			fail_test("%s differs from the reference on:\n%s", cpu_path_get_name(path), algorithm->program);
	}
}

TEST(random_programs_match_the_reference)
{
	struct dynamo_program program;

	for (int i = 0; i < 400; i++) {
		generate_random_program(&program);

		struct algorithm algorithm = dynamo_make_descriptor(&program);

		check_against_reference(&algorithm);
	}
}

TEST(search_aborts_only_long_loops_and_counts_aborts)
{
	struct search search = {.threshold = UINT32_MAX};
	enum cpu_path path = cpu_path_get_best();
	void *scratch = allocate_array(1, algorithm_get_scratch_bytes(&algorithm_dynamo, path, 2000));
	struct hits hits = {};

	fill_random_bytes(&search.header, sizeof search.header);

	uint64_t completed = algorithm_search(&algorithm_dynamo, path, &hits, &search, 0, 2000, scratch);

	assert_int_equal(hits.found_count, completed);
	assert_int_equal(hits.aborted_count, 2000 - completed);
	assert_in_range(completed, 700, 1100); /* 9 of the 20 iteration counts */
	hits = (struct hits){};
	assert_int_equal(algorithm_search(load_valid_program("MEMGEN SHA2 4\n"), path, &hits, &search, 0, 50, scratch),
			 50);
	free(scratch);
}

static void *intern_programs(void *output)
{
	const struct algorithm **descriptors = output;
	struct error error;
	char text[32];

	for (int i = 0; i < 1100; i++) {
		snprintf(text, sizeof text, "IF %d\n", i + 1);
		descriptors[i] = algorithm_dynamo.load_program(text, &error);
	}
	return nullptr;
}

/* Must run last, because it fills the process's program registry. */
TEST(threads_share_descriptors_up_to_the_limit)
{
	static const struct algorithm *main_results[1100], *thread_results[1100];
	struct error error;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, nullptr, intern_programs, thread_results), 0);
	intern_programs(main_results);
	pthread_join(thread, nullptr);
	assert_memory_equal(main_results, thread_results, sizeof main_results);
	assert_non_null(main_results[900]);
	assert_null(algorithm_dynamo.load_program("SHA2 77\n", &error));
	assert_non_null(strstr(error.text, "restart"));
	assert_ptr_equal(load_valid_program("IF 1\n"), main_results[0]);
	assert_ptr_equal(load_valid_program(algorithm_dynamo.program), &algorithm_dynamo);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equivalent_program_texts_share_one_descriptor),
		cmocka_unit_test(invalid_program_is_rejected_with_line_number),
		cmocka_unit_test(oversized_program_is_rejected_with_line_number),
		cmocka_unit_test(schedule_switches_program_at_exact_timestamp),
		cmocka_unit_test(random_programs_match_the_reference),
		cmocka_unit_test(search_aborts_only_long_loops_and_counts_aborts),
		cmocka_unit_test(threads_share_descriptors_up_to_the_limit),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
