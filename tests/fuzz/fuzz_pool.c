/* The input is the plaintext from an upstream pool, which the clients of both protocols get. Each job that one delivers
 * must be valid for mining, and no share may get two results. */
#include <assert.h>

#include "sv1/client.h"
#include "sv2/client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct fuzzed_client {
	struct upstream_session *session;
	size_t pending_count;
};

static void check_job(void *context, struct job *job, const struct upstream_job *upstream_job, bool)
{
	static struct work work;
	struct fuzzed_client *client = context;
	struct upstream_share share = {.job = *upstream_job, .ntime = job->ntime};
	uint8_t extranonce[EXTRANONCE_MAX] = {};
	struct payee empty_payee = {};
	struct header header;

	assert(job_get_coinbase_size(job, &empty_payee) <= COINBASE_MAX && !(job->version & job->version_mask));
	assert(job->extranonce2_size >= 2 && job->extranonce2_size <= EXTRANONCE_MAX && upstream_job->difficulty > 0);
	assert(job->min_ntime <= job->ntime && job->ntime <= job->max_ntime);
	work_init(&work, job, &empty_payee, extranonce, upstream_job->difficulty);
	work_build_header(&work, &header, extranonce, 1);
	upstream_session_submit_share(client->session, &share);
	client->pending_count++;
	job_unref(job);
}

static void check_share_result(void *context, const struct upstream_result *result)
{
	struct fuzzed_client *client = context;

	assert(client->pending_count && result->request_id && result->difficulty > 0);
	assert(result->rejection_reason ? *result->rejection_reason : !result->is_stale);
	client->pending_count--;
}

static void run_client(const struct upstream_protocol *protocol, const char *text, size_t size)
{
	static const struct upstream_settings settings = {
		.url = {.host = "pool.invalid", .port = 3333, .display_name = "pool.invalid"}, .user = "user"};
	struct fuzzed_client client = {};
	struct error error;
	size_t message_size = protocol->find_message(text, size);

	if (!message_size)
		return;
	client.session = protocol->create(&(struct upstream_session_params){
		.settings = &settings,
		.algorithm = algorithm_find("sha256d", &error),
		.min_extranonce2_size = 2,
		.session_id = "",
		.hooks = {.context = &client, .handle_job = check_job, .handle_share_result = check_share_result},
	});
	while (message_size && message_size <= UPSTREAM_MESSAGE_BYTES_MAX &&
	       protocol->handle_message(client.session, text, message_size, &error)) {
		text += message_size;
		size -= message_size;
		message_size = protocol->find_message(text, size);
	}
	assert(client.session->batch_size > 0);
	upstream_session_free(client.session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	run_client(&sv1_upstream_protocol, (const char *)data, size);
	run_client(&sv2_upstream_protocol, (const char *)data, size);
	return 0;
}
