/* A subscription to a node's ZMQ "hashblock" topic. It only lowers latency: polling detects every new tip as well.
 *
 * libzmq is loaded on demand, because it adds a third to an idle pool's memory. Call from the event loop thread. */
#ifndef ASSAY_NODE_ZMQ_SUBSCRIBER_H
#define ASSAY_NODE_ZMQ_SUBSCRIBER_H

#include "base/error.h"

struct event_base;

/* Calls `notify` after each burst of messages, and reconnects automatically. Returns NULL on failure. */
struct zmq_subscriber *zmq_subscriber_create(struct event_base *base, const char *address,
					     void (*notify)(void *context), void *context, struct error *error);
void zmq_subscriber_free(struct zmq_subscriber *subscriber); /* NULL is allowed */

#endif
