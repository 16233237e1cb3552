/* Seeded simulation of mining strategies against the real channel, share processor and ledger, without sockets.
 * Each strategy computes HASH_COUNT real hashes; none may be credited with more than that. */
#include "support/check.h"

#include <event2/event.h>

#include "base/memory.h"
#include "base/target.h"
#include "engine/engine.h"
#include "hashes/sha256d/merkle.h"
#include "mining/channel.h"
#include "mining/job_table.h"
#include "mining/workers.h"
#include "sqlite/sqlite_store.h"

enum { ROUND_HASHES = 256, ROUND_COUNT = 256, HASH_COUNT = ROUND_HASHES * ROUND_COUNT };

/* One share in 16 hashes, so the honest credit has a standard deviation of 1.6%. The auxiliary target is 8 times
 * easier, and the lowest difficulty accepts every hash. */
static constexpr double DIFFICULTY = 0x1p-28;
static constexpr double AUX_DIFFICULTY = 0x1p-31;
static constexpr double MIN_DIFFICULTY = 0x1p-33;
static constexpr double TOLERANCE = 0.08;

struct simulation {
	struct event_base *base;
	struct coin coin;
	struct settings settings;
	struct engine *engine;
	struct ledger *ledger;
	struct workers *workers;
	struct job_table *jobs;
	struct channel_manager *manager;
	struct channel_group *group;
	struct difficulty_settings range;
	struct channel *channel;
	struct job_assignment job;
	struct work work;
};

struct mined_hash {
	struct share_fields fields;
	double difficulty;
};

/* Replaces libc's, so that extranonces depend only on the seed. */
uint32_t arc4random(void)
{
	return (uint32_t)get_random_uint64();
}

static void set_account(void *worker, struct account *account, const struct error *)
{
	worker_set_account(worker, check_allocation(account));
}

static void authorize_login(void *context, struct login_request *login)
{
	const struct simulation *simulation = context;
	struct worker *worker = workers_find_or_create(simulation->workers, login->user, "");

	worker_add_connection(worker, login->peer_address, login->user_agent);
	ledger_load_account(simulation->ledger, worker->name, "address", &(struct script){22, {0, 20}}, set_account,
			    worker);
	channel_accept_login(login, worker);
}

static void release_worker(void *, struct worker *worker)
{
	worker_remove_connection(worker);
}

static bool are_blocks_stored(void *)
{
	return true;
}

static void ignore_event(void *)
{
}

static void check_login(void *, const void *, const char *error_message)
{
	assert_null(error_message);
}

static void ignore_result(void *, const void *, enum share_result)
{
}

static void ignore_solution(struct job_context *, const struct solution *)
{
}

static void free_job_context(struct job_context *context)
{
	free(context);
}

static const struct frontend frontend = {.broadcast_job = ignore_event,
					 .report_login = check_login,
					 .report_share = ignore_result,
					 .resume = ignore_event,
					 .report_closed = ignore_event};

static void broadcast_job(struct simulation *simulation, double block_difficulty)
{
	struct job *job = job_create();
	struct job_context *context = allocate_array(1, sizeof *context);

	job->algorithm = simulation->coin.algorithm;
	job->extranonce1_size = EXTRANONCE1_SIZE;
	job->extranonce2_size = EXTRANONCE2_SIZE;
	job->has_share_commitment = true;
	job->block_target = target_from_difficulty(block_difficulty, 1);
	bytes_append_le(&job->coinb1, get_random_uint64(), 8);
	*context = (struct job_context){.submit_solution = ignore_solution, .free = free_job_context};
	job_set_context(job, context);
	job_table_add(simulation->jobs, job);
	channel_manager_broadcast_job(simulation->manager, job, true);
	job_unref(job);
}

