#include "http/alert_format.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/json.h"
#include "mining/events.h"

enum {
	TIMEOUT_SECONDS = 15,
	RESPONSE_BYTES_MAX = 65536,
	LOGGED_BODY_BYTES_MAX = 300,
	SECRET_BYTES_MIN = 4,
	LATE_SECONDS = 300,

	/* ntfy takes 4,096 bytes, and Discord 2,000 characters. Escaping at most triples the bytes. */
	MESSAGE_BYTES_MAX = 600,
	PLAIN_BYTES_MAX = 1300,
	SUFFIX_BYTES_MAX = 64,

	DISCORD_NO_EMBEDS = 4,
	NTFY_DAILY_LIMIT_CODE = 42908,
	NTFY_DAILY_LIMIT_RETRY_SECONDS = 1800,
};

enum alert_priority get_event_priority(enum pool_event event)
{
	if (event <= EVENT_BLOCK_ORPHANED)
		return PRIORITY_BLOCK;
	return event == EVENT_WORKER_QUIET || event == EVENT_WORKER_RECOVERED || event == EVENT_BEST_SHARE
		       ? PRIORITY_LOW
		       : PRIORITY_NORMAL;
}

/* Requests */

static const char *get_first_subject(const struct alert *alert)
{
	return json_object_iter_key(json_object_iter(alert->messages));
}

static size_t count_other_subjects(const struct alert *alert)
{
	return json_object_size(alert->messages) - 1 + alert->unlisted_count;
}

/* The first message, as many of the other subjects as fit, and the time if the alert is late. */
static void format_plain_text(char text[PLAIN_BYTES_MAX], const struct alert *alert, const char *coin)
{
	void *item = json_object_iter(alert->messages);
	const char *message = json_string_value(json_object_iter_value(item)), *separator = ":";
	char *cursor = text + sprintf(text, "Assay (%.64s): ", coin);
	struct tm date;

	text_escape(cursor, MESSAGE_BYTES_MAX, message);
	cursor += strlen(cursor);
	if (count_other_subjects(alert)) {
		cursor += sprintf(cursor, " (and %zu more", count_other_subjects(alert));
		for (; (item = json_object_iter_next(alert->messages, item)); separator = ",") {
			struct quoted_name name = quote_name(json_object_iter_key(item));

			if (strlen(name.text) + SUFFIX_BYTES_MAX > (size_t)(text + PLAIN_BYTES_MAX - cursor))
				break;
			cursor += sprintf(cursor, "%s %s", separator, name.text);
		}
		cursor = stpcpy(cursor, ")");
	}
	if (get_wall_time() > alert->time + LATE_SECONDS && gmtime_r(&(time_t){(time_t)alert->time}, &date))
		strftime(cursor, (size_t)(text + PLAIN_BYTES_MAX - cursor), " (at %F %R UTC)", &date);
}

/* `cursor` is not at the first character. An underscore inside a word, common in worker names, is not markup. */
static bool is_markup(const unsigned char *cursor)
{
	if (*cursor == '_')
		return !isalnum(cursor[-1]) || !isalnum(cursor[1]);
	if (*cursor == ':')
		return cursor[1] != ' ' && !isdigit(cursor[1]);
	return strchr("@<>&*`~|[]#\\", *cursor);
}

/* Escape syntax differs between services, and some have none, so markup is replaced by its Unicode full-width form. A
 * node or an upstream pool supplies some of the unquoted text, so that may not mention anyone in a chat either. */
static void escape_markup(char *text, const char *plain, bool is_chat)
{
	const char *first_quote = strchr(plain, '"'), *last_quote = strrchr(plain, '"');
	size_t quote_count = 0;

	for (const char *cursor = plain; *cursor; cursor++)
		quote_count += *cursor == '"';
	for (const char *cursor = plain; *cursor; cursor++) {
		bool is_quoted = first_quote && cursor > first_quote && (cursor < last_quote || quote_count % 2);

		if (is_quoted ? is_markup((const unsigned char *)cursor) : is_chat && strchr("@<>", *cursor))
			text += sprintf(text, "\xef%c%c", 0xbc + (*cursor - 0x20) / 64, 0x80 + (*cursor - 0x20) % 64);
		else
			*text++ = *cursor;
	}
	*text = '\0';
}

static int get_utf16_length(const char *text)
{
	int length = 0;

	for (const unsigned char *cursor = (const unsigned char *)text; *cursor; cursor++)
		length += ((*cursor & 0xc0) != 0x80) + (*cursor >= 0xf0);
	return length;
}

static json_t *serialize_generic_alert(const struct alert *alert, const char *coin, const char *text)
{
	json_t *subjects = check_allocation(json_array()), *message;
	const char *subject;

	json_object_foreach (alert->messages, subject, message)
		json_array_append_new(subjects, json_string(subject));
	return json_pack("{ss so ss so ss so sI}", "event", alert->is_test ? "test" : pool_event_names[alert->event],
			 "coin", serialize_text(coin), "subject", get_first_subject(alert), "subjects", subjects,
			 "text", text, "time", serialize_time(alert->time), "others",
			 (json_int_t)count_other_subjects(alert));
}

