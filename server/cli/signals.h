/* Delivers SIGTERM, SIGINT and SIGHUP to the event loop, and enforces the shutdown timeout.
 *
 * A thread receives the signals, so they take effect while the main thread is blocked. The process exits with
 * EXIT_ERROR, without cleanup, SHUTDOWN_SECONDS after the first stop signal, or at once on a second one. That is as
 * safe as kill -9. One instance at a time; main thread only. */
#ifndef ASSAY_CLI_SIGNALS_H
#define ASSAY_CLI_SIGNALS_H

enum { SHUTDOWN_SECONDS = 10 };

struct event_base;

/* Both run on the event loop. If `reload` is null, SIGHUP is a stop signal, unless it is ignored, as under nohup. */
struct signal_hooks {
	void (*stop)(void *context), (*reload)(void *context);
	void *context;
};

/* Call it before starting any thread that does not block these signals. Copies `hooks`. */
void signals_open(struct event_base *base, const struct signal_hooks *hooks);

/* Restores the default handling. After a stop signal, the timeout instead stays in force until the process exits. */
void signals_close(void);

#endif
