#include "tests/unit/support/check.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/memory.h"
#include "config/json_file.h"
#include "config/settings.h"

#define NODE "'nodes': [{'url': 'http://127.0.0.1'}]"
#define MINIMAL "'coin': 'bitcoin', " NODE ", 'payout': {'address': 'a'}"
#define WITH_NODE(node) "{'coin': 'bitcoin', 'payout': {'address': 'a'}, 'nodes': [" node "]}"

#define WITH_UPSTREAM(scheme, fingerprint) \
	"{'coin': 'bitcoin', 'upstream': {'url': '" scheme "://h:1', 'user': 'u', 'fingerprint': '" fingerprint "'}}"
#define DIGEST "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

static struct error error;

/* Replaces single quotes with double quotes, and backticks with single quotes, to keep the cases readable. */
static struct settings *try_parse_settings(const char *quoted)
{
	char *text = check_allocation(strdup(quoted));

	for (char *cursor = text; *cursor; cursor++)
		*cursor = (char)(*cursor == '\'' ? '"' : *cursor == '`' ? '\'' : *cursor);
	json_t *root = json_file_parse(text, strlen(text), &error);
	struct settings *settings = root ? settings_from_json(root, &error) : nullptr;

	json_decref(root);
	free(text);
	return settings;
}

static struct settings *parse_valid_settings(const char *quoted)
{
	struct settings *settings = try_parse_settings(quoted);

	if (!settings)
		fail_test("%s", error.text);
	return settings;
}

static bool is_allowed(const struct settings *settings, const char *text)
{
	struct in6_addr address;

	assert_int_equal(inet_pton(AF_INET6, text, &address), 1);
	return subnets_contain(&settings->access.allow, &address);
}

TEST(minimal_settings_get_defaults)
{
	struct settings *settings = parse_valid_settings("{" MINIMAL "}");

	assert_string_equal(settings->nodes[0].cookie, "/home/u/.bitcoin/.cookie");
	assert_string_equal(settings->data_dir, "/home/u/.local/state/assay/bitcoin");
	assert_int_equal(settings->listener_count, 1);
	assert_string_equal(settings->listeners[0].listen.text, "0.0.0.0:3333");
	assert_true(settings->http.enabled);
	assert_string_equal(settings->http.listen.text, "127.0.0.1:8080");
	assert_int_equal(settings->validator.kind, DEVICE_AUTO);
	assert_int_equal(settings->workers.kind, DEVICE_NONE);
	assert_int_equal(settings->payout.mode, PAYOUT_SOLO);
	assert_int_equal(settings->payout.coinbase_bytes, 16384);
	assert_true(settings->payout.fee_percent == 0);
	assert_true(settings->limits.connections_per_source > 100000);
	settings_free(settings);
}

TEST(listeners_can_be_disabled)
{
	struct settings *settings = parse_valid_settings("{" MINIMAL ", 'stratum': [], 'http': false}");

	assert_int_equal(settings->listener_count, 0);
	assert_false(settings->http.enabled);
	settings_free(settings);
}

TEST(only_private_networks_are_allowed_unless_listed)
{
	struct settings *defaults = parse_valid_settings("{" MINIMAL "}");
	struct settings *listed =
		parse_valid_settings("{" MINIMAL ", 'access': {'allow': ['192.0.2.77/25', '2001:db8::1']}}");

	assert_true(is_allowed(defaults, "::1") && is_allowed(defaults, "::ffff:172.31.0.1") &&
		    is_allowed(defaults, "fd00::1"));
	assert_false(is_allowed(defaults, "::ffff:172.32.0.1") || is_allowed(defaults, "2001:db8::1"));
	assert_true(is_allowed(listed, "::ffff:192.0.2.127") && is_allowed(listed, "2001:db8::1"));
	assert_false(is_allowed(listed, "::ffff:192.0.2.128") || is_allowed(listed, "2001:db8::2") ||
		     is_allowed(listed, "::1"));
	settings_free(defaults);
	settings_free(listed);
}