static void reconnect(struct simulation *simulation)
{
	struct channel_params params = {.peer_address = "::", .difficulty = &simulation->range};
	const char *refusal;

	if (simulation->channel)
		channel_free(simulation->channel);
	fill_random_bytes(&params.address, sizeof params.address); /* so that no limit on an IP address applies */
	simulation->channel = check_allocation(channel_create(simulation->group, &refusal, &params));
	assert_true(channel_subscribe(simulation->channel, "simulation"));
	channel_login(simulation->channel, "", "rig", "x");
	assert_true(channel_assign_job(simulation->channel, &simulation->job));
}

static void change_difficulty(struct simulation *simulation, double difficulty)
{
	channel_suggest_difficulty(simulation->channel, difficulty);
	assert_true(channel_assign_job(simulation->channel, &simulation->job));
}

static void mine_round(struct simulation *simulation, struct mined_hash hashes[ROUND_HASHES])
{
	const struct job_assignment *job = &simulation->job;
	uint8_t extranonce[EXTRANONCE_MAX];
	struct header header;
	struct digest digest;

	work_init(&simulation->work, job->job, job->payee, job->extranonce, job->difficulty);
	work_build_header(&simulation->work, &header, extranonce, 0);
	for (uint32_t nonce = 0; nonce < ROUND_HASHES; nonce++) {
		store_le32(header.bytes + HEADER_NONCE, nonce);
		sha256d(&digest, &header, sizeof header);
		hashes[nonce] = (struct mined_hash){
			{"rig", 3, .job_id = job->job_id, .nonce = nonce, .extranonce2_size = EXTRANONCE2_SIZE},
			target_to_difficulty(&digest, 1)};
	}
}

static void submit_hashes(struct simulation *simulation, const struct mined_hash hashes[ROUND_HASHES],
			  double min_difficulty)
{
	for (const struct mined_hash *hash = hashes; hash < hashes + ROUND_HASHES; hash++) {
		if (hash->difficulty < min_difficulty)
			continue;
		assert_true(channel_submit_share(simulation->channel, "", &hash->fields));
		while (!channel_is_idle(simulation->channel))
			event_base_loop(simulation->base, EVLOOP_ONCE);
	}
}

/* Runs `strategy` once for each round, on a new channel. Returns the credited work for each hash computed. */
static double measure_credit(void (*strategy)(struct simulation *simulation), double min_difficulty,
			     double block_difficulty)
{
	static const struct event_handler events;
	static const struct device_settings cpu = {.kind = DEVICE_CPU, .threads = 1}, no_workers;
	struct simulation *simulation = allocate_array(1, sizeof *simulation);
	struct error error;

	simulation->base = check_allocation(event_base_new());
	simulation->coin = (struct coin){.name = "test", .algorithm = algorithm_find("sha256d", &error)};
	simulation->settings = (struct settings){.coin = &simulation->coin, .limits.connections_per_source = 1};
	simulation->range = (struct difficulty_settings){DIFFICULTY, min_difficulty, 1, 600};
	simulation->engine = check_allocation(engine_create(simulation->base, simulation->coin.algorithm, &cpu,
							    &no_workers, &(struct engine_hooks){}, &error));
	simulation->ledger = check_allocation(ledger_create(&sqlite_backend, &simulation->settings, &error));
	simulation->workers = check_allocation(workers_create(
		&(struct workers_params){.ledger = simulation->ledger, .events = &events, .max_count = 1}, &error));
	simulation->jobs = job_table_create();
	simulation->manager = channel_manager_create(&(struct channel_manager_params){
		.base = simulation->base,
		.settings = &simulation->settings,
		.jobs = simulation->jobs,
		.workers = simulation->workers,
		.processor = {simulation->engine, simulation->ledger, are_blocks_stored},
		.context = simulation,
		.authorize = authorize_login,
		.release_worker = release_worker,
		.request_job = ignore_event});
	simulation->group = channel_group_create(simulation->manager, &frontend, nullptr);
	broadcast_job(simulation, block_difficulty);
	for (int round = 0; round < ROUND_COUNT; round++) {
		reconnect(simulation);
		strategy(simulation);
	}
	double credit = difficulty_to_hashes(ledger_get_totals(simulation->ledger)->work, 1) / HASH_COUNT;

	print_message("%.3f of the honest credit\n", credit);
	channel_free(simulation->channel);
	channel_group_free(simulation->group);
	channel_manager_free(simulation->manager);
	job_table_free(simulation->jobs);
	workers_free(simulation->workers);
	ledger_close(simulation->ledger);
	engine_free(simulation->engine);
	event_base_free(simulation->base);
	free(simulation);
	return credit;
}

