/* Checks an address against a script with no node, so that an audit file cannot show one member's address beside a
 * script that pays someone else. Thread-safe. */
#ifndef ASSAY_AUDIT_ADDRESS_SCRIPT_H
#define ASSAY_AUDIT_ADDRESS_SCRIPT_H

#include "base/script.h"

/* Whether `script` is a standard script of the hash or witness program in a base58check, bech32 or CashAddr `address`.
 * The network's prefix or version is ignored, so a base58 address matches both P2PKH and P2SH of its hash. */
bool address_matches_script(const char *address, const struct script *script);

#endif