TEST(unambiguous_variations_are_accepted)
{
	struct settings *settings = parse_valid_settings(
		"\xef\xbb\xbf{\r\n'Coin ': ' LITECOIN', 'nodes': ' localhost ', 'payout': {'address': ' a\\t',"
		"'mode': 'PPLNS', 'window': '1.5', 'tag': null}, 'workers': 'OpenCL:2',\r\n\r\n"
		"'stratum': {'listen': '[::]:0'}, 'data_dir': '~/pool'}\r\n");

	assert_string_equal(settings->coin->name, "litecoin");
	assert_string_equal(settings->nodes[0].url.display_name, "http://localhost:9332");
	assert_string_equal(settings->payout.address, "a");
	assert_true(settings->payout.mode == PAYOUT_PPLNS && settings->payout.window == 1.5);
	assert_true(settings->workers.kind == DEVICE_OPENCL && settings->workers.index == 2);
	assert_int_equal(settings->listeners[0].listen.address.ss_family, AF_INET6);
	assert_string_equal(settings->data_dir, "/home/u/pool");
	settings_free(settings);
}

TEST(url_display_name_omits_credentials_and_path)
{
	struct settings *settings = parse_valid_settings(WITH_NODE("'https://me:p%40ss@[::1]/key?more'"));
	const struct node_settings *node = &settings->nodes[0];

	assert_string_equal(node->url.display_name, "https://[::1]:443");
	assert_string_equal(node->url.host, "::1");
	assert_string_equal(node->url.path, "/key?more");
	assert_string_equal(node->user, "me");
	assert_string_equal(node->password, "p@ss");
	assert_null(node->cookie);
	settings_free(settings);
}

TEST(auxiliary_upstream_and_alert_settings_get_defaults)
{
	struct settings *settings = parse_valid_settings(
		"{" MINIMAL ", 'auxiliary': [{'name': 'Namecoin', 'node': 'localhost', 'address': 'd'}],"
		"'upstream': [{'url': 'stratum+ssl://pool.example:4', 'user': 'u'}],"
		"'alerts': ['https://discord.com/api/webhooks/1/x', 'https://discordapp.com/x', "
		"'https://PTB.discord.com/x',"
		"'https://notdiscord.com/x', 'https://ntfy.sh/x']}");

	assert_int_equal(settings->auxiliary[0].maturity, 100);
	assert_int_equal(settings->auxiliary[0].node.url.port, 8336);
	assert_true(settings->upstream[0].url.tls);
	assert_string_equal(settings->upstream[0].password, "x");
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(settings->alerts[i].format, ALERT_DISCORD);
	assert_int_equal(settings->alerts[3].format, ALERT_JSON);
	assert_int_equal(settings->alerts[4].daily_limit, 250);
	settings_free(settings);
}

TEST(fingerprint_is_accepted_in_each_openssl_format)
{
	static const char *const cases[] = {
		WITH_UPSTREAM("stratum+ssl", DIGEST),
		WITH_UPSTREAM("stratum+ssl", "SHA2-256(stdin)= " DIGEST),
		WITH_UPSTREAM("stratum+tls", "sha256 Fingerprint=00:01:02:03:04:05:06:07:08:09:0A:0B:0C:0D:0E:0F:"
					     "10:11:12:13:14:15:16:17:18:19:1A:1B:1C:1D:1E:1F"),
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct settings *settings = parse_valid_settings(cases[i]);
		const struct fingerprint *fingerprint = &settings->upstream[0].fingerprint;

		assert_true(fingerprint->is_set);
		for (size_t j = 0; j < sizeof fingerprint->sha256; j++)
			assert_int_equal(fingerprint->sha256[j], j);
		settings_free(settings);
	}
}

#define WITH_ZMQ(host, zmq) WITH_NODE("{'url': '" host "', 'cookie': 'c', 'zmq': '" zmq "'}")

TEST(zmq_bind_address_becomes_a_connect_address)
{
	static const struct {
		const char *text, *expected_address;
	} cases[] = {
		{WITH_ZMQ("node", "tcp://other:1"), "tcp://other:1"},
		{WITH_ZMQ("node", "tcp://*:2"), "tcp://node:2"},
		{WITH_ZMQ("node", "tcp://0.0.0.0:3"), "tcp://node:3"},
		{WITH_ZMQ("[::1]", "tcp://[::]:4"), "tcp://[::1]:4"},
		{WITH_ZMQ("node", "unix:/run/zmq"), "ipc:///run/zmq"},
		{WITH_ZMQ("node", "ipc:///run/zmq"), "ipc:///run/zmq"},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct settings *settings = parse_valid_settings(cases[i].text);

		assert_string_equal(settings->nodes[0].zmq, cases[i].expected_address);
		settings_free(settings);
	}
}

