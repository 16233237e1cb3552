#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hex.h"
#include "json_scan.h"
#include "load_protocols.h"

enum { ID_SUBSCRIBE = 1, ID_AUTHORIZE = 2, ID_FIRST_SHARE = 10 };
static constexpr int EXTRANONCE2_MAX = 16;

static size_t find_line(const char *text, size_t size)
{
	const char *newline = memchr(text, '\n', size);

	return newline ? (size_t)(newline - text) + 1 : 0;
}

PRINTF_LIKE(2, 3) static void queue_message(struct load_client *client, const char *format, ...)
{
	char line[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	bytes_append(&client->output, line, strlen(line));
}

static void queue_subscribe(struct load_client *client)
{
	queue_message(client, "{\"id\":%d,\"method\":\"mining.subscribe\",\"params\":[\"" LOAD_USER_AGENT "\"]}\n",
		      ID_SUBSCRIBE);
}

/* The request id encodes `slot`, so replies may come in any order. */
static void queue_share(struct load_client *client, unsigned slot, uint64_t counter)
{
	uint64_t counter_words[EXTRANONCE2_MAX / 8] = {counter};
	char extranonce2[2 * EXTRANONCE2_MAX + 1];

	hex_encode(extranonce2, counter_words, (size_t)client->extranonce2_size);
	queue_message(client,
		      "{\"id\":%" PRIu64
		      ",\"method\":\"mining.submit\",\"params\":[\"%s\",\"%s\",\"%s\",\"%s\",\"%08x\"]}\n",
		      ID_FIRST_SHARE + client->slots[slot].number * IN_FLIGHT_MAX + slot, client->user,
		      client->v1.job_id, extranonce2, client->v1.ntime, (uint32_t)counter * 2654435761U);
}

static void handle_notify(struct load_clients *load, struct load_client *client, const char *params, double now)
{
	enum { JOB_ID, PREVHASH, MERKLE_BRANCH = 4, NTIME = 7 };
	const char *items[NTIME + 1] = {json_scan_get_item(params, 0)};

	for (int i = 1; i <= NTIME; i++)
		items[i] = json_scan_get_next_item(items[i - 1]);
	if (!items[NTIME])
		errx(2, "mining.notify has fewer than %d params", NTIME + 1);
	load_clients_record_job(load, client, !json_scan_equals(items[PREVHASH], client->v1.prevhash),
				json_scan_get_item(items[MERKLE_BRANCH], 0), now);
	json_scan_copy_string(client->v1.job_id, sizeof client->v1.job_id, items[JOB_ID]);
	json_scan_copy_string(client->v1.prevhash, sizeof client->v1.prevhash, items[PREVHASH]);
	json_scan_copy_string(client->v1.ntime, sizeof client->v1.ntime, items[NTIME]);
}

static void handle_line(struct load_clients *load, struct load_client *client, char *line, size_t size, double now)
{
	line[size - 1] = '\0';
	const char *id_text = json_scan_get_member(line, "id");
	uint64_t id = id_text ? strtoull(id_text, nullptr, 10) : 0;
	const char *result = id ? json_scan_get_member(line, "result") : nullptr;

	if (id >= ID_FIRST_SHARE) {
		load_clients_record_reply(load, client, (id - ID_FIRST_SHARE) % IN_FLIGHT_MAX, result && *result == 't',
					  now);
	} else if (json_scan_equals(json_scan_get_member(line, "method"), "mining.notify")) {
		handle_notify(load, client, json_scan_get_member(line, "params"), now);
	} else if (id == ID_SUBSCRIBE && result) {
		client->extranonce2_size = (int)json_scan_get_number(json_scan_get_item(result, 2));
		if (client->extranonce2_size < 1 || client->extranonce2_size > EXTRANONCE2_MAX)
			errx(2, "mining.subscribe: extranonce2_size is outside [1, %d]: %.200s", EXTRANONCE2_MAX, line);
		queue_message(client, "{\"id\":%d,\"method\":\"mining.authorize\",\"params\":[\"%s\",\"x\"]}\n",
			      ID_AUTHORIZE, client->user);
	} else if (id == ID_AUTHORIZE && result) {
		client->authorized = *result == 't';
		if (!client->authorized)
			errx(2, "mining.authorize failed: %.200s", line);
	}
}

const struct load_protocol load_v1 = {find_line, queue_subscribe, queue_share, handle_line};
