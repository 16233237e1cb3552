/* Tests the engine's interface and cost model. tests/system/test_device_faults.py tests faulty devices. */
#include "tests/unit/support/check.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/target.h"
#include "base/timer.h"
#include "engine/cost.h"
#include "engine/engine.h"
#include "engine/miner.h"

enum { FOUND_MAX = 256, TIMEOUT_SECONDS = 240 };

static const struct device_settings none, cpu = {DEVICE_CPU, .threads = 2}, opencl = {DEVICE_OPENCL, .threads = 1};

static struct {
	struct event_base *base;
	struct engine *engine;
	struct found_nonce found_nonces[FOUND_MAX];
	size_t found_count, completed_count;
} fixture;

struct test_batch {
	struct hash_batch batch;
	size_t completion_order; /* from 1; 0 while pending */
	struct header headers[ENGINE_BATCH_MAX];
	struct digest digests[ENGINE_BATCH_MAX], targets[ENGINE_BATCH_MAX];
};

static const struct algorithm *get_algorithm(const char *name)
{
	struct error error;

	return check_allocation((void *)algorithm_find(name, &error));
}

static void record_found_nonce(void *, const struct found_nonce *found)
{
	if (fixture.found_count >= FOUND_MAX)
		fail_test("the engine reported more than %d nonces", FOUND_MAX);
	fixture.found_nonces[fixture.found_count++] = *found;
}

static void start_engine(const struct algorithm *algorithm, const struct device_settings *validator,
			 const struct device_settings *workers)
{
	struct error error;

	memset(&fixture, 0, sizeof fixture);
	fixture.base = check_allocation(event_base_new());
	fixture.engine = engine_create(fixture.base, algorithm, validator, workers,
				       &(struct engine_hooks){.found = record_found_nonce}, &error);
	if (!fixture.engine)
		fail_test("%s", error.text);
}

static void stop_engine(void)
{
	engine_free(fixture.engine);
	event_base_free(fixture.base);
}

static void run_event_loop(double seconds)
{
	struct timeval interval = seconds_to_timeval(seconds);

	event_base_loopexit(fixture.base, &interval);
	event_base_dispatch(fixture.base);
}

#define RUN_UNTIL(condition)                                                                                \
	for (double deadline = get_monotonic_time() + TIMEOUT_SECONDS; !(condition); run_event_loop(0.002)) \
	assert_true(get_monotonic_time() < deadline)

static struct device_status get_device_status(size_t device)
{
	struct device_status status;

	engine_get_device_status(fixture.engine, &status, device);
	return status;
}

static void handle_batch_done(struct hash_batch *batch)
{
	CONTAINER_OF(batch, struct test_batch, batch)->completion_order = ++fixture.completed_count;
}

/* About half of the shares miss their random targets. */
static struct test_batch *send_batch(const struct algorithm *algorithm, size_t count)
{
	struct test_batch *test = allocate_array(1, sizeof *test);

	test->batch = (struct hash_batch){algorithm,     count,         test->headers,
					  test->digests, test->targets, .done = handle_batch_done};
	fill_random_bytes(test->headers, count * sizeof *test->headers);
	fill_random_bytes(test->targets, count * sizeof *test->targets);
	if (engine_hash_batch(fixture.engine, &test->batch))
		handle_batch_done(&test->batch);
	return test;
}

static void check_batch(struct test_batch *test)
{
	const struct algorithm *algorithm = test->batch.algorithm;
	struct digest expected;

	RUN_UNTIL(test->completion_order);
	for (size_t i = 0; i < test->batch.count; i++) {
		algorithm->compute_reference(algorithm, &expected, &test->headers[i]);
		assert_memory_equal(&test->digests[i], &expected, sizeof expected);
	}
	free(test);
}

