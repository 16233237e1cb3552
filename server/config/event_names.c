#include "config/event_names.h"

const char *const pool_event_names[POOL_EVENT_COUNT + 1] = {
	[EVENT_BLOCK_FOUND] = "block_found",
	[EVENT_BLOCK_REJECTED] = "block_rejected",
	[EVENT_BLOCK_MATURED] = "block_matured",
	[EVENT_BLOCK_ORPHANED] = "block_orphaned",
	[EVENT_PROPOSAL_FAILED] = "proposal_failed",
	[EVENT_NODE_LOST] = "node_lost",
	[EVENT_NODE_BACK] = "node_back",
	[EVENT_WORKER_QUIET] = "worker_quiet",
	[EVENT_DEVICE_RETIRED] = "device_retired",
	[EVENT_WORKER_RECOVERED] = "worker_recovered",
	[EVENT_BEST_SHARE] = "best_share",
	[EVENT_CERTIFICATE_EXPIRING] = "certificate_expiring",
	[EVENT_POOL_UNHEALTHY] = "pool_unhealthy",
	[EVENT_POOL_HEALTHY] = "pool_healthy",
	[EVENT_DAILY_SUMMARY] = "daily_summary",
};
