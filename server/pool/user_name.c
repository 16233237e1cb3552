#include "pool/user_name.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "pool/address_shape.h"

/* Where a token is. The cost of a false positive rises in this order. */
enum token_position { POSITION_LEADING, POSITION_AFTER_ADDRESS, POSITION_PASSWORD };

enum {
	PREFIXED_LENGTH_MIN = 16,
	RANDOM_TOKEN_LENGTH_MIN = 24, /* the shortest address has 26 characters */
	UUID_LENGTH = 32,
	BASE58_LENGTH = 34,
	GROUP_LENGTH = 4, /* wallets display an address in groups of this many characters */
};

/* Avalon firmware truncates a user name at 63 characters, which leaves 19 of a second address. */
static const size_t fragment_length_min[] = {
	[POSITION_LEADING] = 20, [POSITION_AFTER_ADDRESS] = 16, [POSITION_PASSWORD] = 26};

void login_syntax_init(struct login_syntax *syntax, const struct settings *settings)
{
	const struct coin *parent = settings->coin;

	*syntax = (struct login_syntax){
		.chains = {{parent->name, parent->ticker, settings->payout.address, parent->address_starts}},
		.chain_count = 1 + settings->auxiliary_count};
	for (size_t i = 0; i < settings->auxiliary_count; i++) {
		const struct auxiliary_settings *chain = &settings->auxiliary[i];

		syntax->chains[1 + i] =
			(struct login_chain){chain->name, chain->name, .sample_address = chain->address};
	}
	size_t capacity = 0;

	for (struct coin *profile; (profile = coin_load_builtin(syntax->profile_count));) {
		RESERVE_ARRAY(syntax->profiles, capacity, syntax->profile_count + 1);
		syntax->profiles[syntax->profile_count++] = profile;
		for (struct login_chain *chain = syntax->chains + 1; chain < syntax->chains + syntax->chain_count;
		     chain++)
			if (strcmp(chain->name, profile->name) == 0)
				*chain = (struct login_chain){chain->name, profile->ticker, chain->sample_address,
							      profile->address_starts};
	}
}

void login_syntax_clear(struct login_syntax *syntax)
{
	for (size_t i = 0; i < syntax->profile_count; i++)
		coin_free(syntax->profiles[i]);
	free((void *)syntax->profiles);
}

/* Tokens. */

static size_t get_token_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]))
		length++;
	return length;
}

static const char *find_token(const char *text)
{
	while (*text && !isalnum((unsigned char)*text))
		text++;
	return text;
}

static bool has_known_prefix(const struct login_syntax *syntax, const char *text)
{
	for (const struct login_chain *chain = syntax->chains; chain < syntax->chains + syntax->chain_count; chain++)
		for (size_t i = 0; i < chain->prefixes.count; i++)
			if (strncasecmp(text, chain->prefixes.items[i], strlen(chain->prefixes.items[i])) == 0)
				return true;
	return false;
}

/* A base58 address starts with its version, which many chains chose to be their initial, or kept as Bitcoin's. */
static bool is_known_initial(const struct login_syntax *syntax, int initial)
{
	for (const struct login_chain *chain = syntax->chains; chain < syntax->chains + syntax->chain_count; chain++)
		if (initial == toupper((unsigned char)*chain->ticker) ||
		    (chain->sample_address && initial == *chain->sample_address))
			return true;
	return initial == '1' || initial == '3';
}

static bool is_whole_address(const char *token, size_t length)
{
	return is_base58_shaped(token, length) || is_bech32_shaped(token, length);
}

static bool is_damaged_address(const struct login_syntax *syntax, const char *token, size_t length,
			       enum token_position position)
{
	int initial = (unsigned char)*token;
	bool is_hex = is_hex_token(token, length), is_random = !is_made_of_words(token, length);
	bool has_lost_case = length == BASE58_LENGTH && !is_mixed_case(token, length) && !is_hex &&
			     (is_known_initial(syntax, tolower(initial)) || is_known_initial(syntax, toupper(initial)));

	if (has_known_prefix(syntax, token) &&
	    length >= (position == POSITION_PASSWORD ? fragment_length_min[position] : PREFIXED_LENGTH_MIN))
		return true;
	if (length >= fragment_length_min[position] && is_base58_fragment(token, length) &&
	    is_known_initial(syntax, initial))
		return true;
	if (has_embedded_address(token, length))
		return true;
	if (position != POSITION_LEADING)
		return has_lost_case && is_random;
	return has_lost_case || (length >= RANDOM_TOKEN_LENGTH_MIN && is_random && !(is_hex && length <= UUID_LENGTH));
}

