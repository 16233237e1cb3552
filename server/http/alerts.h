/* Posts the pool's events to the operator's webhooks. docs/alerts.md describes the payloads and the limits.
 *
 * Each webhook has its own bounded queue, so an unreachable one delays no other. The queues are stored in data_dir's
 * alerts.json, which identifies a webhook only by a digest. Event loop thread only. */
#ifndef ASSAY_HTTP_ALERTS_H
#define ASSAY_HTTP_ALERTS_H

#include "config/settings.h"
#include "mining/events.h"

struct event_base;

/* Both touch the disk, so call them while the loop is not running. `settings` is borrowed until the next reload.
 * alerts_create returns NULL if alerts.json cannot be read. */
struct alerts *alerts_create(struct event_base *base, const struct settings *settings, struct error *error);
void alerts_free(struct alerts *alerts); /* `alerts` may be NULL */

/* A queue follows its URL. That of a removed URL passes to an added one, so correcting a URL loses no alert. */
void alerts_reload(struct alerts *alerts, const struct settings *settings);

struct event_handler alerts_get_event_handler(struct alerts *alerts); /* valid while `alerts` is */

/* Numbers that are stored with the queues, so that a restart repeats no periodic alert. An unset one is 0. */
double alerts_get_stored_number(const struct alerts *alerts, const char *name);
void alerts_set_stored_number(struct alerts *alerts, const char *name, double value);

#endif
