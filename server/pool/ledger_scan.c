#include "pool/ledger_scan.h"

#include <event2/buffer.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "chain/auxpow.h"
#include "chain/output.h"

#define REMEDY                                                                                                  \
	"stop the pool and run \"assay balances discard -c FILE\" to cancel them, or \"assay balances confirm " \
	"-c FILE\" to pay them"

enum {
	RETRY_SECONDS = 5,
	CATCH_UP_SECONDS = 3600,
	REORGANIZATION_DEPTH = 6, /* how far below a checkpoint that has left the chain the scan goes */
	/* The header, an AuxPoW, the transaction count, and a coinbase with its segwit marker. */
	BLOCK_PREFIX_MAX = sizeof(struct header) + COINBASE_MAX + AUXPOW_OVERHEAD_MAX + 16 + COINBASE_MAX,
};

struct ledger_scan {
	struct ledger *ledger;
	struct payout_chain *chain;
	uint32_t auxpow_version_bit; /* 0 on the parent chain */
	void (*changed)(void *context);
	void *context;

	struct chain_checkpoint checkpoint; /* the ledger's at the start, then the last tip that was scanned */
	struct script *scripts;             /* the members', sorted */
	size_t script_count;
	struct script default_script; /* paid for the work under plain names */

	enum ledger_scan_state state;
	bool is_withholding;
	struct error message;

	double catch_up_deadline; /* monotonic; 0 until the balances that were withheld at the start are released */

	struct chain_checkpoint tip;    /* of the running scan */
	struct chain_checkpoint cursor; /* the next block, going down from the tip; height 0 before the first */
	struct rpc *node;
	struct rpc_call *call;
	double retry_time; /* monotonic */
	size_t missing_block_count;
	struct chain_checkpoint oldest_missing_block;
};

const char *ledger_scan_state_to_string(enum ledger_scan_state state)
{
	static const char *const names[] = {[LEDGER_SCAN_PENDING] = "pending",
					    [LEDGER_SCAN_SKIPPED] = "skipped",
					    [LEDGER_SCAN_CURRENT] = "current",
					    [LEDGER_SCAN_BEHIND] = "behind",
					    [LEDGER_SCAN_UNVERIFIED] = "unverified"};

	return names[state];
}

/* Recognizing this pool's blocks */

static int compare_script_elements(const void *left, const void *right)
{
	return compare_scripts(left, right);
}

struct member_search {
	const struct ledger_scan *scan;
	bool is_found;
};

static void match_output(void *context, const struct output *output)
{
	struct member_search *search = context;
	struct script script = {.size = (uint8_t)output->script_size};

	if (!output->script_size || output->script_size > SCRIPT_MAX)
		return;
	memcpy(script.bytes, output->script, script.size);
	if (script_equal(&script, &search->scan->default_script) ||
	    bsearch(&script, search->scan->scripts, search->scan->script_count, sizeof script, compare_script_elements))
		search->is_found = true;
}

/* Matches the input that every release has written: an extranonce after the height, and a sequence of 2^32 - 2. That
 * excludes most blocks that a member mines to the same address with other software; a false match only withholds. */
static bool has_assay_input(const uint8_t *coinbase)
{
	enum { SCRIPT_SIZE_OFFSET = 4 + 1 + 36, HEIGHT_ONLY_SIZE_MAX = 6 };
	size_t script_size = coinbase[SCRIPT_SIZE_OFFSET];

	return script_size > HEIGHT_ONLY_SIZE_MAX &&
	       load_le32(coinbase + SCRIPT_SIZE_OFFSET + 1 + script_size) == UINT32_MAX - 1;
}

/* `block` is padded with zeros to BLOCK_PREFIX_MAX bytes. */
static bool has_own_coinbase(const struct ledger_scan *scan, const uint8_t *block, size_t auxpow_size)
{
	const uint8_t *transaction_count = block + sizeof(struct header) + auxpow_size;
	const uint8_t *coinbase =
		transaction_count + 1 + (*transaction_count < 0xfd ? 0 : 2 << (*transaction_count - 0xfd));
	struct member_search search = {.scan = scan};

	if (coinbase[4] == 0) /* the segwit marker and flag, which shift the fields after the version */
		coinbase += 2;
	if (has_assay_input(coinbase))
		decode_coinbase_outputs(coinbase, (size_t)(block + BLOCK_PREFIX_MAX - coinbase), match_output, &search);
	return search.is_found;
}

/* Fractal's getblock omits the AuxPoW of a merged block. */
static bool is_own_block(const struct ledger_scan *scan, const uint8_t *block)
{
	return has_own_coinbase(scan, block, 0) ||
	       (load_le32(block + HEADER_VERSION) & scan->auxpow_version_bit &&
		has_own_coinbase(scan, block, auxpow_get_proof_size(block + sizeof(struct header))));
}

/* Results */

static void set_withholding(struct ledger_scan *scan, bool is_withholding)
{
	scan->is_withholding = is_withholding;
	payouts_withhold_chain_balances(scan->chain, is_withholding);
}

