#include "audit/verify_batch.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "audit/fingerprint_set.h"
#include "base/background.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/target.h"
#include "base/thread_group.h"

enum { HASHING_MAX = 3, SLOT_COUNT = HASHING_MAX + 1, SECTION_SIZE = 2048, COPY_TASKS_MAX = 512 };

/* SECTION_SIZE consecutive headers of a batch: the unit of work of the threads that finish it. */
struct verify_section {
	uint64_t keys[SECTION_SIZE]; /* the valid headers' fingerprints, by shard, then in input order */
	uint16_t indices[SECTION_SIZE];
	uint16_t shard_starts[FINGERPRINT_SHARD_COUNT + 1];
	bool is_duplicate[SECTION_SIZE], is_valid[SECTION_SIZE];
	uint64_t result_counts[VERIFY_RESULT_COUNT];
};

/* Consecutive headers of one algorithm. */
struct verify_part {
	struct hash_batch batch;
	struct verify_slot *slot;
};

/* One batch and its buffers. The slots form a ring. */
struct verify_slot {
	size_t count;
	struct header *headers;
	struct digest *targets, *digests;
	uint64_t *line_numbers;
	struct verify_part *parts;
	size_t part_capacity;
	struct bytes *output; /* for each section */
	size_t pending_count; /* of its parts, or 1 while it is being written */
};

struct copy_task {
	const struct header_list *list;
	size_t list_index, slot_index, count;
};

struct verify_pipeline {
	struct verify_pipeline_params params;
	struct event_base *base;
	struct engine *engine;
	struct background *writer;
	size_t batch_size, submit_count;
	double wait_seconds;
	struct verify_slot slots[SLOT_COUNT];
	struct copy_task copy_tasks[COPY_TASKS_MAX];

	struct verify_slot *finishing;
	struct verify_section *sections; /* of `finishing` */
};

static struct verify_slot *get_slot(struct verify_pipeline *pipeline, size_t age)
{
	return &pipeline->slots[(pipeline->submit_count + SLOT_COUNT - age) % SLOT_COUNT];
}

static void wait_until_idle(struct verify_pipeline *pipeline, const struct verify_slot *slot)
{
	while (slot->pending_count)
		event_base_loop(pipeline->base, EVLOOP_ONCE);
}

static size_t count_sections(const struct verify_slot *slot)
{
	return howmany(slot->count, SECTION_SIZE);
}

/* Finishing a hashed batch */

static void sort_section(void *context, size_t section_index)
{
	struct verify_pipeline *pipeline = context;
	struct verify_section *section = &pipeline->sections[section_index];
	size_t start = section_index * SECTION_SIZE, count = MIN(pipeline->finishing->count - start, SECTION_SIZE);
	const struct digest *digests = pipeline->finishing->digests + start,
			    *targets = pipeline->finishing->targets + start;
	uint16_t positions[FINGERPRINT_SHARD_COUNT] = {};

	for (size_t i = 0; i < count; i++) {
		section->is_valid[i] = meets_target(&digests[i], &targets[i]);
		positions[get_fingerprint(&digests[i]).shard] += section->is_valid[i];
	}
	for (size_t shard = 0; shard < FINGERPRINT_SHARD_COUNT; shard++) {
		section->shard_starts[shard + 1] = (uint16_t)(section->shard_starts[shard] + positions[shard]);
		positions[shard] = section->shard_starts[shard];
	}
	for (size_t i = 0; i < count; i++) {
		struct digest_fingerprint fingerprint = get_fingerprint(&digests[i]);

		if (section->is_valid[i]) {
			section->keys[positions[fingerprint.shard]] = fingerprint.key;
			section->indices[positions[fingerprint.shard]++] = (uint16_t)i;
		}
	}
	memset(section->is_duplicate, 0, count);
}