TEST(cheap_batch_is_hashed_inline)
{
	start_engine(get_algorithm("sha256d"), &cpu, &none);
	struct test_batch *test = send_batch(get_algorithm("sha256d"), 1);

	assert_true(test->completion_order);
	check_batch(test);
	assert_int_equal(get_device_status(0).validated, 1);
	stop_engine();
}

TEST(engine_free_completes_pending_batches)
{
	start_engine(get_algorithm("scrypt"), &cpu, &none);
	struct test_batch *first = send_batch(get_algorithm("scrypt"), 37),
			  *second = send_batch(get_algorithm("scrypt"), 1);

	assert_false(first->completion_order || second->completion_order);
	stop_engine();
	assert_true(first->completion_order && second->completion_order);
	check_batch(first);
	check_batch(second);
}

/* A mock memory-hard algorithm: it computes sha256d, and consumes one permit per header. */
static sem_t permits;
static atomic_uint hashing_thread_count;

static size_t get_large_scratch_bytes(const struct algorithm *, size_t)
{
	return 4 << 20;
}

static void hash_with_permits(const struct algorithm *algorithm, struct digest *digests, const struct header *headers,
			      size_t count, void *)
{
	hashing_thread_count++;
	for (size_t i = 0; i < count; i++) {
		sem_wait(&permits);
		algorithm->compute_reference(algorithm, &digests[i], &headers[i]);
	}
	hashing_thread_count--;
}

static void grant_permits(size_t hashes)
{
	while (hashes--)
		sem_post(&permits);
}

TEST(small_batch_overtakes_large_batch_that_uses_every_thread)
{
	static const struct cpu_implementation gated = {
		.batch_size = 1, .get_scratch_bytes = get_large_scratch_bytes, .hash_headers = hash_with_permits};
	struct algorithm slow = *get_algorithm("sha256d");

	slow.cpu[cpu_path_get_best()] = &gated;
	sem_init(&permits, 0, 0);
	start_engine(&slow, &cpu, &none);
	struct test_batch *large = send_batch(&slow, 1000);

	RUN_UNTIL(hashing_thread_count == cpu.threads);
	struct test_batch *small = send_batch(&slow, 1);
	size_t permit_count = 0;

	for (; !small->completion_order && permit_count < 1001; permit_count++) {
		grant_permits(1);
		run_event_loop(0.005);
	}
	assert_true(permit_count < 500);
	grant_permits(1001 - permit_count);
	check_batch(small);
	check_batch(large);
	stop_engine();
}

static struct work *create_work(const struct algorithm *algorithm, uint32_t serial, double hashes_per_share)
{
	static struct work work;

	work = (struct work){algorithm,
			     serial,
			     .difficulty = serial,
			     .extranonce_offset = 50,
			     .extranonce1_size = 4,
			     .extranonce2_size = 4,
			     .coinbase_size = 100};
	work.target = target_from_difficulty(hashes_per_share / 0x1p32, 1);
	fill_random_bytes(&work.header, sizeof work.header);
	fill_random_bytes(work.coinbase, work.coinbase_size);
	return &work;
}

static void check_found_nonce(struct work *work, const struct found_nonce *found)
{
	uint8_t extranonce[EXTRANONCE_MAX];
	struct header header;
	struct digest digest;

	work_build_header(work, &header, extranonce, load_le32(found->extranonce + work->extranonce1_size));
	assert_memory_equal(extranonce, found->extranonce, sizeof extranonce);
	assert_int_equal((found->version ^ load_le32(header.bytes + HEADER_VERSION)) & ~work->version_mask, 0);
	store_le32(header.bytes + HEADER_VERSION, found->version);
	store_le32(header.bytes + HEADER_NTIME, found->ntime);
	store_le32(header.bytes + HEADER_NONCE, found->nonce);
	work->algorithm->compute_reference(work->algorithm, &digest, &header);
	assert_int_equal(found->serial, work->serial);
	assert_true(meets_target(&digest, &work->target));
	assert_int_equal(meets_target(&digest, &work->block_target), found->is_block);
}

