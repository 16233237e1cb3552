#include "node/method_probe.h"

#include <math.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/rate_limit.h"

enum { PROBE_TIMEOUT_SECONDS = 5, INITIAL_RETRY_SECONDS = 1, RETRY_SECONDS_MAX = 60 };
enum probed_chain { FOR_PARENT = 1 << 0, FOR_AUXILIARY = 1 << 1, FOR_ANY = FOR_PARENT | FOR_AUXILIARY };

#define ZERO_HASH "\"0000000000000000000000000000000000000000000000000000000000000000\""

/* The methods that fetch work are absent, because no node is healthy until they have succeeded. */
static const struct probed_method {
	const char *name, *params, *purpose;
	enum probed_chain chains;
	bool is_required;
} probed_methods[] = {
	{"getbestblockhash", "[]", "detect new blocks", FOR_PARENT, true},
	{"getblockheader", "[" ZERO_HASH ",true]", "track found blocks", FOR_ANY, true},
	{"validateaddress", "[\"\"]", "check payout addresses", FOR_ANY, true},
	{"submitblock", "[\"00\"]", "submit found blocks", FOR_PARENT, true},
	{"submitauxblock", "[" ZERO_HASH ",\"00\"]", "submit found blocks", FOR_AUXILIARY, true},
	{"getblock", "[" ZERO_HASH ",false]", "detect a ledger that is behind the chain", FOR_PARENT, false},
	{"preciousblock", "[" ZERO_HASH "]", "prefer its own block to a competing one", FOR_ANY, false},
	{"getrpcinfo", "[]", "reopen a long poll before the next block", FOR_PARENT, false},
};

static_assert(COUNT_OF(probed_methods) <= PROBED_METHODS_MAX);

struct method_probe {
	struct rpc *rpc;
	method_probe_fn *done;
	void *context;

	struct method_report report;
	const char *params[PROBED_METHODS_MAX]; /* for each method of `report` */
	struct rpc_call *call;
	size_t index;           /* of the method that `call` probes */
	double due_at;          /* on the monotonic clock */
	unsigned failure_count; /* consecutive probes that ended without an answer */
};

/* A node checks permissions before parameters, so every other JSON-RPC error shows that the method ran. */
static enum method_state classify_reply(const struct rpc_reply *reply)
{
	if (rpc_is_refused(reply))
		return METHOD_REFUSED;
	return rpc_has_answer(reply) ? METHOD_AVAILABLE : METHOD_UNKNOWN;
}

static void finish_with_refusal(struct method_probe *probe, const struct rpc_reply *reply)
{
	const struct method_status *method = &probe->report.methods[probe->index];
	struct error refusal;

	error_set(&refusal, "%s; Assay needs %s to %s", reply->error.text, method->name, method->purpose);
	probe->due_at = 0;
	probe->done(probe->context, &refusal);
}

static void call_method(struct method_probe *probe);

static void handle_reply(void *context, struct rpc_reply *reply)
{
	struct method_probe *probe = context;
	struct method_status *method = &probe->report.methods[probe->index];

	method->state = classify_reply(reply);
	if (method->state == METHOD_REFUSED && method->is_required) {
		finish_with_refusal(probe, reply);
	} else if (method->state == METHOD_UNKNOWN) {
		probe->due_at = get_monotonic_time() +
				backoff_get_seconds(++probe->failure_count, INITIAL_RETRY_SECONDS, RETRY_SECONDS_MAX);
		probe->done(probe->context, nullptr);
	} else if (++probe->index < probe->report.count) {
		call_method(probe);
	} else {
		probe->failure_count = 0;
		probe->done(probe->context, nullptr);
	}
}

/* One call each: a node answers a batch with HTTP 403 without naming the method that it forbids. */
static void call_method(struct method_probe *probe)
{
	rpc_call(probe->rpc, &probe->call,
		 &(struct rpc_request){
			 probe->report.methods[probe->index].name, .params_text = probe->params[probe->index],
			 .timeout_seconds = PROBE_TIMEOUT_SECONDS, .done = handle_reply, .context = probe});
}

void method_probe_start(struct method_probe *probe)
{
	probe->index = 0;
	probe->due_at = HUGE_VAL;
	call_method(probe);
}

bool method_probe_is_due(const struct method_probe *probe)
{
	return !probe->call && get_monotonic_time() >= probe->due_at;
}

void method_probe_invalidate(struct method_probe *probe)
{
	probe->due_at = 0;
	probe->failure_count = 0;
}

const struct method_report *method_probe_get_report(const struct method_probe *probe)
{
	return &probe->report;
}

struct method_probe *method_probe_create(struct rpc *rpc, bool is_auxiliary, method_probe_fn *done, void *context)
{
	struct method_probe *probe = allocate_array(1, sizeof *probe);

	*probe = (struct method_probe){.rpc = rpc, .done = done, .context = context};
	for (size_t i = 0; i < COUNT_OF(probed_methods); i++) {
		const struct probed_method *method = &probed_methods[i];

		if (!(method->chains & (is_auxiliary ? FOR_AUXILIARY : FOR_PARENT)))
			continue;
		probe->params[probe->report.count] = method->params;
		probe->report.methods[probe->report.count++] =
			(struct method_status){method->name, method->purpose, method->is_required, METHOD_UNKNOWN};
	}
	return probe;
}

void method_probe_free(struct method_probe *probe)
{
	rpc_cancel(&probe->call);
	free(probe);
}
