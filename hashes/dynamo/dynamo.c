/* Dynamo's descriptors: one per program, interned by canonical text. */
#include "hashes/dynamo/dynamo.h"

#include <assert.h>
#include <pthread.h>

#include "base/memory.h"
#include "hashes/dynamo/schedule.h"

/* Descriptors are never freed, so the number of programs outside the schedule is limited. */
enum { PROGRAMS_MAX = 1000 };

struct dynamo_interned_program {
	struct algorithm algorithm;
	struct dynamo_program program;
};

static const struct algorithm *load_program(const char *text, struct error *error);
static const struct algorithm *find_by_time(uint32_t time);

#define DYNAMO_FIELDS                                                                                            \
	.name = "dynamo", .share_scale = 65536, .start_difficulty = 64, .cpu = {CPU_TABLE(dynamo)},              \
	.kernels = &dynamo_kernels, .compute_reference = dynamo_compute_reference, .load_program = load_program, \
	.find_by_time = find_by_time

static struct dynamo_program latest_program;

const struct algorithm algorithm_dynamo = {
	DYNAMO_FIELDS,
	.parameters = &latest_program,
	.program = latest_text,
	.known_answer = {"66e0faca5446e62f11b1772f639f65dff071268d4dacf79a6a52e56da65211c764f6325d0cb8b3c7"
			 "391ca36af6529634ce4e6f5ecb5b1611b3860bc7854a751628c4824e562b136a636b1dcaecdac1f7",
			 "4ac4bd7ad7a2692db6cd37a0657baf89b2a6a0676e9b4125142c844130eb60a3"},
};

/* The schedule's descriptors come first, in schedule order. They are immutable, so reading them needs no lock. */
static const struct algorithm *registry[COUNT_OF(schedule) + PROGRAMS_MAX];
static size_t registry_count;
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t schedule_once = PTHREAD_ONCE_INIT;

struct algorithm dynamo_make_descriptor(const struct dynamo_program *program)
{
	return (struct algorithm){DYNAMO_FIELDS, .parameters = program, .program = program->text};
}

static void parse_builtin(struct dynamo_program *program, const char *text)
{
	struct error error;
	[[maybe_unused]] bool parsed = program_parse(program, text, &error);

	assert(parsed);
}

/* algorithm_dynamo is a constant with no initialization call, so its program must be parsed before main. */
[[gnu::constructor]] static void parse_latest_program(void)
{
	parse_builtin(&latest_program, latest_text);
}

static void register_program(const struct dynamo_program *program)
{
	struct dynamo_interned_program *interned = allocate_array(1, sizeof *interned);

	interned->program = *program;
	interned->algorithm = dynamo_make_descriptor(&interned->program);
	registry[registry_count++] = &interned->algorithm;
}

static void register_schedule(void)
{
	struct dynamo_program program;

	for (const struct dynamo_epoch *epoch = schedule; epoch->text != latest_text; epoch++) {
		parse_builtin(&program, epoch->text);
		register_program(&program);
	}
	registry[registry_count++] = &algorithm_dynamo;
}

static const struct algorithm *intern_program(const struct dynamo_program *program)
{
	for (size_t i = 0; i < registry_count; i++)
		if (strcmp(registry[i]->program, program->text) == 0)
			return registry[i];
	if (registry_count == COUNT_OF(registry))
		return nullptr;
	register_program(program);
	return registry[registry_count - 1];
}

static const struct algorithm *load_program(const char *text, struct error *error)
{
	struct dynamo_program program;

	if (!program_parse(&program, text, error))
		return nullptr;
	pthread_once(&schedule_once, register_schedule);
	pthread_mutex_lock(&registry_lock);

	const struct algorithm *algorithm = intern_program(&program);

	pthread_mutex_unlock(&registry_lock);
	if (!algorithm)
		error_set(error, "this process has loaded the maximum of %d distinct Dynamo programs; restart it",
			  PROGRAMS_MAX);
	return algorithm;
}

static const struct algorithm *find_by_time(uint32_t time)
{
	size_t epoch = COUNT_OF(schedule) - 1;

	while (epoch && time < schedule[epoch].start_time)
		epoch--;
	pthread_once(&schedule_once, register_schedule);
	return registry[epoch];
}