static void check_found_nonces(struct work *work)
{
	for (const struct found_nonce *found = fixture.found_nonces; found < fixture.found_nonces + fixture.found_count;
	     found++) {
		check_found_nonce(work, found);
		for (const struct found_nonce *earlier = fixture.found_nonces; earlier < found; earlier++)
			assert_false(earlier->nonce == found->nonce && earlier->version == found->version &&
				     memcmp(earlier->extranonce, found->extranonce, EXTRANONCE_MAX) == 0);
	}
}

TEST(found_nonces_are_valid_unique_and_limited_until_released)
{
	struct work *work = create_work(get_algorithm("sha256d"), 1, 16);

	work->version_mask = 0x1fffe000;
	start_engine(work->algorithm, &cpu, &cpu);
	for (size_t round = 1; round <= 3; round++) {
		engine_set_work(fixture.engine, work); /* identical work must not repeat nonces */
		RUN_UNTIL(fixture.found_count >= round * ENGINE_FOUND_NONCES_MAX);
		run_event_loop(0.03);
		assert_int_equal(fixture.found_count, round * ENGINE_FOUND_NONCES_MAX);
		check_found_nonces(work);
		for (size_t i = 0; round < 3 && i < ENGINE_FOUND_NONCES_MAX; i++)
			engine_release_nonce(fixture.engine);
	}
	assert_true(get_device_status(0).mines && get_device_status(0).searched > 0);
	stop_engine();
}

TEST(miners_partition_nonces_without_extranonce2)
{
	struct work *work = create_work(get_algorithm("sha256d"), 1, 50000);

	work->extranonce2_size = 0;
	start_engine(work->algorithm, &cpu, &cpu);
	for (size_t round = 1; round <= 2; round++) {
		engine_set_work(fixture.engine, work);
		RUN_UNTIL(fixture.found_count >= round * ENGINE_FOUND_NONCES_MAX);
		for (size_t i = 0; round == 1 && i < ENGINE_FOUND_NONCES_MAX; i++)
			engine_release_nonce(fixture.engine);
	}
	check_found_nonces(work);
	stop_engine();
}

TEST(ranges_cover_short_extranonce_once_then_work_ends)
{
	struct work *work = create_work(get_algorithm("sha256d"), 1, 1);
	struct work_dispatcher *dispatcher = dispatcher_create(nullptr, &(struct engine_hooks){});
	struct nonce_range range;

	work->extranonce2_size = 1;
	for (int job = 0; job < 2; job++, work->coinbase[0]++) {
		uint64_t covered = 0;

		dispatcher_set_work(dispatcher, work);
		for (;
		     dispatcher_take_range(dispatcher, &range, dispatcher_get_generation(dispatcher), work, 3000000000);
		     covered += range.count)
			assert_int_equal(range.extranonce << 32 | range.first, covered);
		assert_int_equal(covered, 1ULL << 40);
		assert_int_equal(dispatcher_get_generation(dispatcher), 0);
	}
	dispatcher_free(dispatcher);
}

static void mine_one_block(const struct algorithm *algorithm, uint32_t serial)
{
	struct work *work = create_work(algorithm, serial, 2);

	work->block_target = work->target;
	fixture.found_count = 0;
	engine_set_work(fixture.engine, work);
	RUN_UNTIL(fixture.found_count);
	engine_release_nonce(fixture.engine);
	run_event_loop(0.03);
	assert_int_equal(fixture.found_count, 1);
	check_found_nonces(work);
}

TEST(miners_idle_after_block_until_new_work)
{
	start_engine(get_algorithm("sha256d"), &cpu, &cpu);
	for (uint32_t serial = 1; serial <= 5; serial++)
		mine_one_block(get_algorithm("sha256d"), serial);
	stop_engine();
}

