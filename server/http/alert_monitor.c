#include "http/alert_monitor.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "base/target.h"
#include "base/text.h"
#include "base/timer.h"
#include "net/certificates.h"
#include "pool/pool_health.h"

enum {
	DAY_SECONDS = 86400,
	HEALTH_DELAY_SECONDS = 30, /* a node's restart is not worth an alert */
	CERTIFICATE_WARNING_DAYS = 14,
};

struct alert_monitor {
	struct alerts *alerts;
	struct event_handler events;
	const struct pool *pool;
	struct event *tick;
	double health_change_time; /* monotonic; since then the health has differed from the last alert's */
	double best_difficulty;
	uint64_t block_count;
};

static uint64_t count_blocks(const struct ledger *ledger)
{
	uint64_t counts[BLOCK_STATUS_COUNT], sum = 0;

	ledger_count_blocks(ledger, counts);
	for (size_t i = 0; i < BLOCK_STATUS_COUNT; i++)
		sum += counts[i];
	return sum;
}

/* Of the warnings, only those about an upstream pool have no event of their own. */
static const struct health_finding *find_fault(const struct pool_health *health)
{
	const struct health_finding *worst = pool_health_get_worst(health),
				    *upstream = &health->findings[TOPIC_UPSTREAM];

	return worst->severity == SEVERITY_ERROR ? worst : upstream->severity == SEVERITY_WARNING ? upstream : nullptr;
}

static void check_health(struct alert_monitor *monitor, const struct pool_health *health)
{
	const struct health_finding *fault = find_fault(health);
	bool was_unhealthy = alerts_get_stored_number(monitor->alerts, "is_unhealthy") != 0;
	bool has_changed =
		was_unhealthy ? !fault && pool_health_get_worst(health)->severity != SEVERITY_IDLE : fault != nullptr;

	if (!has_changed)
		monitor->health_change_time = get_monotonic_time();
	if (get_monotonic_time() < monitor->health_change_time + HEALTH_DELAY_SECONDS)
		return;
	monitor->health_change_time = get_monotonic_time();
	alerts_set_stored_number(monitor->alerts, "is_unhealthy", !was_unhealthy);
	if (fault)
		emit_event(&monitor->events, EVENT_POOL_UNHEALTHY,
			   health_topic_to_string((enum health_topic)(fault - health->findings)), "%s%s%s%s%s",
			   fault->summary, *fault->detail.text ? ": " : "", fault->detail.text,
			   fault->advice ? "; " : "", fault->advice ? fault->advice : "");
	else
		emit_event(&monitor->events, EVENT_POOL_HEALTHY, "", "the pool is earning again");
}

static const char *find_best_worker(const struct workers *workers, double best_difficulty)
{
	for (size_t i = 0; i < workers_get_count(workers); i++) {
		const struct worker *worker = workers_get_by_index(workers, i);

		if (worker->account && worker->account->best_difficulty == best_difficulty)
			return worker->name;
	}
	return "";
}

/* A new pool's first share is no record, and a block has its own alert. */
static void check_best_share(struct alert_monitor *monitor, const struct pool_status *status)
{
	const struct ledger *ledger = pool_get_ledger(monitor->pool);
	double best_difficulty = ledger_get_totals(ledger)->best_difficulty;

	if (best_difficulty > monitor->best_difficulty && monitor->best_difficulty > 0 &&
	    count_blocks(ledger) == monitor->block_count) {
		const char *name = find_best_worker(pool_get_workers(monitor->pool), best_difficulty);

		emit_event(&monitor->events, EVENT_BEST_SHARE, name,
			   "worker %s has found the pool's best share, of difficulty %.4g; a block needs %.4g",
			   quote_name(name).text, best_difficulty, status->network_difficulty);
	}
	monitor->best_difficulty = best_difficulty;
	monitor->block_count = count_blocks(ledger);
}

