#include "node/chain_check.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"

#include "base/target.h"
#include "chain/block.h"
#include "node/template_fetch.h"

/* On regtest a wrong algorithm meets the target with probability 1/2 per header. */
enum { SAMPLE_COUNT = 24 };

/* A node has a block's header before the block, so a smaller lag counts only if the tip is old. */
enum { LAG_BLOCKS_MIN = 3, OLD_TIP_SECONDS = 3 * 3600 };

struct chain_check_sample {
	struct digest id;
	struct header header;
	struct header pow_header; /* `header`, or its AuxPoW parent */
	bool has_pow_header;
};

struct chain_check {
	struct rpc *rpc;
	const struct coin *coin;
	struct background *background;
	void (*done)(void *context, const struct chain_check_result *result);
	void *context;

	struct rpc_call *call;
	struct checkpoint_check *checkpoint_check;
	bool is_recheck;
	struct digest tip;
	struct hash_program program;
	struct chain_check_sample samples[SAMPLE_COUNT];
	size_t sample_count;
	struct chain_check_result result;
};

static void deliver_result(void *context)
{
	struct chain_check *check = context;

	check->done(check->context, &check->result);
}

static void deliver_rpc_failure(struct chain_check *check, const struct rpc_reply *reply)
{
	check->result.outcome = reply->outcome;
	check->result.error = reply->error;
	deliver_result(check);
}

static bool is_sample_valid(const struct chain_check_sample *sample, const struct coin *coin,
			    const struct algorithm *algorithm)
{
	struct digest digest, target;

	algorithm->compute_reference(algorithm, &digest, &sample->pow_header);
	struct digest id = block_compute_id(coin, &sample->header, &digest);
	bool meets_nbits = target_from_nbits(&target, load_le32(sample->header.bytes + HEADER_NBITS)) &&
			   meets_target(&digest, &target);

	return digest_equal(&id, &sample->id) && (meets_nbits || !sample->has_pow_header);
}

/* Sets result.header_count. Older headers may use a program that only the node has, so one valid sample suffices for a
 * coin with programs. */
static bool are_samples_valid(struct chain_check *check)
{
	const struct coin *coin = check->coin;
	size_t valid_count = 0, invalid_count = 0;

	for (const struct chain_check_sample *sample = check->samples; sample < check->samples + check->sample_count;
	     sample++) {
		uint32_t version = load_le32(sample->header.bytes + HEADER_VERSION);
		uint32_t ntime = load_le32(sample->header.bytes + HEADER_NTIME);
		const struct algorithm *algorithm =
			coin->algorithm->find_by_time ? coin->algorithm->find_by_time(ntime) : coin->algorithm;

		if (check->program.algorithm && ntime >= check->program.start_time)
			algorithm = check->program.algorithm;
		if ((version & coin->algorithm_version.mask) != coin->algorithm_version.bits)
			continue;
		if (is_sample_valid(sample, coin, algorithm))
			valid_count += sample->has_pow_header;
		else
			invalid_count++;
	}
	check->result.header_count = valid_count;
	return !invalid_count || coin->has_blocks_without_work || (valid_count && coin->program_call);
}

/* Returns the chain id of the merged headers if none has the profile's, and otherwise 0. No proposal tests that id. */
static unsigned find_other_chain_id(const struct chain_check *check)
{
	const struct coin *coin = check->coin;
	unsigned chain_id = 0;

	for (size_t i = 0; i < check->sample_count; i++) {
		uint32_t version = load_le32(check->samples[i].header.bytes + HEADER_VERSION);

		if (version & coin->auxpow_version_bit)
			chain_id = (version & coin->auxpow.chain_id_mask) >> AUXPOW_CHAIN_ID_SHIFT;
		if (chain_id == coin->auxpow.chain_id)
			return 0;
	}
	return chain_id;
}

static void verify_samples(void *context)
{
	struct chain_check *check = context;
	const struct coin *coin = check->coin;
	unsigned other_chain_id = find_other_chain_id(check);

	if (!are_samples_valid(check))
		error_set(&check->result.error,
			  "the node at %s serves the wrong coin: its recent block headers do not pass %s's proof of "
			  "work, %s; correct \"coin\", or configure a %s node",
			  rpc_get_url(check->rpc), coin->name, coin->algorithm->name, coin->name);
	else if (other_chain_id)
		error_set(&check->result.error,
			  "the node at %s serves the wrong coin: its merged blocks have the chain id %u, and the %s "
			  "profile's \"auxpow.chain_id\" is %u",
			  rpc_get_url(check->rpc), other_chain_id, coin->name, coin->auxpow.chain_id);
	else
		return;
	check->result.outcome = RPC_ERROR;
}

static bool parse_sample(struct chain_check_sample *sample, const struct coin *coin, const char *hex)
{
	const size_t digit_count = 2 * sizeof sample->header, length = hex ? strlen(hex) : 0;

	if (length < digit_count || !hex_decode(&sample->header, sizeof sample->header, hex))
		return false;
	bool is_auxpow = load_le32(sample->header.bytes + HEADER_VERSION) & coin->auxpow_version_bit;

	sample->has_pow_header = !is_auxpow || length > digit_count;
	return hex_decode(&sample->pow_header, sizeof sample->pow_header, is_auxpow ? hex + length - digit_count : hex);
}