/* One thread sees a shard's headers in input order, so the first of two equal ones is always the valid one. */
static void find_duplicates(void *context, size_t shard_index)
{
	struct verify_pipeline *pipeline = context;
	struct fingerprint_set *set = pipeline->params.session->valid_digests;
	struct verify_section *end = pipeline->sections + count_sections(pipeline->finishing);
	unsigned shard = (unsigned)shard_index;

	for (struct verify_section *section = pipeline->sections, *ahead = section; section < end; section++) {
		for (; ahead < end && ahead <= section + 1; ahead++)
			for (size_t i = ahead->shard_starts[shard]; i < ahead->shard_starts[shard + 1]; i++)
				fingerprint_set_prefetch(set, (struct digest_fingerprint){ahead->keys[i], shard});
		for (size_t i = section->shard_starts[shard]; i < section->shard_starts[shard + 1]; i++)
			if (!fingerprint_set_add(set, (struct digest_fingerprint){section->keys[i], shard}))
				section->is_duplicate[section->indices[i]] = true;
	}
}

static void format_section(void *context, size_t section_index)
{
	struct verify_pipeline *pipeline = context;
	const struct verify_session *session = pipeline->params.session;
	struct verify_slot *slot = pipeline->finishing;
	struct verify_section *section = &pipeline->sections[section_index];
	struct bytes output = slot->output[section_index];
	size_t start = section_index * SECTION_SIZE, count = MIN(slot->count - start, SECTION_SIZE);
	size_t valid_count = section->shard_starts[FINGERPRINT_SHARD_COUNT], duplicate_count = 0;

	output.size = 0;
	for (size_t i = 0; i < count; i++) {
		struct verify_line line = {.result = section->is_duplicate[i] ? VERIFY_DUPLICATE
						     : section->is_valid[i]   ? VERIFY_VALID
									      : VERIFY_INVALID};

		if (session->is_quiet && line.result == VERIFY_VALID)
			continue;
		duplicate_count += section->is_duplicate[i];
		line.number = slot->line_numbers[start + i];
		line.digest = &slot->digests[start + i];
		line.difficulty = target_to_difficulty(line.digest, pipeline->params.algorithm->share_scale);
		char *end = format_verify_line((char *)bytes_extend(&output, VERIFY_LINE_MAX), &line, session->json);

		output.size = (size_t)((uint8_t *)end - output.data);
	}
	slot->output[section_index] = output;
	section->result_counts[VERIFY_VALID] = valid_count - duplicate_count;
	section->result_counts[VERIFY_DUPLICATE] = duplicate_count;
	section->result_counts[VERIFY_INVALID] = count - valid_count;
}

static void write_slot(void *context)
{
	const struct verify_slot *slot = context;

	for (size_t i = 0; i < count_sections(slot); i++)
		if (slot->output[i].size)
			fwrite(slot->output[i].data, 1, slot->output[i].size, stdout);
	fflush(stdout);
}

static void release_slot(void *context)
{
	struct verify_slot *slot = context;

	slot->count = slot->pending_count = 0;
}

static void finish_slot(struct verify_pipeline *pipeline, struct verify_slot *slot)
{
	size_t section_count = count_sections(slot), output_size = 0;

	pipeline->finishing = slot;
	thread_group_run(pipeline->params.threads, section_count, sort_section, pipeline);
	thread_group_run(pipeline->params.threads, FINGERPRINT_SHARD_COUNT, find_duplicates, pipeline);
	thread_group_run(pipeline->params.threads, section_count, format_section, pipeline);
	for (size_t i = 0; i < section_count; i++) {
		for (size_t result = 0; result < VERIFY_RESULT_COUNT; result++)
			pipeline->params.session->result_counts[result] += pipeline->sections[i].result_counts[result];
		output_size += slot->output[i].size;
	}
	slot->pending_count = 1;
	if (output_size)
		background_run(pipeline->writer, write_slot, release_slot, slot);
	else
		release_slot(slot);
}

/* Hashing */

static void handle_part_hashed(struct hash_batch *batch)
{
	CONTAINER_OF(batch, struct verify_part, batch)->slot->pending_count--;
}

