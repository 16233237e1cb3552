/* Admission control for shares: keeps one client from saturating validation, without harm to other clients at the
 * same IP address. No I/O; one thread.
 *
 * Every share is hashed, so an invalid one costs the pool and not its sender. Each valid share raises a peer's
 * `trust`, which is the number of shares that it may have in flight. A share beyond that is *unverified*, and is
 * charged to a budget that all peers at its IP address have in common. The charge is returned at once if the share is
 * valid, and slowly otherwise. The last quarter of the budget is reserved for peers whose ban score is 0.
 *
 * New names and new connections therefore gain a flood nothing, and at worst a neighbour's first share is queued.
 * A ban applies to one login, never to an IP address. */
#ifndef ASSAY_MINING_SHARE_LIMITER_H
#define ASSAY_MINING_SHARE_LIMITER_H

#include <netinet/in.h>
#include <sys/queue.h>

#include "hashes/algorithm.h"

enum { BANS_MAX = 1024 };

/* One channel's record. */
struct peer_score {
	struct ip_state *ip;
	unsigned trust, in_flight_count, ban_score;
	unsigned stale_invalid_count; /* the owner resets it to 0 with each clean job */
};

struct share_limiter {
	unsigned max_ban_score; /* lower for a memory-hard algorithm; the other limits are derived from it */
	void *ip_states;        /* a tsearch tree */
	LIST_HEAD(, ip_state) penalized_ips;
	struct ban {
		uint64_t login_key;
		double expiry_time;
	} bans[BANS_MAX]; /* a ring */
	size_t ban_count;
};

void share_limiter_init(struct share_limiter *limiter, const struct algorithm *algorithm);
void share_limiter_clear(struct share_limiter *limiter);
void share_limiter_tick(struct share_limiter *limiter); /* call it once a second */

/* Initializes `score`. Returns false if the IPv4 address, or the IPv6 /64, already has max_peer_count peers. */
bool share_limiter_add_peer(struct share_limiter *limiter, struct peer_score *score, const struct in6_addr *address,
			    unsigned max_peer_count);
void share_limiter_remove_peer(struct share_limiter *limiter, struct peer_score *score);
void share_limiter_tick_peer(const struct share_limiter *limiter, struct peer_score *score); /* once a second */

enum share_outcome {
	OUTCOME_VALID,
	OUTCOME_NEUTRAL,       /* rejected through no fault of the miner's */
	OUTCOME_STALE_INVALID, /* stale and without proof of work; a limited number for each clean job is tolerated */
	OUTCOME_INVALID,
};

bool share_limiter_has_capacity(const struct share_limiter *limiter, const struct peer_score *score);
bool share_limiter_begin_share(struct peer_score *score); /* returns is_unverified, for the next function */
void share_limiter_end_share(struct share_limiter *limiter, struct peer_score *score, bool is_unverified,
			     enum share_outcome outcome);

static inline bool share_limiter_should_ban(const struct share_limiter *limiter, const struct peer_score *score)
{
	return score->ban_score >= limiter->max_ban_score;
}

/* A login is an IP address, a user name and a user agent together. Times are monotonic, in seconds. */
void share_limiter_ban_login(struct share_limiter *limiter, const char *peer_address, const char *user,
			     const char *user_agent, double expiry_time);
/* Returns 0 if the login was never banned. */
double share_limiter_get_ban_expiry(const struct share_limiter *limiter, const char *peer_address, const char *user,
				    const char *user_agent);

#endif