/* Two scrypt sizes simulate two programs: each has a descriptor and a kernel of its own. */
TEST(device_validates_and_mines_across_program_switch)
{
	const struct algorithm *programs[] = {get_algorithm("scrypt:4"), get_algorithm("scrypt:16")};

	start_engine(programs[0], &opencl, &opencl);
	for (uint32_t i = 0; i < COUNT_OF(programs); i++) {
		uint64_t before = get_device_status(1).batches;

		mine_one_block(programs[i], i);
		for (; get_device_status(1).batches < before + 3; run_event_loop(0.05)) {
			check_batch(send_batch(programs[i], 1 + get_random_below(20)));
			assert_int_not_equal(get_device_status(1).state, DEVICE_RETIRED);
		}
	}
	assert_int_equal(get_device_status(1).hardware_errors, 0);
	assert_true(get_device_status(1).searched > 0 && get_device_status(0).searched == 0);
	stop_engine();
}

static atomic_bool launches_stalled;

/* Interposes the driver's function, so that no launch completes while launches_stalled is set. */
cl_int clGetEventInfo(cl_event event, cl_event_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	typeof(&clGetEventInfo) get_event_info = (typeof(&clGetEventInfo))dlsym(RTLD_NEXT, "clGetEventInfo");
	cl_int status = get_event_info(event, param_name, param_value_size, param_value, param_value_size_ret);

	if (launches_stalled && param_name == CL_EVENT_COMMAND_EXECUTION_STATUS)
		*(cl_int *)param_value = CL_RUNNING;
	return status;
}

TEST(watchdog_retires_stalled_device_which_restarts_after_driver_returns)
{
	const struct algorithm *algorithm = get_algorithm("scrypt:4");

	start_engine(algorithm, &opencl, &none);
	engine_wait_for_devices(fixture.engine);
	launches_stalled = true;
	double start = get_monotonic_time();

	check_batch(send_batch(algorithm, 5));
	assert_true(get_monotonic_time() - start >= 3);
	assert_int_equal(get_device_status(1).state, DEVICE_RETIRED);
	assert_string_equal(get_device_status(1).error_message, "kernel launch timed out");
	assert_int_equal(get_device_status(0).validated, 5);

	run_event_loop(5.5); /* past the first restart attempt */
	assert_int_equal(get_device_status(1).state, DEVICE_RETIRED);
	launches_stalled = false;
	RUN_UNTIL(get_device_status(1).state == DEVICE_READY);
	check_batch(send_batch(algorithm, 5));
	assert_int_equal(get_device_status(1).validated, 5);
	stop_engine();
}

TEST(missing_device_is_rejected)
{
	struct device_settings missing = {DEVICE_OPENCL, .index = 31};
	struct error error;

	fixture.base = check_allocation(event_base_new());
	fixture.engine =
		engine_create(fixture.base, get_algorithm("sha256d"), &cpu, &missing, &(struct engine_hooks){}, &error);
	assert_null(fixture.engine);
	assert_non_null(strstr(error.text, "opencl:31"));
	stop_engine();
}

TEST(cost_model_tracks_durations_and_rejects_outlier)
{
	struct cost_model cost = cost_create_model(1e-3, 1e-6);

	cost_record_duration(&cost, 64, 10);
	assert_true(cost_predict_seconds(&cost, 64) < 1.5e-3);
	cost_record_duration(&cost, 64, 20e-3);
	for (int i = 0; i < 6; i++)
		cost_record_duration(&cost, 64, 20e-3);
	assert_float_equal(cost_predict_seconds(&cost, 64), 20e-3, 1e-3);
	cost_record_duration(&cost, 64, 10);
	assert_float_equal(cost_predict_seconds(&cost, 64), 20e-3, 1e-3);
	assert_true(cost_predict_seconds(&cost, 4000) <= 4e-3);
}

/* Overlapping batches yield no duration samples. */
TEST(prediction_does_not_fall_for_selected_but_unmeasured_gpu)
{
	struct cost_model cost = cost_create_gpu_model(1, 0);
	double first = cost_predict_seconds(&cost, 1);

	for (int i = 0; i < 10000; i++) {
		cost_record_skip(&cost, 1, first);
		assert_true(cost_record_selection(&cost, 1) >= first);
	}
}

