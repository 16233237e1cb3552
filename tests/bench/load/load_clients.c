#include "load_clients.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "load_protocols.h"
#include "sv2/transport.h"

static constexpr int EVENTS_MAX = 256;
static constexpr uint32_t CLIENTS_PER_SOURCE = 10000;

static void update_epoll(const struct load_clients *load, int operation, int fd, uint32_t events, void *context)
{
	if (epoll_ctl(load->epoll_fd, operation, fd, &(struct epoll_event){events, {.ptr = context}}) != 0)
		err(2, "epoll_ctl");
}

static void close_client(struct load_clients *load, struct load_client *client)
{
	if (!client->ready)
		errx(2, "the server closed connection %td before its first job", client - load->clients);
	close(client->fd);
	client->fd = -1;
	load->lost_count++;
}

static void watch_writability(const struct load_clients *load, struct load_client *client, bool is_watched)
{
	if (client->waits_for_writable != is_watched)
		update_epoll(load, EPOLL_CTL_MOD, client->fd, is_watched ? EPOLLIN | EPOLLOUT : EPOLLIN, client);
	client->waits_for_writable = is_watched;
}

static void flush_output(struct load_clients *load, struct load_client *client)
{
	struct bytes *output = &client->output;
	struct error error;

	if (client->fd < 0 || !output->size)
		return;
	ssize_t sent_size = client->transport->write(client->transport, client->fd, output->data, output->size, &error);

	if (sent_size < 0 && sent_size != TRANSPORT_NEEDS_WRITABLE) {
		close_client(load, client);
		return;
	}
	if (sent_size > 0)
		memmove(output->data, output->data + sent_size, output->size -= (size_t)sent_size);
	watch_writability(load, client, output->size > 0);
}

static void continue_handshake(struct load_clients *load, struct load_client *client)
{
	struct error error = {"the server closed the connection"};
	enum transport_status status = client->transport->connect(client->transport, client->fd, &error);

	if (status == TRANSPORT_CLOSED || status == TRANSPORT_FAILED)
		errx(2, "connection %td: %s", client - load->clients, error.text);
	client->is_connected = status == TRANSPORT_CONNECTED;
	if (client->is_connected)
		load->protocol->queue_first_request(client);
}

static void queue_share(struct load_clients *load, struct load_client *client, unsigned slot)
{
	client->slots[slot].number = client->sent_count++;
	load->protocol->queue_share(client, slot, load->next_share_counter++);
	client->slots[slot].send_time = get_monotonic_time();
}

void load_clients_record_reply(struct load_clients *load, struct load_client *client, unsigned slot, bool is_accepted,
			       double now)
{
	if (slot >= load->in_flight || client->slots[slot].send_time == 0 || client->slots[slot].send_time > now)
		return;
	latency_histogram_add(&load->histogram, is_accepted, now - client->slots[slot].send_time);
	client->slots[slot].send_time = 0;
	if (load->closed_loop)
		queue_share(load, client, slot);
}

void load_clients_record_job(struct load_clients *load, struct load_client *client, bool has_new_prevhash, bool is_full,
			     double now)
{
	struct load_tip_times *tip_times = &load->tip_times;

	client->has_job = true;
	if (!client->has_tip && has_new_prevhash) {
		client->has_tip = true;
		tip_times->first_job_time = tip_times->first_job_time > 0 ? tip_times->first_job_time : now;
		tip_times->last_job_time = now;
	}
	if (client->has_tip && !client->has_full_job && is_full) {
		client->has_full_job = true;
		tip_times->full_job_count++;
		tip_times->last_full_job_time = now;
	}
}

static void read_input(struct load_clients *load, struct load_client *client)
{
	static char buffer[1 << 18];
	size_t buffered_size = client->input.size;
	struct error error;

	if (buffered_size > sizeof buffer - TRANSPORT_BUFFER_BYTES)
		errx(2, "a message has over %zu bytes", buffered_size);
	ssize_t size = client->transport->read(client->transport, client->fd, buffer + buffered_size, &error);
	double now = get_monotonic_time();

	if (size <= 0) {
		if (size != TRANSPORT_NEEDS_READABLE)
			close_client(load, client);
		return;
	}
	if (buffered_size)
		memcpy(buffer, client->input.data, buffered_size);
	char *message = buffer, *end = buffer + buffered_size + size;

	for (size_t length; (length = load->protocol->find_message(message, (size_t)(end - message)));
	     message += length)
		load->protocol->handle_message(load, client, message, length, now);
	client->input.size = 0;
	bytes_append(&client->input, message, (size_t)(end - message));
	if (!client->ready && client->authorized && client->has_job) {
		client->ready = true;
		load->ready_count++;
	}
}

