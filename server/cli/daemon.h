/* The life cycle shared by the commands that run a pool: the event loop, signals and graceful shutdown. Main thread
 * only. Call open, start, run and close, in that order. signals.h describes the shutdown timeout. */
#ifndef ASSAY_CLI_DAEMON_H
#define ASSAY_CLI_DAEMON_H

#include "pool/pool.h"

struct daemon {
	/* Optional callbacks, set before daemon_open. */
	bool (*is_finished)(struct daemon *daemon); /* polled when the pool's state changes */
	void (*reload)(struct daemon *daemon);      /* handles SIGHUP, which otherwise stops the daemon */

	struct event_base *base;
	struct pool *pool;
	struct event *drain_timer;
	bool stopping, drain_expired;
};

void daemon_open(struct daemon *daemon, const struct settings *settings); /* before any thread has started */
void daemon_log_settings(const struct settings *settings);                /* logs the work source and the payout */

/* Adds to `ledger` the blocks that are only in data_dir's spool, so that the ledger scan counts them and their
 * balances. It needs no daemon. Before ledger_start only. */
void daemon_import_spool(const struct settings *settings, struct ledger *ledger);

/* Creates the pool, overriding options.changed and options.context. `settings` must outlive the pool. Calls
 * daemon_import_spool if options.ledger has a checkpoint. */
[[nodiscard]] bool daemon_start(struct daemon *daemon, const struct settings *settings, struct pool_options options,
				struct error *error);

/* Runs the event loop until is_finished returns true, a signal arrives, or the pool reports a startup error. Returns
 * false in the last case. */
bool daemon_run(struct daemon *daemon, struct error *error);

/* Waits up to 3 seconds for the pool to answer its pending shares and submit its blocks.
 * Then frees the pool. daemon_close also calls this. */
void daemon_stop(struct daemon *daemon);
void daemon_close(struct daemon *daemon);

#endif
