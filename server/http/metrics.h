/* /metrics, in Prometheus's text format. Label values come from the settings or a fixed list, never from a miner, so
 * the number of series is bounded. Reads only memory. Event loop thread only. */
#ifndef ASSAY_HTTP_METRICS_H
#define ASSAY_HTTP_METRICS_H

#include <event2/buffer.h>

#include "http/loop_monitor.h"

struct pool;

void metrics_write(struct evbuffer *output, const struct pool *pool, const struct loop_monitor *monitor);

#endif
