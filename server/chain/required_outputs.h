/* The coinbase outputs that a template or a coin's profile requires. Thread-safe. */
#ifndef ASSAY_CHAIN_REQUIRED_OUTPUTS_H
#define ASSAY_CHAIN_REQUIRED_OUTPUTS_H

#include <jansson.h>

#include "chain/output.h"
#include "config/coin.h"

enum { ADDRESS_PAYEES_MAX = 4 };

/* An output that the template gives by its address, so that the node must supply its script. */
struct address_payee {
	int64_t amount; /* satoshis */
	char address[ADDRESS_MAX + 1];
};

struct required_outputs {
	struct bytes serialized; /* the caller clears it, even on failure */
	size_t count;            /* with the address payees */
	struct address_payee address_payees[ADDRESS_PAYEES_MAX];
	size_t address_payee_count;
	int64_t reward; /* the satoshis that remain for miners */
};

/* Reads "coinbasevalue", "coinbasetxn" and the profile's payee lists from `json`, a getblocktemplate result, and adds
 * the profile's fixed outputs. `outputs` must be zeroed. The error names the invalid field. */
[[nodiscard]] bool required_outputs_read(struct required_outputs *outputs, const json_t *json, const struct coin *coin,
					 struct error *error);

#endif
