#include "http/alert_queue.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

enum { LISTED_SUBJECTS_MAX = 256, EXPIRY_SECONDS = 86400, BLOCK_EXPIRY_SECONDS = 7 * 86400 };

static void free_alert(struct alert *alert)
{
	if (alert)
		json_decref(alert->messages);
	free(alert);
}

static struct alert *remove_alert(struct alert_queue *queue, size_t index)
{
	struct alert *alert = queue->alerts[index];

	for (queue->count--; index < queue->count; index++)
		queue->alerts[index] = queue->alerts[index + 1];
	return alert;
}

void alert_queue_clear(struct alert_queue *queue)
{
	while (queue->count)
		free_alert(remove_alert(queue, queue->count - 1));
	alert_queue_end_post(queue, false);
}

/* Takes ownership of `alert`. Returns false if it, or an older one, was dropped. */
static bool insert_alert(struct alert_queue *queue, struct alert *alert, bool at_front)
{
	bool is_full = queue->count == QUEUED_ALERTS_MAX;
	size_t index = 0;

	for (size_t i = 1; is_full && i < queue->count; i++)
		if (get_event_priority(queue->alerts[i]->event) < get_event_priority(queue->alerts[index]->event))
			index = i;
	if (is_full && get_event_priority(alert->event) < get_event_priority(queue->alerts[index]->event)) {
		free_alert(alert);
		return false;
	}
	if (is_full)
		free_alert(remove_alert(queue, index));
	for (index = queue->count++; at_front && index; index--)
		queue->alerts[index] = queue->alerts[index - 1];
	queue->alerts[index] = alert;
	return !is_full;
}

/* Returns whether an alert of type `event` had `subject`. */
static bool remove_subject(struct alert_queue *queue, enum pool_event event, const char *subject)
{
	for (size_t i = 0; i < queue->count; i++) {
		if (queue->alerts[i]->event != event || json_object_del(queue->alerts[i]->messages, subject) != 0)
			continue;
		if (!json_object_size(queue->alerts[i]->messages))
			free_alert(remove_alert(queue, i));
		return true;
	}
	return false;
}

static bool merge_worker_event(struct alert_queue *queue, enum pool_event event, const char *subject,
			       const char *message)
{
	if (remove_subject(queue, event == EVENT_WORKER_QUIET ? EVENT_WORKER_RECOVERED : EVENT_WORKER_QUIET, subject))
		return true;
	for (size_t i = 0; i < queue->count; i++) {
		struct alert *alert = queue->alerts[i];

		if (alert->event != event)
			continue;
		if (json_object_size(alert->messages) < LISTED_SUBJECTS_MAX)
			json_object_set_new(alert->messages, subject, json_string(message));
		else
			alert->unlisted_count++;
		return true;
	}
	return false;
}

bool alert_queue_add(struct alert_queue *queue, enum pool_event event, const char *subject, const char *message)
{
	if ((event == EVENT_WORKER_QUIET || event == EVENT_WORKER_RECOVERED) &&
	    merge_worker_event(queue, event, subject, message))
		return true;
	struct alert *alert = allocate_array(1, sizeof *alert);
	bool is_block = get_event_priority(event) == PRIORITY_BLOCK;

	remove_subject(queue, event, subject);
	*alert = (struct alert){
		.event = event,
		.messages = check_allocation(json_pack("{ss}", subject, message)),
		.time = get_wall_time(),
		.expiry_time = get_monotonic_time() + (is_block ? BLOCK_EXPIRY_SECONDS : EXPIRY_SECONDS),
	};
	return insert_alert(queue, alert, false);
}

void alert_queue_adopt(struct alert_queue *queue, struct alert_queue *source, unsigned events)
{
	alert_queue_end_post(source, true);
	for (size_t i = source->count; i-- > 0;)
		if (events >> source->alerts[i]->event & 1)
			insert_alert(queue, remove_alert(source, i), true);
}

