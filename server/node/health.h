/* A node's health, derived from the outcomes of its RPC calls. Consecutive identical errors are logged once. */
#ifndef ASSAY_NODE_HEALTH_H
#define ASSAY_NODE_HEALTH_H

#include "base/log.h"
#include "node/rpc.h"

enum health_state {
	HEALTH_UNKNOWN,
	HEALTH_OK,
	HEALTH_WAITING,      /* RPC_NOT_READY: a transient condition */
	HEALTH_UNREACHABLE,  /* connection failure, timeout or authentication failure */
	HEALTH_INCOMPATIBLE, /* RPC_ERROR: its replies are not valid for this coin */
};

/* The zero value is HEALTH_UNKNOWN. */
struct health {
	enum health_state state;
	struct error error;             /* empty in HEALTH_OK */
	double changed_monotonic_time;  /* when it last entered or left HEALTH_OK; 0 for never */
	double answered_monotonic_time; /* of its last reply to a poll or a template request; 0 for never */
	unsigned failure_count;         /* consecutive */
	bool silent;                    /* log only HEALTH_WAITING errors; the owner reports the others */
	struct log_limit log;
};

/* Returns changed_monotonic_time in Unix seconds by the current wall clock, so that its age survives a clock jump. */
double health_get_change_time(const struct health *health);

void health_record_success(struct health *health);

/* Returns whether the state is still HEALTH_OK, which tolerates one failure other than a timeout. */
bool health_record_failure(struct health *health, enum rpc_outcome outcome, const struct error *error);

#endif
