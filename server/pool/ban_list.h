/* The operator's bans, from `assay admin ban`. They last until they are lifted, and are separate from the short
 * automatic ones of mining/share_limiter.h. No I/O; a list belongs to one thread. */
#ifndef ASSAY_POOL_BAN_LIST_H
#define ASSAY_POOL_BAN_LIST_H

#include <jansson.h>

#include "base/script.h"
#include "config/network.h"

enum { OPERATOR_BANS_MAX = 4096 };

/* What the operator has named: an IP address or CIDR block, a payout address, or a worker. */
struct miner_selector {
	const char *text;     /* borrowed; it also selects the names that continue with a dot */
	struct script script; /* empty unless `text` is a valid address */
	bool is_subnet;
	struct subnet subnet;
};

struct miner_selector miner_selector_make(const char *text, const struct script *script);

/* `script` is that of the address in the worker's name, or nullptr. A subnet matches no worker. */
bool miner_selector_matches(const struct miner_selector *selector, const char *worker_name,
			    const struct script *script);

/* Zeroed, it is empty. */
struct ban_list {
	json_t *records;                  /* the stored form: an array of {"subject", "script", "time", "note"} */
	struct miner_selector *selectors; /* one for each record */
};

/* Replaces the contents of `list`, and takes a reference to `records`. Changes nothing if they are malformed. */
[[nodiscard]] bool ban_list_set(struct ban_list *list, json_t *records);
void ban_list_clear(struct ban_list *list);

/* Return new records: without any for the subject of `selector`, or with exactly one. */
json_t *ban_list_copy_without(const struct ban_list *list, const struct miner_selector *selector);
json_t *ban_list_copy_with(const struct ban_list *list, const struct miner_selector *selector, const char *note);

/* Fails if a login is banned. `list` may be nullptr. */
[[nodiscard]] bool ban_list_check(const struct ban_list *list, const char *peer_address, const char *worker_name,
				  const struct script *script, struct error *error);

#endif