static json_t *serialize_chat_message(const char *text, const struct alert_settings *webhook, int64_t chat_id)
{
	if (webhook->format == ALERT_DISCORD)
		return json_pack("{s:s, s:{s:[]}, s:i}", "content", text, "allowed_mentions", "parse", "flags",
				 DISCORD_NO_EMBEDS);
	if (webhook->format == ALERT_SLACK)
		return json_pack("{s:s, s:b, s:[{s:s, s:{s:s, s:s, s:b}}]}", "text", text, "mrkdwn", false, "blocks",
				 "type", "section", "text", "type", "plain_text", "text", text, "emoji", false);
	/* Telegram detects links and commands outside a code entity. */
	return json_pack("{s:o, s:s, s:[{s:s, s:i, s:i}]}", "chat_id",
			 chat_id ? json_sprintf("%" PRId64, chat_id) : json_string(webhook->chat_id), "text", text,
			 "entities", "type", "code", "offset", 0, "length", get_utf16_length(text));
}

/* The caller frees the result, which is nullptr if the webhook has no credentials. */
static char *format_authorization(const struct alert_settings *webhook)
{
	if (webhook->token)
		return format_string("Bearer %s", webhook->token);
	if (!webhook->user && !webhook->password)
		return nullptr;
	char *credentials =
		format_string("%s:%s", webhook->user ? webhook->user : "", webhook->password ? webhook->password : "");
	char *authorization = http_format_basic_authorization(credentials);

	free(credentials);
	return authorization;
}

void alert_post(struct http_client *client, const struct alert *alert, const char *coin,
		const struct alert_settings *webhook, int64_t chat_id,
		void (*handle_response)(void *context, struct http_response *response), void *context)
{
	char plain[PLAIN_BYTES_MAX], text[3 * PLAIN_BYTES_MAX], *authorization = format_authorization(webhook);
	struct http_request_params request = {
		.content_type = webhook->format == ALERT_NTFY ? "text/plain; charset=utf-8" : "application/json",
		.authorization = authorization,
		.body = check_allocation(evbuffer_new()),
		.timeout_seconds = TIMEOUT_SECONDS,
		.response_bytes_max = RESPONSE_BYTES_MAX,
		.handle_response = handle_response,
		.context = context,
	};

	format_plain_text(plain, alert, coin);
	escape_markup(text, plain, webhook->format != ALERT_JSON);
	if (webhook->format == ALERT_NTFY)
		evbuffer_add(request.body, text, strlen(text));
	else if (webhook->format == ALERT_JSON)
		append_json(request.body, serialize_generic_alert(alert, coin, text));
	else
		append_json(request.body, serialize_chat_message(text, webhook, chat_id));
	http_client_post(client, &request);
	evbuffer_free(request.body);
	free(authorization);
}

/* Responses */

/* Overwrites each occurrence of each part of `secret`, which may be nullptr. */
static void redact_secret(char *text, const char *secret, const char *separators, size_t min_length)
{
	for (size_t length; secret && *secret; secret += length + (secret[length] != '\0')) {
		length = strcspn(secret, separators);
		for (char *match = text; length >= min_length && (match = memmem(match, strlen(match), secret, length));
		     match += length)
			memset(match, '*', length);
	}
}

/* An error page may repeat the request's path or headers. */
static void describe_failure(struct error *error, int status, char *body, const struct alert_settings *webhook)
{
	char *authorization = format_authorization(webhook), excerpt[LOGGED_BODY_BYTES_MAX];

	redact_secret(body, webhook->url.path, "/?&=:%", SECRET_BYTES_MIN);
	redact_secret(body, authorization, " ", 1);
	redact_secret(body, webhook->password, "", 1);
	for (char *cursor = body; (cursor = strpbrk(cursor, "\r\n\t"));)
		*cursor = ' ';
	text_escape(excerpt, sizeof excerpt, body);
	error_set(error, "%s responded to an alert with HTTP status %d%s%s", webhook->url.display_name, status,
		  *excerpt ? " and the body " : "", excerpt);
	free(authorization);
}

/* Discord's retry_after is in milliseconds in older versions of its API, so a header takes precedence. */
static void parse_error_body(struct alert_result *result, const char *body, enum alert_format format)
{
	json_t *root = json_loads(body, 0, nullptr);
	const json_t *parameters = format == ALERT_TELEGRAM ? json_object_get(root, "parameters") : root;

	if (result->delay_seconds == 0)
		result->delay_seconds = fmax(json_number_value(json_object_get(parameters, "retry_after")), 0);
	if (format == ALERT_TELEGRAM)
		result->new_chat_id = json_integer_value(json_object_get(parameters, "migrate_to_chat_id"));
	if (format == ALERT_NTFY && json_integer_value(json_object_get(root, "code")) == NTFY_DAILY_LIMIT_CODE)
		result->delay_seconds = fmax(result->delay_seconds, NTFY_DAILY_LIMIT_RETRY_SECONDS);
	json_decref(root);
}

struct alert_result alert_parse_response(const struct http_response *response, const struct alert_settings *webhook)
{
	int status = response->status;
	struct alert_result result = {.is_delivered = status / 100 == 2,
				      .is_retryable = status == 0 || status == 408 || status == 429 || status >= 500,
				      .delay_seconds = response->retry_after_seconds};

	if (!status) {
		error_set(&result.error, "cannot send an alert to %s: %s", webhook->url.display_name,
			  response->error_message);
	} else if (!result.is_delivered) {
		size_t size = evbuffer_get_length(response->body);
		char *body = allocate_array(size + 1, 1);

		evbuffer_copyout(response->body, body, size);
		parse_error_body(&result, body, webhook->format);
		describe_failure(&result.error, status, body, webhook);
		free(body);
	}
	return result;
}
