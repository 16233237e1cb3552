/* Computes the server's side of Noise handshakes, on threads of its own: each takes as long as the replies
 * to dozens of shares. It also renews the server's certificate. Event loop thread only. */
#ifndef ASSAY_SV2_RESPONDER_H
#define ASSAY_SV2_RESPONDER_H

#include "sv2/noise.h"

struct event_base;

/* A certificate is valid for this long before and after its signing, so a miner's clock may be wrong by a time zone. */
enum { CERTIFICATE_MARGIN_SECONDS = 86400, CERTIFICATE_RENEWAL_SECONDS = 3600 };

/* Copies `authority`. get_time returns Unix seconds, on any thread. */
struct responder *responder_create(struct event_base *base, const struct secret_key *authority,
				   double (*get_time)(void));
void responder_free(struct responder *responder); /* after its handshakes have completed or been cancelled */

typedef void handshake_complete_fn(void *context, const struct noise_session *session,
				   const uint8_t response[NOISE_RESPONSE_SIZE]);

/* Calls `complete` later, on the event loop. The result is valid until then, and is only for queued_handshake_cancel.
 */
struct queued_handshake *responder_start_handshake(struct responder *responder,
						   const uint8_t request[NOISE_REQUEST_SIZE],
						   handshake_complete_fn *complete, void *context);
void queued_handshake_cancel(struct queued_handshake *handshake);

#endif
