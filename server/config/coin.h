/* A coin profile: the proof-of-work algorithm and the coinbase rules. docs/coins.md documents the format.
 *
 * A `struct coin` owns its strings, and any thread may read it. The member names are also the JSON keys. */
#ifndef ASSAY_CONFIG_COIN_H
#define ASSAY_CONFIG_COIN_H

#include "base/bytes.h"
#include "base/script.h"
#include "config/string_list.h"
#include "hashes/algorithm.h"

enum { FIXED_OUTPUTS_MAX = 8, CHECKPOINTS_MAX = 4, INTEGER_LIST_MAX = 4, AUXPOW_CHAIN_ID_SHIFT = 16 };

enum coin_dialect { DIALECT_STANDARD, DIALECT_DYNAMO };

enum address_type {
	ADDRESS_TYPE_LEGACY_SCRIPT_HASH, /* P2SH in base58 */
	ADDRESS_TYPE_SEGWIT,
	ADDRESS_TYPE_TAPROOT,
};

struct integer_list {
	unsigned items[INTEGER_LIST_MAX], count;
};

/* A required coinbase output that block templates omit. Its amount, in satoshis, is additional to `coinbasevalue`. */
struct fixed_output {
	int64_t amount;
	struct script script;
};

/* A block of the coin's chain that no chain with the same proof of work has. */
struct coin_checkpoint {
	unsigned height;
	struct digest hash;
	char *network; /* getblockchaininfo's "chain" */
};

/* On a chain with several algorithms, a header uses the coin's if (version & mask) == bits. */
struct algorithm_version {
	uint32_t mask, bits;
};

/* A merged header's version is the template's, with chain_id in chain_id_mask and with auxpow_version_bit set. */
struct auxpow_profile {
	unsigned chain_id;              /* 0 if the profile has no "auxpow" */
	uint32_t chain_id_mask;         /* a parent's version must not have chain_id in these bits */
	uint32_t forbidden_parent_bits; /* nor any of these */
	bool bits_from_createauxblock;  /* the template's "bits" apply only to a directly mined block */
	bool createauxblock_only;       /* the node accepts no merged block that it did not build */
};

struct coin {
	char *name, *ticker;
	const struct algorithm *algorithm;
	bool id_is_work_hash;         /* otherwise a block's id is the sha256d of its header */
	bool has_blocks_without_work; /* such as proof of stake, so some headers meet no target */
	unsigned decimals;            /* one coin is 10^decimals satoshis */
	unsigned maturity;            /* confirmations before a reward can be spent */
	enum coin_dialect dialect;
	int64_t dust; /* the minimum output amount, in satoshis */

	struct coin_checkpoint checkpoints[CHECKPOINTS_MAX];
	size_t checkpoint_count;
	struct algorithm_version algorithm_version;

	uint32_t version_mask; /* bits that miners may roll */
	bool has_version_mask; /* not a key. If false, version_mask is a default that a template may rule out. */
	uint32_t cleared_version_bits; /* optional signals that are removed from the template's version */
	unsigned max_future_seconds;   /* how far ahead of its clock a node accepts an ntime */
	char *real_time_target;        /* the dotted path of a template's second target, in compact form */

	/* On a test network, nbits depends on whether ntime is more than each of these seconds after the parent's. */
	struct integer_list test_difficulty_steps;

	struct string_list template_arguments; /* getblocktemplate's parameters after the request */
	struct string_list known_fields;       /* template fields that a block may ignore */
	struct string_list active_rules;       /* enforced even if a template does not list them */
	struct string_list rules;              /* supported rules that are sent with getblocktemplate */
	struct string_list known_rules;        /* other supported rules, which a template may require with "!" */

	/* Template fields that list required {script, amount} outputs, paid out of `coinbasevalue`. */
	struct string_list payee_lists;

	/* A user name with one of these prefixes must be a valid address; it is never treated as a worker name. */
	struct string_list address_starts;
	struct integer_list unsafe_address_types; /* enum address_type; the node calls them valid */

	struct fixed_output fixed_outputs[FIXED_OUTPUTS_MAX];
	size_t fixed_output_count;
	uint32_t coinbase_version;
	unsigned max_coinbase_bytes; /* with its witness; or 0 */
	struct bytes block_suffix;   /* follows the transactions */
	bool one_payee;              /* the output count is fixed, which excludes a split and a fee */
	bool coinbase_only;          /* its miners ignore the merkle branch, so a block has no other transactions */
	uint32_t block_version;      /* if not 0, its miners use this and ignore the job's version */
	char *program_call;          /* the RPC call that returns the hash program, or null */
	uint32_t auxpow_version_bit; /* marks a header whose proof of work is in an AuxPoW; or 0 */
	struct auxpow_profile auxpow;
	bool is_auxiliary; /* not a key: the settings merge-mine it, so its blocks need space for an AuxPoW */

	char *node_directory;                               /* the node's data directory, relative to $HOME; or null */
	char *node_name;                                    /* NAME in the node's NAME.conf and NAMEd.pid */
	char *test_directory;                               /* the subdirectory of its test network */
	uint16_t rpc_port, test_rpc_port, regtest_rpc_port; /* or 0 */
};

/* Loads a profile file if coin_is_path(name_or_path), otherwise a built-in profile. Returns null on failure. */
[[nodiscard]] struct coin *coin_load(const char *name_or_path, struct error *error);
[[nodiscard]] struct coin *coin_parse(const char *json_text, struct error *error);
void coin_free(struct coin *coin); /* `coin` may be null */

bool coin_is_path(const char *name_or_path); /* true if it contains a slash or ends in .json */
bool coin_equal(const struct coin *a, const struct coin *b);
bool coin_is_address_type_unsafe(const struct coin *coin, enum address_type type);

/* Loads the built-in profile at `index` in name order, or returns null past the last. The caller frees it. */
struct coin *coin_load_builtin(size_t index);

#endif
