/* `assay bench`: measures search and validation rates. */
#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/bench_shares.h"
#include "cli/hashing_options.h"
#include "engine/device_probe.h"
#include "engine/device_selection.h"
#include "engine/engine.h"
#include "hashes/scratch.h"

static const char *const mode_names[] = {
	[KERNEL_HASH] = "validate",
	[KERNEL_SEARCH] = "search",
	[KERNEL_SEARCH_ROLLING] = "rolling",
};

struct bench {
	const struct arguments *arguments;
	struct hashing_options options;
	double seconds;
	bool selected[COUNT_OF(mode_names)];
	struct device_info devices[PROBE_DEVICES_MAX];
	size_t device_count;
	unsigned invalid_count, failure_count;
};

/* One measurement. */
struct bench_row {
	const struct algorithm *algorithm;
	const char *device;
	enum kernel_job job;
};

static void print_json(const struct bench_row *row, double rate, json_t *details)
{
	json_t *object = json_pack("{ss ss ss sf}", "algo", row->algorithm->name, "device", row->device, "mode",
				   row->job == KERNEL_HASH ? "validate" : "search", "hashes_per_second", rate);

	json_object_update_new(object, details);
	json_dumpf(object, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(object);
}

static void print_rate(const struct bench_row *row, double rate)
{
	printf("%-12s %-9s %-9s %11s", row->algorithm->name, row->device, mode_names[row->job],
	       format_hashrate(rate).text);
}

static json_t *serialize_search_statistics(const struct bench_row *row, const struct search_statistics *statistics)
{
	json_t *details = json_pack("{ss sI sf sb}", "versions", row->job == KERNEL_SEARCH ? "fixed" : "rolling",
				    "hits_found", (json_int_t)statistics->hits_found, "hits_expected",
				    statistics->hits_expected, "sound", !statistics->hit_error.text[0]);

	if (!statistics->launch_nonces)
		return details;
	json_t *tuning = json_object(), *stages = json_array();

	for (const struct named_value *param = statistics->tuning; param->name[0]; param++)
		json_object_set_new(tuning, param->name, json_integer((json_int_t)param->value));
	for (const struct named_value *stage = statistics->stage_nanoseconds; stage->name[0]; stage++)
		json_array_append_new(stages, json_pack("{ss sf}", "name", stage->name, "nanoseconds", stage->value));
	json_object_update_new(details,
			       json_pack("{so sI si sf sf so}", "tuning", tuning, "launch_nonces",
					 (json_int_t)statistics->launch_nonces, "legs", (int)statistics->pass_count,
					 "launch_seconds", statistics->launch_seconds, "build_seconds",
					 statistics->build_seconds, "stages", stages));
	return details;
}

static void print_kernel_details(const struct search_statistics *statistics)
{
	printf("  built in %.2f s; launches of %" PRIu64 " nonces in %u x %.1f ms; --tune ", statistics->build_seconds,
	       statistics->launch_nonces, statistics->pass_count, statistics->launch_seconds * 1e3);
	for (const struct named_value *param = statistics->tuning; param->name[0]; param++)
		printf("%s=%.0f%c", param->name, param->value, param[1].name[0] ? ',' : '\n');
	for (const struct named_value *stage = statistics->stage_nanoseconds; stage->name[0]; stage++)
		printf("  %-24s %10.4g ns per hash\n", stage->name, stage->value);
}

static bool run_search_row(struct bench *bench, const struct bench_row *row, const struct device_settings *device,
			   struct error *error)
{
	struct search_statistics statistics;

	if (!probe_measure_search(&statistics, row->algorithm, device, row->job, bench->seconds,
				  get_argument(bench->arguments, "retune"), error))
		return false;
	if (bench->options.json) {
		print_json(row, statistics.hashes_per_second, serialize_search_statistics(row, &statistics));
	} else {
		print_rate(row, statistics.hashes_per_second);
		printf("   hits: %" PRIu64 " found, %.0f expected\n", statistics.hits_found, statistics.hits_expected);
		if (statistics.launch_nonces && get_argument(bench->arguments, "stages"))
			print_kernel_details(&statistics);
	}
	if (statistics.hit_error.text[0]) {
		log_error("the measured hashrate is invalid: %s", statistics.hit_error.text);
		bench->invalid_count++;
	}
	return true;
}

/* Validation is timed through the engine, as `verify` uses it: from headers in pageable memory to digests there. */

enum { BATCH_SIZE_COUNT = 3, BATCHES_IN_FLIGHT = 3, CHECKED_DIGEST_COUNT = 4, WARM_UP_BATCHES = 32 };

static const size_t batch_sizes[BATCH_SIZE_COUNT] = {1, 64, 4096};

struct validation_statistics {
	double rates[BATCH_SIZE_COUNT]; /* hashes per second with one batch in flight; 0 if skipped as too slow */
	double best_rate;               /* the maximum of `rates` and the rate of large, overlapping batches */
	size_t best_batch_size;         /* the batch size at best_rate */
};

struct validation_bench {
	struct event_base *base;
	struct engine *engine;
	const struct algorithm *algorithm;
	struct batch_slot {
		struct hash_batch batch;
		struct header *headers;
		bool busy;
	} slots[BATCHES_IN_FLIGHT];
};

static void handle_batch_done(struct hash_batch *batch)
{
	CONTAINER_OF(batch, struct batch_slot, batch)->busy = false;
}

/* Fills the headers from a linear congruential generator, because arc4random_buf would outlast the benchmark. */
static void fill_slot(struct batch_slot *slot, const struct algorithm *algorithm, size_t count)
{
	uint64_t state;

	arc4random_buf(&state, sizeof state);
	slot->headers = allocate_array(count, sizeof *slot->headers);
	for (size_t offset = 0; offset < count * sizeof *slot->headers; offset += 4) {
		state = state * 6364136223846793005U + 1;
		store_le32((uint8_t *)slot->headers + offset, (uint32_t)(state >> 32));
	}
	slot->batch = (struct hash_batch){.algorithm = algorithm, .headers = slot->headers, .done = handle_batch_done};
	slot->batch.digests = allocate_array(count, sizeof *slot->batch.digests);
}

static void wait_for_slot(struct validation_bench *bench, const struct batch_slot *slot)
{
	while (slot->busy)
		event_base_loop(bench->base, EVLOOP_ONCE);
}

static double measure_rate(struct validation_bench *bench, size_t count, size_t in_flight_count, double seconds,
			   size_t batches_max)
{
	double start = get_monotonic_time();
	size_t batches = 0;

	do {
		struct batch_slot *slot = &bench->slots[batches % in_flight_count];

		slot->batch.count = count;
		store_le32(slot->headers->bytes + HEADER_NONCE, (uint32_t)batches);
		slot->busy = !engine_hash_batch(bench->engine, &slot->batch);
		wait_for_slot(bench, &bench->slots[++batches % in_flight_count]);
	} while (get_monotonic_time() < start + seconds && batches < batches_max);
	for (size_t i = 0; i < in_flight_count; i++)
		wait_for_slot(bench, &bench->slots[i]);
	return (double)(batches * count) / (get_monotonic_time() - start);
}

static bool check_random_digests(struct validation_bench *bench, struct error *error)
{
	const struct hash_batch *batch = &bench->slots->batch;
	struct scratch scratch = {};
	bool matches = true;

	for (size_t i = 0; i < MIN(CHECKED_DIGEST_COUNT, batch->count) && matches; i++) {
		size_t index = arc4random_uniform((uint32_t)batch->count);
		struct digest expected;

		scratch_hash_headers(&scratch, bench->algorithm, &expected, &batch->headers[index], 1);
		matches = memcmp(&expected, &batch->digests[index], sizeof expected) == 0;
	}
	scratch_clear(&scratch);
	return matches || fail(error, "a digest failed verification on the CPU");
}

static bool check_devices(struct validation_bench *bench, struct error *error)
{
	for (size_t i = 0; i < engine_get_device_count(bench->engine); i++) {
		struct device_status status;

		engine_get_device_status(bench->engine, &status, i);
		if (status.error_message[0] || status.hardware_errors)
			return fail(error, "%s",
				    status.error_message[0] ? status.error_message
							    : "the device reported hardware errors");
	}
	return true;
}

/* The first batches fault in memory and train the engine's cost models, so they are not timed. */
static double measure_warm_rate(struct validation_bench *bench, size_t count, size_t in_flight_count, double seconds)
{
	measure_rate(bench, count, in_flight_count, seconds / 4, WARM_UP_BATCHES);
	return measure_rate(bench, count, in_flight_count, seconds, SIZE_MAX);
}

static bool measure_batch_sizes(struct validation_bench *bench, struct validation_statistics *statistics,
				double seconds, struct error *error)
{
	statistics->best_batch_size = engine_get_bulk_batch_size(bench->engine);
	for (size_t i = 0; i < BATCHES_IN_FLIGHT; i++)
		fill_slot(&bench->slots[i], bench->algorithm, MAX(statistics->best_batch_size, ENGINE_BATCH_MAX));
	statistics->best_rate = measure_warm_rate(bench, statistics->best_batch_size, BATCHES_IN_FLIGHT, seconds / 2);
	if (!check_random_digests(bench, error))
		return false;
	for (size_t i = 0; i < BATCH_SIZE_COUNT; i++) {
		if ((double)batch_sizes[i] / statistics->best_rate > seconds)
			continue;
		statistics->rates[i] = measure_warm_rate(bench, batch_sizes[i], 1, seconds / 6);
		if (statistics->rates[i] > statistics->best_rate) {
			statistics->best_rate = statistics->rates[i];
			statistics->best_batch_size = batch_sizes[i];
		}
	}
	return check_random_digests(bench, error) && check_devices(bench, error);
}

/* Fails if the device is retired or returns a wrong digest. */
static bool measure_validation(struct validation_statistics *statistics, const struct algorithm *algorithm,
			       const struct device_settings *device, double seconds, struct error *error)
{
	struct validation_bench bench = {.base = check_allocation(event_base_new()), .algorithm = algorithm};

	*statistics = (struct validation_statistics){};
	bench.engine = engine_create_bulk(bench.base, algorithm, device, error);
	if (bench.engine)
		engine_wait_for_devices(bench.engine);
	bool measured =
		bench.engine && check_devices(&bench, error) && measure_batch_sizes(&bench, statistics, seconds, error);

	engine_free(bench.engine);
	for (size_t i = 0; i < BATCHES_IN_FLIGHT; i++) {
		free(bench.slots[i].headers);
		free(bench.slots[i].batch.digests);
	}
	event_base_free(bench.base);
	return measured;
}

static json_t *serialize_validation_statistics(const struct validation_statistics *statistics)
{
	json_t *batches = json_array();

	for (size_t i = 0; i < BATCH_SIZE_COUNT; i++)
		if (statistics->rates[i] > 0)
			json_array_append_new(batches, json_pack("{si sf}", "batch", (int)batch_sizes[i],
								 "hashes_per_second", statistics->rates[i]));
	return json_pack("{si so}", "batch", (int)statistics->best_batch_size, "batches", batches);
}

static bool run_validation_row(struct bench *bench, const struct bench_row *row, const struct device_settings *device,
			       struct error *error)
{
	struct validation_statistics statistics;

	if (!measure_validation(&statistics, row->algorithm, device, bench->seconds, error))
		return false;
	if (bench->options.json) {
		print_json(row, statistics.best_rate, serialize_validation_statistics(&statistics));
		return true;
	}
	print_rate(row, statistics.best_rate);
	printf("   in batches of %zu", statistics.best_batch_size);
	for (size_t i = 0; i < BATCH_SIZE_COUNT; i++)
		if (statistics.rates[i] > 0)
			printf("; of %zu: %s", batch_sizes[i], format_hashrate(statistics.rates[i]).text);
	putchar('\n');
	return true;
}

static void run_row(struct bench *bench, const struct bench_row *row, const struct device_settings *device)
{
	struct error error;
	bool success;

	if (get_argument(bench->arguments, "build-only"))
		success = device->kind == DEVICE_AUTO || probe_build_kernel(row->algorithm, device, row->job, &error);
	else
		success = (row->job == KERNEL_HASH ? run_validation_row : run_search_row)(bench, row, device, &error);
	fflush(stdout);
	if (!success)
		log_error("%s %s on %s: %s", row->algorithm->name, mode_names[row->job], row->device, error.text);
	bench->failure_count += !success;
}

/* Coinbases and merkle roots are built on the CPU only, so this has one row. */
static enum exit_status run_shares_mode(const struct bench *bench, struct error *error)
{
	const struct device_settings *device = &bench->options.device;
	const struct algorithm *algorithm = get_argument(bench->arguments, "algo")
						    ? hashing_options_get_algorithm(bench->arguments, error)
						    : algorithm_find("sha256d", error);

	if (!algorithm || (device->kind != DEVICE_AUTO && device->kind != DEVICE_CPU &&
			   !fail(error, "--mode shares runs only on the CPU; omit --device")))
		return EXIT_ERROR;
	double rate = measure_share_rate(algorithm, get_thread_count(device), bench->seconds);

	if (bench->options.json)
		printf("{\"algo\": \"%s\", \"device\": \"cpu\", \"mode\": \"shares\", \"hashes_per_second\": %.1f, "
		       "\"merkle_branch_length\": %d, \"coinbase_bytes\": %d}\n",
		       algorithm->name, rate, BENCH_MERKLE_BRANCH_LENGTH, BENCH_COINBASE_SIZE);
	else
		printf("%-12s %-9s %-9s %11.0f shares/s, with a %d-byte coinbase and a %d-deep merkle branch\n",
		       algorithm->name, "cpu", "shares", rate, BENCH_COINBASE_SIZE, BENCH_MERKLE_BRANCH_LENGTH);
	return EXIT_OK;
}

static void run_algorithm(struct bench *bench, const struct algorithm *algorithm)
{
	static const enum kernel_job order[] = {KERNEL_SEARCH, KERNEL_SEARCH_ROLLING, KERNEL_HASH};

	for (const enum kernel_job *job = order; job < order + COUNT_OF(order); job++) {
		if (!bench->selected[*job] || (*job == KERNEL_SEARCH_ROLLING && !algorithm->kernels->rolls_versions))
			continue;
		for (const struct device_info *device = bench->devices; device < bench->devices + bench->device_count;
		     device++)
			run_row(bench, &(struct bench_row){algorithm, device->id, *job}, &device->settings);
	}
	if (bench->selected[KERNEL_HASH] && bench->options.device.kind == DEVICE_AUTO && bench->device_count > 1)
		run_row(bench, &(struct bench_row){algorithm, "auto", KERNEL_HASH}, &bench->options.device);
}

static bool print_kernel(struct bench *bench, const struct algorithm *algorithm, struct error *error)
{
	enum kernel_job job = KERNEL_SEARCH;

	for (enum kernel_job other = 0; !bench->selected[job]; other++)
		job = other;
	char *text = probe_generate_kernel_source(algorithm, &bench->options.device, job,
						  get_argument(bench->arguments, "kernel"), error);

	if (!text)
		return false;
	fputs(text, stdout);
	free(text);
	return true;
}

static bool parse_mode(struct bench *bench, const char *mode, struct error *error)
{
	bool any = false;

	for (size_t i = 0; i < COUNT_OF(mode_names); i++)
		any |= bench->selected[i] = !mode || strcmp(mode, mode_names[i]) == 0;
	return any || fail(error, "--mode is \"%s\"; expected search, rolling, validate or shares", mode);
}

static bool parse_algorithm(const struct bench *bench, const struct algorithm **algorithm, struct error *error)
{
	static const char *const algorithm_options[] = {"program", "tune", "kernel"};

	if (get_argument(bench->arguments, "algo")) {
		*algorithm = hashing_options_get_algorithm(bench->arguments, error);
		return *algorithm &&
		       ((*algorithm)->kernels->rolls_versions || bench->selected[KERNEL_SEARCH] ||
			bench->selected[KERNEL_HASH] ||
			fail(error, "--mode rolling is not supported for %s; use --mode search", (*algorithm)->name));
	}
	for (size_t i = 0; i < COUNT_OF(algorithm_options); i++)
		if (get_argument(bench->arguments, algorithm_options[i]))
			return fail(error, "--%s requires --algo", algorithm_options[i]);
	return true;
}

static enum exit_status run_bench(const struct arguments *arguments, struct error *error)
{
	struct bench bench = {.arguments = arguments, .seconds = 2};
	const struct algorithm *algorithm = nullptr;
	const char *mode = get_argument(arguments, "mode");

	if (!hashing_options_read(&bench.options, arguments, error) ||
	    !get_positive_argument(arguments, &bench.seconds, "seconds", error))
		return EXIT_ERROR;
	if (mode && strcmp(mode, "shares") == 0)
		return run_shares_mode(&bench, error);
	if (!parse_mode(&bench, mode, error) || !parse_algorithm(&bench, &algorithm, error))
		return EXIT_ERROR;
	if (algorithm && get_argument(arguments, "kernel"))
		return print_kernel(&bench, algorithm, error) ? EXIT_OK : EXIT_ERROR;
	if ((algorithm && !probe_check_tuning(algorithm, &bench.options.device, error)) ||
	    !(bench.device_count = probe_list_selected_devices(bench.devices, &bench.options.device, error)))
		return EXIT_ERROR;
	if (algorithm)
		run_algorithm(&bench, algorithm);
	for (size_t i = 0; !algorithm && i < ALGORITHM_COUNT; i++)
		if (algorithms[i])
			run_algorithm(&bench, algorithms[i]);
	if (!bench.failure_count)
		return bench.invalid_count ? EXIT_CHECK_FAILED : EXIT_OK;
	error_set(error, "%u of the measurements failed", bench.failure_count);
	return EXIT_ERROR;
}

const struct command command_bench = {
	.name = "bench",
	.summary = "Measure how fast each device searches and validates.",
	.details = "A search counts completed hashes of random headers per second of wall time. The CPU verifies the "
		   "hits,\n"
		   "and the measurement fails if their number contradicts the rate. A GPU is tuned on first use.",
	.options =
		{
			{"algo", 'a', "ALGORITHM",
			 .help = "measure only this algorithm, such as sha256d or scrypt:2048"},
			{"mode", 0, "MODE", .help = "only search, rolling (over versions too), validate, or shares"},
			{"seconds", 0, "S", .help = "duration of each measurement (default 2)"},
			HASHING_OPTIONS,
			{"retune", 0, nullptr, .help = "tune again, even a device that is not a GPU"},
			{"stages", 0, nullptr, .help = "show each kernel's build time, tuning and stage times"},
			{"build-only", 0, nullptr, .help = "compile the kernels into the cache, and measure nothing"},
			{"kernel", 0, "DIALECT",
			 .help = "print a kernel's source for plain, nvidia or amd, and measure nothing"},
		},
	.run = run_bench,
};
