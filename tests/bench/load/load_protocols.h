/* The protocols of the load generator's clients, and what they report to load_clients.c. */
#ifndef ASSAY_BENCH_LOAD_PROTOCOLS_H
#define ASSAY_BENCH_LOAD_PROTOCOLS_H

#include "load_clients.h"

#define LOAD_USER_AGENT "stratum_load/1"

struct load_protocol {
	size_t (*find_message)(const char *text, size_t size); /* returns 0 if it is incomplete */
	void (*queue_first_request)(struct load_client *client);

	/* `counter` differs for every share. The reply must identify `slot`, or its share's `number`. */
	void (*queue_share)(struct load_client *client, unsigned slot, uint64_t counter);

	/* May modify `text`. Sets client->authorized when the server has accepted the login. */
	void (*handle_message)(struct load_clients *load, struct load_client *client, char *text, size_t size,
			       double now);
};

extern const struct load_protocol load_v1, load_v2_extended, load_v2_standard;

void load_clients_record_reply(struct load_clients *load, struct load_client *client, unsigned slot, bool is_accepted,
			       double now);
void load_clients_record_job(struct load_clients *load, struct load_client *client, bool has_new_prevhash, bool is_full,
			     double now);

#endif
