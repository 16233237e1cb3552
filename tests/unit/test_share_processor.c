/* The share processor with a real engine and ledger, without channels. */
#include "support/check.h"

#include <event2/event.h>

#include "base/memory.h"
#include "engine/engine.h"
#include "mining/job_table.h"
#include "mining/share_processor.h"
#include "mining/workers.h"
#include "sqlite/sqlite_store.h"

struct processor_fixture {
	struct job_context context;
	struct share_processor *processor;
	unsigned solution_count, completion_count;
};

/* The block tracker does this if the block's first write fails before chain_submit_block returns. */
static void resume_during_submission(struct job_context *context, const struct solution *)
{
	struct processor_fixture *fixture = CONTAINER_OF(context, struct processor_fixture, context);

	fixture->solution_count++;
	share_processor_resume(fixture->processor);
}

static void keep_context(struct job_context *)
{
}

static bool are_blocks_stored(void *)
{
	return true;
}

static void count_completion(void *fixture, struct share *)
{
	((struct processor_fixture *)fixture)->completion_count++;
}

static void set_account(void *worker, struct account *account, const struct error *)
{
	worker_set_account(worker, check_allocation(account));
}

TEST(block_is_validated_once_if_its_submission_resumes_the_processor)
{
	static const struct event_handler events;
	static const struct device_settings cpu = {.kind = DEVICE_CPU, .threads = 1}, no_workers;
	struct error error;
	struct event_base *base = check_allocation(event_base_new());
	/* Too slow to be hashed on the event loop. */
	struct coin coin = {.name = "test", .algorithm = algorithm_find("scrypt:8192", &error)};
	struct settings settings = {.coin = &coin};
	struct engine *engine = check_allocation(
		engine_create(base, coin.algorithm, &cpu, &no_workers, &(struct engine_hooks){}, &error));
	struct ledger *ledger = check_allocation(ledger_create(&sqlite_backend, &settings, &error));
	struct workers *workers = check_allocation(
		workers_create(&(struct workers_params){.ledger = ledger, .events = &events, .max_count = 1}, &error));
	struct processor_fixture fixture = {
		.context = {.submit_solution = resume_during_submission, .free = keep_context}};
	struct job_table *jobs = job_table_create();
	struct job *job = job_create();
	struct share share = {.job = job,
			      .worker = workers_find_or_create(workers, "rig", ""),
			      .payee = &(struct payee){},
			      .difficulty = 1,
			      .min_difficulty = 1};
	struct share_list shares;

	ledger_load_account(ledger, "rig", "address", &(struct script){22, {0, 20}}, set_account, share.worker);
	job->algorithm = coin.algorithm;
	memset(&job->block_target, 0xff, sizeof job->block_target);
	job_set_context(job, &fixture.context);
	job_table_add(jobs, job);
	fixture.processor =
		share_processor_create(&(struct share_processor_params){engine, ledger, are_blocks_stored, nullptr},
				       count_completion, &fixture);
	share_list_init(&shares);
	share_list_append(&shares, &share);

	share_processor_submit(fixture.processor, &shares);
	assert_int_equal(fixture.solution_count, 0);
	while (!fixture.completion_count)
		event_base_loop(base, EVLOOP_ONCE);
	assert_int_equal(fixture.solution_count, 1);
	assert_int_equal(share.result, SHARE_ACCEPTED);

	share_processor_free(fixture.processor);
	job_unref(job);
	job_table_free(jobs);
	workers_free(workers);
	ledger_close(ledger);
	engine_free(engine);
	event_base_free(base);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(block_is_validated_once_if_its_submission_resumes_the_processor),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