/* Returns the length of an address that one stray character after `token` has split in two, or 0. */
static size_t get_split_address_length(const char *token, size_t length)
{
	const char *next = token + length;
	char joined[ADDRESS_MAX + 1];

	if (!length || !*next++)
		return 0;
	while ((*next & 0xc0) == 0x80) /* UTF-8 continuation bytes */
		next++;
	size_t next_length = get_token_length(next), joined_length = length + 1 + next_length;

	if (!next_length || joined_length > ADDRESS_MAX || is_whole_address(next, next_length))
		return 0;
	/* "O" is in neither alphabet, so the stray character counts as the one typing error. */
	snprintf(joined, sizeof joined, "%.*sO%.*s", (int)length, token, (int)next_length, next);
	return is_whole_address(joined, joined_length) ? (size_t)(next - token) + next_length : 0;
}

/* Returns the length of an address at `text` that is written in groups, as in "bc1q w508 d6qe", or 0. */
static size_t get_grouped_address_length(const char *text)
{
	char joined[ADDRESS_MAX];
	size_t joined_length = 0;

	for (const char *group = text;; group += GROUP_LENGTH + 1) {
		size_t length = get_token_length(group);

		if (length > GROUP_LENGTH || joined_length + length > sizeof joined)
			return 0;
		memcpy(joined + joined_length, group, length);
		joined_length += length;
		if (is_whole_address(joined, joined_length))
			return (size_t)(group - text) + length;
		if (length < GROUP_LENGTH || group[length] != ' ')
			return 0;
	}
}

/* Addresses. */

/* Returns the length of "NAME=" or "NAME:" at `text`, where NAME is `name` or `ticker`, or 0. */
static size_t get_label_length(const char *text, const char *name, const char *ticker)
{
	const char *const names[] = {name, ticker};

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		size_t length = strlen(names[i]);

		if (strncasecmp(text, names[i], length) == 0 && (text[length] == '=' || text[length] == ':'))
			return length + 1;
	}
	return 0;
}

/* Skips the labels that name a chain. *is_declared becomes true if one ends in "=", so that its value must be an
 * address. */
static const char *skip_chain_labels(struct named_address *address, bool *is_declared,
				     const struct login_syntax *syntax, const char *text)
{
	for (size_t i = 0; i < syntax->chain_count;) {
		size_t length = get_label_length(text, syntax->chains[i].name, syntax->chains[i].ticker);

		if (!length) {
			i++;
			continue;
		}
		if (address->chain_index == ANY_CHAIN)
			address->chain_index = i;
		*is_declared |= text[length - 1] == '=';
		text += length + strspn(text + length, "/ \"'<");
		i = 0;
	}
	return text;
}

static size_t get_coin_label_length(const struct login_syntax *syntax, const char *text)
{
	size_t length = 0;

	for (size_t i = 0; !length && i < syntax->profile_count; i++)
		length = get_label_length(text, syntax->profiles[i]->name, syntax->profiles[i]->ticker);
	return length;
}

static void set_address_text(struct named_address *address, const char *text, size_t length, bool ignores_case)
{
	for (size_t i = 0; length <= ADDRESS_MAX && i < length; i++)
		address->text[i] = (char)(ignores_case ? tolower((unsigned char)text[i]) : text[i]);
}

/* Reads the address at the start of `text`, with any label or URI scheme. Returns its end, or NULL if there is none. */
static const char *read_address(struct named_address *address, const struct login_syntax *syntax, const char *text,
				enum token_position position)
{
	bool is_declared = false;

	*address = (struct named_address){.chain_index = ANY_CHAIN, .is_in_password = position == POSITION_PASSWORD};
	size_t length = get_token_length(text);
	bool has_label = length < PREFIXED_LENGTH_MIN && (text[length] == ':' || text[length] == '=');
	size_t split_length = has_label ? get_split_address_length(text, length) : get_grouped_address_length(text);

	if (split_length)
		return text + split_length;
	const char *token = skip_chain_labels(address, &is_declared, syntax, text);

	if (address->is_in_password && token == text) {
		token += get_coin_label_length(syntax, text);
		address->is_for_other_coin = token != text;
	}
	const char *scheme = token;