void alert_queue_begin_post(struct alert_queue *queue, size_t index)
{
	queue->in_flight = remove_alert(queue, index);
}

void alert_queue_end_post(struct alert_queue *queue, bool should_retry)
{
	if (queue->in_flight && should_retry)
		insert_alert(queue, queue->in_flight, true);
	else
		free_alert(queue->in_flight);
	queue->in_flight = nullptr;
}

/* Recent posts */

static int64_t get_current_hour(void)
{
	return (int64_t)get_wall_time() / 3600;
}

static struct hourly_posts *get_hourly_posts(struct alert_queue *queue, int64_t hour)
{
	struct hourly_posts *posts = &queue->posts[(uint64_t)hour % COUNTED_HOURS];

	if (posts->hour != hour)
		*posts = (struct hourly_posts){.hour = hour};
	return posts;
}

void alert_queue_count_post(struct alert_queue *queue)
{
	get_hourly_posts(queue, get_current_hour())->count++;
}

unsigned alert_queue_get_daily_count(const struct alert_queue *queue)
{
	int64_t hour = get_current_hour();
	unsigned count = 0;

	for (const struct hourly_posts *posts = queue->posts; posts < queue->posts + COUNTED_HOURS; posts++)
		if (posts->hour > hour - COUNTED_HOURS && posts->hour < hour + COUNTED_HOURS)
			count += posts->count;
	return count;
}

/* The stored form */

static json_t *serialize_alert(const struct alert *alert)
{
	return json_pack("{ss sO si sf sf}", "event", pool_event_names[alert->event], "messages", alert->messages,
			 "unlisted", (int)alert->unlisted_count, "time", alert->time, "seconds_left",
			 alert->expiry_time - get_monotonic_time());
}

json_t *alert_queue_serialize(const struct alert_queue *queue)
{
	json_t *alerts = check_allocation(json_array()), *hours = check_allocation(json_array());

	if (queue->in_flight)
		json_array_append_new(alerts, serialize_alert(queue->in_flight));
	for (size_t i = 0; i < queue->count; i++)
		json_array_append_new(alerts, serialize_alert(queue->alerts[i]));
	for (const struct hourly_posts *posts = queue->posts; posts < queue->posts + COUNTED_HOURS; posts++)
		if (posts->count)
			json_array_append_new(hours, json_pack("[Ii]", (json_int_t)posts->hour, (int)posts->count));
	return check_allocation(json_pack("{so so}", "alerts", alerts, "hourly_posts", hours));
}

static void restore_alert(struct alert_queue *queue, json_t *stored)
{
	struct alert alert = {};
	const char *name, *subject;
	json_t *message;

	if (json_unpack(stored, "{ss so si sF sF}", "event", &name, "messages", &alert.messages, "unlisted",
			&alert.unlisted_count, "time", &alert.time, "seconds_left", &alert.expiry_time) != 0)
		return;
	json_object_foreach (alert.messages, subject, message)
		if (!json_is_string(message))
			return;
	while (pool_event_names[alert.event] && strcmp(pool_event_names[alert.event], name) != 0)
		alert.event++;
	if (!pool_event_names[alert.event] || !json_object_size(alert.messages))
		return;
	json_incref(alert.messages);
	alert.expiry_time += get_monotonic_time();
	insert_alert(queue, memcpy(allocate_array(1, sizeof alert), &alert, sizeof alert), false);
}

void alert_queue_restore(struct alert_queue *queue, const json_t *stored)
{
	json_int_t hour, count;
	json_t *item;
	size_t index;

	json_array_foreach (json_object_get(stored, "alerts"), index, item)
		restore_alert(queue, item);
	json_array_foreach (json_object_get(stored, "hourly_posts"), index, item)
		if (json_unpack(item, "[II]", &hour, &count) == 0)
			get_hourly_posts(queue, hour)->count = (unsigned)count;
}
