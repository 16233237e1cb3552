#include "node/checkpoint_check.h"

#include "base/memory.h"

struct checkpoint_check {
	struct rpc *rpc;
	const struct coin *coin;
	void (*done)(void *context, const struct checkpoint_result *result);
	void *context;

	struct rpc_call *call;
	const char *network;
	int64_t tip_height;
	size_t index;              /* of the checkpoint in flight */
	json_t *other_checkpoints; /* [name, hash] for each call of the batch in flight */
	struct checkpoint_result result;
};

static bool is_hash_in_reply(const struct rpc_reply *reply, const char *hash)
{
	return json_is_string(reply->result) && strcasecmp(json_string_value(reply->result), hash) == 0;
}

static void deliver_mismatch(struct checkpoint_check *check, const char *actual_name)
{
	const struct coin_checkpoint *checkpoint = &check->coin->checkpoints[check->index];
	const char *url = rpc_get_url(check->rpc), *name = check->coin->name;

	check->result.outcome = *actual_name || checkpoint->height <= check->tip_height ? RPC_ERROR : RPC_NOT_READY;
	if (check->result.outcome == RPC_ERROR)
		error_set(&check->result.error,
			  "the node at %s serves the wrong coin%s%s: its chain lacks %s's checkpoint, block %u %s; "
			  "correct \"coin\", or configure a %s node",
			  url, *actual_name ? ", " : "", actual_name, name, checkpoint->height,
			  digest_format(&checkpoint->hash).text, name);
	else
		error_set(&check->result.error,
			  "the node at %s has not reached %s's checkpoint, block %u: it is still syncing, or it serves "
			  "another coin",
			  url, name, checkpoint->height);
	check->done(check->context, &check->result);
}

static void handle_other_hashes(void *context, struct rpc_reply *replies, size_t reply_count)
{
	struct checkpoint_check *check = context;
	const char *name = "";

	for (size_t i = 0; i < reply_count; i++) {
		const json_t *entry = json_array_get(check->other_checkpoints, i);

		if (is_hash_in_reply(&replies[i], json_string_value(json_array_get(entry, 1))))
			name = json_string_value(json_array_get(entry, 0));
	}
	deliver_mismatch(check, name);
}

/* Returns the highest checkpoint of `coin` on `network`, or NULL. A fork shares the lower ones. */
static const struct coin_checkpoint *find_highest_checkpoint(const struct coin *coin, const char *network)
{
	const struct coin_checkpoint *highest = nullptr;

	for (const struct coin_checkpoint *checkpoint = coin->checkpoints;
	     checkpoint < coin->checkpoints + coin->checkpoint_count; checkpoint++)
		if (strcasecmp(checkpoint->network, network) == 0 && (!highest || checkpoint->height > highest->height))
			highest = checkpoint;
	return highest;
}

/* Looks for the checkpoint of each built-in coin, so that the error can name the node's. */
static void identify_chain(struct checkpoint_check *check)
{
	json_t *params_list = check_allocation(json_array());
	struct coin *coin;

	json_array_clear(check->other_checkpoints);
	for (size_t i = 0; (coin = coin_load_builtin(i)); i++) {
		const struct coin_checkpoint *checkpoint = find_highest_checkpoint(coin, check->network);

		if (checkpoint && checkpoint->height <= check->tip_height &&
		    strcmp(coin->name, check->coin->name) != 0) {
			json_array_append_new(params_list, json_pack("[i]", checkpoint->height));
			json_array_append_new(check->other_checkpoints,
					      json_pack("[ss]", coin->name, digest_format(&checkpoint->hash).text));
		}
		coin_free(coin);
	}
	if (json_array_size(params_list)) {
		rpc_call_batch(check->rpc, &check->call,
			       &(struct rpc_batch_request){"getblockhash", params_list, handle_other_hashes, check});
		return;
	}
	json_decref(params_list);
	deliver_mismatch(check, "");
}

static void request_next_checkpoint(struct checkpoint_check *check);

static void handle_comparison(struct checkpoint_check *check, const struct rpc_reply *reply, bool is_match)
{
	if (is_match) {
		check->index++;
		request_next_checkpoint(check);
	} else if (reply->outcome == RPC_OK || rpc_is_block_unknown(reply)) {
		identify_chain(check);
	} else {
		check->result.outcome = reply->outcome;
		check->result.error = reply->error;
		check->done(check->context, &check->result);
	}
}

static void handle_block_header(void *check, struct rpc_reply *reply)
{
	handle_comparison(check, reply, json_integer_value(json_object_get(reply->result, "confirmations")) > 0);
}

static void handle_block_hash(void *context, struct rpc_reply *reply)
{
	struct checkpoint_check *check = context;
	struct digest_text hash = digest_format(&check->coin->checkpoints[check->index].hash);

	if (rpc_is_refused(reply)) /* as by an rpcwhitelist; getblockheader is a required method */
		rpc_call(check->rpc, &check->call,
			 &(struct rpc_request){"getblockheader", json_pack("[sb]", hash.text, true),
					       .done = handle_block_header, .context = check});
	else
		handle_comparison(check, reply, is_hash_in_reply(reply, hash.text));
}

static void request_next_checkpoint(struct checkpoint_check *check)
{
	for (; check->index < check->coin->checkpoint_count; check->index++) {
		const struct coin_checkpoint *checkpoint = &check->coin->checkpoints[check->index];

		if (strcasecmp(checkpoint->network, check->network) != 0)
			continue;
		if (checkpoint->height > check->tip_height)
			identify_chain(check);
		else
			rpc_call(check->rpc, &check->call,
				 &(struct rpc_request){"getblockhash", json_pack("[i]", checkpoint->height),
						       .done = handle_block_hash, .context = check});
		return;
	}
	check->done(check->context, &check->result);
}

void checkpoint_check_start(struct checkpoint_check *check, const char *network, int64_t tip_height)
{
	check->network = network;
	check->tip_height = tip_height;
	check->index = 0;
	check->result = (struct checkpoint_result){RPC_OK, .highest = find_highest_checkpoint(check->coin, network)};
	request_next_checkpoint(check);
}

struct checkpoint_check *checkpoint_check_create(struct rpc *rpc, const struct coin *coin,
						 void (*done)(void *context, const struct checkpoint_result *result),
						 void *context)
{
	struct checkpoint_check *check = allocate_array(1, sizeof *check);

	*check = (struct checkpoint_check){rpc, coin, done, context,
					   .other_checkpoints = check_allocation(json_array())};
	return check;
}

void checkpoint_check_free(struct checkpoint_check *check)
{
	rpc_cancel(&check->call);
	json_decref(check->other_checkpoints);
	free(check);
}
