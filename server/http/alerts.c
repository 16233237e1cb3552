#include "http/alerts.h"

#include <inttypes.h>
#include <openssl/sha.h>

#include "base/background.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "config/state_file.h"
#include "http/alert_queue.h"

enum {
	DAY_SECONDS = 86400,
	RETRY_SECONDS_MAX = 300,
	CHAT_INTERVAL_SECONDS = 1,          /* between posts: Slack's and Telegram's limit */
	LOW_PRIORITY_INTERVAL_SECONDS = 60, /* between alerts of one type */
	DAILY_LIMIT_CHECK_SECONDS = 60,
	SAVE_RETRY_SECONDS = 5,
};

static const struct rate_limit post_limit = {.burst = 10, .interval_seconds = 15};

/* The part of daily_limit that may be used up when an alert of each priority is posted. */
static const double daily_fractions[] = {[PRIORITY_LOW] = 0.6, [PRIORITY_NORMAL] = 0.8, [PRIORITY_BLOCK] = 1};

struct webhook {
	struct alerts *alerts;
	struct digest id;
	const struct alert_settings *settings; /* nullptr until a stored queue is matched with the settings */
	struct http_client *http_client;
	int64_t chat_id; /* to which Telegram has redirected it, or 0 */

	struct alert_queue queue;
	struct event *timer;
	struct rate_limiter posts;
	double next_post_time, next_event_times[POOL_EVENT_COUNT]; /* monotonic */
	double requested_time; /* monotonic; the service has asked for no post before it */
	unsigned failure_count;
	struct log_limit failure_log;
};

struct alerts {
	struct event_base *base;
	const char *coin;
	struct webhook *webhooks[ALERTS_MAX];
	size_t count;
	json_t *numbers;

	char *path;
	struct background *writer;
	struct event *save_timer;
	bool is_dirty;
	char *saved_text; /* `writer` has it and the next two fields, unless it is nullptr */
	bool is_saved;
	struct error save_error;
	struct log_limit save_log;
};

/* The file. At most one write is pending. */

static void mark_dirty(struct alerts *alerts)
{
	if (!alerts->is_dirty && !alerts->saved_text)
		timer_start(alerts->save_timer, 0);
	alerts->is_dirty = true;
}

static char *serialize_state(const struct alerts *alerts)
{
	json_t *webhooks = check_allocation(json_array());

	for (size_t i = 0; i < alerts->count; i++) {
		const struct webhook *webhook = alerts->webhooks[i];
		double delay_seconds = webhook->requested_time - get_monotonic_time();

		json_array_append_new(webhooks, json_pack("{ss sI sf so}", "id", digest_format(&webhook->id).text,
							  "chat_id", (json_int_t)webhook->chat_id, "retry_time",
							  delay_seconds > 0 ? get_wall_time() + delay_seconds : 0,
							  "queue", alert_queue_serialize(&webhook->queue)));
	}
	json_t *root = check_allocation(json_pack("{so sO}", "webhooks", webhooks, "numbers", alerts->numbers));
	char *text = check_allocation(json_dumps(root, JSON_COMPACT));

	json_decref(root);
	return text;
}

static void run_save(void *context)
{
	struct alerts *alerts = context;

	alerts->is_saved = state_file_save(alerts->path, alerts->saved_text, &alerts->save_error);
}

static void complete_save(void *context)
{
	struct alerts *alerts = context;

	free(alerts->saved_text);
	alerts->saved_text = nullptr;
	if (!alerts->is_saved)
		log_warning_limited(&alerts->save_log, "%s; a restart would lose the waiting alerts",
				    alerts->save_error.text);
	alerts->is_dirty |= !alerts->is_saved;
	if (alerts->is_dirty)
		timer_start(alerts->save_timer, alerts->is_saved ? 0 : SAVE_RETRY_SECONDS);
}

static TIMER_CALLBACK(start_save, context)
{
	struct alerts *alerts = context;

	alerts->is_dirty = false;
	alerts->saved_text = serialize_state(alerts);
	background_run(alerts->writer, run_save, complete_save, alerts);
}

