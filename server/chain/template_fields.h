/* Finds the fields of a getblocktemplate result that neither Assay nor the coin's profile knows. Thread-safe. */
#ifndef ASSAY_CHAIN_TEMPLATE_FIELDS_H
#define ASSAY_CHAIN_TEMPLATE_FIELDS_H

#include <jansson.h>

#include "config/coin.h"

/* Fails, and names the field, unless each is a number or a short string whose key refers to no payment, commitment or
 * target: a proposal would not detect an unmet requirement that is only the node's policy. Writes the keys of those
 * fields to `ignored`, separated by commas and truncated to ignored_size bytes. */
[[nodiscard]] bool check_unknown_fields(char *ignored, size_t ignored_size, json_t *json, const struct coin *coin,
					struct error *error);

#endif