	length = get_token_length(token);
	if (length && length < PREFIXED_LENGTH_MIN && token[length] == ':') {
		token += length + 1 + strspn(token + length + 1, "/");
		length = get_token_length(token);
	}
	const char *end = token + length;
	bool is_whole = is_whole_address(token, length), is_bech32 = is_bech32_shaped(token, length);

	if (scheme != token && token[-1] == ':' && !is_base58_shaped(token, length) &&
	    (has_known_prefix(syntax, scheme) || (is_bech32 && strchr("qpQP", *token)))) {
		set_address_text(address, scheme, (size_t)(end - scheme), true); /* a CashAddr includes its prefix */
		return end;
	}
	bool is_address = is_whole || is_damaged_address(syntax, token, length, position);

	split_length = !is_address || (!is_whole && *end == ' ') ? get_split_address_length(token, length) : 0;
	if (split_length)
		return token + split_length;
	if (!is_address && !is_declared)
		return nullptr;
	if (is_address || strchr(PASSWORD_SEPARATORS, *end))
		set_address_text(address, token, length,
				 is_bech32 || (length > BASE58_LENGTH + 1 && has_known_prefix(syntax, token)));
	return end;
}

/* Finds the first address in `text`. Returns its end and sets *start, or returns NULL. */
static const char *find_address(struct named_address *address, const char **start, const struct login_syntax *syntax,
				const char *text, enum token_position position)
{
	for (*start = find_token(text); **start; *start = find_token(*start + get_token_length(*start))) {
		const char *end = read_address(address, syntax, *start, position);

		if (end)
			return end;
	}
	return nullptr;
}

[[nodiscard]] static bool add_address(struct login_fields *fields, const struct named_address *address,
				      struct error *error)
{
	if (fields->address_count == LOGIN_CHAINS_MAX + 1)
		return fail(error, "the login has more than %d addresses", LOGIN_CHAINS_MAX + 1);
	fields->addresses = resize_array(fields->addresses, fields->address_count + 1, sizeof *fields->addresses);
	fields->addresses[fields->address_count++] = *address;
	return true;
}

/* The user name. */

/* Reads any number of "+N" and "/N", and returns their end. With both, P2Pool's share difficulty is the one after "+".
 */
static const char *read_difficulty(double *difficulty, const char *text)
{
	while ((*text == '+' || *text == '/') && isdigit((unsigned char)text[1])) {
		char *end;
		double value = strtod(text + 1, &end);

		end -= end[-1] == '.'; /* as in ADDRESS+1024.rig */
		if (isalnum((unsigned char)*end) || !isfinite(value))
			break;
		if (*text == '+' || *difficulty == 0)
			*difficulty = value;
		text = end;
	}
	return text;
}

/* A "/N" stays in the label, because it may as well tell shelf/1 from shelf/2. */
static void read_trailing_difficulty(struct login_fields *fields, const char *signs)
{
	for (char *sign = strpbrk(fields->label, signs); sign; sign = strpbrk(sign + 1, signs)) {
		double difficulty = fields->difficulty;
		const char *end = read_difficulty(&difficulty, sign);

		if (end[strspn(end, " ")])
			continue;
		fields->difficulty = difficulty;
		*strchrnul(sign, '+') = '\0';
		return;
	}
}

/* Some firmware percent-encodes punctuation. The caller frees the result. */
static char *decode_punctuation(const char *text)
{
	char *decoded = allocate_array(strlen(text) + 1, 1);

	for (char *output = decoded; *text;) {
		size_t length = get_token_length(text);
		const char *next = text + length;
		uint8_t byte;
		bool is_escape = *next == '%' && next[1] && next[2] && hex_decode(&byte, 1, next + 1) &&
				 (ispunct(byte) || byte == ' ') &&
				 (is_whole_address(text, length) || !get_split_address_length(text, length));

		output = mempcpy(output, text, length);
		*output++ = (char)(is_escape ? byte : *next);
		text = next + (is_escape ? 3 : *next != '\0');
	}
	return decoded;
}

/* Appends the text from `start`, which follows an address, to `end`, without the separators next to an address. */
static void append_to_label(struct login_fields *fields, const char *start, const char *end)
{
	bool is_before_address = *end;
	char *label_end = strchr(fields->label, '\0');

	if (start < end && *start == '.')
		start++;
	else
		while (start < end && (ispunct((unsigned char)*start) || isspace((unsigned char)*start)))
			start++;
	while (is_before_address && end > start && (ispunct((unsigned char)end[-1]) || end[-1] == ' '))
		end--;
	if (label_end > fields->label && start < end)
		*label_end++ = '.';
	memcpy(label_end, start, (size_t)(end - start));
}