/* Simulates two devices with jitter, and returns the throughput relative to the faster one alone. The second starts
 * with a wrong estimate and is slow after being idle. The first runs four slow batches after every
 * `slowdown_interval` normal ones. */
static double simulate_routing_efficiency(double seconds, double estimate, int batches, int slowdown_interval)
{
	struct cost_model costs[] = {cost_create_model(1, 0), cost_create_gpu_model(estimate, 0)};
	double base_seconds[] = {1, seconds}, total_seconds = 0,
	       first_only_seconds = batches + 4 * 4.0 * batches / slowdown_interval;

	for (int i = 0, last = 0, first_batch_count = 0; i < batches; i++) {
		int selected = cost_predict_seconds(&costs[1], 1) < cost_predict_seconds(&costs[0], 1);
		double duration =
			base_seconds[selected] * (0.8 + 0.004 * (double)get_random_below(100)) + (selected && !last);

		if (!selected && first_batch_count++ % (slowdown_interval + 4) >= slowdown_interval)
			duration += 4;
		cost_record_skip(&costs[!selected], 1, cost_predict_seconds(&costs[selected], 1));
		cost_record_duration(&costs[selected], 1, duration);
		total_seconds += duration;
		last = selected;
	}
	return MIN(batches * seconds, first_only_seconds) / total_seconds;
}

TEST(routing_reaches_90_percent_of_faster_device)
{
	const double cases[][2] = {{0.05, 0.5}, {0.5, 1.8}, {0.45, 1.9}, {0.8, 1.2},
				   {1.25, 0.5}, {2, 0.1},   {15, 0.9},   {100, 100}};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (simulate_routing_efficiency(cases[i][0], cases[i][1], 3000, 1 << 30) < 0.9)
			fail_test("with the second device taking %g times as long", cases[i][0]);
}

TEST(gpu_with_overestimated_cost_is_probed)
{
	assert_true(simulate_routing_efficiency(0.5, 8, 30000, 1 << 30) >= 0.9);
}

TEST(temporary_slowdown_does_not_idle_faster_device)
{
	for (int slowdown_interval = 200; slowdown_interval <= 1600; slowdown_interval *= 2)
		if (simulate_routing_efficiency(2.5, 1.5, 30000, slowdown_interval) < 0.9)
			fail_test("with a slowdown after every %d batches: %g", slowdown_interval,
				  simulate_routing_efficiency(2.5, 1.5, 30000, slowdown_interval));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cheap_batch_is_hashed_inline),
		cmocka_unit_test(engine_free_completes_pending_batches),
		cmocka_unit_test(small_batch_overtakes_large_batch_that_uses_every_thread),
		cmocka_unit_test(found_nonces_are_valid_unique_and_limited_until_released),
		cmocka_unit_test(miners_partition_nonces_without_extranonce2),
		cmocka_unit_test(ranges_cover_short_extranonce_once_then_work_ends),
		cmocka_unit_test(miners_idle_after_block_until_new_work),
		cmocka_unit_test(device_validates_and_mines_across_program_switch),
		cmocka_unit_test(watchdog_retires_stalled_device_which_restarts_after_driver_returns),
		cmocka_unit_test(missing_device_is_rejected),
		cmocka_unit_test(cost_model_tracks_durations_and_rejects_outlier),
		cmocka_unit_test(prediction_does_not_fall_for_selected_but_unmeasured_gpu),
		cmocka_unit_test(routing_reaches_90_percent_of_faster_device),
		cmocka_unit_test(gpu_with_overestimated_cost_is_probed),
		cmocka_unit_test(temporary_slowdown_does_not_idle_faster_device),
	};

	setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", false); /* builds take a fifth of the time */
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
