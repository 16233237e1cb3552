#include "chain/template_fields.h"

#include <stdio.h>

#include "base/memory.h"

/* Those of BIP9, BIP22, BIP23 and BIP145, then those that several node families share. */
static const char standard_fields[] =
	" bits capabilities coinbaseaux coinbasetxn coinbasevalue curtime default_witness_commitment expires height"
	" longpollid longpolluri maxtime mintime mutable noncerange previousblockhash rules sigoplimit sizelimit"
	" submitold target transactions vbavailable vbrequired version weightlimit"
	" coinbase_payload mweb previousbits sigchecklimit ";

static const char *const requirement_words[] = {"address", "amount", "challenge", "coinbase", "commit",
						"fee",     "fund",   "output",    "pay",      "requir",
						"reward",  "script", "target",    "value"};

enum { ADDRESS_LENGTH_MIN = 25 };

static bool is_field_known(const char *key, const struct coin *coin)
{
	size_t length = strlen(key);
	char word[40];

	snprintf(word, sizeof word, " %s ", key);
	return strstr(standard_fields, word) || string_list_contains(&coin->known_fields, key) ||
	       string_list_contains(&coin->payee_lists, key) ||
	       (length == strcspn(coin->real_time_target, ".") && strncmp(key, coin->real_time_target, length) == 0);
}

/* A boolean only reports a state, such as whether payments have started. */
static bool has_content(const json_t *value)
{
	return json_object_size(value) || json_array_size(value) || json_string_length(value) ||
	       json_number_value(value) != 0;
}

/* A number or a short string cannot hold a script, an address or a hash, so only its key can indicate a requirement. */
static bool may_be_requirement(const char *key, const json_t *value)
{
	for (size_t i = 0; i < COUNT_OF(requirement_words); i++)
		if (strcasestr(key, requirement_words[i]))
			return true;
	return !json_is_number(value) && (!json_is_string(value) || json_string_length(value) >= ADDRESS_LENGTH_MIN);
}

bool check_unknown_fields(char *ignored, size_t ignored_size, json_t *json, const struct coin *coin,
			  struct error *error)
{
	const char *key;
	json_t *value;

	*ignored = '\0';
	json_object_foreach (json, key, value) {
		size_t length = strlen(ignored);

		if (!has_content(value) || is_field_known(key, coin))
			continue;
		if (may_be_requirement(key, value))
			return fail(
				error,
				"the template has the field \"%.64s\", which the %s profile does not know and a block "
				"may have to satisfy; add it to the profile's \"payee_lists\" if it lists outputs, or "
				"to \"known_fields\" if a block may ignore it",
				key, coin->name);
		snprintf(ignored + length, ignored_size - length, "%s\"%s\"", length ? ", " : "", key);
	}
	return true;
}
