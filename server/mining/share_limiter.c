#include "mining/share_limiter.h"

#include <math.h>
#include <openssl/sha.h>
#include <search.h>

#include "base/memory.h"

enum {
	EXPENSIVE_HASH_SCRATCH_BYTES = 1 << 20,
	EXPENSIVE_HASH_MAX_BAN_SCORE = 64,
	CHEAP_HASH_MAX_BAN_SCORE = 1024,
	TRUST_MAX = 256,
	STALE_INVALID_MAX = 1024,
};

/* An IPv4 address, or an IPv6 /64. `address` is first because it is the tree's key. */
struct ip_state {
	struct in6_addr address;
	unsigned peer_count;
	unsigned unverified_count; /* in flight */
	unsigned penalty;          /* unverified shares that were invalid; it decays */
	LIST_ENTRY(ip_state) link; /* in penalized_ips while penalty > 0 */
};

void share_limiter_init(struct share_limiter *limiter, const struct algorithm *algorithm)
{
	bool is_expensive = algorithm_get_scratch_bytes(algorithm, CPU_portable, 1) >= EXPENSIVE_HASH_SCRATCH_BYTES;

	*limiter = (struct share_limiter){.max_ban_score = is_expensive ? EXPENSIVE_HASH_MAX_BAN_SCORE
									: CHEAP_HASH_MAX_BAN_SCORE};
}

void share_limiter_clear(struct share_limiter *limiter)
{
	tdestroy(limiter->ip_states, free);
}

static unsigned subtract_saturating(unsigned value, unsigned amount)
{
	return value > amount ? value - amount : 0;
}

static int compare_addresses(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct in6_addr));
}

static void free_ip_if_unused(struct share_limiter *limiter, struct ip_state *ip)
{
	if (ip->peer_count || ip->penalty)
		return;
	tdelete(ip, &limiter->ip_states, compare_addresses);
	free(ip);
}

void share_limiter_tick(struct share_limiter *limiter)
{
	for (struct ip_state *ip = LIST_FIRST(&limiter->penalized_ips), *next; ip; ip = next) {
		next = LIST_NEXT(ip, link);
		ip->penalty = subtract_saturating(ip->penalty, limiter->max_ban_score / 16);
		if (!ip->penalty)
			LIST_REMOVE(ip, link);
		free_ip_if_unused(limiter, ip);
	}
}

static struct ip_state *find_or_create_ip(struct share_limiter *limiter, const struct in6_addr *address)
{
	struct ip_state *created = allocate_array(1, sizeof *created);

	memcpy(&created->address, address, IN6_IS_ADDR_V4MAPPED(address) ? sizeof *address : sizeof *address / 2);
	struct ip_state *found =
		*(struct ip_state **)check_allocation(tsearch(created, &limiter->ip_states, compare_addresses));

	if (found != created)
		free(created);
	return found;
}

bool share_limiter_add_peer(struct share_limiter *limiter, struct peer_score *score, const struct in6_addr *address,
			    unsigned max_peer_count)
{
	struct ip_state *ip = find_or_create_ip(limiter, address);

	if (ip->peer_count >= max_peer_count) {
		free_ip_if_unused(limiter, ip);
		return false;
	}
	ip->peer_count++;
	*score = (struct peer_score){.ip = ip};
	return true;
}

void share_limiter_remove_peer(struct share_limiter *limiter, struct peer_score *score)
{
	score->ip->peer_count--;
	free_ip_if_unused(limiter, score->ip);
}

void share_limiter_tick_peer(const struct share_limiter *limiter, struct peer_score *score)
{
	/* Without this condition, a flood that is spread over many connections would never be banned. */
	if (score->ip->penalty < limiter->max_ban_score)
		score->ban_score = subtract_saturating(score->ban_score, limiter->max_ban_score / 64);
}

bool share_limiter_has_capacity(const struct share_limiter *limiter, const struct peer_score *score)
{
	unsigned budget = score->ban_score ? 3 * limiter->max_ban_score / 2 : 2 * limiter->max_ban_score;

	if (score->in_flight_count < score->trust)
		return true;
	return score->in_flight_count < limiter->max_ban_score / 16 &&
	       score->ip->unverified_count + score->ip->penalty < budget;
}

bool share_limiter_begin_share(struct peer_score *score)
{
	bool is_unverified = score->in_flight_count++ >= score->trust;

	score->ip->unverified_count += is_unverified;
	return is_unverified;
}

void share_limiter_end_share(struct share_limiter *limiter, struct peer_score *score, bool is_unverified,
			     enum share_outcome outcome)
{
	struct ip_state *ip = score->ip;

	score->in_flight_count--;
	ip->unverified_count -= is_unverified;
	if (outcome == OUTCOME_VALID) {
		score->trust += score->trust < TRUST_MAX;
		score->ban_score = subtract_saturating(score->ban_score, 1);
	} else if (outcome != OUTCOME_NEUTRAL && is_unverified && ip->penalty++ == 0) {
		LIST_INSERT_HEAD(&limiter->penalized_ips, ip, link);
	}
	if (outcome == OUTCOME_INVALID ||
	    (outcome == OUTCOME_STALE_INVALID && ++score->stale_invalid_count > STALE_INVALID_MAX)) {
		score->trust /= 2;
		score->ban_score++;
	}
}

static uint64_t compute_login_key(const char *peer_address, const char *user, const char *user_agent)
{
	char *text = format_string("%s\n%s\n%s", peer_address, user, user_agent);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	uint64_t key;

	memcpy(&key, SHA256((const uint8_t *)text, strlen(text), digest), sizeof key);
	free(text);
	return key;
}

void share_limiter_ban_login(struct share_limiter *limiter, const char *peer_address, const char *user,
			     const char *user_agent, double expiry_time)
{
	limiter->bans[limiter->ban_count++ % BANS_MAX] =
		(struct ban){compute_login_key(peer_address, user, user_agent), expiry_time};
}

double share_limiter_get_ban_expiry(const struct share_limiter *limiter, const char *peer_address, const char *user,
				    const char *user_agent)
{
	uint64_t login_key = limiter->ban_count ? compute_login_key(peer_address, user, user_agent) : 0;
	double expiry_time = 0;

	for (size_t i = 0; i < limiter->ban_count && i < BANS_MAX; i++)
		if (limiter->bans[i].login_key == login_key)
			expiry_time = fmax(expiry_time, limiter->bans[i].expiry_time);
	return expiry_time;
}
