/* Parses a login's user name and password, and decides which of its addresses each chain pays. No I/O.
 *
 *   user       [SCHEME:]ADDRESS[SEPARATOR AUX_ADDRESS...][SEPARATOR label][+DIFFICULTY][/DIFFICULTY], or a plain name
 *   password   any text, which may contain CHAIN=ADDRESS and bare addresses
 *
 * An address is recognized by its shape alone, so that a mistyped one is recognized too; only a node can say whether
 * it is valid. Text that may be a secret must match an address format closely. */
#ifndef ASSAY_POOL_USER_NAME_H
#define ASSAY_POOL_USER_NAME_H

#include "node/address_cache.h"

/* Chain indices: the parent, then the auxiliary chains in the settings' order. */
enum { PARENT_CHAIN = 0, LOGIN_CHAINS_MAX = 1 + AUXILIARY_MAX, ANY_CHAIN = LOGIN_CHAINS_MAX };

/* The pool's chains, and the other coins that a password may name. */
struct login_syntax {
	struct login_chain {
		const char *name, *ticker;
		const char *sample_address;  /* the operator's, or NULL */
		struct string_list prefixes; /* the profile's address_starts */
	} chains[LOGIN_CHAINS_MAX];
	size_t chain_count;
	struct coin **profiles; /* the built-in ones */
	size_t profile_count;
};

void login_syntax_init(struct login_syntax *syntax, const struct settings *settings); /* borrows `settings` */
void login_syntax_clear(struct login_syntax *syntax);

struct named_address {
	char text[ADDRESS_MAX + 1]; /* bech32 and CashAddr in lower case; empty if it cannot be valid */
	size_t chain_index;         /* as the login states it, or ANY_CHAIN */
	bool is_in_password;
	bool is_for_other_coin; /* its label in the password is a coin that no chain here is named after */
	struct address
		*lookups[LOGIN_CHAINS_MAX]; /* set and owned by the caller; NULL for a chain that was not asked */
};

struct login_fields {
	struct named_address *addresses; /* in order; the user name's come first */
	size_t address_count;
	char *label;       /* the user name without its addresses and difficulty */
	double difficulty; /* 0 for none */
};

/* Fails for a plain name that seems to contain an address, because it would pay its owner's block to the operator.
 * Call login_fields_clear afterwards, on failure too. */
[[nodiscard]] bool login_parse(struct login_fields *fields, const struct login_syntax *syntax, const char *user,
			       const char *password, struct error *error);
void login_fields_clear(struct login_fields *fields);

/* Returns the length of a coin's name or CashAddr prefix at the start of `user`, with its colon, or 0. */
size_t login_get_scheme_length(const struct login_syntax *syntax, const char *user);

/* Returns the address that the user name starts with, or NULL for a plain name. */
struct named_address *login_get_leading_address(const struct login_fields *fields);

/* Sets payees[i] to the address that chain i pays, or to NULL if that is the operator's. A chain whose node has not
 * answered gets any address that may be meant for it. The caller must still check payees[PARENT_CHAIN]. Fails if an
 * address is left over while a chain would pay the operator. The error never quotes the password. */
[[nodiscard]] bool login_assign_payees(const struct named_address *payees[static LOGIN_CHAINS_MAX],
				       const struct login_fields *fields, const struct login_syntax *syntax,
				       struct error *error);

#endif
