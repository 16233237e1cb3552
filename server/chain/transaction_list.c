#include "chain/transaction_list.h"

#include <string.h>

#include "base/hex.h"

enum { INTEGER_DIGITS_MAX = 18, KEY_SEARCH_BYTES_MAX = 1 << 16, PREFIX_BYTES_MAX = 4 << 20 };

struct transaction_text {
	const char *start, *end; /* `start` is NULL for an absent value */
};

struct scanned_transaction {
	struct transaction_text data, txid, hash;
	struct transaction_totals totals;
};

static size_t get_length(struct transaction_text span)
{
	return (size_t)(span.end - span.start);
}

/* The functions below consume a prefix of `input`. */

/* Skips whitespace, and returns the next character without consuming it, or 0 at the end. */
static inline char peek_character(struct transaction_text *input)
{
	while (input->start < input->end && (unsigned char)*input->start <= ' ')
		input->start++;
	return input->start < input->end ? *input->start : '\0';
}

static inline bool consume_character(struct transaction_text *input, char expected)
{
	bool is_match = peek_character(input) == expected;

	input->start += is_match;
	return is_match;
}

/* Ends at the first quote, so the caller must fail if `string` has a backslash. */
static inline bool scan_string(struct transaction_text *input, struct transaction_text *string)
{
	if (!consume_character(input, '"'))
		return false;
	*string = (struct transaction_text){input->start, memchr(input->start, '"', get_length(*input))};
	if (!string->end)
		return false;
	input->start = string->end + 1;
	return true;
}

static bool has_escape(struct transaction_text string)
{
	return string.start && memchr(string.start, '\\', get_length(string));
}

static inline bool scan_integer(struct transaction_text *input, int64_t *number)
{
	int digit_count = 0;

	peek_character(input);
	for (*number = 0; input->start < input->end && *input->start >= '0' && *input->start <= '9'; input->start++) {
		if (++digit_count > INTEGER_DIGITS_MAX)
			return false;
		*number = *number * 10 + (*input->start - '0');
	}
	return digit_count;
}

/* Skips a string, a number or a literal. */
static bool skip_scalar(struct transaction_text *input)
{
	struct transaction_text string;

	if (peek_character(input) == '"')
		return scan_string(input, &string) && !has_escape(string);
	const char *start = input->start;

	while (input->start < input->end && !strchr(",:\"[]{}", *input->start))
		input->start++;
	return input->start > start;
}

static bool skip_value(struct transaction_text *input)
{
	if (!consume_character(input, '['))
		return skip_scalar(input);
	if (consume_character(input, ']'))
		return true;
	do {
		if (!skip_scalar(input))
			return false;
	} while (consume_character(input, ','));
	return consume_character(input, ']');
}

/* Inlined with a literal `key`, this is one or two comparisons. */
static inline bool consume_key(struct transaction_text *input, const char *key)
{
	if (get_length(*input) < strlen(key) || memcmp(input->start, key, strlen(key)) != 0)
		return false;
	input->start += strlen(key);
	return true;
}

static inline bool scan_string_value(struct transaction_text *input, struct transaction_text *string)
{
	return !string->start && consume_character(input, ':') && scan_string(input, string);
}

static inline bool scan_integer_value(struct transaction_text *input, int64_t *number)
{
	return consume_character(input, ':') && scan_integer(input, number);
}

static bool scan_member(struct transaction_text *input, struct scanned_transaction *transaction)
{
	if (peek_character(input) != '"')
		return false;
	if (consume_key(input, "\"data\""))
		return scan_string_value(input, &transaction->data);
	if (consume_key(input, "\"txid\""))
		return scan_string_value(input, &transaction->txid);
	if (consume_key(input, "\"hash\""))
		return scan_string_value(input, &transaction->hash);
	if (consume_key(input, "\"fee\""))
		return scan_integer_value(input, &transaction->totals.fees);
	if (consume_key(input, "\"weight\""))
		return scan_integer_value(input, &transaction->totals.weight);
	if (consume_key(input, "\"sigops\""))
		return scan_integer_value(input, &transaction->totals.sigops);
	return (consume_key(input, "\"depends\"") || skip_scalar(input)) && consume_character(input, ':') &&
	       skip_value(input);
}

