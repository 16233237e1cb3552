#include "sv2/responder.h"

#include <math.h>
#include <openssl/crypto.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/rate_limit.h"

/* A handshake beyond this rate runs only on a core that is otherwise idle. Even a low priority would let the kernel
 * keep the event loop waiting for a time slice, which is many times the latency of a share. */
static const struct rate_limit FOREGROUND_LIMIT = {.burst = 100, .interval_seconds = 0.02};

/* Only `thread` uses the members after it. */
struct responder_thread {
	struct background *thread;
	bool needs_idle_policy;
	double (*get_time)(void);
	struct secret_key authority;
	struct noise_identity identity;
	double signing_time;
};

struct responder {
	struct responder_thread foreground, idle;
	struct rate_limiter foreground_limiter;
};

struct queued_handshake {
	struct responder_thread *responder;
	handshake_complete_fn *complete;
	void *context;
	atomic_bool is_cancelled;
	uint8_t request[NOISE_REQUEST_SIZE], response[NOISE_RESPONSE_SIZE];
	struct noise_session session;
};

struct responder *responder_create(struct event_base *base, const struct secret_key *authority,
				   double (*get_time)(void))
{
	struct responder *responder = allocate_array(1, sizeof *responder);

	responder->foreground = (struct responder_thread){background_create(base), .get_time = get_time,
							  .authority = *authority, .signing_time = -INFINITY};
	responder->idle = responder->foreground;
	responder->idle.thread = background_create(base);
	responder->idle.needs_idle_policy = true;
	return responder;
}

void responder_free(struct responder *responder)
{
	background_free(responder->foreground.thread);
	background_free(responder->idle.thread);
	OPENSSL_cleanse(responder, sizeof *responder);
	free(responder);
}

/* Checked for each handshake, because a timer would miss a step of the clock or a suspension. */
static void renew_certificate_if_due(struct responder_thread *responder)
{
	double now = responder->get_time();

	if (fabs(now - responder->signing_time) < CERTIFICATE_RENEWAL_SECONDS)
		return;
	responder->signing_time = now;
	noise_identity_generate(&responder->identity, &responder->authority,
				(uint32_t)fmax(now - CERTIFICATE_MARGIN_SECONDS, 0),
				(uint32_t)fmin(now + CERTIFICATE_MARGIN_SECONDS, UINT32_MAX));
}

static void compute_response(void *context)
{
	struct queued_handshake *handshake = context;

	if (handshake->is_cancelled)
		return;
	if (handshake->responder->needs_idle_policy) /* not sooner: a busy host would delay the thread's exit */
		sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){});
	handshake->responder->needs_idle_policy = false;
	renew_certificate_if_due(handshake->responder);
	noise_respond(&handshake->session, handshake->response, handshake->request, &handshake->responder->identity);
}

static void deliver_response(void *context)
{
	struct queued_handshake *handshake = context;

	if (!handshake->is_cancelled)
		handshake->complete(handshake->context, &handshake->session, handshake->response);
	OPENSSL_cleanse(&handshake->session, sizeof handshake->session);
	free(handshake);
}

struct queued_handshake *responder_start_handshake(struct responder *responder,
						   const uint8_t request[NOISE_REQUEST_SIZE],
						   handshake_complete_fn *complete, void *context)
{
	struct queued_handshake *handshake = allocate_array(1, sizeof *handshake);
	double now = get_monotonic_time();
	bool is_excess = rate_limiter_get_delay(&responder->foreground_limiter, FOREGROUND_LIMIT, now) > 0;

	if (!is_excess)
		rate_limiter_consume(&responder->foreground_limiter, FOREGROUND_LIMIT, now);
	handshake->responder = is_excess ? &responder->idle : &responder->foreground;
	handshake->complete = complete;
	handshake->context = context;
	memcpy(handshake->request, request, NOISE_REQUEST_SIZE);
	background_run(handshake->responder->thread, compute_response, deliver_response, handshake);
	return handshake;
}

void queued_handshake_cancel(struct queued_handshake *handshake)
{
	handshake->is_cancelled = true;
}
