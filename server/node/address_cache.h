/* A cache of output scripts by address, filled by the node's validateaddress. Assay decodes no address itself.
 *
 * Only the node's "isvalid" decides: after a failed call an address stays ADDRESS_UNKNOWN, and is looked up again. The
 * addresses that arrive while CONCURRENT_LOOKUPS_MAX requests are in flight form the next JSON-RPC batch, so a burst
 * of logins cannot fill the node's work queue.
 *
 * Entries are reference counted; the last UNUSED_ADDRESSES_MAX released ones stay cached. Call from the event loop
 * thread. */
#ifndef ASSAY_NODE_ADDRESS_CACHE_H
#define ASSAY_NODE_ADDRESS_CACHE_H

#include <sys/queue.h>

#include "node/rpc.h"

enum address_state { ADDRESS_UNKNOWN, ADDRESS_VALID, ADDRESS_INVALID };

struct address {
	const char *text;
	enum address_state state;
	struct script script; /* for ADDRESS_VALID */
};

/* Returns whether `a` and `b`, from one cache, are known to be one output script. NULL is the same only as NULL. */
static inline bool address_is_same_payee(const struct address *a, const struct address *b)
{
	return a == b || (a && b && a->state == ADDRESS_VALID && b->state == ADDRESS_VALID &&
			  script_equal(&a->script, &b->script));
}

struct address_waiter {
	LIST_ENTRY(address_waiter) link;
	void (*resolved)(struct address_waiter *waiter);
};

enum { CONCURRENT_LOOKUPS_MAX = 2, LOOKUP_BATCH_MAX = 256, UNUSED_ADDRESSES_MAX = 4096 };

struct address_cache *address_cache_create(void);
void address_cache_free(struct address_cache *cache); /* before its rpc; NULL is allowed */

/* Selects the node for lookups. Call it periodically: it retries the failed ones. A NULL `rpc` suspends lookups. */
void address_cache_set_node(struct address_cache *cache, struct rpc *rpc);

/* Adds a reference, and queues a lookup if `text` (printable ASCII) is new. The last release cancels the lookup. */
struct address *address_acquire(struct address_cache *cache, const char *text);
void address_release(struct address *address);                                           /* NULL is allowed */
const struct address *address_find(const struct address_cache *cache, const char *text); /* borrowed, or NULL */

/* Fails, with the node's message, if `address` is ADDRESS_UNKNOWN because the node has repeatedly returned an error. */
[[nodiscard]] bool address_check_lookup(const struct address *address, struct error *error);

/* Calls waiter->resolved once, when `address` leaves ADDRESS_UNKNOWN. The caller must hold a reference to it. */
void address_wait(struct address *address, struct address_waiter *waiter);
void address_cancel_wait(struct address_waiter *waiter);

#endif