/* Posting */

/* ntfy counts messages by sender, so all webhooks at one server share its limit. */
static double get_daily_usage(const struct webhook *webhook)
{
	const struct alerts *alerts = webhook->alerts;
	unsigned count = 0;

	for (size_t i = 0; i < alerts->count; i++) {
		const struct webhook *other = alerts->webhooks[i];

		if (other == webhook ||
		    (webhook->settings->format == ALERT_NTFY &&
		     strcmp(other->settings->url.display_name, webhook->settings->url.display_name) == 0))
			count += alert_queue_get_daily_count(&other->queue) + (other->queue.in_flight != nullptr);
	}
	return webhook->settings->daily_limit ? (double)count / webhook->settings->daily_limit : 0;
}

/* After half of their allowance, the rest is spread over a day, so that a flapping rig does not silence the others. */
static double get_low_priority_interval(const struct webhook *webhook)
{
	double half_allowance = daily_fractions[PRIORITY_LOW] / 2;

	return get_daily_usage(webhook) < half_allowance
		       ? LOW_PRIORITY_INTERVAL_SECONDS
		       : fmax(LOW_PRIORITY_INTERVAL_SECONDS,
			      DAY_SECONDS / (half_allowance * webhook->settings->daily_limit));
}

static void handle_failure(struct webhook *webhook, const struct alert_result *result)
{
	bool has_moved = result->new_chat_id && result->new_chat_id != webhook->chat_id;
	bool should_retry =
		(result->is_retryable || has_moved) && get_monotonic_time() < webhook->queue.in_flight->expiry_time;

	if (has_moved) {
		webhook->chat_id = result->new_chat_id;
		log_warning("the Telegram chat has moved, and alerts follow it; set \"chat_id\" to %" PRId64,
			    webhook->chat_id);
	} else {
		log_warning_limited(&webhook->failure_log, "%s; it %s", result->error.text,
				    should_retry ? "will be retried" : "is dropped");
	}
	webhook->next_post_time =
		get_monotonic_time() + backoff_get_seconds(++webhook->failure_count, 1, RETRY_SECONDS_MAX);
	alert_queue_end_post(&webhook->queue, should_retry);
}

static void handle_response(void *context, struct http_response *response)
{
	struct webhook *webhook = context;
	struct alert_result result = alert_parse_response(response, webhook->settings);
	enum pool_event event = webhook->queue.in_flight->event;
	double now = get_monotonic_time();

	webhook->requested_time = now + fmin(result.delay_seconds, DAY_SECONDS);
	if (result.is_delivered) {
		alert_queue_end_post(&webhook->queue, false);
		alert_queue_count_post(&webhook->queue);
		webhook->failure_count = 0;
		webhook->next_post_time = now + (webhook->settings->format == ALERT_JSON ? 0 : CHAT_INTERVAL_SECONDS);
		if (get_event_priority(event) == PRIORITY_LOW)
			webhook->next_event_times[event] = now + get_low_priority_interval(webhook);
	} else {
		handle_failure(webhook, &result);
	}
	mark_dirty(webhook->alerts);
	timer_start(webhook->timer, 0);
}

/* Returns the seconds until an alert of type `event` may be posted, or until that should be checked again. */
static double get_post_delay(struct webhook *webhook, enum pool_event event)
{
	double now = get_monotonic_time();
	double time = fmax(fmax(webhook->next_post_time, webhook->requested_time), webhook->next_event_times[event]);

	if (get_daily_usage(webhook) < daily_fractions[get_event_priority(event)])
		return fmax(time - now, rate_limiter_get_delay(&webhook->posts, post_limit, now));
	return DAILY_LIMIT_CHECK_SECONDS;
}

