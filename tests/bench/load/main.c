/* stratum_load PORT CLIENT_COUNT MAX_CONCURRENT_LOGINS [extended|standard AUTHORITY_KEY]
 *
 * A load generator for any Stratum server on 127.0.0.1: V1, or V2 with one channel of the given type per connection.
 *
 * It reads CLIENT_COUNT user names from stdin, one per line, and authorizes one connection for each. It then reads
 * commands from stdin and prints one line of JSON for each. Wait for that line before sending the next command.
 *
 *   start IN_FLIGHT RATE   submits RATE shares per second in total, or closed-loop if RATE is 0
 *   stats                  prints and resets the reply counts and latency percentiles
 *   stop                   stops submitting, and prints the number of shares that got no reply
 *   tip                    prints {}, then the arrival times once every client has a full job for a new tip */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "load_protocols.h"

static constexpr double LOGIN_TIMEOUT_SECONDS = 300;
static constexpr double REPLY_TIMEOUT_SECONDS = 20;
static constexpr int LINE_MAX_BYTES = 200;

static bool read_line(char line[LINE_MAX_BYTES])
{
	if (!fgets(line, LINE_MAX_BYTES, stdin))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static void connect_clients(struct load_clients *load, size_t max_concurrent_logins)
{
	double deadline = get_monotonic_time() + LOGIN_TIMEOUT_SECONDS;
	char user[LINE_MAX_BYTES];

	for (size_t connected_count = 0; load->ready_count < load->client_count; load_clients_poll(load)) {
		for (; connected_count < load->client_count &&
		       connected_count - load->ready_count < max_concurrent_logins && read_line(user);
		     connected_count++)
			load_clients_connect(load, connected_count, user);
		if (get_monotonic_time() > deadline)
			errx(2, "only %zu of %zu connections got a job", load->ready_count, load->client_count);
	}
	puts("{}");
}

static void print_stats(struct load_clients *load)
{
	const struct latency_histogram *histogram = &load->histogram;

	printf("{\"replies\":%" PRIu64 ",\"accepted\":%" PRIu64 ",\"skipped\":%" PRIu64
	       ",\"lost\":%zu,\"p50_us\":%.1f,\"p99_us\":%.1f}\n",
	       histogram->reply_count, histogram->accepted_count, histogram->skipped_count, load->lost_count,
	       latency_histogram_get_percentile_us(histogram, 0.5),
	       latency_histogram_get_percentile_us(histogram, 0.99));
	load->histogram = (struct latency_histogram){};
}

static size_t count_unanswered(const struct load_clients *load)
{
	size_t total = 0;

	for (size_t i = 0; i < load->client_count; i++)
		for (unsigned slot = 0; slot < load->in_flight; slot++)
			total += load->clients[i].slots[slot].send_time > 0;
	return total;
}

static void stop_load(struct load_clients *load)
{
	load_clients_stop(load);
	/* With many clients the backlog is long, so time out only after a period with no replies. */
	for (size_t pending_count = count_unanswered(load), previous_count = SIZE_MAX;
	     pending_count && pending_count < previous_count; pending_count = count_unanswered(load)) {
		uint64_t expected_count = load->histogram.reply_count + pending_count;

		previous_count = pending_count;
		for (double deadline = get_monotonic_time() + REPLY_TIMEOUT_SECONDS;
		     load->histogram.reply_count < expected_count && get_monotonic_time() < deadline;)
			load_clients_poll(load);
	}
	printf("{\"unanswered\":%zu}\n", count_unanswered(load));
}

static void wait_for_tip(struct load_clients *load)
{
	const struct load_tip_times *tip_times = &load->tip_times;

	load_clients_expect_tip(load);
	puts("{}");
	for (double deadline = get_monotonic_time() + REPLY_TIMEOUT_SECONDS;
	     tip_times->full_job_count < load->client_count && get_monotonic_time() < deadline;)
		load_clients_poll(load);
	printf("{\"full_jobs\":%zu,\"first_job_time\":%f,\"last_job_time\":%f,\"last_full_job_time\":%f}\n",
	       tip_times->full_job_count, tip_times->first_job_time, tip_times->last_job_time,
	       tip_times->last_full_job_time);
}

static void start_load(struct load_clients *load, char *arguments)
{
	unsigned long in_flight = strtoul(arguments, &arguments, 10);

	if (in_flight < 1 || in_flight > IN_FLIGHT_MAX)
		errx(2, "IN_FLIGHT is %lu; expected 1 to %u", in_flight, IN_FLIGHT_MAX);
	load_clients_start(load, (unsigned)in_flight, strtod(arguments, nullptr));
	puts("{}");
}

static void run_command(struct load_clients *load, char *command)
{
	if (strncmp(command, "start ", 6) == 0)
		start_load(load, command + 6);
	else if (strcmp(command, "stats") == 0)
		print_stats(load);
	else if (strcmp(command, "stop") == 0)
		stop_load(load);
	else if (strcmp(command, "tip") == 0)
		wait_for_tip(load);
	else
		errx(2, "unknown command: %s", command);
}

static const struct load_protocol *select_protocol(int argc, char **argv)
{
	if (argc == 6 && strcmp(argv[4], "extended") == 0)
		return &load_v2_extended;
	if (argc == 6 && strcmp(argv[4], "standard") == 0)
		return &load_v2_standard;
	return argc == 4 ? &load_v1 : nullptr;
}

int main(int argc, char **argv)
{
	static struct load_clients load;
	static struct authority_key authority;
	const struct load_protocol *protocol = select_protocol(argc, argv);
	struct error error;
	char command[LINE_MAX_BYTES];

	if (!protocol)
		errx(2,
		     "usage: stratum_load PORT CLIENT_COUNT MAX_CONCURRENT_LOGINS [extended|standard AUTHORITY_KEY]");
	if (protocol != &load_v1 && !authority_key_parse(&authority, argv[5], &error))
		errx(2, "%s", error.text);
	setvbuf(stdout, nullptr, _IOLBF, 0);
	load_clients_init(&load, (uint16_t)strtoul(argv[1], nullptr, 10), strtoul(argv[2], nullptr, 10), protocol,
			  protocol == &load_v1 ? nullptr : &authority);
	connect_clients(&load, strtoul(argv[3], nullptr, 10));
	load_clients_watch_commands(&load, STDIN_FILENO);
	for (;;) {
		while (!load_clients_poll(&load))
			continue;
		if (!read_line(command))
			return 0;
		run_command(&load, command);
	}
}
