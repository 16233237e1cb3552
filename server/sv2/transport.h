/* The Noise transport, for both roles: it carries the plaintext frames of sv2/message.h over an encrypted socket.
 *
 * `write` takes whole frames only, each with at most SV2_PAYLOAD_MAX bytes of payload. `read` yields the plaintext
 * stream, which sv2_find_frame divides. A wrong tag or an oversized frame fails it, after the frames that precede it.
 * An idle transport holds no buffer. */
#ifndef ASSAY_SV2_TRANSPORT_H
#define ASSAY_SV2_TRANSPORT_H

#include "config/authority_key.h"
#include "net/transport.h"

/* Room for any job that Assay can mine, and less than one Noise message, so that no payload is sealed in parts. */
enum { SV2_PAYLOAD_MAX = 32768 };

struct responder;

/* `connect` fails unless `authority`, which is copied, signed a certificate of the server that is valid now. */
struct transport *noise_transport_create_client(const struct authority_key *authority);

/* `responder` must outlive the transport. max_payload_size, at most SV2_PAYLOAD_MAX, limits the peer's frames. */
struct transport *noise_transport_create_server(struct responder *responder, size_t max_payload_size);

/* Returns true if a server transport's `read` failed because the peer sent a Stratum V1 request. */
bool noise_transport_has_v1_peer(const struct transport *transport);

#endif
