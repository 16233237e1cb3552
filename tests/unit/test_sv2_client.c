#include "tests/unit/support/check.h"

#include "base/target.h"
#include "sv2/client.h"
#include "sv2/message.h"

enum { CHANNEL_ID = 7, GROUP_ID = 3, TIP_NTIME = 1000, RESULTS_MAX = 64 };

#define RECEIVE(...) receive_message(&(struct sv2_message){__VA_ARGS__})

/* The client, and what it has reported. */
static struct {
	struct upstream_session *session;
	struct error error;
	unsigned job_count;
	struct job *job;
	struct upstream_job identity;
	bool is_clean;
	char results[RESULTS_MAX + 1]; /* by share: 'a' accepted, 'r' rejected, 's' stale, '.' pending */
} client;

static void record_job(void *, struct job *job, const struct upstream_job *identity, bool is_clean)
{
	job_unref(client.job);
	client.job = job;
	client.identity = *identity;
	client.is_clean = is_clean;
	client.job_count++;
}

static void record_result(void *, const struct upstream_result *result)
{
	char *slot = &client.results[result->request_id - UPSTREAM_FIRST_REQUEST_ID];

	assert_int_equal(*slot, '.');
	*slot = (char)(result->is_stale ? 's' : result->rejection_reason ? 'r' : 'a');
}

static int free_client(void **)
{
	if (client.session)
		upstream_session_free(client.session);
	job_unref(client.job);
	memset(&client, 0, sizeof client);
	return 0;
}

static void create_client(const char *algorithm, bool has_refused_version_rolling)
{
	static const struct upstream_settings settings = {
		.url = {.host = "pool.invalid", .port = 3336, .display_name = "pool.invalid"}, .user = "user,secret"};

	free_client(nullptr);
	client.session = sv2_upstream_protocol.create(&(struct upstream_session_params){
		.settings = &settings,
		.algorithm = algorithm_find(algorithm, &client.error),
		.min_extranonce2_size = 3,
		.has_refused_version_rolling = has_refused_version_rolling,
		.hooks = {.handle_job = record_job, .handle_share_result = record_result}});
}

static bool receive_message(const struct sv2_message *message)
{
	struct bytes frame = {};

	sv2_message_encode(&frame, message);
	client.session->output.size = 0;
	bool ok = sv2_upstream_protocol.handle_message(client.session, (char *)frame.data, frame.size, &client.error);

	bytes_clear(&frame);
	return ok;
}

static struct sv2_message get_sent_message(enum sv2_message_type expected_type)
{
	struct sv2_message message = {};
	struct error error;

	assert_true(client.session->output.size > 0);
	assert_success(sv2_message_decode(&message, client.session->output.data, &error));
	assert_int_equal(message.type, expected_type);
	return message;
}

static void assert_failed(bool ok, const char *expected_reason)
{
	assert_false(ok);
	if (!strstr(client.error.text, expected_reason))
		fail_test("the reason is \"%s\"; expected \"%s\"", client.error.text, expected_reason);
}

static bool receive_setup_success(uint32_t flags)
{
	return RECEIVE(SV2_SETUP_CONNECTION_SUCCESS, .max_version = SV2_VERSION, .flags = flags);
}

static bool receive_channel(uint16_t extranonce_size)
{
	return RECEIVE(SV2_OPEN_EXTENDED_CHANNEL_SUCCESS, .channel_id = CHANNEL_ID, .group_id = GROUP_ID,
		       .target = target_from_difficulty(1, 1), .extranonce = {"AB", 2},
		       .extranonce_size = extranonce_size);
}

/* An `ntime` of 0 makes it a future job. */
static void receive_job(uint32_t channel_id, uint32_t job_id, uint32_t ntime)
{
	assert_true(RECEIVE(SV2_NEW_EXTENDED_JOB, .channel_id = channel_id, .job_id = job_id, .has_ntime = ntime,
			    .ntime = ntime, .allows_version_rolling = true, .coinbase_prefix = {"prefix", 6}));
}

static void receive_tip(uint32_t job_id)
{
	assert_true(RECEIVE(SV2_SET_NEW_PREVHASH, .channel_id = CHANNEL_ID, .job_id = job_id,
			    .prevhash = {{(uint8_t)job_id}}, .ntime = TIP_NTIME, .nbits = 0x1d00ffff));
}

static void start_mining(uint32_t setup_flags)
{
	create_client("sha256d", false);
	assert_true(receive_setup_success(setup_flags) && receive_channel(8));
	receive_job(CHANNEL_ID, 1, 0);
	receive_tip(1);
}

static void assert_job(unsigned expected_count, uint32_t expected_id, bool expected_clean)
{
	assert_int_equal(client.job_count, expected_count);
	assert_int_equal(client.identity.job_number, expected_id);
	assert_int_equal(client.is_clean, expected_clean);
}

