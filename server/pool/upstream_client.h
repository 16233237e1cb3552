/* The upstream pools of a proxy or a remote miner, and the failover between them. Event loop thread only.
 *
 * Jobs come from the first upstream in the list that supplies them. A backup is connected only while every upstream
 * before it is failing, and a preferred one that recovers replaces it. An upstream that accepts none of our shares
 * (pool/acceptance.h) is demoted below all others for ten minutes, and for twice as long each time that it fails
 * again, up to an hour. It is still used if no other has a job. */
#ifndef ASSAY_POOL_UPSTREAM_CLIENT_H
#define ASSAY_POOL_UPSTREAM_CLIENT_H

#include "chain/job.h"
#include "config/settings.h"
#include "mining/upstream.h"

struct event_base;

/* `upstreams` is in order of preference, and must outlive the client. `hooks` is copied. An upstream whose extranonce2
 * is shorter than `min_extranonce2_size` bytes counts as failed. `is_proxy` means that the jobs go to remote miners. */
struct upstream_client *upstream_client_create(struct event_base *base, const struct algorithm *algorithm,
					       const struct upstream_settings *upstreams, size_t upstream_count,
					       size_t min_extranonce2_size, bool is_proxy,
					       const struct upstream_hooks *hooks);
void upstream_client_free(struct upstream_client *client); /* calls no hook; `client` may be NULL */

/* Replaces the list, which has the same lifetime as the first. An unchanged upstream keeps its connection, and a
 * removed one still receives the shares of its last jobs. */
void upstream_client_reload(struct upstream_client *client, const struct upstream_settings *upstreams,
			    size_t upstream_count);

/* Sends `share` to the upstream of its job, selected or not; see upstream_endpoint_submit_share. */
void upstream_client_submit_share(struct upstream_client *client, const struct upstream_share *share);

bool upstream_client_is_submitting_block(const struct upstream_client *client); /* a shutdown should wait */

/* From now on, keeps the backups connected too, so that each has a status. */
void upstream_client_connect_all(struct upstream_client *client);

size_t upstream_client_get_selected_index(const struct upstream_client *client); /* 0 if none is selected */
void upstream_client_get_status(const struct upstream_client *client, struct upstream_status *status, size_t index);

#endif