[[nodiscard]] static bool parse_user(struct login_fields *fields, const struct login_syntax *syntax, const char *user,
				     struct error *error)
{
	struct named_address address;
	const char *start, *end = find_address(&address, &start, syntax, user, POSITION_LEADING);

	if (end && (start != find_token(user) || !*address.text))
		return fail(error,
			    "the user name seems to contain an address that is broken or not at its start; write "
			    "it as ADDRESS.worker");
	while (end) {
		if (!add_address(fields, &address, error))
			return false;
		const char *rest = read_difficulty(&fields->difficulty, end);

		end = syntax->chain_count > 1 ? find_address(&address, &start, syntax, rest, POSITION_AFTER_ADDRESS)
					      : nullptr;
		if (*rest != '?') /* the query of a payment URI */
			append_to_label(fields, rest, end ? start : strchr(rest, '\0'));
	}
	return true;
}

bool login_parse(struct login_fields *fields, const struct login_syntax *syntax, const char *user, const char *password,
		 struct error *error)
{
	char *decoded_user = decode_punctuation(user);
	struct named_address address;

	*fields = (struct login_fields){.label = allocate_array(strlen(user) + 1, 1)};
	bool is_valid = parse_user(fields, syntax, decoded_user, error);

	free(decoded_user);
	if (!fields->address_count)
		memcpy(fields->label, user, strlen(user));
	read_trailing_difficulty(fields, fields->address_count ? "+/" : "+");
	if (fields->address_count && syntax->chain_count == 1) /* no chain is left for the password to name */
		return is_valid;
	char *decoded_password = decode_punctuation(password);

	for (const char *start, *rest = decoded_password;
	     is_valid && (rest = find_address(&address, &start, syntax, rest, POSITION_PASSWORD));)
		is_valid = add_address(fields, &address, error);
	free(decoded_password);
	return is_valid;
}

size_t login_get_scheme_length(const struct login_syntax *syntax, const char *user)
{
	size_t length = get_token_length(user);
	bool is_known = get_coin_label_length(syntax, user) || has_known_prefix(syntax, user);

	return is_known && length < PREFIXED_LENGTH_MIN && user[length] == ':' ? length + 1 : 0;
}

void login_fields_clear(struct login_fields *fields)
{
	free(fields->addresses);
	free(fields->label);
	*fields = (struct login_fields){};
}

struct named_address *login_get_leading_address(const struct login_fields *fields)
{
	return fields->address_count && !fields->addresses->is_in_password ? fields->addresses : nullptr;
}

/* Assignment. */

struct payee_assignment {
	const struct named_address **payees;
	const struct login_fields *fields;
	const struct login_syntax *syntax;
};

static enum address_state get_state(const struct named_address *address, size_t chain_index)
{
	return address->lookups[chain_index] ? address->lookups[chain_index]->state : ADDRESS_INVALID;
}

static const char *get_field_name(const struct named_address *address)
{
	return address->is_in_password ? "password" : "user name";
}

/* Returns the first chain, with the parent last, on which `address` has `state`, or ANY_CHAIN. */
static size_t find_chain(const struct payee_assignment *assignment, const struct named_address *address,
			 enum address_state state, bool must_be_unassigned)
{
	for (size_t i = 1; i <= assignment->syntax->chain_count; i++) {
		size_t chain_index = i % assignment->syntax->chain_count;

		if (get_state(address, chain_index) == state &&
		    !(must_be_unassigned && assignment->payees[chain_index]))
			return chain_index;
	}
	return ANY_CHAIN;
}

/* The leading address is the parent's, unless only an auxiliary node accepts it. */
static size_t get_stated_chain(const struct payee_assignment *assignment, const struct named_address *address)
{
	if (address->chain_index != ANY_CHAIN || address != login_get_leading_address(assignment->fields))
		return address->chain_index;
	bool is_auxiliary = get_state(address, PARENT_CHAIN) == ADDRESS_INVALID &&
			    find_chain(assignment, address, ADDRESS_VALID, false) != ANY_CHAIN;

	return is_auxiliary ? ANY_CHAIN : PARENT_CHAIN;
}