/* Posts the oldest alert of the highest priority among those that are due. */
static TIMER_CALLBACK(post_next_alert, context)
{
	struct webhook *webhook = context;
	struct alert_queue *queue = &webhook->queue;
	double min_delay_seconds = INFINITY;
	size_t index = queue->count;

	if (queue->in_flight || !queue->count)
		return;
	for (size_t i = 0; i < queue->count; i++) {
		enum pool_event event = queue->alerts[i]->event;
		double delay_seconds = get_post_delay(webhook, event);

		min_delay_seconds = fmin(min_delay_seconds, delay_seconds);
		if (delay_seconds == 0 && (index == queue->count ||
					   get_event_priority(event) > get_event_priority(queue->alerts[index]->event)))
			index = i;
	}
	if (index == queue->count) {
		timer_start(webhook->timer, min_delay_seconds);
		return;
	}
	alert_queue_begin_post(queue, index);
	rate_limiter_consume(&webhook->posts, post_limit, get_monotonic_time());
	alert_post(webhook->http_client, queue->in_flight, webhook->alerts->coin, webhook->settings, webhook->chat_id,
		   handle_response, webhook);
}

static void handle_event(void *context, enum pool_event event, const char *subject, const char *message)
{
	struct alerts *alerts = context;
	struct error escaped_subject, escaped_message;

	text_escape(escaped_subject.text, sizeof escaped_subject.text, subject);
	text_escape(escaped_message.text, sizeof escaped_message.text, message);
	for (size_t i = 0; i < alerts->count; i++) {
		struct webhook *webhook = alerts->webhooks[i];

		if (!(webhook->settings->events >> event & 1))
			continue;
		if (!alert_queue_add(&webhook->queue, event, escaped_subject.text, escaped_message.text))
			log_warning_limited(&webhook->failure_log, "too many alerts are waiting for %s; one is dropped",
					    webhook->settings->url.display_name);
		else if (get_daily_usage(webhook) >= daily_fractions[get_event_priority(event)])
			log_warning_limited(&webhook->failure_log, "a %s alert waits for the daily_limit of %s",
					    pool_event_names[event], webhook->settings->url.display_name);
		mark_dirty(alerts);
		timer_start(webhook->timer, 0);
	}
}

struct event_handler alerts_get_event_handler(struct alerts *alerts)
{
	return (struct event_handler){handle_event, alerts};
}

double alerts_get_stored_number(const struct alerts *alerts, const char *name)
{
	return json_number_value(json_object_get(alerts->numbers, name));
}

void alerts_set_stored_number(struct alerts *alerts, const char *name, double value)
{
	json_object_set_new(alerts->numbers, name, json_real(value));
	if (alerts->count)
		mark_dirty(alerts);
}

/* Life cycle */

static struct digest compute_webhook_id(const struct alert_settings *settings)
{
	char *text = format_string("%s%s %s", settings->url.display_name, settings->url.path,
				   settings->chat_id ? settings->chat_id : "");
	struct digest id;

	SHA256((const unsigned char *)text, strlen(text), (unsigned char *)&id);
	free(text);
	return id;
}

static struct webhook *create_webhook(struct alerts *alerts, struct digest id)
{
	struct webhook *webhook = allocate_array(1, sizeof *webhook);

	webhook->alerts = alerts;
	webhook->id = id;
	webhook->timer = timer_create_oneshot(alerts->base, post_next_alert, webhook);
	return webhook;
}

static void free_webhook(struct webhook *webhook)
{
	http_client_free(webhook->http_client);
	alert_queue_clear(&webhook->queue);
	event_free(webhook->timer);
	free(webhook);
}

/* Removes the webhook with `id` from alerts->webhooks, and returns it; or nullptr. */
static struct webhook *take_webhook(struct alerts *alerts, struct digest id)
{
	for (size_t i = 0; i < alerts->count; i++) {
		struct webhook *webhook = alerts->webhooks[i];

		if (webhook && digest_equal(&webhook->id, &id)) {
			alerts->webhooks[i] = nullptr;
			return webhook;
		}
	}
	return nullptr;
}

/* The first of the removed webhooks, which remain in alerts->webhooks, passes its queue to the new one. */
static struct webhook *replace_webhook(struct alerts *alerts, const struct alert_settings *settings)
{
	struct webhook *webhook = create_webhook(alerts, compute_webhook_id(settings));

