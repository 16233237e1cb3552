#include "sv2/transport.h"

#include <assert.h>
#include <openssl/crypto.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sv2/message.h"
#include "sv2/responder.h"

enum { SEALED_FRAME_MAX = SV2_HEADER_SIZE + SV2_PAYLOAD_MAX + 2 * CIPHER_TAG_SIZE };

static_assert(SEALED_FRAME_MAX + TRANSPORT_RECORD_BYTES_MAX <= TRANSPORT_BUFFER_BYTES);

enum noise_state {
	NOISE_CONNECTING,        /* a client, before its request */
	NOISE_AWAITING_RESPONSE, /* a client */
	NOISE_AWAITING_REQUEST,  /* a server */
	NOISE_RESPONDING,        /* a server; `handshake` is set */
	NOISE_ESTABLISHED,

	/* Reading has failed. */
	NOISE_V1_PEER,
	NOISE_WRONG_TAG,
	NOISE_OVERSIZED_FRAME,
};

struct noise_transport {
	struct transport transport;
	enum noise_state state;
	bool can_write;
	int fd; /* a server's */
	struct noise_session session;
	struct bytes input;                    /* an incomplete handshake message, sealed header or sealed payload */
	size_t payload_size, max_payload_size; /* payload_size is 0 if a header is next */
	size_t sent_size;                      /* of the first unwritten frame, sealed */

	struct responder *responder;
	struct queued_handshake *handshake;
	struct client_keys {
		struct authority_key authority;
		struct noise_key_pair ephemeral;
	} client[];
};

static struct noise_transport *get_noise(const struct transport *transport)
{
	return CONTAINER_OF(transport, struct noise_transport, transport);
}

static ssize_t read_socket(int fd, void *buffer, struct error *error)
{
	return transport_get_plain()->read(transport_get_plain(), fd, buffer, error);
}

static ssize_t write_socket(int fd, const void *data, size_t size, struct error *error)
{
	return transport_get_plain()->write(transport_get_plain(), fd, data, size, error);
}

static enum transport_status fail_transport(struct error *error, const char *message)
{
	error_set(error, "%s", message);
	return TRANSPORT_FAILED;
}

/* Handshake. Its messages are the first on their sockets, so each fits the send buffer. */

/* Appends to noise->input. Returns a positive number if that has grown. */
static ssize_t read_handshake_message(struct noise_transport *noise, int fd, struct error *error)
{
	uint8_t buffer[TRANSPORT_RECORD_BYTES_MAX];
	ssize_t size = read_socket(fd, buffer, error);

	if (size > 0)
		bytes_append(&noise->input, buffer, (size_t)size);
	return size;
}

/* A handshake message looks random, so it has this form with a probability below 2^-56. */
static bool is_v1_message(const struct bytes *input)
{
	const char *text = (const char *)input->data;

	return input->size && memchr(text, '{', input->size) &&
	       (memmem(text, input->size, "\"method\"", 8) || memmem(text, input->size, "\"error\":", 8) ||
		memmem(text, input->size, "\"params\"", 8));
}

static enum transport_status send_request(struct noise_transport *noise, int fd, struct error *error)
{
	enum transport_status status = transport_get_plain()->connect(transport_get_plain(), fd, error);

	if (status != TRANSPORT_CONNECTED)
		return status;
	noise_key_pair_generate(&noise->client->ephemeral);
	noise->state = NOISE_AWAITING_RESPONSE;
	return write_socket(fd, &noise->client->ephemeral.encoded, NOISE_REQUEST_SIZE, error) == TRANSPORT_FAILED
		       ? TRANSPORT_FAILED
		       : TRANSPORT_NEEDS_READABLE;
}

static enum transport_status connect_noise(struct transport *transport, int fd, struct error *error)
{
	struct noise_transport *noise = get_noise(transport);

	if (noise->state == NOISE_CONNECTING)
		return send_request(noise, fd, error);
	ssize_t result = read_handshake_message(noise, fd, error);

	if (is_v1_message(&noise->input))
		return fail_transport(error, "this port speaks Stratum V1; use stratum+tcp://, or the pool's V2 port");
	if (result == TRANSPORT_CLOSED)
		return fail_transport(error, "the pool closed the connection during the Stratum V2 handshake");
	if (noise->input.size < NOISE_RESPONSE_SIZE)
		return result > 0 ? TRANSPORT_NEEDS_READABLE : (enum transport_status)result;
	if (!noise_complete(&noise->session, &noise->client->ephemeral, noise->input.data, &noise->client->authority,
			    get_wall_time(), error))
		return TRANSPORT_FAILED;
	if (noise->input.size > NOISE_RESPONSE_SIZE)
		return fail_transport(error, "the pool sent a frame before SetupConnection");
	OPENSSL_cleanse(noise->client, sizeof *noise->client);
	bytes_clear(&noise->input);
	noise->state = NOISE_ESTABLISHED;
	noise->can_write = true;
	return TRANSPORT_CONNECTED;
}

