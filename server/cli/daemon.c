#include "cli/daemon.h"

#include <openssl/crypto.h>
#include <signal.h>

#include "base/log.h"
#include "base/timer.h"
#include "cli/signals.h"
#include "net/transport.h"
#include "pool/block_spool.h"
#include "pool/pool.h"

static constexpr double DRAIN_SECONDS = 3;

static void handle_stop_signal(void *context)
{
	struct daemon *daemon = context;

	if (!daemon->stopping)
		log_info("stopping");
	event_base_loopbreak(daemon->base);
}

static void handle_reload_signal(void *context)
{
	struct daemon *daemon = context;

	if (!daemon->stopping)
		daemon->reload(daemon);
}

static TIMER_CALLBACK(handle_drain_timeout, context)
{
	((struct daemon *)context)->drain_expired = true;
}

static void handle_pool_change(void *context)
{
	struct daemon *daemon = context;

	if (!daemon->stopping &&
	    (pool_get_startup_error(daemon->pool) || (daemon->is_finished && daemon->is_finished(daemon))))
		event_base_loopbreak(daemon->base);
}

static void log_libevent(int severity, const char *message)
{
	static struct log_limit limit;

	if (severity >= EVENT_LOG_ERR)
		log_warning_limited(&limit, "libevent: %s", message);
}

void daemon_open(struct daemon *daemon, const struct settings *settings)
{
	engine_probe_devices(&settings->validator, &settings->workers);
	signal(SIGPIPE, SIG_IGN);
	log_start_daemon_mode();
	event_set_log_callback(log_libevent);
	daemon->base = check_allocation(event_base_new());
	daemon->drain_timer = timer_create_oneshot(daemon->base, handle_drain_timeout, daemon);
	signals_open(daemon->base, &(struct signal_hooks){handle_stop_signal,
							  daemon->reload ? handle_reload_signal : nullptr, daemon});
	OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, nullptr); /* or the first digest would read openssl.cnf */
	tls_load_authorities(settings);
}

static void log_payout(const struct settings *settings)
{
	const struct payout_settings *payout = &settings->payout;

	if (payout->mode == PAYOUT_PPLNS)
		log_info("a block is split by the last %g network difficulties of work; plain names mine for %s",
			 payout->window, payout->address);
	else if (settings->listener_count)
		log_info("a block pays its finder's address; plain names mine for %s", payout->address);
	else
		log_info("a block pays %s", payout->address);
	if (payout->fee_percent > 0)
		log_info("a fee of %g%% goes to %s", payout->fee_percent, payout->fee_address);
	for (const struct auxiliary_settings *chain = settings->auxiliary;
	     chain < settings->auxiliary + settings->auxiliary_count; chain++)
		log_info("merge-mining %s through %s, for %s", chain->name, chain->node.url.display_name,
			 chain->address);
}

void daemon_log_settings(const struct settings *settings)
{
	const struct coin *coin = settings->coin;

	if (!settings->node_count) {
		log_info("assay " ASSAY_VERSION ": %s for the pool at %s", coin->algorithm->name,
			 settings->upstream[0].url.display_name);
		return;
	}
	log_info("assay " ASSAY_VERSION ": %s (%s) through the node at %s%s", coin->name, coin->algorithm->name,
		 settings->nodes[0].url.display_name, settings->node_count > 1 ? " and its backups" : "");
	log_payout(settings);
}

static void log_devices(const struct pool *pool)
{
	struct pool_status status;
	struct device_status device;

	pool_get_status(pool, &status);
	for (size_t i = 0; i < status.device_count; i++) {
		pool_get_device_status(pool, &device, i);
		bool validates = device.validates && status.settings->listener_count;

		if (validates || device.mines)
			log_info("%s%s%s on %s: %s", validates ? "validating" : "",
				 validates && device.mines ? " and " : "", device.mines ? "mining" : "", device.id,
				 device.name);
	}
}

void daemon_import_spool(const struct settings *settings, struct ledger *ledger)
{
	char *directory = block_spool_format_path(settings->data_dir);

	block_spool_import(directory, settings->coin->name, ledger);
	for (size_t i = 0; i < settings->auxiliary_count; i++)
		block_spool_import(directory, settings->auxiliary[i].name, ledger);
	free(directory);
}

bool daemon_start(struct daemon *daemon, const struct settings *settings, struct pool_options options,
		  struct error *error)
{
	if (ledger_get_checkpoint(options.ledger)->height) /* otherwise there is no scan */
		daemon_import_spool(settings, options.ledger);
	options.changed = handle_pool_change;
	options.context = daemon;
	daemon->stopping = true;
	daemon->pool = pool_create(daemon->base, settings, &options, error);
	daemon->stopping = !daemon->pool;
	if (daemon->pool)
		log_devices(daemon->pool);
	return daemon->pool;
}

bool daemon_run(struct daemon *daemon, struct error *error)
{
	event_base_dispatch(daemon->base);
	return !pool_get_startup_error(daemon->pool) || fail(error, "%s", pool_get_startup_error(daemon->pool));
}

void daemon_stop(struct daemon *daemon)
{
	daemon->stopping = true;
	if (!daemon->pool)
		return;
	pool_stop(daemon->pool);
	timer_start(daemon->drain_timer, DRAIN_SECONDS);
	while (!pool_is_drained(daemon->pool) && !daemon->drain_expired)
		event_base_loop(daemon->base, EVLOOP_ONCE);
	pool_free(daemon->pool);
	daemon->pool = nullptr;
}

void daemon_close(struct daemon *daemon)
{
	daemon_stop(daemon);
	signals_close();
	event_free(daemon->drain_timer);
	event_base_loop(daemon->base, EVLOOP_NONBLOCK); /* frees closed connections, which is deferred */
	event_base_free(daemon->base);
	log_stop_daemon_mode();
}
