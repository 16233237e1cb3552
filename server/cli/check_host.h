/* The checks of what `serve` needs from this machine. Each makes the call that `serve` makes, so it fails with the same
 * message. Main thread only; they block. */
#ifndef ASSAY_CLI_CHECK_HOST_H
#define ASSAY_CLI_CHECK_HOST_H

#include "cli/check_report.h"
#include "config/settings.h"

struct event_base;
struct pool;

/* The pool that is using the same data_dir, if any. Its ports would be free after a restart. */
struct running_pool {
	bool has_unknown_ports;
	uint16_t ports[LISTENERS_MAX + 1]; /* 0 in unused elements */
};

/* `path` is the settings file, which need not exist yet. */
void check_data_directory(struct check_report *report, struct running_pool *running, const struct settings *settings,
			  const char *path);

void check_certificates(struct check_report *report, struct settings *settings); /* leaves them unloaded */
void check_zmq_publishers(struct check_report *report, const struct settings *settings);

/* Binds all the stratum and HTTP ports at once, and closes them. Reports the authority key and the miners' URLs. */
void check_ports(struct check_report *report, struct running_pool running, const struct settings *settings,
		 struct event_base *base, const struct pool *pool);

#endif