static bool is_payee_of(const struct payee_assignment *assignment, const struct named_address *address,
			size_t chain_index)
{
	const struct named_address *payee = assignment->payees[chain_index];

	return payee && payee->lookups[chain_index] && address->lookups[chain_index] &&
	       address_is_same_payee(payee->lookups[chain_index], address->lookups[chain_index]);
}

[[nodiscard]] static bool report_conflict(const struct login_chain *chain, struct error *error)
{
	return fail(error, "the login has two different %s addresses; remove one", chain->name);
}

[[nodiscard]] static bool assign_stated_address(const struct payee_assignment *assignment,
						const struct named_address *address, size_t chain_index,
						struct error *error)
{
	const struct login_chain *chain = &assignment->syntax->chains[chain_index];
	bool is_checked_by_caller = chain_index == PARENT_CHAIN && !address->is_in_password && *address->text;

	if (get_state(address, chain_index) == ADDRESS_INVALID && !is_checked_by_caller)
		return fail(error, "the %s address in the %s is not valid; check it for a typing error", chain->name,
			    get_field_name(address));
	if (assignment->payees[chain_index])
		return is_payee_of(assignment, address, chain_index) || report_conflict(chain, error);
	assignment->payees[chain_index] = address;
	return true;
}

/* An address that no chain pays is harmless only if no chain pays the operator. */
[[nodiscard]] static bool assign_leftover_address(const struct payee_assignment *assignment,
						  const struct named_address *address, struct error *error)
{
	const struct login_chain *unassigned = nullptr;

	for (size_t i = 0; i < assignment->syntax->chain_count; i++) {
		if (is_payee_of(assignment, address, i))
			return true;
		if (!assignment->payees[i] && !(i == PARENT_CHAIN && address->is_for_other_coin))
			unassigned = &assignment->syntax->chains[i];
	}
	size_t chain_index = find_chain(assignment, address, ADDRESS_UNKNOWN, true);

	if (chain_index != ANY_CHAIN)
		assignment->payees[chain_index] = address;
	if (chain_index != ANY_CHAIN || !unassigned)
		return true;
	chain_index = find_chain(assignment, address, ADDRESS_VALID, false);
	if (chain_index != ANY_CHAIN)
		return report_conflict(&assignment->syntax->chains[chain_index], error);
	return fail(
		error,
		"the %s seems to contain an address that is not a valid %s address; check it for a typing error, or "
		"remove it",
		get_field_name(address), unassigned->name);
}

bool login_assign_payees(const struct named_address *payees[static LOGIN_CHAINS_MAX], const struct login_fields *fields,
			 const struct login_syntax *syntax, struct error *error)
{
	const struct payee_assignment assignment = {payees, fields, syntax};
	const struct named_address *bare[LOGIN_CHAINS_MAX + 1], *leading = login_get_leading_address(fields);
	size_t bare_count = 0;

	for (size_t i = 0; i < LOGIN_CHAINS_MAX; i++)
		payees[i] = nullptr;
	for (size_t i = 0; i < fields->address_count; i++) {
		size_t chain_index = get_stated_chain(&assignment, &fields->addresses[i]);

		if (chain_index == ANY_CHAIN)
			bare[bare_count++] = &fields->addresses[i];
		else if (!assign_stated_address(&assignment, &fields->addresses[i], chain_index, error))
			return false;
	}
	for (size_t i = 0; i < bare_count; i++) {
		size_t chain_index = find_chain(&assignment, bare[i], ADDRESS_VALID, true);

		if (chain_index != ANY_CHAIN)
			payees[chain_index] = bare[i];
	}
	for (size_t i = 0; i < bare_count; i++)
		if (!assign_leftover_address(&assignment, bare[i], error))
			return false;
	/* Chains may share an address format, so one bare address can be meant for several. */
	for (size_t chain_index = 0; chain_index < syntax->chain_count; chain_index++)
		for (size_t i = 0; i < bare_count && !payees[chain_index]; i++)
			if (get_state(bare[i], chain_index) != ADDRESS_INVALID)
				payees[chain_index] = bare[i];
	if (!leading || payees[PARENT_CHAIN])
		return true;
	return fail(error,
		    "%s is an auxiliary chain's address; start the user name with a %s address, as in "
		    "ADDRESS.AUX_ADDRESS.worker",
		    leading->text, syntax->chains[PARENT_CHAIN].name);
}
