/* systemd's notification socket (sd_notify(3)). Outside a service these do nothing. */
#ifndef ASSAY_CLI_SYSTEMD_H
#define ASSAY_CLI_SYSTEMD_H

struct event_base;

void systemd_notify(const char *state);

/* Sends WATCHDOG=1 periodically from the event loop. Returns the timer, which the caller frees with event_free, or
 * null if the watchdog is disabled. */
struct event *systemd_start_watchdog(struct event_base *base);

#endif
