#include "pool/acceptance.h"

#include <inttypes.h>
#include <stdio.h>

enum { RECENT_RESPONSE_COUNT = 16 };

static bool is_concurrent_with_first_share(const struct unaccepted_shares *shares, double time)
{
	return time <= shares->first_send_time + ACCEPTANCE_RESPONSE_SECONDS;
}

static bool has_evidence(const struct acceptance_monitor *monitor)
{
	const struct unaccepted_shares *shares = &monitor->shares;
	uint64_t unanswered_count = shares->sent_count - shares->rejected_count;
	bool is_ordinary_stale = shares->stale_count == shares->sent_count && shares->has_concurrent_expiry &&
				 is_concurrent_with_first_share(shares, shares->last_send_time);
	bool is_partial_batch = unanswered_count && unanswered_count < monitor->batch_size &&
				shares->rejected_count < monitor->batch_size;

	return shares->sent_count && !is_ordinary_stale && !is_partial_batch;
}

void acceptance_record_share(struct acceptance_monitor *monitor, unsigned batch_size, double now)
{
	struct unaccepted_shares *shares = &monitor->shares;

	if (!shares->sent_count) {
		shares->first_send_time = now;
		shares->has_concurrent_expiry = now < monitor->expiry_deadline;
	}
	if (!has_evidence(monitor))
		shares->evidence_time = now;
	shares->last_send_time = now;
	shares->sent_count++;
	monitor->batch_size = batch_size;
}

void acceptance_record_result(struct acceptance_monitor *monitor, const struct upstream_result *result)
{
	struct unaccepted_shares *shares = &monitor->shares;

	monitor->rejection_bits = (uint16_t)(monitor->rejection_bits << 1 | (result->rejection_reason != nullptr));
	monitor->recent_count += monitor->recent_count < RECENT_RESPONSE_COUNT;
	if (!result->rejection_reason) {
		*shares = (struct unaccepted_shares){};
		monitor->has_accepted = true;
		return;
	}
	snprintf(monitor->rejection_reason, sizeof monitor->rejection_reason, "%s", result->rejection_reason);
	if (shares->rejected_count < shares->sent_count) { /* or the share preceded the last reset */
		shares->rejected_count++;
		shares->stale_count += result->is_stale;
	}
}

void acceptance_record_expiry(struct acceptance_monitor *monitor, double now)
{
	monitor->expiry_deadline = now + ACCEPTANCE_RESPONSE_SECONDS;
	monitor->shares.has_concurrent_expiry |= is_concurrent_with_first_share(&monitor->shares, now);
}

void acceptance_record_disconnect(struct acceptance_monitor *monitor, double now)
{
	if (monitor->has_accepted && (is_concurrent_with_first_share(&monitor->shares, now) || !has_evidence(monitor)))
		monitor->shares = (struct unaccepted_shares){};
	monitor->has_accepted = false;
}

bool acceptance_is_overdue(const struct acceptance_monitor *monitor, double now)
{
	return has_evidence(monitor) && now >= monitor->shares.evidence_time + ACCEPTANCE_RESPONSE_SECONDS;
}

bool acceptance_has_failed(const struct acceptance_monitor *monitor, double now)
{
	return acceptance_is_overdue(monitor, now) &&
	       now >= monitor->shares.first_send_time + ACCEPTANCE_TIMEOUT_SECONDS;
}

void acceptance_get_warning(const struct acceptance_monitor *monitor, struct error *warning, const char *name,
			    double now)
{
	const struct unaccepted_shares *shares = &monitor->shares;
	int recent_rejected_count = __builtin_popcount(monitor->rejection_bits);

	if (acceptance_is_overdue(monitor, now))
		error_set(warning, "%s accepted none of %" PRIu64 " share%s in %.0f s: %s%s", name, shares->sent_count,
			  shares->sent_count == 1 ? "" : "s", now - shares->first_send_time,
			  shares->rejected_count ? "its last reason was " : "it answered none",
			  shares->rejected_count ? monitor->rejection_reason : "");
	else if (2 * recent_rejected_count >= RECENT_RESPONSE_COUNT)
		error_set(warning, "%s rejected %d of its last %u shares: its last reason was %s", name,
			  recent_rejected_count, monitor->recent_count, monitor->rejection_reason);
	else
		warning->text[0] = '\0';
}
