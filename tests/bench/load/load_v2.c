#include <err.h>

#include "load_protocols.h"
#include "sv2/message.h"

static void queue_setup(struct load_client *client)
{
	sv2_message_encode(&client->output, &(struct sv2_message){SV2_SETUP_CONNECTION, .min_version = SV2_VERSION,
								  .max_version = SV2_VERSION,
								  .vendor = sv2_span_from_text(LOAD_USER_AGENT)});
}

static void queue_channel_request(struct load_client *client, bool is_standard)
{
	struct sv2_message request = {is_standard ? SV2_OPEN_STANDARD_CHANNEL : SV2_OPEN_EXTENDED_CHANNEL,
				      .user = sv2_span_from_text(client->user), .extranonce_size = 1};

	memset(&request.target, 0xff, sizeof request.target);
	sv2_message_encode(&client->output, &request);
}

static void queue_share(struct load_client *client, unsigned slot, uint64_t counter)
{
	uint64_t extranonce[4] = {counter};

	sv2_message_encode(&client->output,
			   &(struct sv2_message){
				   client->extranonce2_size ? SV2_SUBMIT_EXTENDED_SHARE : SV2_SUBMIT_STANDARD_SHARE,
				   .channel_id = client->v2.channel_id,
				   .sequence = (uint32_t)client->slots[slot].number, .job_id = client->v2.job_id,
				   .nonce = (uint32_t)counter, .ntime = client->v2.ntime, .version = client->v2.version,
				   .extranonce = {extranonce, (size_t)client->extranonce2_size}});
}

/* A success covers every earlier share that has had no error. */
static void handle_share_reply(struct load_clients *load, struct load_client *client, const struct sv2_message *reply,
			       double now)
{
	bool is_success = reply->type == SV2_SUBMIT_SUCCESS;
	uint32_t share_count = 0;

	for (unsigned slot = 0; slot < load->in_flight; slot++) {
		int32_t age = (int32_t)(reply->sequence - (uint32_t)client->slots[slot].number);

		if (client->slots[slot].send_time > 0 && (is_success ? age >= 0 : age == 0)) {
			load_clients_record_reply(load, client, slot, is_success, now);
			share_count++;
		}
	}
	if (is_success && share_count != reply->accepted_count)
		errx(2, "SubmitShares.Success counts %u shares; expected %u", reply->accepted_count, share_count);
}

static void handle_frame(struct load_clients *load, struct load_client *client, char *frame, size_t, double now)
{
	struct sv2_message message = {};
	struct error error;

	if (!sv2_message_decode(&message, frame, &error))
		errx(2, "%s", error.text);
	switch (message.type) {
	case SV2_SETUP_CONNECTION_SUCCESS:
		queue_channel_request(client, load->protocol == &load_v2_standard);
		break;
	case SV2_OPEN_STANDARD_CHANNEL_SUCCESS:
	case SV2_OPEN_EXTENDED_CHANNEL_SUCCESS:
		client->authorized = true;
		client->v2.channel_id = message.channel_id;
		client->extranonce2_size = message.extranonce_size;
		if (message.extranonce_size > 32)
			errx(2, "extranonce_size is %u; expected at most 32", message.extranonce_size);
		break;
	case SV2_NEW_STANDARD_JOB:
	case SV2_NEW_EXTENDED_JOB:
		/* A standard job does not show whether its block has transactions. */
		client->v2.is_job_full = message.type == SV2_NEW_STANDARD_JOB || message.merkle_path.size;
		client->v2.version = message.version;
		if (message.has_ntime) {
			client->v2.job_id = message.job_id;
			client->v2.ntime = message.ntime;
			load_clients_record_job(load, client, false, client->v2.is_job_full, now);
		}
		break;
	case SV2_SET_NEW_PREVHASH:
		load_clients_record_job(load, client, !digest_equal(&message.prevhash, &client->v2.prevhash),
					client->v2.is_job_full, now);
		client->v2.job_id = message.job_id;
		client->v2.ntime = message.ntime;
		client->v2.prevhash = message.prevhash;
		break;
	case SV2_SUBMIT_SUCCESS:
	case SV2_SUBMIT_ERROR:
		handle_share_reply(load, client, &message, now);
		break;
	case SV2_SETUP_CONNECTION_ERROR:
	case SV2_OPEN_CHANNEL_ERROR:
		errx(2, "%s: %.*s", sv2_message_get_name(message.type), (int)message.code.size,
		     (const char *)message.code.data);
	default:
		break;
	}
}

const struct load_protocol load_v2_extended = {sv2_find_frame, queue_setup, queue_share, handle_frame};
const struct load_protocol load_v2_standard = {sv2_find_frame, queue_setup, queue_share, handle_frame};