static void assert_honest_credit(double credit)
{
	assert_true(credit > 1 - TOLERANCE && credit < 1 + TOLERANCE);
}

static void mine_honestly(struct simulation *simulation)
{
	struct mined_hash hashes[ROUND_HASHES];

	mine_round(simulation, hashes);
	submit_hashes(simulation, hashes, DIFFICULTY);
}

/* Hashes the next tag's coinbase, and then asks for the difficulty at which those hashes are worth most. */
static void choose_difficulty_after_hashing(struct simulation *simulation)
{
	struct mined_hash hashes[ROUND_HASHES];
	double best_difficulty = 0;

	simulation->job.job_id++;
	simulation->job.extranonce[0]++;
	mine_round(simulation, hashes);
	for (size_t i = 0; i < ROUND_HASHES; i++)
		if (hashes[i].difficulty > best_difficulty)
			best_difficulty = hashes[i].difficulty;
	change_difficulty(simulation, best_difficulty);
	assert_int_equal(simulation->job.job_id, hashes->fields.job_id);
	submit_hashes(simulation, hashes, best_difficulty);
}

static void withhold_until_difficulty_drops(struct simulation *simulation)
{
	struct mined_hash hashes[ROUND_HASHES];

	mine_round(simulation, hashes);
	change_difficulty(simulation, MIN_DIFFICULTY);
	submit_hashes(simulation, hashes, 0);
}

static void submit_every_auxiliary_block(struct simulation *simulation)
{
	struct mined_hash hashes[ROUND_HASHES];

	mine_round(simulation, hashes);
	submit_hashes(simulation, hashes, AUX_DIFFICULTY);
}

static void replay_after_difficulty_change(struct simulation *simulation)
{
	struct mined_hash hashes[ROUND_HASHES];

	mine_round(simulation, hashes);
	submit_hashes(simulation, hashes, DIFFICULTY);
	change_difficulty(simulation, 2 * DIFFICULTY);
	submit_hashes(simulation, hashes, DIFFICULTY);
}

TEST(honest_miner_is_credited_with_its_hashes)
{
	assert_honest_credit(measure_credit(mine_honestly, MIN_DIFFICULTY, 1));
}

TEST(difficulty_chosen_after_hashing_earns_less_than_honest_mining)
{
	assert_true(measure_credit(choose_difficulty_after_hashing, MIN_DIFFICULTY, 1) < 0.5);
}

TEST(shares_withheld_until_difficulty_drops_earn_honest_credit)
{
	assert_honest_credit(measure_credit(withhold_until_difficulty_drops, MIN_DIFFICULTY, 1));
}

TEST(easy_auxiliary_blocks_earn_honest_credit)
{
	assert_honest_credit(measure_credit(submit_every_auxiliary_block, DIFFICULTY, AUX_DIFFICULTY));
}

TEST(shares_replayed_after_difficulty_change_earn_honest_credit)
{
	assert_honest_credit(measure_credit(replay_after_difficulty_change, MIN_DIFFICULTY, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(honest_miner_is_credited_with_its_hashes),
		cmocka_unit_test(difficulty_chosen_after_hashing_earns_less_than_honest_mining),
		cmocka_unit_test(shares_withheld_until_difficulty_drops_earn_honest_credit),
		cmocka_unit_test(easy_auxiliary_blocks_earn_honest_credit),
		cmocka_unit_test(shares_replayed_after_difficulty_change_earn_honest_credit),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
