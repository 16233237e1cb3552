#include "http/metrics.h"

#include <stdio.h>

#include "base/log_queue.h"
#include "base/memory.h"
#include "pool/pool_health.h"

/* A metric whose HELP and TYPE lines have been written, and whose samples follow. */
struct metric_family {
	struct evbuffer *output;
	const char *name, *label;
};

/* By Prometheus's convention, a name ends in "_total" if and only if the metric is a counter. */
static struct metric_family begin_family(struct evbuffer *output, const char *name, const char *label, const char *help)
{
	evbuffer_add_printf(output, "# HELP assay_%s %s\n# TYPE assay_%s %s\n", name, help, name,
			    strstr(name, "_total") ? "counter" : "gauge");
	return (struct metric_family){output, name, label};
}

static void write_sample(struct metric_family family, const char *label_value, double value)
{
	evbuffer_add_printf(family.output, "assay_%s{%s=\"", family.name, family.label);
	for (const char *cursor = label_value; *cursor; cursor++)
		evbuffer_add(family.output, *cursor == '"' || *cursor == '\\' || *cursor == '\n' ? "_" : cursor, 1);
	evbuffer_add_printf(family.output, "\"} %.17g\n", value);
}

static void write_indexed_sample(struct metric_family family, size_t index, double value)
{
	char index_text[24];

	sprintf(index_text, "%zu", index);
	write_sample(family, index_text, value);
}

static void write_metric(struct evbuffer *output, const char *name, double value, const char *help)
{
	begin_family(output, name, nullptr, help);
	evbuffer_add_printf(output, "assay_%s %.17g\n", name, value);
}

static void write_work(struct evbuffer *output, const struct pool_status *status)
{
	write_sample(begin_family(output, "build_info", "version", "The running release."), ASSAY_VERSION, 1);
	write_metric(output, "start_time_seconds", status->start_time, "When the pool started.");
	write_metric(output, "job_time_seconds", status->job_time, "When the latest job was made.");
	write_metric(output, "height", status->height, "The height of the block being mined.");
	write_metric(output, "network_difficulty", status->network_difficulty, "On the scale of share difficulty.");
	struct metric_family proposal =
		begin_family(output, "proof", "state", "What the node said of the latest proposal.");

	for (enum proposal_state state = 0; state <= PROPOSAL_FAILED; state++)
		write_sample(proposal, proposal_state_to_string(state), state == status->proposal.state);
}

static void write_health(struct evbuffer *output, const struct pool *pool)
{
	struct pool_health health;

	pool_get_health(pool, &health, nullptr);
	write_metric(output, "healthy", pool_health_get_worst(&health)->severity != SEVERITY_ERROR,
		     "Whether miners can earn.");
	struct metric_family topics = begin_family(output, "health", "topic", "0 is ok, 1 idle, 2 warning, 3 error.");

	for (enum health_topic topic = 0; topic <= TOPIC_DEVICES; topic++)
		write_sample(topics, health_topic_to_string(topic), health.findings[topic].severity);
	struct metric_family states = begin_family(output, "worker_states", "state", "Workers in each state.");

	for (enum worker_state state = 0; state <= WORKER_OFFLINE; state++)
		write_sample(states, worker_state_to_string(state), (double)health.workers.counts[state]);
}

static void write_ledger(struct evbuffer *output, struct ledger *ledger)
{
	const struct ledger_totals *totals = ledger_get_totals(ledger);
	struct metric_family shares = begin_family(output, "shares_total", "verdict", "Shares over the ledger's life.");

	write_sample(shares, "accepted", (double)totals->accepted);
	write_sample(shares, "rejected", (double)totals->rejected);
	write_metric(output, "work_total", totals->work, "The difficulty of all accepted shares.");
	write_metric(output, "best_share_difficulty", totals->best_difficulty, "The most that a share has reached.");
	struct metric_family blocks = begin_family(output, "blocks", "status", "Blocks found, on all chains.");
	uint64_t counts[BLOCK_STATUS_COUNT];

	ledger_count_blocks(ledger, counts);
	for (enum block_status status = 0; status <= BLOCK_MATURE; status++)
		write_sample(blocks, block_status_to_string(status), (double)counts[status]);
}

static void write_nodes(struct evbuffer *output, const struct pool *pool, const struct settings *settings)
{
	struct metric_family nodes = begin_family(output, "node_healthy", "node",
						  "Whether a node gives work, by its index in the settings.");

	for (size_t i = 0; i < settings->node_count; i++) {
		struct node_status node;

		pool_get_node_status(pool, &node, i);
		write_indexed_sample(nodes, i, node.healthy);
	}
	struct metric_family chains =
		begin_family(output, "auxiliary_healthy", "chain", "Whether an auxiliary chain's node gives work.");

	for (size_t i = 0; i < settings->auxiliary_count; i++) {
		struct auxiliary_status chain;

		pool_get_auxiliary_status(pool, &chain, i);
		write_sample(chains, chain.name, chain.node.healthy);
	}
}