TEST(error_message_has_the_cause_and_no_secret)
{
	static const struct {
		const char *text, *expected_message;
	} cases[] = {
		{"", "empty"},
		{"[]", "must be an object"},
		{"{'a': 1,\n// SECRET\n}", "line 2, column 1: JSON has no comments"},
		{"{'a': ['SECRET',\n]}", "trailing comma"},
		{"{'password': SECRET}", "invalid JSON"},
		{"{'password': `SECRET`}", "double quotes"},
		{"{'password': \xe2\x80\x9cSECRET\xe2\x80\x9d}", "double quotes"},
		{"{'password': 'SECRET\\q'}", "backslash"},
		{"{'password': 'SECRET", "unexpected end of file"},
		{"{'password': 'SECRET\xe9'}", "UTF-8"},
		{"{'coin': 1, 'coin': 2}", "duplicate key"},
		{"{'coin': 1, 'COIN': 2}", "twice"},
		{"{}", "\"coin\" is missing"},
		{"{'coin': 'litcoin'}", "did you mean \"litecoin\"?"},
		{"{'coin': 'bitcoin'}", "\"nodes\" is missing"},
		{"{'coin': 'bitcoin', " NODE "}", "\"payout.address\" is missing"},
		{"{" MINIMAL ", 'startum': []}", "\"startum\" is not a setting; did you mean \"stratum\"?"},
		{"{" MINIMAL ", 'ledger': {'size': 1}}", "\"ledger.size\" is not a setting; choose from keep_days"},
		{"{" MINIMAL ", 'http': {'listen': '0.0.0.0:80'}}", "add a \"password\""},
		{"{" MINIMAL ", 'http': {'password': ''}}", "\"http.password\" is empty"},
		{"{" MINIMAL ", 'stratum': [{}, {'listen': 3333}]}", "\"stratum[1].listen\" must be an IP address"},
		{"{" MINIMAL ", 'stratum': [{'listen': '::1:3333'}]}", "brackets"},
		{"{" MINIMAL ", 'stratum': [{'difficulty': {'min': 2, 'max': 1}}]}", "\"min\" 2 above \"max\" 1"},
		{"{" MINIMAL ", 'stratum': [{'difficulty': {'start': '0,5'}}]}", "decimal number"},
		{"{" MINIMAL ", 'stratum': [{'tls_key': 'k'}]}", "tls_certificate"},
		{"{" MINIMAL ", 'limits': {'workers': '10.000'}}", "without a decimal point or digit grouping"},
		{"{" MINIMAL ", 'ledger': {'keep_mb': 0}}", "is 0; expected an integer from 1 to 10000000"},
		{"{" MINIMAL ", 'quiet_seconds': 'SECRET'}", "is not a decimal number"},
		{"{" MINIMAL ", 'access': {'allow': ['10.0.0.0/33']}}", "\"access.allow[0]\""},
		{"{" MINIMAL ", 'workers': {'device': 'opencl:'}}", "opencl:N"},
		{"{" MINIMAL ", 'alerts': ['ntfy.sh/SECRET']}", "https://"},
		{"{" MINIMAL ", 'alerts': [{'url': 'http://h/SECRET', 'token': 'SECRET\\r\\nx'}]}", "line break"},
		{"{" MINIMAL ", 'alerts': ['https://api.telegram.org/botSECRET/sendMessage']}", "chat_id"},
		{"{" MINIMAL ", 'upstream': [{'url': 'h', 'user': 'u', 'password': 'SECRET'}]}", "has no port"},
		{WITH_NODE("'http://u:1/SECRET@h'"), "\"nodes[0].url\" has an ambiguous @"},
		{WITH_NODE("'http://u:SECRET h@h'"), "has an ambiguous @"},
		{WITH_NODE("'ftp://u:SECRET@h'"), "must start with http://"},
		{WITH_NODE("'http://h:99999/SECRET'"), "is not a URL"},
		{WITH_NODE("'http://192.0.2.1'"), "\"nodes[0]\" needs the path of the node's \"cookie\""},
		{WITH_NODE("'http://127.0.0.1:8333'"),
		 "no bitcoin node in the default directories is configured on port 8333"},
		{WITH_NODE("'http://127.0.0.2:8332'"), "the local bitcoin node is configured on 127.0.0.1"},
		{WITH_NODE("{'url': 'localhost', 'zmq': 'tcp://h'}"), "invalid \"zmq\""},
		{"{" MINIMAL ", 'access': {'password': {'env': 'SECRET'}}}", "is not set"},
		{"{" MINIMAL ", 'access': {'password': {'file': '/dev/null'}}}", "expected one line"},
		{"{" MINIMAL ", 'access': {'password': {}}}", "exactly one of"},
		{WITH_UPSTREAM("stratum+tcp", DIGEST), "requires a stratum+ssl:// URL"},
		{WITH_UPSTREAM("stratum2+tcp", DIGEST), "requires a stratum+ssl:// URL"},
		{WITH_UPSTREAM("stratum+ssl", DIGEST "00"), "64 hex digits"},
		{WITH_UPSTREAM("stratum+ssl", "SHA1 Fingerprint=00:01:02"), "64 hex digits"},
		{WITH_NODE("{'url': 'h', 'password': 'SECRET'}"), "both \"user\" and \"password\""},
		{WITH_NODE("{'url': 'h', 'password: SECRET': 1}"), "is not a setting"},
		{WITH_NODE("1,2,3,4,5,6,7,8,9"), "the maximum is 8"},
		{"{'coin': 'dynamo', " NODE ", 'payout': {'address': 'a', 'mode': 'pplns'}}", "use solo"},
		{"{'coin': 'dynamo', " NODE ", 'payout': {'address': 'a', 'fee_percent': 1}}", "is 1; expected 0"},
	};
	size_t failure_count = 0;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_null(try_parse_settings(cases[i].text));
		if (!strstr(error.text, cases[i].expected_message) || strstr(error.text, "SECRET")) {
			print_error("%s\nactual: %s\n", cases[i].text, error.text);
			failure_count++;
		}
	}
	assert_int_equal(failure_count, 0);
}