static void send_response(void *context, const struct noise_session *session,
			  const uint8_t response[NOISE_RESPONSE_SIZE])
{
	struct noise_transport *noise = context;
	struct error error;

	noise->handshake = nullptr;
	noise->session = *session;
	noise->state = NOISE_ESTABLISHED;
	noise->can_write = write_socket(noise->fd, response, NOISE_RESPONSE_SIZE, &error) == NOISE_RESPONSE_SIZE;
}

static ssize_t read_request(struct noise_transport *noise, int fd, struct error *error)
{
	static const char v1_reply[] =
		"{\"id\":null,\"result\":null,\"error\":[20,\"This port speaks Stratum V2\",null]}\n";
	ssize_t result = read_handshake_message(noise, fd, error);

	if (result < 0)
		return result;
	if (is_v1_message(&noise->input)) {
		noise->state = NOISE_V1_PEER;
		write_socket(fd, v1_reply, sizeof v1_reply - 1, error);
		return fail_transport(error, "it speaks Stratum V1");
	}
	if (noise->state == NOISE_RESPONDING || noise->input.size > NOISE_REQUEST_SIZE)
		return fail_transport(error, "this port needs Stratum V2, whose handshake opens with exactly 64 bytes");
	if (noise->input.size == NOISE_REQUEST_SIZE) {
		noise->state = NOISE_RESPONDING;
		noise->fd = fd;
		noise->handshake = responder_start_handshake(noise->responder, noise->input.data, send_response, noise);
		bytes_clear(&noise->input);
	}
	return TRANSPORT_NEEDS_READABLE;
}

/* Frames. */

/* Opens the complete headers and payloads in `sealed`, and advances *plain. Returns the number of bytes consumed. */
static size_t open_frames(struct noise_transport *noise, uint8_t **plain, const uint8_t *sealed, size_t size)
{
	for (size_t offset = 0;;) {
		size_t part_size = noise->payload_size ? noise->payload_size : SV2_HEADER_SIZE;

		if (size - offset < part_size + CIPHER_TAG_SIZE)
			return offset;
		if (!cipher_open(&noise->session.receiving, *plain, sealed + offset, part_size, nullptr)) {
			noise->state = NOISE_WRONG_TAG;
			return size;
		}
		noise->payload_size = noise->payload_size ? 0 : sv2_header_get_payload_size(*plain);
		if (noise->payload_size > noise->max_payload_size) {
			noise->state = NOISE_OVERSIZED_FRAME;
			return size;
		}
		*plain += part_size;
		offset += part_size + CIPHER_TAG_SIZE;
	}
}

static enum transport_status report_bad_frame(const struct noise_transport *noise, struct error *error)
{
	if (noise->state == NOISE_OVERSIZED_FRAME)
		error_set(error, "a Stratum V2 frame has %zu bytes; the limit is %zu", noise->payload_size,
			  noise->max_payload_size);
	else
		error_set(error, "a Stratum V2 frame does not decrypt");
	return TRANSPORT_FAILED;
}

static ssize_t read_noise(struct transport *transport, int fd, void *buffer, struct error *error)
{
	struct noise_transport *noise = get_noise(transport);
	struct bytes *input = &noise->input;
	uint8_t sealed[TRANSPORT_RECORD_BYTES_MAX], *plain = buffer;

	if (noise->state != NOISE_ESTABLISHED)
		return noise->state < NOISE_ESTABLISHED ? read_request(noise, fd, error)
							: report_bad_frame(noise, error);
	ssize_t size = read_socket(fd, sealed, error);

	if (size < 0)
		return size;
	if (input->size) {
		bytes_append(input, sealed, (size_t)size);
		transport_remove_prefix(input, open_frames(noise, &plain, input->data, input->size));
	} else {
		size_t consumed_size = open_frames(noise, &plain, sealed, (size_t)size);

		bytes_append(input, sealed + consumed_size, (size_t)size - consumed_size);
	}
	/* The frames before a bad one may include a block. This makes the socket readable, so the next call fails. */
	if (noise->state != NOISE_ESTABLISHED)
		shutdown(fd, SHUT_RD);
	return plain > (uint8_t *)buffer ? plain - (uint8_t *)buffer : TRANSPORT_NEEDS_READABLE;
}