static void write_upstream(struct evbuffer *output, const struct pool_status *status,
			   const struct ledger_totals *totals)
{
	write_metric(output, "upstream_connected", status->upstream.connected,
		     "Whether an upstream pool is connected.");
	write_metric(output, "upstream_in_use", status->source == SOURCE_UPSTREAM, "Whether miners have its work.");
	write_metric(output, "upstream_work_total", totals->upstream_work,
		     "The part of the work that was the upstream's.");
	struct metric_family shares =
		begin_family(output, "upstream_shares_total", "verdict", "What it said of the shares forwarded.");

	write_sample(shares, "accepted", (double)totals->upstream_accepted);
	write_sample(shares, "rejected", (double)totals->upstream_rejected);
}

/* Labelled by index, because two upstreams may have the same URL. */
static void write_each_upstream(struct evbuffer *output, const struct pool *pool, size_t upstream_count)
{
	static const char *const upstream_metrics[][2] = {
		{"upstream_healthy", "Whether an upstream is connected and has no problem."},
		{"upstream_sent_total", "Shares sent to an upstream since the start."},
		{"upstream_accepted_total", "Shares that an upstream has accepted."},
		{"upstream_rejected_total", "Shares that an upstream has rejected."},
		{"upstream_dropped_total", "Shares that could not be sent to an upstream."},
	};

	for (size_t metric_index = 0; metric_index < COUNT_OF(upstream_metrics); metric_index++) {
		struct metric_family upstreams = begin_family(output, upstream_metrics[metric_index][0], "upstream",
							      upstream_metrics[metric_index][1]);
		struct upstream_status upstream;

		for (size_t i = 0; i < upstream_count; i++) {
			pool_get_upstream_status(pool, &upstream, i);
			uint64_t values[COUNT_OF(upstream_metrics)] = {
				upstream.connected && !*upstream.error_message, upstream.counters.sent,
				upstream.counters.accepted, upstream.counters.rejected, upstream.counters.dropped};

			write_indexed_sample(upstreams, i, (double)values[metric_index]);
		}
	}
}

static void write_devices(struct evbuffer *output, const struct pool *pool, size_t device_count)
{
	static const char *const device_metrics[][2] = {
		{"device_ready", "Whether a device is in use."},
		{"device_batches_total", "Batches that a device has validated."},
		{"device_validated_total", "Shares that a device has validated."},
		{"device_hashes_total", "Nonces that a device has searched."},
		{"device_hardware_errors_total", "Incorrect results from a device."},
	};

	for (size_t metric_index = 0; metric_index < COUNT_OF(device_metrics); metric_index++) {
		struct metric_family devices = begin_family(output, device_metrics[metric_index][0], "device",
							    device_metrics[metric_index][1]);
		struct device_status device;

		for (size_t i = 0; i < device_count; i++) {
			pool_get_device_status(pool, &device, i);
			uint64_t values[COUNT_OF(device_metrics)] = {device.state == DEVICE_READY, device.batches,
								     device.validated, device.searched,
								     device.hardware_errors};

			write_sample(devices, device.id, (double)values[metric_index]);
		}
	}
}

static void write_event_loop(struct evbuffer *output, const struct loop_monitor *monitor)
{
	write_metric(output, "event_loop_latency_max_seconds", monitor->max_latency_seconds,
		     "The longest delay of the event loop since the start.");
	write_metric(output, "event_loop_stalls_total", (double)monitor->stall_count,
		     "Delays of the event loop above 0.1 seconds.");
	write_metric(output, "log_lines_dropped_total", (double)log_queue_get_dropped_count(),
		     "Log lines dropped because standard error was not being read.");
}

void metrics_write(struct evbuffer *output, const struct pool *pool, const struct loop_monitor *monitor)
{
	struct pool_status status;

	pool_get_status(pool, &status);
	write_work(output, &status);
	write_health(output, pool);
	write_metric(output, "hashes_per_second", status.hashes_per_second,
		     "From accepted shares, over about five minutes.");
	write_metric(output, "connections", (double)status.connection_count, "Open stratum connections.");
	write_metric(output, "workers", (double)workers_get_count(pool_get_workers(pool)), "Worker names remembered.");
	write_ledger(output, pool_get_ledger(pool));
	write_metric(output, "balances_withheld", status.ledger_scan.is_withholding,
		     "Whether balances are not paid because the ledger may be behind the chain.");
	write_nodes(output, pool, status.settings);
	if (status.has_upstream) {
		write_upstream(output, &status, ledger_get_totals(pool_get_ledger(pool)));
		write_each_upstream(output, pool, status.settings->upstream_count);
	}
	write_devices(output, pool, status.device_count);
	write_event_loop(output, monitor);
}