static void finish_scan(struct ledger_scan *scan)
{
	if (scan->missing_block_count) {
		scan->state = LEDGER_SCAN_BEHIND;
		error_set(&scan->message,
			  "the ledger is behind the chain, as an old copy would be: it ends at height %u and lacks %zu "
			  "of this pool's blocks, starting with %s at height %u; %s",
			  scan->checkpoint.height, scan->missing_block_count,
			  digest_format(&scan->oldest_missing_block.id).text, scan->oldest_missing_block.height,
			  scan->is_withholding
				  ? "its balances are withheld, because those blocks may have paid them; " REMEDY
				  : "it has no balances that could be paid twice");
		(scan->is_withholding ? log_error : log_warning)("%s: %s", scan->chain->name, scan->message.text);
		return;
	}
	scan->state = LEDGER_SCAN_CURRENT;
	scan->message = (struct error){};
	scan->checkpoint = scan->tip;
	if (scan->catch_up_deadline) /* the node's tip may have changed again */
		ledger_set_checkpoint(scan->ledger, scan->chain->name, &scan->tip);
	if (scan->is_withholding) {
		log_info("%s: the ledger has all of this pool's blocks, so its balances are payable",
			 scan->chain->name);
		scan->catch_up_deadline = get_monotonic_time() + CATCH_UP_SECONDS;
	}
	set_withholding(scan, false);
}

static void suspend_scan(struct ledger_scan *scan, const char *reason)
{
	bool is_repeated = scan->state == LEDGER_SCAN_UNVERIFIED;

	scan->retry_time = get_monotonic_time() + RETRY_SECONDS;
	scan->cursor.height = 0;                /* the next attempt may have another node, with another chain */
	if (scan->state == LEDGER_SCAN_CURRENT) /* only a missing block withholds balances that were released */
		return;
	scan->state = LEDGER_SCAN_UNVERIFIED;
	error_set(&scan->message, "cannot check that the ledger has this pool's blocks after height %u: %s; %s",
		  scan->checkpoint.height, reason,
		  scan->is_withholding ? "its balances are withheld until a retry succeeds; otherwise " REMEDY
				       : "it has no balances that could be paid twice");
	if (!is_repeated)
		(scan->is_withholding ? log_warning : log_info)("%s: %s", scan->chain->name, scan->message.text);
}

/* Reading the chain */

static bool decode_block_prefix(uint8_t *block, const char *hex, size_t max_length)
{
	const char *quote = memchr(hex, '"', max_length);
	size_t size = (quote ? (size_t)(quote - hex) : max_length) / 2;

	return size > sizeof(struct header) &&
	       hex_decode(block, size < BLOCK_PREFIX_MAX ? size : BLOCK_PREFIX_MAX, hex);
}

/* A block's hex can be many megabytes, so a reply in the form that nodes send is not parsed as JSON. */
static bool read_block_prefix(const struct ledger_scan *scan, uint8_t *block, struct rpc_reply *reply)
{
	static const char key[] = "\"result\":\"";

	if (reply->unparsed_body) {
		size_t size = evbuffer_get_length(reply->unparsed_body), max_size = 2 * BLOCK_PREFIX_MAX + 256;

		size = size < max_size ? size : max_size;
		const char *text = (const char *)evbuffer_pullup(reply->unparsed_body, (ssize_t)size);
		const char *field = size ? memmem(text, size, key, strlen(key)) : nullptr;

		if (field &&
		    decode_block_prefix(block, field + strlen(key), size - (size_t)(field - text) - strlen(key)))
			return true;
		rpc_parse_reply(scan->node, reply, "getblock");
	}
	return reply->outcome == RPC_OK &&
	       ((json_is_string(reply->result) &&
		 decode_block_prefix(block, json_string_value(reply->result), json_string_length(reply->result))) ||
		fail(&reply->error, "the node at %s did not answer getblock with a block in hex",
		     rpc_get_url(scan->node)));
}

static void continue_scan(struct ledger_scan *scan);

static void handle_block(void *context, struct rpc_reply *reply)
{
	struct ledger_scan *scan = context;
	uint8_t *block = allocate_array(BLOCK_PREFIX_MAX, 1);

	if (read_block_prefix(scan, block, reply)) {
		if (is_own_block(scan, block) && !balances_has_block(scan->chain->balances, &scan->cursor.id)) {
			scan->missing_block_count++;
			scan->oldest_missing_block = scan->cursor;
			if (scan->catch_up_deadline)
				set_withholding(scan, true);
		}
		memcpy(&scan->cursor.id, block + HEADER_PREVHASH, sizeof scan->cursor.id);
		scan->cursor.height--;
		continue_scan(scan);
	} else if (scan->missing_block_count) {
		finish_scan(scan);
	} else {
		suspend_scan(scan, reply->error.text);
	}
	free(block);
	if (!scan->call)
		scan->changed(scan->context);
}

