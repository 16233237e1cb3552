#include "http/api_query.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdio.h>

#include "base/text.h"

enum { ROWS_MAX = 1000, QUERY_COUNT_MAX = 999999999 };

/* Pasted text often has a space at either end. */
static bool parse_text(char *text, size_t size, const struct evkeyval *parameter, struct error *error)
{
	const char *start = parameter->value + strspn(parameter->value, " \t");
	size_t length = strlen(start);

	while (length && strchr(" \t", start[length - 1]))
		length--;
	if (length >= size)
		return fail(error, "%s is too long; the maximum is %zu bytes", parameter->key, size - 1);
	snprintf(text, size, "%.*s", (int)length, start);
	return true;
}

static bool parse_count(size_t *count, const struct evkeyval *parameter, struct error *error)
{
	uint64_t value;

	if (!parse_unsigned(&value, parameter->value, QUERY_COUNT_MAX))
		return fail(error, "%s must be an integer from 0 to %d", parameter->key, QUERY_COUNT_MAX);
	*count = (size_t)value;
	return true;
}

static bool parse_choice(unsigned *choice, const char *const *names, const struct evkeyval *parameter,
			 struct error *error)
{
	for (*choice = 0; names[*choice]; ++*choice)
		if (strcmp(names[*choice], parameter->value) == 0)
			return true;
	error_set(error, "%s must be %s", parameter->key, names[0]);
	for (size_t i = 1; names[i]; i++)
		error_set(error, "%s%s %s", error->text, names[i + 1] ? "," : " or", names[i]);
	return false;
}

static bool parse_state(unsigned *state_mask, const struct evkeyval *parameter, struct error *error)
{
	const char *names[WORKER_STATE_COUNT + 2] = {[WORKER_STATE_COUNT] = "failing"};
	unsigned choice;

	for (enum worker_state state = 0; state <= WORKER_OFFLINE; state++)
		names[state] = worker_state_to_string(state);
	if (!parse_choice(&choice, names, parameter, error))
		return false;
	for (enum worker_state state = 0; state <= WORKER_OFFLINE; state++)
		if (choice == state || (choice == WORKER_STATE_COUNT && worker_state_is_failing(state)))
			*state_mask |= 1U << state;
	return true;
}

static bool parse_parameter(struct api_query *query, const struct evkeyval *parameter, struct error *error)
{
	static const char *const sort_names[] = {"name",     "hashrate",        "last_share", "refusal", "accepted",
						 "rejected", "best_difficulty", "label",      nullptr};
	static const char *const direction_names[] = {"ascending", "descending", nullptr};
	static const char *const span_names[] = {"hour", "day", "month", nullptr};
	const char *key = parameter->key;

	if (strcmp(key, "address") == 0)
		return parse_text(query->member.address, sizeof query->member.address, parameter, error);
	if (strcmp(key, "search") == 0)
		return parse_text(query->search, sizeof query->search, parameter, error);
	if (strcmp(key, "label") == 0)
		return parse_text(query->label, sizeof query->label, parameter, error);
	if (strcmp(key, "state") == 0)
		return parse_state(&query->state_mask, parameter, error);
	if (strcmp(key, "offset") == 0)
		return parse_count(&query->offset, parameter, error);
	if (strcmp(key, "limit") == 0)
		return parse_count(&query->limit, parameter, error);
	if (strcmp(key, "sort") == 0)
		return parse_choice(&query->sort, sort_names, parameter, error);
	if (strcmp(key, "order") == 0)
		return parse_choice(&query->direction, direction_names, parameter, error);
	if (strcmp(key, "span") == 0)
		return parse_choice(&query->span, span_names, parameter, error);
	if (strcmp(key, "block") == 0)
		return (query->has_block_id = digest_parse(&query->block_id, parameter->value)) ||
		       fail(error, "block must be a hash of 64 hexadecimal digits");
	return true;
}

bool api_parse_query(struct api_query *query, const char *text, struct error *error)
{
	struct evkeyvalq parameters;
	bool ok = evhttp_parse_query_str(text, &parameters) == 0 || fail(error, "the query must be name=value pairs");

	*query = (struct api_query){.member_status = PAYEE_UNVERIFIED, .limit = SIZE_MAX, .direction = SORT_DEFAULT};
	for (const struct evkeyval *parameter = parameters.tqh_first; ok && parameter;
	     parameter = parameter->next.tqe_next)
		ok = parse_parameter(query, parameter, error);
	evhttp_clear_headers(&parameters);
	return ok;
}

const struct member_filter *api_get_member(const struct api_query *query)
{
	return *query->member.address ? &query->member : nullptr;
}

size_t api_get_row_limit(const struct api_query *query)
{
	return query->limit < ROWS_MAX ? query->limit : ROWS_MAX;
}