	for (size_t i = 0; i < alerts->count && !webhook->queue.count; i++)
		if (alerts->webhooks[i])
			alert_queue_adopt(&webhook->queue, &alerts->webhooks[i]->queue, settings->events);
	return webhook;
}

void alerts_reload(struct alerts *alerts, const struct settings *settings)
{
	struct webhook *webhooks[ALERTS_MAX] = {};
	bool has_changed = false;

	for (size_t i = 0; i < settings->alert_count; i++)
		webhooks[i] = take_webhook(alerts, compute_webhook_id(&settings->alerts[i]));
	for (size_t i = 0; i < settings->alert_count; i++) {
		if (!webhooks[i])
			webhooks[i] = replace_webhook(alerts, &settings->alerts[i]);
		if (!webhooks[i]->http_client)
			webhooks[i]->http_client = http_client_create(alerts->base, &settings->alerts[i].url);
		webhooks[i]->settings = &settings->alerts[i];
		webhooks[i]->failure_count = 0; /* its credentials may have been corrected */
		webhooks[i]->next_post_time =
			fmin(webhooks[i]->next_post_time, get_monotonic_time() + CHAT_INTERVAL_SECONDS);
		timer_start(webhooks[i]->timer, 0);
	}
	for (size_t i = 0; i < alerts->count; i++) {
		if (!alerts->webhooks[i])
			continue;
		if (alerts->webhooks[i]->queue.count)
			log_warning(
				"%zu waiting alerts are dropped, because their webhook was removed from the settings",
				alerts->webhooks[i]->queue.count);
		free_webhook(alerts->webhooks[i]);
		has_changed = true;
	}
	memcpy((void *)alerts->webhooks, (const void *)webhooks, sizeof webhooks);
	alerts->count = settings->alert_count;
	alerts->coin = settings->coin->name;
	if (has_changed)
		mark_dirty(alerts);
}

static void restore_webhook(struct alerts *alerts, const json_t *stored)
{
	double delay_seconds = json_number_value(json_object_get(stored, "retry_time")) - get_wall_time();
	struct digest id;

	if (alerts->count == ALERTS_MAX || !digest_parse(&id, json_string_value(json_object_get(stored, "id"))))
		return;
	struct webhook *webhook = alerts->webhooks[alerts->count++] = create_webhook(alerts, id);

	webhook->chat_id = json_integer_value(json_object_get(stored, "chat_id"));
	webhook->requested_time = get_monotonic_time() + fmin(delay_seconds, DAY_SECONDS);
	alert_queue_restore(&webhook->queue, json_object_get(stored, "queue"));
}

struct alerts *alerts_create(struct event_base *base, const struct settings *settings, struct error *error)
{
	struct alerts *alerts = allocate_array(1, sizeof *alerts);

	*alerts = (struct alerts){.base = base,
				  .numbers = check_allocation(json_object()),
				  .path = format_string("%s/alerts.json", settings->data_dir),
				  .writer = background_create(base),
				  .save_timer = timer_create_oneshot(base, start_save, alerts)};
	json_t *state, *webhook;
	size_t index;

	if (!state_file_load(&state, alerts->path, nullptr, nullptr, error)) {
		alerts_free(alerts);
		return nullptr;
	}
	json_object_update(alerts->numbers, json_object_get(state, "numbers"));
	json_array_foreach (json_object_get(state, "webhooks"), index, webhook)
		restore_webhook(alerts, webhook);
	json_decref(state);
	alerts_reload(alerts, settings);
	return alerts;
}

void alerts_free(struct alerts *alerts)
{
	if (!alerts)
		return;
	background_free(alerts->writer);
	if (alerts->is_dirty) {
		alerts->saved_text = serialize_state(alerts);
		run_save(alerts);
		complete_save(alerts);
	}
	for (size_t i = 0; i < alerts->count; i++)
		free_webhook(alerts->webhooks[i]);
	event_free(alerts->save_timer);
	json_decref(alerts->numbers);
	free(alerts->path);
	free(alerts);
}