TEST(examples_and_builtin_profiles_load)
{
	static const char *const examples[] = {"conf/solo.json", "conf/pool.json", "conf/proxy.json"};
	size_t count = 0;

	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		struct settings *settings = settings_load(examples[i], &error);

		assert_non_null(settings);
		settings_free(settings);
	}
	for (struct coin *coin; (coin = coin_load_builtin(count)); count++) {
		struct coin *by_name = coin_load(coin->name, &error);

		assert_non_null(by_name);
		coin_free(by_name);
		coin_free(coin);
	}
	assert_int_equal(count, 16);
}

/* Returns the changes that settings_combine does not apply, one on each line. The caller frees it. */
static char *combine_settings(struct settings *combined, const struct settings *running, const struct settings *updated)
{
	json_t *unapplied = json_array();
	char *text = format_string("%s", "");

	settings_combine(combined, running, updated, unapplied);
	for (size_t i = 0; i < json_array_size(unapplied); i++) {
		char *extended = format_string("%s%s\n", text, json_string_value(json_array_get(unapplied, i)));

		free(text);
		text = extended;
	}
	json_decref(unapplied);
	return text;
}

#define PAYOUT(members) "{'coin': 'bitcoin', " NODE ", 'payout': {" members "}}"
#define AUXILIARY(members) \
	"{" MINIMAL ", 'auxiliary': [{'name': 'namecoin', 'node': 'localhost', 'address': 'd'" members "}]}"

