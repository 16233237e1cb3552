/* Emits the events that no other module detects as it works: a change of health, a new best share, a certificate that
 * is about to expire, and the daily summary. Event loop thread only. */
#ifndef ASSAY_HTTP_ALERT_MONITOR_H
#define ASSAY_HTTP_ALERT_MONITOR_H

#include "http/alerts.h"
#include "pool/pool.h"

/* `alerts` and `pool` must outlive the monitor. */
struct alert_monitor *alert_monitor_create(struct event_base *base, struct alerts *alerts, const struct pool *pool);
void alert_monitor_free(struct alert_monitor *monitor); /* `monitor` may be NULL */

#endif