/* Once a day.  */
static void check_certificates_expiry(struct alert_monitor *monitor, const struct settings *settings, double now)
{
	if (fabs(now - alerts_get_stored_number(monitor->alerts, "certificate_time")) < DAY_SECONDS)
		return;
	for (const struct listener_settings *listener = settings->listeners;
	     listener < settings->listeners + settings->listener_count; listener++) {
		if (!listener->tls_context)
			continue;
		double seconds_left = certificate_get_expiry_time(listener) - now;

		if (seconds_left > (double)CERTIFICATE_WARNING_DAYS * DAY_SECONDS)
			continue;
		alerts_set_stored_number(monitor->alerts, "certificate_time", now);
		emit_event(&monitor->events, EVENT_CERTIFICATE_EXPIRING, listener->listen.text,
			   "the TLS certificate of the listener %s %s %s%s; renew it and run assay reload",
			   listener->listen.text, seconds_left > 0 ? "expires in" : "expired",
			   format_duration(fabs(seconds_left)).text, seconds_left > 0 ? "" : " ago");
	}
}

/* Returns the increase of a total since the last call, or 0 if it has fallen, as after a restore. */
static double take_increase(struct alerts *alerts, const char *name, double total)
{
	double increase = fmax(total - alerts_get_stored_number(alerts, name), 0);

	alerts_set_stored_number(alerts, name, total);
	return increase;
}

static int get_local_day(double time)
{
	struct tm date = {};

	localtime_r(&(time_t){(time_t)time}, &date);
	return date.tm_year * 366 + date.tm_yday;
}

static void check_summary(struct alert_monitor *monitor, const struct pool_status *status,
			  const struct pool_health *health, double now)
{
	const struct ledger *ledger = pool_get_ledger(monitor->pool);
	const struct ledger_totals *totals = ledger_get_totals(ledger);
	struct alerts *alerts = monitor->alerts;
	double start_time = alerts_get_stored_number(alerts, "summary_time");

	if (start_time > 0 && get_local_day(now) == get_local_day(start_time))
		return;
	double accepted_count = take_increase(alerts, "accepted", (double)totals->accepted);
	double rejected_count = take_increase(alerts, "rejected", (double)totals->rejected);
	double block_count = take_increase(alerts, "blocks", (double)count_blocks(ledger));
	double hash_count = difficulty_to_hashes(take_increase(alerts, "work", totals->work),
						 status->settings->coin->algorithm->share_scale);

	alerts_set_stored_number(alerts, "summary_time", now);
	if (start_time > 0 && now > start_time)
		emit_event(&monitor->events, EVENT_DAILY_SUMMARY, "",
			   "in the last %s: %s on average, %.0f shares accepted and %.0f rejected, %.0f blocks found; "
			   "now %zu connected, and %s",
			   format_duration(now - start_time).text,
			   format_hashrate(hash_count / (now - start_time)).text, accepted_count, rejected_count,
			   block_count, status->connection_count, pool_health_get_worst(health)->summary);
}

static TIMER_CALLBACK(handle_tick, context)
{
	struct alert_monitor *monitor = context;
	struct pool_status status;
	struct pool_health health;

	pool_get_status(monitor->pool, &status);
	check_certificates_expiry(monitor, status.settings, get_wall_time());
	check_best_share(monitor, &status);
	if (!status.settings->alert_count)
		return;
	pool_get_health(monitor->pool, &health, nullptr);
	check_health(monitor, &health);
	check_summary(monitor, &status, &health, get_wall_time());
}

struct alert_monitor *alert_monitor_create(struct event_base *base, struct alerts *alerts, const struct pool *pool)
{
	struct alert_monitor *monitor = allocate_array(1, sizeof *monitor);

	tzset(); /* or the first localtime_r would read a file on the event loop */
	*monitor = (struct alert_monitor){.alerts = alerts,
					  .events = alerts_get_event_handler(alerts),
					  .pool = pool,
					  .tick = timer_create_periodic(base, 1, handle_tick, monitor),
					  .health_change_time = get_monotonic_time(),
					  .best_difficulty = ledger_get_totals(pool_get_ledger(pool))->best_difficulty,
					  .block_count = count_blocks(pool_get_ledger(pool))};
	return monitor;
}

void alert_monitor_free(struct alert_monitor *monitor)
{
	if (monitor)
		event_free(monitor->tick);
	free(monitor);
}