/* Returns its sequence number. */
static uint32_t submit_share(void)
{
	client.session->output.size = 0;
	client.results[strlen(client.results)] = '.';
	upstream_session_submit_share(client.session, &(struct upstream_share){.job = client.identity});
	return get_sent_message(SV2_SUBMIT_EXTENDED_SHARE).sequence;
}

TEST(future_job_starts_only_when_a_tip_names_it)
{
	start_mining(0);
	assert_job(1, 1, true);
	receive_job(CHANNEL_ID, 2, 0);
	receive_job(GROUP_ID, 3, 0);
	receive_job(CHANNEL_ID, 4, 0);
	receive_job(CHANNEL_ID + 1, 5, TIP_NTIME);
	assert_job(1, 1, true);
	receive_job(CHANNEL_ID, 6, TIP_NTIME + 30);
	assert_job(2, 6, false);
	assert_true(client.job->prevhash.bytes[0] == 1 && client.job->ntime == TIP_NTIME + 30);
	receive_tip(3);
	assert_job(3, 3, true);
	assert_true(client.job->prevhash.bytes[0] == 3 && client.job->ntime == TIP_NTIME);
	receive_tip(4); /* the last tip voided that job, so this one precedes its own */
	assert_job(3, 3, true);
	receive_job(CHANNEL_ID, 4, 0);
	assert_job(4, 4, true);
	assert_true(RECEIVE(SV2_SET_GROUP_CHANNEL, .group_id = 9, .channel_ids = {"\1\0\0\0\7\0\0\0", 8}));
	receive_job(GROUP_ID, 7, TIP_NTIME);
	receive_job(9, 8, TIP_NTIME);
	assert_job(5, 8, false);
}

TEST(target_applies_to_waiting_jobs_and_prefix_only_to_later_ones)
{
	start_mining(0);
	receive_job(CHANNEL_ID, 2, 0);
	assert_true(RECEIVE(SV2_SET_TARGET, .channel_id = CHANNEL_ID, .target = target_from_difficulty(4, 1)));
	assert_true(RECEIVE(SV2_SET_EXTRANONCE_PREFIX, .channel_id = CHANNEL_ID, .extranonce = {"CDE", 3}));
	assert_true(client.job_count == 1 && client.identity.difficulty == 1);
	receive_tip(2);
	assert_true(client.identity.difficulty == 4 && client.job->coinb1.size == 8);
	assert_memory_equal(client.job->coinb1.data, "prefixAB", 8);
	receive_job(CHANNEL_ID, 3, TIP_NTIME);
	assert_memory_equal(client.job->coinb1.data, "prefixCDE", 9);
}

TEST(success_covers_its_count_of_unanswered_shares)
{
	start_mining(0);
	uint32_t first = submit_share();

	for (unsigned index = 1; index < 8; index++)
		submit_share();
	assert_int_equal(client.session->batch_size, 10);
	assert_true(RECEIVE(SV2_SUBMIT_ERROR, .channel_id = CHANNEL_ID, .sequence = first + 2));
	assert_true(RECEIVE(SV2_SUBMIT_ERROR, .channel_id = CHANNEL_ID, .sequence = first + 4,
			    .code = sv2_span_from_text("invalid-job-id")));
	assert_true(RECEIVE(SV2_SUBMIT_SUCCESS, .channel_id = CHANNEL_ID, .sequence = first + 5, .accepted_count = 3));
	assert_true(RECEIVE(SV2_SUBMIT_SUCCESS, .channel_id = CHANNEL_ID, .sequence = first + 8, .accepted_count = 9));
	assert_string_equal(client.results, ".arasa..");
	assert_int_equal(client.session->batch_size, 3);
	assert_true(RECEIVE(SV2_SUBMIT_SUCCESS, .channel_id = CHANNEL_ID, .sequence = first + 6,
			    .accepted_count = UINT32_MAX));
	assert_string_equal(client.results, "aarasaa.");
}

TEST(version_is_rolled_only_where_the_pool_allows_it)
{
	start_mining(0);
	assert_int_equal(client.job->version_mask, BIP320_VERSION_MASK);
	assert_true(RECEIVE(SV2_NEW_EXTENDED_JOB, .channel_id = CHANNEL_ID, .has_ntime = true));
	assert_int_equal(client.job->version_mask, 0);
	start_mining(SV2_REQUIRES_FIXED_VERSION);
	assert_int_equal(client.job->version_mask, 0);

	create_client("sha256d", false);
	assert_int_equal(get_sent_message(SV2_SETUP_CONNECTION).flags, SV2_REQUIRES_VERSION_ROLLING);
	assert_false(RECEIVE(SV2_SETUP_CONNECTION_ERROR, .flags = SV2_REQUIRES_VERSION_ROLLING));
	assert_true(client.session->params.has_refused_version_rolling && client.session->redirect.port == 3336);
	create_client("sha256d", true);
	assert_int_equal(get_sent_message(SV2_SETUP_CONNECTION).flags, 0);
}

