#include "audit/work_check.h"

#include <math.h>

/* Work is exact, except for rounding to a double, and for the negligible credits that have no evidence. */
static constexpr double ROUNDING_TOLERANCE = 1e-12;
static constexpr double NEGLIGIBLE_WORK = 0x1p-44;

static constexpr double CONFIDENCE_DEVIATIONS = 3.29; /* for AUDIT_CONFIDENCE_PERCENT */
static constexpr double FALSE_ALARM_PROBABILITY = 1e-6;

/* ledger/sampler.h keeps enough shares for a threshold of at most these fractions of the member's work plus the
 * window's. With a higher one, a file could make any credit plausible. */
static constexpr double THRESHOLD_MEMBER_FRACTION = 1.0 / 1024;
static constexpr double THRESHOLD_WINDOW_FRACTION = 1.0 / 4096;

double get_member_margin(const struct audited_member *member)
{
	return member->claimed_work > 0 ? CONFIDENCE_DEVIATIONS * sqrt(member->threshold / member->claimed_work) : 0;
}

/* The Chernoff bound for a sum of independent terms of at most `threshold` each. */
static bool is_plausible(double proven_work, double claimed_work, double threshold)
{
	double actual = proven_work / threshold, expected = claimed_work / threshold;

	if (actual <= 0 || expected <= 0)
		return actual <= 0 && expected <= -log(FALSE_ALARM_PROBABILITY);
	return actual * log(actual / expected) - actual + expected <= -log(FALSE_ALARM_PROBABILITY);
}

static enum member_result compare_work(const struct audit *audit, const struct audited_member *member)
{
	double proven_work = units_to_difficulty(member->proven_work), claimed_work = member->claimed_work;
	double tolerance = ROUNDING_TOLERANCE * audit->window_work + NEGLIGIBLE_WORK;

	if (fabs(proven_work - claimed_work) > tolerance &&
	    (member->threshold <= 0 || !is_plausible(proven_work, claimed_work, member->threshold)))
		return proven_work > claimed_work         ? MEMBER_UNDERCREDITED
		       : audit->work_without_evidence > 0 ? MEMBER_UNPROVEN
							  : MEMBER_OVERCREDITED;
	return claimed_work > 0 && member->threshold > THRESHOLD_MEMBER_FRACTION * claimed_work +
							       THRESHOLD_WINDOW_FRACTION * audit->window_work
		       ? MEMBER_UNPROVEN
		       : MEMBER_AGREES;
}

static void check_member(struct audit *audit, struct audited_member *member)
{
	member->result = compare_work(audit, member);
	if (member->result == MEMBER_UNPROVEN && audit->work_without_evidence <= 0)
		audit_add_failure(audit, "%s has too few shares in the file to prove its work of %.10g",
				  member->address, member->claimed_work);
	else if (member->result != MEMBER_AGREES)
		audit_add_failure(audit, "%s is credited with work of %.10g, and its shares prove %.10g",
				  member->address, member->claimed_work, units_to_difficulty(member->proven_work));
}

static void check_window_size(struct audit *audit, double claimed_work)
{
	double tolerance = ROUNDING_TOLERANCE * audit->window_work + NEGLIGIBLE_WORK;

	if (fabs(claimed_work - audit->window_work) > tolerance)
		audit_add_failure(audit, "the members' work sums to %.10g, and \"window_work\" is %.10g", claimed_work,
				  audit->window_work);
	if (audit->window_size > 0 && claimed_work > audit->window_size + tolerance)
		audit_add_failure(audit, "the members' work of %.10g exceeds the window size of %.10g", claimed_work,
				  audit->window_size);
	if (claimed_work > 0 && audit->first_slice_fraction < 1 && claimed_work < audit->window_size - tolerance)
		audit_add_failure(audit, "the oldest slice is truncated although the window is not full");
}

void audit_check_work(struct audit *audit)
{
	void *const *members = member_map_get_items(&audit->members);
	long double claimed_work = 0;
	struct {
		double claimed_work, proven_work, threshold;
	} small = {};

	if (audit->work_without_evidence > 0)
		audit_add_failure(
			audit,
			"work of %.10g, of the window's %.10g, has no evidence: an earlier release accepted it, "
			"or its shares were lost or have expired",
			audit->work_without_evidence, audit->window_work);
	for (size_t i = 0; i < audit->members.count; i++) {
		struct audited_member *member = members[i];

		check_member(audit, member);
		claimed_work += member->claimed_work;
		/* Invented work could hide in the wide margins of many small members, so these are also tested as one.
		 */
		if (member->result == MEMBER_AGREES && member->claimed_work > 0 &&
		    member->threshold > THRESHOLD_MEMBER_FRACTION * member->claimed_work) {
			small.claimed_work += member->claimed_work;
			small.proven_work += units_to_difficulty(member->proven_work);
			small.threshold = fmax(small.threshold, member->threshold);
		}
	}
	if (small.threshold > 0 && !is_plausible(small.proven_work, small.claimed_work, small.threshold))
		audit_add_failure(
			audit,
			"the smallest members are together credited with work of %.10g, and their shares prove %.10g",
			small.claimed_work, small.proven_work);
	check_window_size(audit, (double)claimed_work);
}