static const struct algorithm *get_algorithm(const struct verify_pipeline *pipeline, const struct header *header)
{
	const struct algorithm *algorithm = pipeline->params.algorithm;

	return pipeline->params.use_program_schedule ? algorithm->find_by_time(load_le32(header->bytes + HEADER_NTIME))
						     : algorithm;
}

/* Given the targets, the engine has the CPU confirm every header that a GPU finds invalid. */
static void hash_slot(struct verify_pipeline *pipeline, struct verify_slot *slot)
{
	size_t part_count = 0;

	for (size_t start = 0, end = 0; start < slot->count; start = end) {
		const struct algorithm *algorithm = get_algorithm(pipeline, &slot->headers[start]);

		end = pipeline->params.use_program_schedule ? start + 1 : slot->count;
		while (end < slot->count && get_algorithm(pipeline, &slot->headers[end]) == algorithm)
			end++;
		RESERVE_ARRAY(slot->parts, slot->part_capacity, part_count + 1);
		slot->parts[part_count++] = (struct verify_part){{.algorithm = algorithm,
								  .count = end - start,
								  .headers = slot->headers + start,
								  .digests = slot->digests + start,
								  .share_targets = slot->targets + start,
								  .done = handle_part_hashed},
								 slot};
	}
	slot->pending_count = part_count;
	for (size_t i = 0; i < part_count; i++)
		if (engine_hash_batch(pipeline->engine, &slot->parts[i].batch))
			slot->pending_count--;
}

/* Starts hashing the current slot and finishes the oldest one, then advances the ring to an idle slot. */
static void submit_batch(struct verify_pipeline *pipeline)
{
	struct verify_slot *oldest = get_slot(pipeline, HASHING_MAX - 1);

	hash_slot(pipeline, get_slot(pipeline, 0));
	double start = get_monotonic_time();

	wait_until_idle(pipeline, oldest);
	pipeline->wait_seconds += get_monotonic_time() - start;
	if (oldest->count)
		finish_slot(pipeline, oldest);
	pipeline->submit_count++;
	wait_until_idle(pipeline, get_slot(pipeline, 0));
}

/* Filling */

/* The last target, which most headers repeat. It is from `difficulty`, or from `nbits` if that is 0. */
struct target_cache {
	double difficulty;
	uint32_t nbits;
	struct digest target;
};

static void update_target(struct target_cache *cache, const struct header *header, double difficulty, double scale)
{
	uint32_t nbits = difficulty > 0 ? 0 : load_le32(header->bytes + HEADER_NBITS);

	if (difficulty == cache->difficulty && nbits == cache->nbits)
		return;
	*cache = (struct target_cache){.difficulty = difficulty, .nbits = nbits};
	if (difficulty > 0)
		cache->target = target_from_difficulty(difficulty, scale);
	else if (!target_from_nbits(&cache->target, nbits))
		cache->target = (struct digest){};
}

static void copy_headers(void *context, size_t task_index)
{
	struct verify_pipeline *pipeline = context;
	const struct copy_task task = pipeline->copy_tasks[task_index];
	const struct verify_slot slot = *get_slot(pipeline, 0);
	const struct header_list *list = task.list;
	double default_difficulty = pipeline->params.session->difficulty,
	       scale = pipeline->params.algorithm->share_scale;
	struct target_cache cache = {};

	for (size_t i = task.list_index, j = task.slot_index; i < task.list_index + task.count; i++, j++) {
		bool is_raw = list->raw_headers;
		double difficulty = is_raw ? 0 : list->entries[i].difficulty;

		slot.headers[j] = is_raw ? list->raw_headers[i] : list->entries[i].header;
		update_target(&cache, &slot.headers[j], difficulty > 0 ? difficulty : default_difficulty, scale);
		slot.targets[j] = cache.target;
		slot.line_numbers[j] = list->first_line_number + (is_raw ? i : list->entries[i].line_index);
	}
}

