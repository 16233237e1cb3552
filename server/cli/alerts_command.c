/* assay alerts test: posts one alert to each webhook. It needs no running pool. */
#include <event2/event.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/command.h"
#include "http/alert_format.h"
#include "net/transport.h"

struct test_post {
	const struct alert_settings *webhook;
	struct alert_result result;
	bool is_complete;
};

static void handle_response(void *context, struct http_response *response)
{
	struct test_post *post = context;

	post->result = alert_parse_response(response, post->webhook);
	post->is_complete = true;
}

static struct alert_result send_test(struct event_base *base, const char *coin, const struct alert_settings *webhook)
{
	struct alert alert = {.is_test = true,
			      .messages = check_allocation(json_pack("{ss}", "", "this is a test alert")),
			      .time = get_wall_time()};
	struct http_client *client = http_client_create(base, &webhook->url);
	struct test_post post = {.webhook = webhook};

	alert_post(client, &alert, coin, webhook, 0, handle_response, &post);
	while (!post.is_complete)
		event_base_loop(base, EVLOOP_ONCE);
	http_client_free(client);
	json_decref(alert.messages);
	return post.result;
}

static void print_result(size_t index, const char *url, const struct alert_result *result, bool is_json)
{
	if (is_json) {
		json_t *row = check_allocation(json_pack("{sI ss sb ss?}", "index", (json_int_t)index, "url", url, "ok",
							 result->is_delivered, "error",
							 result->is_delivered ? nullptr : result->error.text));

		json_dumpf(row, stdout, JSON_COMPACT);
		putchar('\n');
		json_decref(row);
	} else if (result->is_delivered) {
		printf("ok    alerts[%zu]  %s accepted the test alert\n", index, url);
	} else {
		printf("FAIL  alerts[%zu]  %s\n", index, result->error.text);
	}
}

static enum exit_status send_tests(const struct settings *settings, bool is_json)
{
	struct event_base *base = check_allocation(event_base_new());
	enum exit_status status = EXIT_OK;

	signal(SIGPIPE, SIG_IGN);
	tls_load_authorities(settings);
	for (size_t i = 0; i < settings->alert_count; i++) {
		struct alert_result result = send_test(base, settings->coin->name, &settings->alerts[i]);

		print_result(i, settings->alerts[i].url.display_name, &result, is_json);
		if (!result.is_delivered)
			status = EXIT_CHECK_FAILED;
	}
	event_base_loop(base, EVLOOP_NONBLOCK); /* frees closed connections, which is deferred */
	event_base_free(base);
	return status;
}

static enum exit_status run_alerts(const struct arguments *arguments, struct error *error)
{
	if (strcmp(arguments->operand, "test") != 0) {
		error_set(error, "the action is \"%s\"; expected test", arguments->operand);
		return EXIT_ERROR;
	}
	struct settings *settings = settings_load(get_argument(arguments, "config"), error);
	bool ok = settings && (settings->alert_count || fail(error, "the settings have no \"alerts\""));
	enum exit_status status = ok ? send_tests(settings, get_argument(arguments, "json")) : EXIT_ERROR;

	settings_free(settings);
	return status;
}

const struct command command_alerts = {
	.name = "alerts",
	.summary = "Send a test alert to each webhook",
	.operand = "test",
	.details = "The exit status is 0 only if every webhook accepts it. The pool need not be running.",
	.options = {CONFIG_OPTION, {"json", 0, nullptr, "print one JSON object for each webhook"}},
	.run = run_alerts,
};
