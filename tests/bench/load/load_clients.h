/* Stratum clients on loopback that do no hashing: each submits unique, well-formed shares for its current job.
 *
 * The server must validate each share in full, and accepts them only at a difficulty that every hash meets.
 * Single-threaded. Times are seconds from get_monotonic_time(). A setup or protocol error exits with status 2. */
#ifndef ASSAY_BENCH_LOAD_CLIENTS_H
#define ASSAY_BENCH_LOAD_CLIENTS_H

#include "base/bytes.h"
#include "base/types.h"
#include "config/authority_key.h"
#include "latency_histogram.h"

static constexpr unsigned IN_FLIGHT_MAX = 256;

struct load_client {
	int fd; /* -1 after the connection is lost */
	char *user;
	struct transport *transport;
	bool is_connected, authorized, has_job, ready, waits_for_writable;
	bool has_tip, has_full_job; /* since load_clients_expect_tip() */
	int extranonce2_size;
	union { /* the current job */
		struct {
			char job_id[65], prevhash[65], ntime[9];
		} v1;
		struct {
			uint32_t channel_id, job_id, version, ntime;
			struct digest prevhash;
			bool is_job_full;
		} v2;
	};
	uint64_t sent_count;
	struct load_slot {
		double send_time; /* 0 if the slot is free */
		uint64_t number;  /* the client's sent_count before this share */
	} *slots;                 /* one for each share in flight */
	struct bytes input, output;
};

/* When jobs for a new tip arrived. A full job has transactions; some servers send an empty block's job first. */
struct load_tip_times {
	size_t full_job_count;
	double first_job_time, last_job_time, last_full_job_time;
};

struct load_clients {
	uint16_t port;
	const struct load_protocol *protocol;
	const struct authority_key *authority; /* nullptr for plaintext */
	unsigned in_flight;
	bool closed_loop; /* each reply triggers the next share */

	struct load_client *clients;
	size_t client_count, ready_count, lost_count, next_client_index;
	int epoll_fd, timer_fd;
	uint64_t next_share_counter;
	struct latency_histogram histogram;
	struct load_tip_times tip_times;
};

void load_clients_init(struct load_clients *load, uint16_t port, size_t client_count,
		       const struct load_protocol *protocol, const struct authority_key *authority);
void load_clients_connect(struct load_clients *load, size_t index, const char *user);

/* Submits `rate` shares per second in total, or closed-loop if `rate` is 0. `in_flight` is the limit per client. */
void load_clients_start(struct load_clients *load, unsigned in_flight, double rate);
void load_clients_stop(struct load_clients *load);

void load_clients_expect_tip(struct load_clients *load);

/* Handles events for at most 10 ms. Returns whether the `fd` given to load_clients_watch_commands() is readable. */
bool load_clients_poll(struct load_clients *load);
void load_clients_watch_commands(struct load_clients *load, int fd);

#endif