void verify_pipeline_add(struct verify_pipeline *pipeline, struct list_cursor *cursor)
{
	struct verify_slot *slot = get_slot(pipeline, 0);
	size_t task_count = 0;

	while (cursor->list < cursor->end && slot->count < pipeline->batch_size && task_count < COPY_TASKS_MAX) {
		size_t count = MIN(cursor->list->count - cursor->index, pipeline->batch_size - slot->count);

		pipeline->copy_tasks[task_count++] =
			(struct copy_task){cursor->list, cursor->index, slot->count, count};
		slot->count += count;
		cursor->index += count;
		if (cursor->index == cursor->list->count)
			*cursor = (struct list_cursor){cursor->list + 1, cursor->end, 0};
	}
	thread_group_run(pipeline->params.threads, task_count, copy_headers, pipeline);
	if (slot->count == pipeline->batch_size)
		submit_batch(pipeline);
}

double verify_pipeline_get_wait_seconds(const struct verify_pipeline *pipeline)
{
	return pipeline->wait_seconds;
}

void verify_pipeline_flush(struct verify_pipeline *pipeline)
{
	for (size_t i = 0; i < SLOT_COUNT; i++)
		submit_batch(pipeline);
}

void verify_pipeline_print_statistics(struct verify_pipeline *pipeline)
{
	struct device_status device;

	verify_pipeline_flush(pipeline);
	fputs("{\"devices\": [", stdout);
	for (size_t i = 0; i < engine_get_device_count(pipeline->engine); i++) {
		engine_get_device_status(pipeline->engine, &device, i);
		printf("%s{\"id\": \"%s\", \"validated\": %" PRIu64 ", \"hardware_errors\": %" PRIu64
		       ", \"retired\": %s}",
		       i ? ", " : "", device.id, device.validated, device.hardware_errors,
		       device.state == DEVICE_RETIRED ? "true" : "false");
	}
	puts("]}");
}

struct verify_pipeline *verify_pipeline_create(const struct verify_pipeline_params *params,
					       const struct device_settings *device, struct error *error)
{
	struct verify_pipeline *pipeline = allocate_array(1, sizeof *pipeline);

	pipeline->params = *params;
	pipeline->base = check_allocation(event_base_new());
	pipeline->engine = engine_create_bulk(pipeline->base, params->algorithm, device, error);
	if (!pipeline->engine) {
		verify_pipeline_free(pipeline);
		return nullptr;
	}
	if (device->kind == DEVICE_AUTO)
		engine_wait_for_devices(pipeline->engine);
	size_t size = pipeline->batch_size = engine_get_bulk_batch_size(pipeline->engine);

	pipeline->writer = background_create(pipeline->base);
	pipeline->sections = allocate_array(howmany(size, SECTION_SIZE), sizeof *pipeline->sections);
	for (struct verify_slot *slot = pipeline->slots; slot < pipeline->slots + SLOT_COUNT; slot++)
		*slot = (struct verify_slot){.headers = allocate_array(size, sizeof *slot->headers),
					     .targets = allocate_array(size, sizeof *slot->targets),
					     .digests = allocate_array(size, sizeof *slot->digests),
					     .line_numbers = allocate_array(size, sizeof *slot->line_numbers),
					     .output =
						     allocate_array(howmany(size, SECTION_SIZE), sizeof *slot->output)};
	return pipeline;
}

void verify_pipeline_free(struct verify_pipeline *pipeline)
{
	if (!pipeline)
		return;
	verify_pipeline_flush(pipeline);
	background_free(pipeline->writer);
	engine_free(pipeline->engine);
	event_base_free(pipeline->base);
	for (struct verify_slot *slot = pipeline->slots; slot < pipeline->slots + SLOT_COUNT; slot++) {
		for (size_t i = 0; i < howmany(pipeline->batch_size, SECTION_SIZE); i++)
			bytes_clear(&slot->output[i]);
		free(slot->output);
		free(slot->parts);
		free(slot->headers);
		free(slot->targets);
		free(slot->digests);
		free(slot->line_numbers);
	}
	free(pipeline->sections);
	free(pipeline);
}