TEST(client_asks_for_smaller_extranonces_down_to_its_minimum)
{
	struct sv2_message refusal = {SV2_OPEN_CHANNEL_ERROR,
				      .code = sv2_span_from_text("min-extranonce-size-too-large")};

	create_client("sha256d", false);
	bool ok = receive_setup_success(0);

	for (unsigned expected_size = 8; expected_size >= 3; expected_size--) {
		assert_true(ok);
		assert_int_equal(get_sent_message(SV2_OPEN_EXTENDED_CHANNEL).extranonce_size, expected_size);
		ok = receive_message(&refusal);
	}
	assert_failed(ok, "refused an extranonce2 of 3 bytes");
}

TEST(client_states_a_hashrate_only_if_the_pool_needs_one)
{
	struct sv2_message refusal = {SV2_OPEN_CHANNEL_ERROR, .code = sv2_span_from_text("invalid-nominal-hashrate")};

	create_client("sha256d", false);
	assert_true(receive_setup_success(0) && get_sent_message(SV2_OPEN_EXTENDED_CHANNEL).hashrate == 0);
	assert_true(receive_channel(8) && !client.session->output.size);

	create_client("sha256d", false);
	assert_true(receive_setup_success(0) && receive_message(&refusal));
	assert_true(get_sent_message(SV2_OPEN_EXTENDED_CHANNEL).hashrate > 0);
	assert_failed(receive_message(&refusal), "invalid-nominal-hashrate");

	create_client("sha256d", false);
	assert_true(receive_setup_success(0));
	assert_true(RECEIVE(SV2_OPEN_EXTENDED_CHANNEL_SUCCESS, .channel_id = CHANNEL_ID,
			    .target = target_from_difficulty(1e-20, 1), .extranonce_size = 8));
	struct sv2_message update = get_sent_message(SV2_UPDATE_CHANNEL);

	assert_true(update.channel_id == CHANNEL_ID && update.hashrate > 0);
}

TEST(connection_ends_with_the_reason)
{
	static const struct digest path[MERKLE_BRANCH_MAX + 1];
	static const uint8_t coinbase[COINBASE_MAX];
	struct sv2_span code = sv2_span_from_text("unknown-user user,secret");

	create_client("dynamo", false);
	assert_failed(receive_setup_success(0), "use a V1 port");
	create_client("sha256d", false);
	assert_failed(RECEIVE(SV2_SETUP_CONNECTION_SUCCESS, .max_version = 3), "version 3");
	assert_true(receive_setup_success(0));
	assert_failed(RECEIVE(SV2_OPEN_CHANNEL_ERROR, .code = code), "refused the login (unknown-user user,******)");
	assert_failed(receive_channel(33), "33 bytes");

	start_mining(0);
	assert_failed(RECEIVE(SV2_CLOSE_CHANNEL, .channel_id = GROUP_ID), "closed the channel (no reason given)");
	assert_failed(RECEIVE(SV2_SET_TARGET, .channel_id = CHANNEL_ID), "difficulty");
	assert_failed(RECEIVE(SV2_SET_NEW_PREVHASH, .channel_id = CHANNEL_ID), "nbits");
	assert_failed(RECEIVE(SV2_NEW_EXTENDED_JOB, .channel_id = CHANNEL_ID, .merkle_path = {path, sizeof path}),
		      "merkle path");
	assert_failed(RECEIVE(SV2_NEW_EXTENDED_JOB, .channel_id = CHANNEL_ID, .has_ntime = true,
			      .coinbase_suffix = {coinbase, sizeof coinbase}),
		      "coinbase exceeds");
	assert_true(RECEIVE(SV2_RECONNECT, .host = sv2_span_from_text("other.invalid"), .port = 1));
	assert_int_equal(client.session->redirect.port, 0);
	assert_failed(RECEIVE(SV2_RECONNECT, .port = 2), "Reconnect");
	assert_int_equal(client.session->redirect.port, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(future_job_starts_only_when_a_tip_names_it),
		cmocka_unit_test(target_applies_to_waiting_jobs_and_prefix_only_to_later_ones),
		cmocka_unit_test(success_covers_its_count_of_unanswered_shares),
		cmocka_unit_test(version_is_rolled_only_where_the_pool_allows_it),
		cmocka_unit_test(client_asks_for_smaller_extranonces_down_to_its_minimum),
		cmocka_unit_test(client_states_a_hashrate_only_if_the_pool_needs_one),
		cmocka_unit_test(connection_ends_with_the_reason),
	};

	return cmocka_run_group_tests(tests, nullptr, free_client);
}