/* An empty payload is not sealed. */
static unsigned count_seals(const uint8_t *frame)
{
	return sv2_header_get_payload_size(frame) ? 2 : 1;
}

static size_t get_sealed_size(const uint8_t *frame)
{
	return SV2_HEADER_SIZE + sv2_header_get_payload_size(frame) + (size_t)count_seals(frame) * CIPHER_TAG_SIZE;
}

static const uint8_t *skip_frame(const uint8_t *frame)
{
	return frame + SV2_HEADER_SIZE + sv2_header_get_payload_size(frame);
}

/* Seals as many frames as fit, with a copy of the cipher. Returns their size. */
static size_t seal_frames(struct cipher cipher, uint8_t sealed[SEALED_FRAME_MAX], const uint8_t *frame,
			  const uint8_t *end)
{
	size_t size = 0;

	for (; frame < end && get_sealed_size(frame) <= SEALED_FRAME_MAX - size; frame = skip_frame(frame)) {
		cipher_seal(&cipher, sealed + size, frame, SV2_HEADER_SIZE, nullptr);
		if (count_seals(frame) == 2)
			cipher_seal(&cipher, sealed + size + SV2_HEADER_SIZE + CIPHER_TAG_SIZE, frame + SV2_HEADER_SIZE,
				    sv2_header_get_payload_size(frame), nullptr);
		size += get_sealed_size(frame);
	}
	assert(size && frame <= end);
	return size;
}

/* Only a frame that the socket has accepted whole counts as written, and advances the nonce. The caller retries with
 * the same bytes, so sealing the rest again repeats its ciphertext, and no nonce ever covers two plaintexts. */
static ssize_t write_noise(struct transport *transport, int fd, const void *data, size_t size, struct error *error)
{
	struct noise_transport *noise = get_noise(transport);
	const uint8_t *start = data, *frame = start, *end = start + size;
	uint8_t sealed[SEALED_FRAME_MAX];

	while (noise->can_write && frame < end) {
		size_t unsent_size = seal_frames(noise->session.sending, sealed, frame, end) - noise->sent_size;
		ssize_t result = write_socket(fd, sealed + noise->sent_size, unsent_size, error);

		noise->can_write = result > 0 || result == TRANSPORT_NEEDS_WRITABLE;
		noise->sent_size += result > 0 ? (size_t)result : 0;
		for (; frame < end && noise->sent_size >= get_sealed_size(frame); frame = skip_frame(frame)) {
			noise->sent_size -= get_sealed_size(frame);
			noise->session.sending.nonce += count_seals(frame);
		}
		if (result != (ssize_t)unsent_size)
			break;
	}
	return !noise->can_write ? TRANSPORT_CLOSED : frame > start ? frame - start : TRANSPORT_NEEDS_WRITABLE;
}

/* Life cycle. */

static bool is_noise_handshaking(const struct transport *)
{
	return false; /* the responder's thread does the work */
}

static void close_noise(struct transport *transport)
{
	struct noise_transport *noise = get_noise(transport);

	if (noise->handshake)
		queued_handshake_cancel(noise->handshake);
	bytes_clear(&noise->input);
	OPENSSL_cleanse(noise, sizeof *noise + (noise->responder ? 0 : sizeof *noise->client));
	free(noise);
}

static struct noise_transport *create_transport(struct responder *responder, size_t max_payload_size)
{
	struct noise_transport *noise = allocate_array(1, sizeof *noise + (responder ? 0 : sizeof *noise->client));

	noise->transport =
		(struct transport){connect_noise, read_noise, write_noise, is_noise_handshaking, close_noise};
	noise->state = responder ? NOISE_AWAITING_REQUEST : NOISE_CONNECTING;
	noise->responder = responder;
	noise->max_payload_size = max_payload_size;
	return noise;
}

struct transport *noise_transport_create_client(const struct authority_key *authority)
{
	struct noise_transport *noise = create_transport(nullptr, SV2_PAYLOAD_MAX);

	noise->client->authority = *authority;
	return &noise->transport;
}

struct transport *noise_transport_create_server(struct responder *responder, size_t max_payload_size)
{
	return &create_transport(responder, max_payload_size)->transport;
}

bool noise_transport_has_v1_peer(const struct transport *transport)
{
	return get_noise(transport)->state == NOISE_V1_PEER;
}
