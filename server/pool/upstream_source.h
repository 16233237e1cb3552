/* An upstream pool as a work source. Its extranonce2 is divided among this pool's miners, and the shares that meet its
 * difficulty are forwarded. It stays connected while the nodes supply work. Event loop thread only. */
#ifndef ASSAY_POOL_UPSTREAM_SOURCE_H
#define ASSAY_POOL_UPSTREAM_SOURCE_H

#include "ledger/ledger.h"
#include "mining/work_source.h"
#include "pool/upstream_client.h"

/* Calls `changed` when its state or job has. If has_remote_miners is false, the local workers get the whole of
 * extranonce2. `settings` and `ledger` are borrowed. */
struct upstream_source *upstream_source_create(struct event_base *base, const struct settings *settings,
					       struct ledger *ledger, bool has_remote_miners,
					       void (*changed)(void *context), void *context);
void upstream_source_free(struct upstream_source *source); /* `source` may be NULL */

struct work_source *upstream_source_get_interface(struct upstream_source *source);
struct upstream_client *upstream_source_get_client(const struct upstream_source *source); /* borrowed */

/* Gives the status of the selected upstream, or else of the preferred one. */
void upstream_source_get_status(const struct upstream_source *source, struct upstream_status *status);

/* Sets the extranonce sizes for jobs from the nodes. They match the upstream's where possible, so that every miner
 * can follow a change of source. Returns false while the first connection attempt may still change them.
 * `source` may be NULL. */
bool upstream_source_get_extranonce_sizes(struct upstream_source *source, size_t *extranonce1_size,
					  size_t *extranonce2_size);

#endif