static void send_scheduled_shares(struct load_clients *load)
{
	uint64_t expiration_count;

	if (read(load->timer_fd, &expiration_count, sizeof expiration_count) != sizeof expiration_count)
		return;
	while (expiration_count-- > 0) {
		struct load_client *client = &load->clients[load->next_client_index++ % load->client_count];
		unsigned slot = 0;

		while (slot < load->in_flight && client->slots[slot].send_time > 0)
			slot++;
		if (slot < load->in_flight)
			queue_share(load, client, slot);
		else
			load->histogram.skipped_count++;
		flush_output(load, client);
	}
}

bool load_clients_poll(struct load_clients *load)
{
	struct epoll_event events[EVENTS_MAX];
	bool has_command = false;

	for (int i = 0, count = epoll_wait(load->epoll_fd, events, EVENTS_MAX, 10); i < count; i++) {
		struct load_client *client = events[i].data.ptr;

		if (!client) {
			has_command = true;
		} else if (events[i].data.ptr == &load->timer_fd) {
			send_scheduled_shares(load);
		} else if (client->fd >= 0) {
			if (!client->is_connected)
				continue_handshake(load, client);
			else if (events[i].events != EPOLLOUT)
				read_input(load, client);
			flush_output(load, client);
		}
	}
	return has_command;
}

void load_clients_watch_commands(struct load_clients *load, int fd)
{
	update_epoll(load, EPOLL_CTL_ADD, fd, EPOLLIN, nullptr);
}

void load_clients_init(struct load_clients *load, uint16_t port, size_t client_count,
		       const struct load_protocol *protocol, const struct authority_key *authority)
{
	*load = (struct load_clients){
		.port = port, .protocol = protocol, .authority = authority, .client_count = client_count};
	load->clients = allocate_array(client_count, sizeof *load->clients);
	load->epoll_fd = epoll_create1(0);
	load->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
	load->next_share_counter = (uint64_t)(get_monotonic_time() * 1e9); /* unique across runs */
	update_epoll(load, EPOLL_CTL_ADD, load->timer_fd, EPOLLIN, &load->timer_fd);
}

/* Each source address has a limited number of ephemeral ports, so `index` selects one in 127.0.0.0/8. */
void load_clients_connect(struct load_clients *load, size_t index, const char *user)
{
	struct sockaddr_in source = {AF_INET,
				     .sin_addr = {htonl(INADDR_LOOPBACK + (uint32_t)index / CLIENTS_PER_SOURCE)}};
	struct sockaddr_in server = {AF_INET, htons(load->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct load_client *client = &load->clients[index];
	int enabled = 1, fd = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
	setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &enabled, sizeof enabled);
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
	if (fd < 0 || bind(fd, (struct sockaddr *)&source, sizeof source) != 0 ||
	    connect(fd, (struct sockaddr *)&server, sizeof server) != 0 || fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
		err(2, "connection %zu", index);
	*client = (struct load_client){.fd = fd, .user = check_allocation(strdup(user))};
	client->transport = load->authority ? noise_transport_create_client(load->authority) : transport_get_plain();
	update_epoll(load, EPOLL_CTL_ADD, fd, EPOLLIN, client);
	continue_handshake(load, client);
	flush_output(load, client);
}

static void set_timer_interval(const struct load_clients *load, double seconds)
{
	struct timespec interval = {(time_t)seconds, (long)(seconds * 1e9) % 1000000000};

	timerfd_settime(load->timer_fd, 0, &(struct itimerspec){interval, interval}, nullptr);
}

void load_clients_start(struct load_clients *load, unsigned in_flight, double rate)
{
	load->in_flight = in_flight;
	load->closed_loop = rate == 0;
	for (struct load_client *client = load->clients; client < load->clients + load->client_count; client++) {
		free(client->slots);
		client->slots = allocate_array(in_flight, sizeof *client->slots);
		for (unsigned slot = 0; load->closed_loop && slot < in_flight; slot++)
			queue_share(load, client, slot);
		flush_output(load, client);
	}
	if (!load->closed_loop)
		set_timer_interval(load, 1 / rate);
}

void load_clients_stop(struct load_clients *load)
{
	load->closed_loop = false;
	set_timer_interval(load, 0);
}

void load_clients_expect_tip(struct load_clients *load)
{
	load->tip_times = (struct load_tip_times){};
	for (size_t i = 0; i < load->client_count; i++)
		load->clients[i].has_tip = load->clients[i].has_full_job = false;
}
