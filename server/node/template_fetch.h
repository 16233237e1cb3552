/* Fetches a template: calls getblocktemplate, scans the transactions as they arrive, parses the rest on a background
 * thread, and then requests what the template lacks: the scripts of its address payees, its parent's time on a test
 * network, and the hash program if the coin has a program_call. Call from the event loop thread. */
#ifndef ASSAY_NODE_TEMPLATE_FETCH_H
#define ASSAY_NODE_TEMPLATE_FETCH_H

#include "base/background.h"
#include "chain/template.h"
#include "node/rpc.h"

struct fetch_result {
	struct template *template; /* borrowed; NULL on failure */
	enum rpc_outcome outcome;
	const struct error *error;
	double requested_at; /* seconds on the monotonic clock */
};

/* Memory for the next template's transactions. Page faults in new memory take as long as the rest of the parsing, so it
 * is prepared while the node is idle. Zero-initialize it, and clear `memory` after its background thread is freed. */
struct spare_buffer {
	struct bytes memory;
	size_t expected_size; /* of the last template's body */
	bool is_filling;      /* the background thread owns the other members */
};

void spare_buffer_prepare(struct spare_buffer *spare, struct background *background, size_t expected_size);

/* A fetch is reusable and runs one request at a time. It borrows `rpc`, `coin`, `background` and `spare`. */
struct fetch *fetch_create(struct rpc *rpc, const struct coin *coin, struct background *background,
			   struct spare_buffer *spare, void (*done)(void *context, const struct fetch_result *result),
			   void *context);
void fetch_free(struct fetch *fetch); /* free `background` first */

/* Calls `done` once. If `long_poll_id` is not NULL, the node replies only when it has a newer template. */
void fetch_start(struct fetch *fetch, const char *long_poll_id, bool is_test_network);
bool fetch_is_busy(const struct fetch *fetch);
void fetch_cancel(struct fetch *fetch); /* does nothing once the reply is being parsed */

/* Returns getblocktemplate's request object, with the coin's rules. The caller owns the reference. */
json_t *create_template_request(const struct coin *coin);

struct hash_program {
	const struct algorithm *algorithm;
	uint32_t start_time; /* the lowest ntime to which it applies, in Unix seconds */
};

/* Parses the `reply` to coin->program_call. */
[[nodiscard]] bool parse_hash_program(struct hash_program *program, const struct coin *coin, const struct rpc *rpc,
				      const struct rpc_reply *reply, struct error *error);

#endif