static bool add_amount(int64_t *total, int64_t amount)
{
	*total += amount;
	return *total <= TEMPLATE_AMOUNT_MAX;
}

/* Hex decoding fails on a backslash, so only an unused "hash" needs that check. */
static bool append_transaction(struct transaction_list *list, const struct scanned_transaction *transaction)
{
	struct transaction_text id_text = transaction->txid.start ? transaction->txid : transaction->hash;
	size_t size = get_length(transaction->data) / 2;
	struct digest reversed_id;

	if (!transaction->data.start || get_length(transaction->data) % 2 || has_escape(transaction->hash) ||
	    get_length(id_text) != 2 * sizeof reversed_id ||
	    !hex_decode(&reversed_id, sizeof reversed_id, id_text.start))
		return false;
	struct digest id = digest_reverse(&reversed_id);

	bytes_append(&list->ids, &id, sizeof id);
	bytes_append(&list->records, &(struct transaction_record){size, transaction->totals},
		     sizeof(struct transaction_record));
	return hex_decode(bytes_extend(&list->data, size), size, transaction->data.start) &&
	       add_amount(&list->totals.fees, transaction->totals.fees) &&
	       add_amount(&list->totals.weight, transaction->totals.weight) &&
	       add_amount(&list->totals.sigops, transaction->totals.sigops);
}

static bool scan_transaction(struct transaction_text *input, struct transaction_list *list)
{
	struct scanned_transaction transaction = {};

	if (!consume_character(input, '{'))
		return false;
	do {
		if (!scan_member(input, &transaction))
			return false;
	} while (consume_character(input, ','));
	return consume_character(input, '}') && append_transaction(list, &transaction);
}

static void find_array(struct transaction_list *list, const char *reply, size_t size)
{
	static const char key[] = "\"transactions\":";
	const char *match = memmem(reply, size < KEY_SEARCH_BYTES_MAX ? size : KEY_SEARCH_BYTES_MAX, key, strlen(key));

	if (!match)
		return;
	struct transaction_text input = {match + strlen(key), reply + size};

	if (!consume_character(&input, '['))
		return;
	list->array_start = match + strlen(key);
	list->resume_position = input.start;
}

void transaction_list_scan_prefix(struct transaction_list *list, const char *reply, size_t size)
{
	if (!list->array_start)
		find_array(list, reply, size);
	struct transaction_text input = {list->resume_position, reply + size};

	if (!input.start || get_length(input) > PREFIX_BYTES_MAX)
		return;
	for (;; list->resume_position = input.start) {
		const struct transaction_list previous = *list;

		if (scan_transaction(&input, list) && consume_character(&input, ','))
			continue;
		list->data.size = previous.data.size;
		list->ids.size = previous.ids.size;
		list->records.size = previous.records.size;
		list->totals = previous.totals;
		return;
	}
}

static bool scan_array(struct transaction_text *input, struct transaction_list *list)
{
	if (list->ids.size) {
		input->start = list->resume_position;
	} else if (!consume_character(input, '[')) {
		return false;
	} else if (consume_character(input, ']')) {
		return true;
	}
	size_t max_size = get_length(*input) / 2;

	bytes_extend(&list->data, max_size); /* so that the data is not moved again */
	list->data.size -= max_size;
	do {
		if (!scan_transaction(input, list))
			return false;
	} while (consume_character(input, ','));
	return consume_character(input, ']');
}

const char *transaction_list_scan(struct transaction_list *list, const char *text, const char *end)
{
	struct transaction_text input = {text, end};

	if (list->array_start && list->array_start != text)
		transaction_list_clear(list);
	list->is_scanned = scan_array(&input, list);
	if (list->is_scanned)
		return input.start;
	transaction_list_clear(list);
	return nullptr;
}

void transaction_list_clear(struct transaction_list *list)
{
	bytes_clear(&list->data);
	bytes_clear(&list->ids);
	bytes_clear(&list->records);
	*list = (struct transaction_list){};
}