TEST(reload_applies_reloadable_fields_without_warning)
{
	struct settings *running = parse_valid_settings("{" MINIMAL ", 'workers': {'tuning': {'a': 1}}}"), combined;
	struct settings *updated = parse_valid_settings(
		"{'coin': 'bitcoin', " NODE ", 'payout': {'address': 'a', 'window': 3, 'fee_percent': 1, 'tag': 't'},"
		"'workers': {'tuning': {'a': 1}}, 'stratum': [{}, {}], 'limits': {'workers': 5}, 'alerts': "
		"'http://localhost/x'}");
	char *unapplied = combine_settings(&combined, running, updated);

	assert_string_equal(unapplied, "");
	assert_true(combined.payout.window == 3 && combined.payout.fee_percent == 1);
	assert_string_equal(combined.payout.tag, "t");
	assert_true(combined.listener_count == 2 && combined.alert_count == 1 && combined.limits.workers == 5);
	free(unapplied);
	settings_free(updated);
	settings_free(running);
}

TEST(reload_applies_changes_to_nodes_and_auxiliary_chains)
{
	static const char *const cases[][2] = {
		{AUXILIARY(""), AUXILIARY(", 'maturity': 7")},
		{"{" MINIMAL "}", AUXILIARY("")},
		{WITH_NODE("'localhost/a'"), WITH_NODE("'localhost/b'")},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct settings *running = parse_valid_settings(cases[i][0]),
				*updated = parse_valid_settings(cases[i][1]), combined;
		char *unapplied = combine_settings(&combined, running, updated);

		assert_string_equal(unapplied, "");
		assert_true(settings_have_same_peers(&combined, updated));
		assert_false(settings_have_same_peers(&combined, running));
		free(unapplied);
		settings_free(updated);
		settings_free(running);
	}
}

TEST(reload_keeps_and_reports_fields_that_require_a_restart)
{
	static const struct {
		const char *running, *updated, *expected_key;
	} cases[] = {
		{"{" MINIMAL "}", "{'coin': 'litecoin', " NODE ", 'payout': 'a'}", "\"coin\""},
		{"{" MINIMAL "}", PAYOUT("'address': 'a', 'mode': 'pplns'"), "\"payout.mode\""},
		{"{" MINIMAL "}", PAYOUT("'address': 'a', 'fee_address': 'b', 'fee_percent': 1"),
		 "\"payout.fee_percent\""},
		{"{" MINIMAL "}", "{" MINIMAL ", 'workers': true}", "\"workers\""},
		{"{" MINIMAL "}", "{" MINIMAL ", 'validator': {'tuning': {'a': 1}}}", "\"validator\""},
		{"{" MINIMAL "}", "{" MINIMAL ", 'http': false}", "\"http\""},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct settings *running = parse_valid_settings(cases[i].running),
				*updated = parse_valid_settings(cases[i].updated), combined;
		char *unapplied = combine_settings(&combined, running, updated);

		if (!strstr(unapplied, cases[i].expected_key))
			fail_test("expected a warning for %s; actual: %s", cases[i].expected_key, unapplied);
		assert_true(combined.coin == running->coin);
		assert_true(combined.payout.mode == PAYOUT_SOLO && combined.payout.fee_percent == 0);
		assert_int_equal(combined.workers.kind, DEVICE_NONE);
		free(unapplied);
		settings_free(updated);
		settings_free(running);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(minimal_settings_get_defaults),
		cmocka_unit_test(listeners_can_be_disabled),
		cmocka_unit_test(only_private_networks_are_allowed_unless_listed),
		cmocka_unit_test(unambiguous_variations_are_accepted),
		cmocka_unit_test(url_display_name_omits_credentials_and_path),
		cmocka_unit_test(auxiliary_upstream_and_alert_settings_get_defaults),
		cmocka_unit_test(fingerprint_is_accepted_in_each_openssl_format),
		cmocka_unit_test(zmq_bind_address_becomes_a_connect_address),
		cmocka_unit_test(error_message_has_the_cause_and_no_secret),
		cmocka_unit_test(examples_and_builtin_profiles_load),
		cmocka_unit_test(reload_applies_reloadable_fields_without_warning),
		cmocka_unit_test(reload_applies_changes_to_nodes_and_auxiliary_chains),
		cmocka_unit_test(reload_keeps_and_reports_fields_that_require_a_restart),
	};

	setenv("HOME", "/home/u", 1);
	unsetenv("STATE_DIRECTORY");
	unsetenv("XDG_STATE_HOME");
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