static void request_header(struct chain_check *check, const struct digest *id);

static void handle_header(void *context, struct rpc_reply *reply)
{
	struct chain_check *check = context;
	struct chain_check_sample *sample = &check->samples[check->sample_count];
	struct digest prevhash = {};

	if (reply->outcome != RPC_OK && !rpc_is_block_unknown(reply)) {
		deliver_rpc_failure(check, reply);
		return;
	}
	if (parse_sample(sample, check->coin, json_string_value(reply->result)))
		memcpy(&prevhash, sample->header.bytes + HEADER_PREVHASH, sizeof prevhash);
	bool genesis_or_missing = digest_equal(&prevhash, &(struct digest){}); /* genesis may have no valid work */

	if (!genesis_or_missing && ++check->sample_count < SAMPLE_COUNT)
		request_header(check, &prevhash);
	else
		background_run(check->background, verify_samples, deliver_result, check);
}

static void request_header(struct chain_check *check, const struct digest *id)
{
	check->samples[check->sample_count].id = *id;
	rpc_call(check->rpc, &check->call,
		 &(struct rpc_request){"getblockheader", json_pack("[sb]", digest_format(id).text, false),
				       .done = handle_header, .context = check});
}

static void handle_checkpoint_result(void *context, const struct checkpoint_result *result)
{
	struct chain_check *check = context;

	check->result.outcome = result->outcome;
	check->result.error = result->error;
	check->result.checkpoint = result->highest;
	check->sample_count = 0;
	if (result->outcome == RPC_OK)
		request_header(check, &check->tip);
	else
		deliver_result(check);
}

static json_int_t get_integer(const struct rpc_reply *reply, const char *key)
{
	return json_integer_value(json_object_get(reply->result, key));
}

static void handle_chain_info(void *context, struct rpc_reply *reply)
{
	struct chain_check *check = context;
	struct chain_check_result *result = &check->result;
	const char *network = json_string_value(json_object_get(reply->result, "chain"));
	json_int_t height = get_integer(reply, "blocks"), header_height = get_integer(reply, "headers");
	json_int_t tip_time = get_integer(reply, json_object_get(reply->result, "time") ? "time" : "mediantime");

	if (reply->outcome != RPC_OK) {
		deliver_rpc_failure(check, reply);
		return;
	}
	network = network ? network : "unknown";
	check->is_recheck &= strcmp(network, result->network) == 0;
	snprintf(result->network, sizeof result->network, "%s", network);
	if (!digest_parse(&check->tip, json_string_value(json_object_get(reply->result, "bestblockhash"))))
		check->tip = (struct digest){};
	result->tip_age_seconds = tip_time > 0 ? get_wall_time() - (double)tip_time : 0;
	if ((double)header_height - (double)height >=
	    (result->tip_age_seconds > OLD_TIP_SECONDS ? 1 : LAG_BLOCKS_MIN)) {
		/* The message has no height, so that it is logged once while the node synchronizes. */
		result->outcome = RPC_NOT_READY;
		error_set(&result->error,
			  "the node at %s is behind: it is still syncing, and lacks blocks whose headers its peers "
			  "have sent",
			  rpc_get_url(check->rpc));
		deliver_result(check);
	} else if (check->is_recheck) {
		deliver_result(check);
	} else {
		checkpoint_check_start(check->checkpoint_check, result->network, height);
	}
}

static void request_chain_info(struct chain_check *check)
{
	rpc_call(check->rpc, &check->call,
		 &(struct rpc_request){"getblockchaininfo", .done = handle_chain_info, .context = check});
}

static void handle_program_reply(void *context, struct rpc_reply *reply)
{
	struct chain_check *check = context;

	if (parse_hash_program(&check->program, check->coin, check->rpc, reply, &check->result.error)) {
		request_chain_info(check);
		return;
	}
	check->result.outcome = reply->outcome == RPC_OK ? RPC_ERROR : reply->outcome;
	deliver_result(check);
}

void chain_check_start(struct chain_check *check, bool is_recheck)
{
	check->result.outcome = RPC_OK;
	check->is_recheck = is_recheck;
	if (check->coin->program_call && !is_recheck)
		rpc_call(check->rpc, &check->call,
			 &(struct rpc_request){check->coin->program_call, .done = handle_program_reply,
					       .context = check});
	else
		request_chain_info(check);
}

struct chain_check *chain_check_create(struct rpc *rpc, const struct coin *coin, struct background *background,
				       void (*done)(void *context, const struct chain_check_result *result),
				       void *context)
{
	struct chain_check *check = allocate_array(1, sizeof *check);

	*check = (struct chain_check){
		rpc,  coin,    background,
		done, context, .checkpoint_check = checkpoint_check_create(rpc, coin, handle_checkpoint_result, check)};
	return check;
}

void chain_check_free(struct chain_check *check)
{
	rpc_cancel(&check->call);
	checkpoint_check_free(check->checkpoint_check);
	free(check);
}
