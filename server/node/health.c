#include "node/health.h"

#include "base/clock.h"

double health_get_change_time(const struct health *health)
{
	double changed_time = health->changed_monotonic_time;

	return changed_time > 0 ? get_wall_time() - (get_monotonic_time() - changed_time) : 0;
}

void health_record_success(struct health *health)
{
	health->answered_monotonic_time = get_monotonic_time();
	if (health->state != HEALTH_OK)
		health->changed_monotonic_time = health->answered_monotonic_time;
	health->state = HEALTH_OK;
	health->error.text[0] = '\0';
	health->failure_count = 0;
}

bool health_record_failure(struct health *health, enum rpc_outcome outcome, const struct error *error)
{
	if (++health->failure_count == 1 && health->state == HEALTH_OK && outcome != RPC_TIMED_OUT)
		return true;
	if (health->state == HEALTH_OK || health->state == HEALTH_UNKNOWN)
		health->changed_monotonic_time = get_monotonic_time();
	health->state = outcome == RPC_NOT_READY ? HEALTH_WAITING
			: outcome == RPC_ERROR   ? HEALTH_INCOMPATIBLE
						 : HEALTH_UNREACHABLE;
	if ((!health->silent || health->state == HEALTH_WAITING) && strcmp(health->error.text, error->text) != 0)
		log_warning_limited(&health->log, "%s", error->text);
	health->error = *error;
	return false;
}
