/* The pool behind a fuzzed Stratum server: real channels, the real engine and an in-memory ledger. Logins and shares
 * complete only in complete_requests, and a user name that starts with "!" is rejected. */
#ifndef ASSAY_FUZZ_POOL_FIXTURE_H
#define ASSAY_FUZZ_POOL_FIXTURE_H

#include <assert.h>
#include <event2/event.h>

#include "base/memory.h"
#include "engine/engine.h"
#include "mining/job_table.h"
#include "mining/workers.h"
#include "sqlite/sqlite_store.h"
#include "stratum/session.h"

enum { FIXTURE_CHANNELS_MAX = 4 };

static struct coin coin = {.name = "fuzz", .version_mask = BIP320_VERSION_MASK};
static const struct settings settings = {.coin = &coin, .limits = {1, FIXTURE_CHANNELS_MAX, 60, 60, 60}};

/* The parts that take long to create are kept between inputs. */
static struct {
	struct event_base *base;
	struct engine *engine;
	struct ledger *ledger;
	struct workers *workers;

	struct job_table *jobs;
	struct channel_manager *channels;
	struct login_request *logins[FIXTURE_CHANNELS_MAX];
	size_t login_count;
	bool may_complete_shares;
	int connected_worker_count, job_count;
} pool;

/* Replaces libc's, so that job ids are the same in every run and the seeds can name them. */
uint32_t arc4random(void)
{
	return 1;
}

static void authorize_login(void *, struct login_request *login)
{
	assert(pool.login_count < FIXTURE_CHANNELS_MAX && strlen(login->user) <= WORKER_NAME_MAX);
	pool.logins[pool.login_count++] = login;
}

static void release_worker(void *, struct worker *worker)
{
	worker_remove_connection(worker);
	pool.connected_worker_count--;
}

static bool are_blocks_stored(void *)
{
	return pool.may_complete_shares;
}

static void set_account(void *worker, struct account *account, const struct error *)
{
	worker_set_account(worker, check_allocation(account));
}

static void complete_login(struct login_request *login)
{
	if (*login->user == '!') {
		channel_reject_login(login, login->user);
	} else {
		struct worker *worker = workers_find_or_create(pool.workers, "rig", "");

		worker_add_connection(worker, login->peer_address, login->user_agent);
		ledger_load_account(pool.ledger, worker->name, "", &(struct script){}, set_account, worker);
		pool.connected_worker_count++;
		channel_accept_login(login, worker);
	}
}

static void complete_requests(void)
{
	while (pool.login_count)
		complete_login(pool.logins[--pool.login_count]);
	pool.may_complete_shares = true;
	channel_manager_resume(pool.channels);
	pool.may_complete_shares = false;
}

static void check_solution(struct job_context *, const struct solution *solution)
{
	assert(solution->share->difficulty > 0);
}

static void free_job_context(struct job_context *context)
{
	free(context);
	pool.job_count--;
}

static void broadcast_job(uint32_t number)
{
	struct job *job = job_create();
	struct job_context *context = allocate_array(1, sizeof *context);

	job->algorithm = coin.algorithm;
	job->version = 0x20000000;
	job->version_mask = BIP320_VERSION_MASK >> number / 3 % 2;
	job->max_ntime = 0x7fffffff;
	job->extranonce1_size = EXTRANONCE1_SIZE - number / 8 % 4;
	job->extranonce2_size = EXTRANONCE2_SIZE;
	job->has_payee = true;
	*context = (struct job_context){.submit_solution = check_solution, .free = free_job_context};
	memset(&context->submit_target, 0xff, sizeof context->submit_target);
	job_set_context(job, context);
	pool.job_count++;
	job_table_add(pool.jobs, job);
	channel_manager_broadcast_job(pool.channels, job, number % 2);
	job_unref(job);
}

static void create_pool(void)
{
	static const struct event_handler events;
	static const struct device_settings cpu = {.kind = DEVICE_CPU, .threads = 1}, none;
	struct error error;

	coin.algorithm = algorithm_find("sha256d", &error);
	pool.base = check_allocation(event_base_new());
	pool.engine = check_allocation(
		engine_create(pool.base, coin.algorithm, &cpu, &none, &(struct engine_hooks){}, &error));
	pool.ledger = check_allocation(ledger_create(&sqlite_backend, &settings, &error));
	pool.workers = check_allocation(workers_create(
		&(struct workers_params){.ledger = pool.ledger, .events = &events, .max_count = 8}, &error));
}

/* Returns the parameters for a server's session group. */
static struct session_group_params start_pool(void)
{
	if (!pool.base)
		create_pool();
	pool.jobs = job_table_create();
	pool.channels = channel_manager_create(
		&(struct channel_manager_params){.base = pool.base,
						 .settings = &settings,
						 .jobs = pool.jobs,
						 .workers = pool.workers,
						 .processor = {pool.engine, pool.ledger, are_blocks_stored},
						 .authorize = authorize_login,
						 .release_worker = release_worker});
	return (struct session_group_params){pool.base, &settings, pool.channels, nullptr};
}

static void admit_miner(struct session_group *server, int fd)
{
	/* Half of all hashes meet this difficulty. */
	static const struct listener_settings listener_settings = {
		.difficulty = {.start = 0x1p-31, .share_seconds = 10}};
	static const struct listener listener = {.settings = &listener_settings};

	session_group_admit_peer(server, &(struct peer){fd, &listener, .address_text = "::1"});
}

/* Frees `server`, and checks that nothing is left of its channels. */
static void stop_pool(struct session_group *server)
{
	session_group_stop(server);
	do {
		event_base_loop(pool.base, EVLOOP_NONBLOCK);
		complete_requests();
	} while (!channel_manager_is_idle(pool.channels));
	session_group_free(server);
	channel_manager_free(pool.channels);
	job_table_free(pool.jobs);
	assert(pool.connected_worker_count == 0 && pool.job_count == 0);
}

#endif
