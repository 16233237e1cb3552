/* Whether the pool is earning, and if not, why and what to do. The dashboard, /healthz, /metrics and the alerts all
 * show this one result. It is computed from the pool's status on each call, and has no state. Event loop thread only.
 */
#ifndef ASSAY_POOL_POOL_HEALTH_H
#define ASSAY_POOL_POOL_HEALTH_H

#include "pool/pool.h"

enum { NODE_SILENCE_SECONDS = 5 }; /* a node is polled twice a second, and its requests time out much later */

enum severity {
	SEVERITY_OK,
	SEVERITY_IDLE,    /* nothing is wrong, and nothing is earned yet */
	SEVERITY_WARNING, /* some work may earn less than it should */
	SEVERITY_ERROR,   /* no work earns anything */
};

const char *severity_to_string(enum severity severity);

/* The first five decide whether the pool can earn at all, so a cause comes before its effects. */
enum health_topic {
	TOPIC_PROOF,
	TOPIC_NODES,
	TOPIC_UPSTREAM,
	TOPIC_WORK,
	TOPIC_LEDGER,
	TOPIC_WORKERS,
	TOPIC_PAYOUTS,
	TOPIC_AUXILIARY,
	TOPIC_DEVICES,
};

enum { TOPIC_COUNT = TOPIC_DEVICES + 1 };

const char *health_topic_to_string(enum health_topic topic);

/* Each text is a clause, with no capital or full stop, and may be empty. */
struct health_finding {
	enum severity severity;
	char summary[128];   /* empty if the topic does not apply; has no URL, path or name, so a member may see it */
	struct error detail; /* the cause; may quote a node, an upstream or a miner */
	const char *advice;  /* what to do; static, and NULL if there is nothing */
};

struct pool_health {
	enum health_topic worst_topic; /* the first error, or else the first warning, or else TOPIC_WORKERS */
	struct health_finding findings[TOPIC_COUNT];
	struct worker_summary workers; /* on which TOPIC_WORKERS is based */
};

/* With a `member`, TOPIC_WORKERS and TOPIC_PAYOUTS cover only that member. `member` may be NULL. */
void pool_get_health(const struct pool *pool, struct pool_health *health, const struct member_filter *member);

static inline const struct health_finding *pool_health_get_worst(const struct pool_health *health)
{
	return &health->findings[health->worst_topic];
}

/* Returns the detail, or the summary if there is none. */
static inline const char *health_finding_get_message(const struct health_finding *finding)
{
	return *finding->detail.text ? finding->detail.text : finding->summary;
}

#endif
