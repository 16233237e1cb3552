/* The life cycle of a found block as a pure state machine: no I/O, clock or allocation. The block tracker supplies the
 * events and performs the actions. The payload is the serialized block, which only the spool keeps across a restart.
 *
 * Status                   Event       Condition (the first that holds)                    Result
 * any                      ACCEPTED                                                        query at once
 * any                      IN_CHAIN    confirmations > maturity                            mature
 *                                      otherwise                                           accepted
 * any                      SIDE_CHAIN  every node rejected it; or one did, none stored it
 *                          or UNKNOWN  and its height is taken                             rejected
 *                                      stored and SIDE_CHAIN; or its height is taken,
 *                                      unless it can still win a tie                       orphaned
 *                                      otherwise                                           query at the next tick
 * any but rejected         UNKNOWN     stored, after RESUBMIT_SECONDS                      also submit again
 *
 * A block can still win a tie at depth 1, for the first RESUBMIT_SECONDS of a submission that no node has answered.
 * For as long, a pending block that one node has accepted is not orphaned by SIDE_CHAIN, which another node reports
 * while it validates the block.
 *
 * Payload  IN_MEMORY -> FIRST_WRITE -> SPOOLED ---------> NONE     Ledger  DIRTY -> SAVING -> SAVED
 *              |            |             ^                ^                 ^        |         |
 *              |            v             |                |                 +--------+---------+
 *              |       WRITE_FAILED <-> REWRITE            |          a failed save, or a change of status
 *              +------------ spool disabled ---------------+                    or confirmations
 *
 * Invariants:
 * - A block's balances count unless it is orphaned or rejected, so a new tip makes a query due at once, and a change of
 *   status is saved at once unless the first write is in progress. A first write that times out becomes a REWRITE.
 * - Submission never waits for storage. A failed spool write or ledger save is retried at each tick.
 * - Only a query changes the status: a node may park a block that it has accepted, or hold one that it has rejected.
 * - A tick releases the payload only if the ledger is SAVED, no write is in progress, and the block is BURIED_DEPTH
 *   deep, mature, orphaned beyond maturity, or rejected. A rejected block's file is renamed, never removed. */
#ifndef ASSAY_POOL_BLOCK_STATE_H
#define ASSAY_POOL_BLOCK_STATE_H

#include "ledger/ledger.h"

enum {
	BURIED_DEPTH = 6,
	RESUBMIT_SECONDS = 5,
	REJECTED_RETENTION_SECONDS = 600, /* how long a rejected block is tracked if its height stays free */
};

/* What the nodes have said since the last submission. */
enum block_delivery {
	DELIVERY_UNCONFIRMED,
	DELIVERY_STORED,   /* by at least one node */
	DELIVERY_ACCEPTED, /* stored, and at least one node found it valid */
	DELIVERY_REJECTED, /* by every node */
};

/* When getblockheader is next needed. */
enum block_query { QUERY_IDLE, QUERY_NEXT_TICK, QUERY_DUE };

enum block_payload {
	PAYLOAD_NONE, /* released, or the block was recovered from the ledger alone */
	PAYLOAD_IN_MEMORY,
	PAYLOAD_FIRST_WRITE,
	PAYLOAD_WRITE_FAILED,
	PAYLOAD_REWRITE,
	PAYLOAD_SPOOLED,
};

enum block_row { ROW_DIRTY, ROW_SAVING, ROW_SAVED };

/* The zero value is the state before BLOCK_EVENT_FOUND or BLOCK_EVENT_LOADED. */
struct block_state {
	struct {
		enum block_status status;
		int confirmations;
		enum block_delivery delivery;
		enum block_query query;
	} chain;
	struct {
		enum block_payload payload;
		enum block_row row; /* in the ledger */
	} storage;
};

enum block_event_type {
	BLOCK_EVENT_FOUND,
	BLOCK_EVENT_LOADED, /* from the spool, at startup */

	/* One node's submission result. */
	BLOCK_EVENT_ACCEPTED,
	BLOCK_EVENT_INCONCLUSIVE,
	BLOCK_EVENT_REJECTED,      /* other nodes have yet to reply */
	BLOCK_EVENT_REJECTED_LAST, /* by the last node to reply */

	BLOCK_EVENT_NEW_TIP, /* or any other reason to expect a different query result */

	/* A query and its four results. */
	BLOCK_EVENT_QUERY_SENT,
	BLOCK_EVENT_IN_CHAIN,
	BLOCK_EVENT_SIDE_CHAIN,
	BLOCK_EVENT_UNKNOWN,
	BLOCK_EVENT_QUERY_FAILED, /* any error but "not found", which says nothing about the block */

	BLOCK_EVENT_WRITE_SUCCEEDED,
	BLOCK_EVENT_WRITE_FAILED,
	BLOCK_EVENT_WRITE_TIMED_OUT, /* the write continues */
	BLOCK_EVENT_FLUSH,           /* save the row now if it is dirty */
	BLOCK_EVENT_SAVE_SUCCEEDED,
	BLOCK_EVENT_SAVE_FAILED,

	BLOCK_EVENT_TICK,
};

/* An event, with the conditions at the time that it occurs. */
struct block_event {
	enum block_event_type type;
	int confirmations; /* for BLOCK_EVENT_IN_CHAIN; at least 1 */
	int64_t depth; /* the count of main-chain blocks at the block's height and above; not positive if it is free */
	unsigned maturity; /* in blocks after this one */
	double seconds_since_submission;
	bool has_reject_reason; /* a node has given one since the status last changed */
	bool is_spool_enabled;
};

/* Flags, to be performed in ascending order. */
enum block_action {
	BLOCK_ACTION_SUBMIT = 1 << 0,        /* to every node, in place of any earlier submission */
	BLOCK_ACTION_WRITE_FILE = 1 << 1,    /* ends with WRITE_SUCCEEDED or WRITE_FAILED */
	BLOCK_ACTION_REPORT_STATUS = 1 << 2, /* the status has changed */
	BLOCK_ACTION_SAVE_ROW = 1 << 3,      /* ends with SAVE_SUCCEEDED or SAVE_FAILED; cancel any earlier save's */
	BLOCK_ACTION_REMOVE_FILE = 1 << 4,
	BLOCK_ACTION_MARK_FILE_REJECTED = 1 << 5,
	BLOCK_ACTION_FREE_PAYLOAD = 1 << 6,  /* and the submission, which borrows it */
	BLOCK_ACTION_STOP_TRACKING = 1 << 7, /* repeated at each tick, so it may be postponed */
};

/* Updates `state` and returns a set of enum block_action. */
[[nodiscard]] unsigned block_apply_event(struct block_state *state, const struct block_event *event);

/* Returns the state of a block that is read from the ledger at startup. */
struct block_state block_restore_state(enum block_status status, int confirmations);

bool block_is_in_chain(const struct block_state *state); /* accepted or mature */

/* Returns whether the block is pending, and awaits a node's result or the query that follows its acceptance. */
bool block_is_unanswered(const struct block_state *state);

#endif