static void continue_scan(struct ledger_scan *scan)
{
	const struct chain_checkpoint *cursor = &scan->cursor;

	if (!cursor->height || digest_equal(&cursor->id, &scan->checkpoint.id) ||
	    cursor->height + REORGANIZATION_DEPTH <= scan->checkpoint.height)
		finish_scan(scan);
	else
		rpc_call(scan->node, &scan->call,
			 &(struct rpc_request){.method = "getblock",
					       .params = json_pack("[sb]", digest_format(&cursor->id).text, false),
					       .timeout_seconds = RPC_LONG_TIMEOUT_SECONDS,
					       .defer_parsing = true,
					       .done = handle_block,
					       .context = scan});
}

static void start_scan(struct ledger_scan *scan, struct rpc *node, const struct chain_checkpoint *tip)
{
	struct error reason;

	if (tip->height < scan->checkpoint.height) {
		error_set(&reason, "the node at %s is only at height %u", rpc_get_url(node), tip->height);
		suspend_scan(scan, reason.text);
		return;
	}
	scan->node = node;
	scan->cursor = scan->tip = *tip;
	continue_scan(scan);
}

void ledger_scan_set_tip(struct ledger_scan *scan, struct rpc *node, const struct chain_checkpoint *tip,
			 const struct script *default_script)
{
	double now = get_monotonic_time();
	bool needs_retry = scan->state == LEDGER_SCAN_UNVERIFIED && scan->is_withholding;
	bool needs_rescan = scan->state == LEDGER_SCAN_CURRENT && now < scan->catch_up_deadline &&
			    !digest_equal(&tip->id, &scan->checkpoint.id);

	scan->default_script = *default_script;
	if (!scan->call &&
	    (scan->state == LEDGER_SCAN_PENDING || ((needs_retry || needs_rescan) && now >= scan->retry_time)))
		start_scan(scan, node, tip);
	if (scan->state != LEDGER_SCAN_PENDING && !scan->is_withholding && !needs_rescan && !scan->call &&
	    !digest_equal(&tip->id, &scan->chain->checkpoint.id))
		ledger_set_checkpoint(scan->ledger, scan->chain->name, tip);
}

/* Life cycle */

/* Frees `weights`. */
static void append_scripts(struct ledger_scan *scan, struct payee_weight *weights, size_t weight_count)
{
	scan->scripts = resize_array(scan->scripts, scan->script_count + weight_count + 1, sizeof *scan->scripts);
	aux_addresses_assign(&scan->chain->addresses, weights, weight_count);
	for (size_t i = 0; i < weight_count; i++)
		scan->scripts[scan->script_count++] =
			weights[i].aux_payee ? weights[i].aux_payee->script : *weights[i].script;
	free(weights);
}

static void load_members(struct ledger_scan *scan)
{
	struct payouts *payouts = ledger_get_payouts(scan->ledger);
	size_t weight_count;
	struct payee_weight *weights = window_compute_weights(payouts_get_window(payouts), &weight_count);

	append_scripts(scan, weights, weight_count);
	weights = balances_get_weights(scan->chain->balances, &weight_count);
	append_scripts(scan, weights, weight_count);
	set_withholding(scan, weight_count > 0);
	qsort(scan->scripts, scan->script_count, sizeof *scan->scripts, compare_script_elements);
}

struct ledger_scan *ledger_scan_create_auxiliary(struct ledger *ledger, const struct auxiliary_settings *chain,
						 void (*changed)(void *context), void *context)
{
	struct ledger_scan *scan = allocate_array(1, sizeof *scan);

	scan->ledger = ledger;
	scan->chain = payouts_get_chain(ledger_get_payouts(ledger), chain ? chain->name : nullptr);
	scan->auxpow_version_bit = chain ? chain->coin->auxpow_version_bit : 0;
	scan->changed = changed;
	scan->context = context;
	scan->checkpoint = scan->chain->checkpoint;
	if (scan->checkpoint.height)
		load_members(scan);
	if (!scan->script_count)
		scan->state = LEDGER_SCAN_SKIPPED;
	if (scan->is_withholding && scan->checkpoint.has_gap) {
		scan->state = LEDGER_SCAN_BEHIND;
		error_set(&scan->message,
			  "the ledger has lost a corrupt record of a block or payment, so its balances may "
			  "be wrong, and are withheld; restore a backup, or " REMEDY);
		log_error("%s: %s", scan->chain->name, scan->message.text);
	} else if (scan->is_withholding) {
		error_set(&scan->message, "balances are withheld until the blocks after height %u have been checked",
			  scan->checkpoint.height);
	}
	return scan;
}

struct ledger_scan *ledger_scan_create(struct ledger *ledger, void (*changed)(void *context), void *context)
{
	return ledger_scan_create_auxiliary(ledger, nullptr, changed, context);
}

void ledger_scan_free(struct ledger_scan *scan)
{
	if (!scan)
		return;
	rpc_cancel(&scan->call);
	free(scan->scripts);
	free(scan);
}

struct ledger_scan_status ledger_scan_get_status(const struct ledger_scan *scan)
{
	return (struct ledger_scan_status){scan->state, scan->is_withholding, scan->missing_block_count,
					   scan->message.text};
}
