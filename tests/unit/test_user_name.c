#include "tests/unit/support/check.h"

#include <stdio.h>

#include "base/memory.h"
#include "pool/user_name.h"

#define LTC "LNTx65DqrACZWCSK8Jc4c7wriSWHS448Qj"
#define OTHER_LTC "MGxNPPB7eBoWPUaprtX9v9CXJZoD2465zN"
#define SEGWIT "ltc1qw508d6qejxtdg4y5r3zarvary0c5xw7kgmn4n9"
#define SEGWIT_CAPITALS "LTC1QW508D6QEJXTDG4Y5R3ZARVARY0C5XW7KGMN4N9"
#define DOGE "DH5yaieqoZN36fDVciNyRueRGvGLR3mr7L"
#define PEPE "PmZ4kQ8vWc2XyR7tNfH3sJ9uEaB6dGx5Kq"
#define CASHADDR "qpm2qsznhks23z7629mms6s4cwef74vcwvy22gdx6a"
#define BASE58_ALPHABET "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
#define BECH32_ALPHABET "qpzry9x8gf2tvdw0s3jn54khce6mua7l"

enum { DOGECOIN = 1, PEPECOIN = 2, ROUND_COUNT = 2000, TEXT_SIZE = 256 };

static char *prefixes[] = {(char[]){"ltc1"}, (char[]){"bitcoincash:"}};

static struct login_syntax make_syntax(size_t chain_count)
{
	return (struct login_syntax){{{"litecoin", "LTC", SEGWIT, {prefixes, COUNT_OF(prefixes)}},
				      {"dogecoin", "DOGE", DOGE, {}},
				      {"pepecoin", "PEPE", PEPE, {}}},
				     .chain_count = chain_count};
}

/* What a login pays, as "parent|dogecoin|pepecoin|label|difficulty", or its error. */
struct login_outcome {
	char text[sizeof(struct error)];
	bool is_accepted;
	size_t address_count;
};

/* Each chain's node accepts only that chain's constants above. The node of down_chain does not answer. */
static enum address_state validate_address(size_t chain_index, const char *text, size_t down_chain)
{
	static const char *const valid[] = {" " LTC " " OTHER_LTC " " SEGWIT " " CASHADDR " bitcoincash:" CASHADDR " ",
					    " " DOGE " ", " " PEPE " "};
	char word[TEXT_SIZE];

	snprintf(word, sizeof word, " %s ", text);
	return chain_index == down_chain          ? ADDRESS_UNKNOWN
	       : strstr(valid[chain_index], word) ? ADDRESS_VALID
						  : ADDRESS_INVALID;
}

static struct login_outcome log_in(size_t chain_count, size_t down_chain, const char *user, const char *password)
{
	const struct login_syntax syntax = make_syntax(chain_count);
	struct address lookups[LOGIN_CHAINS_MAX + 1][PEPECOIN + 1];
	const struct named_address *payees[LOGIN_CHAINS_MAX];
	struct login_fields fields;
	struct error error;
	struct login_outcome outcome = {.is_accepted = login_parse(&fields, &syntax, user, password, &error)};

	for (size_t i = 0; i < fields.address_count; i++) {
		struct named_address *address = &fields.addresses[i];

		for (size_t chain = 0; *address->text && chain < chain_count; chain++) {
			lookups[i][chain] = (struct address){
				address->text, validate_address(chain, address->text, down_chain), {.size = 8}};
			memcpy(lookups[i][chain].script.bytes, address->text, 8);
			address->lookups[chain] = &lookups[i][chain];
		}
	}
	outcome.address_count = fields.address_count;
	outcome.is_accepted = outcome.is_accepted && login_assign_payees(payees, &fields, &syntax, &error);
	if (outcome.is_accepted && payees[PARENT_CHAIN] &&
	    payees[PARENT_CHAIN]->lookups[PARENT_CHAIN]->state == ADDRESS_INVALID)
		outcome.is_accepted = fail(&error, "the node refused %s", payees[PARENT_CHAIN]->text);
	if (outcome.is_accepted)
		snprintf(outcome.text, sizeof outcome.text, "%s|%s|%s|%s|%g", payees[0] ? payees[0]->text : "",
			 payees[1] ? payees[1]->text : "", payees[2] ? payees[2]->text : "", fields.label,
			 fields.difficulty);
	else
		snprintf(outcome.text, sizeof outcome.text, "%s", error.text);
	login_fields_clear(&fields);
	return outcome;
}

struct login_case {
	const char *user, *password, *expected;
};

static void check_accepted(size_t chain_count, size_t down_chain, const struct login_case *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct login_outcome outcome = log_in(chain_count, down_chain, cases[i].user, cases[i].password);

		if (strcmp(outcome.text, cases[i].expected) != 0)
			fail_test("user %s, password %s: %s; expected %s", cases[i].user, cases[i].password,
				  outcome.text, cases[i].expected);
	}
}

TEST(user_name_forms_give_address_label_and_difficulty)
{
	static const struct login_case cases[] = {
		{LTC, "x", LTC "||||0"},
		{" " LTC ".rig", "", LTC "|||rig|0"},
		{LTC "_rig_2", "x", LTC "|||rig_2|0"},
		{LTC ",rig", "x", LTC "|||rig|0"},
		{LTC ":rig", "x", LTC "|||rig|0"},
		{LTC "/rig", "x", LTC "|||rig|0"},
		{LTC ".1024", "x", LTC "|||1024|0"},
		{LTC "+1024", "x", LTC "||||1024"},
		{LTC "/1024", "x", LTC "||||1024"},
		{LTC "/65536+0.5", "x", LTC "||||0.5"},
		{LTC "+0.5/65536", "x", LTC "||||0.5"},
		{LTC "+1024.rig", "x", LTC "|||rig|1024"},
		{LTC ".rig+1e-9", "x", LTC "|||rig|1e-09"},
		{LTC ".shelf/2", "x", LTC "|||shelf/2|2"},
		{LTC ".s19+pro", "x", LTC "|||s19+pro|0"},
		{LTC "%2B1024", "x", LTC "||||1024"},
		{"litecoin:" LTC ".rig", "x", LTC "|||rig|0"},
		{"LITECOIN:" SEGWIT_CAPITALS "?amount=1", "x", SEGWIT "||||0"},
		{"litecoin://" SEGWIT, "x", SEGWIT "||||0"},
		{"\"" SEGWIT_CAPITALS "\"", "x", SEGWIT "||||0"},
		{"BitcoinCash:" CASHADDR ".rig", "x", "bitcoincash:" CASHADDR "|||rig|0"},
		{"bitcoincash:" LTC, "x", LTC "||||0"},
		{CASHADDR "_rig", "x", CASHADDR "|||rig|0"},
		{LTC "." DOGE ".rig", "DOGE=" DOGE, LTC "|||" DOGE ".rig|0"},
		{"rig1", SEGWIT, SEGWIT "|||rig1|0"},
		{"rig1+64", "x", "|||rig1|64"},
		{"shelf/2", "x", "|||shelf/2|0"},
	};

	check_accepted(1, ANY_CHAIN, cases, COUNT_OF(cases));
}

TEST(merged_mining_forms_give_each_chain_its_address)
{
	static const struct login_case cases[] = {
		{LTC, "x,d=4096,dogecoin=" DOGE, LTC "|" DOGE "|||0"},
		{LTC, "DOGE=" DOGE, LTC "|" DOGE "|||0"},
		{LTC, "doge = " DOGE, LTC "|" DOGE "|||0"},
		{LTC, "doge=\"" DOGE "\"", LTC "|" DOGE "|||0"},
		{LTC, "x%2CDOGE%3D" DOGE, LTC "|" DOGE "|||0"},
		{LTC, "dogecoin:" DOGE, LTC "|" DOGE "|||0"},
		{LTC, "doge=dogecoin:" DOGE, LTC "|" DOGE "|||0"},
		{LTC, "c=LTC,mc=DOGE,m=" DOGE, LTC "|" DOGE "|||0"},
		{LTC, DOGE, LTC "|" DOGE "|||0"},
		{LTC, "x," PEPE ";" DOGE, LTC "|" DOGE "|" PEPE "||0"},
		{LTC, LTC, LTC "||||0"},
		{LTC "." DOGE ".rig", "x", LTC "|" DOGE "||rig|0"},
		{LTC "-" DOGE ".rig", "x", LTC "|" DOGE "||rig|0"},
		{SEGWIT "," DOGE "_rig+512", DOGE, SEGWIT "|" DOGE "||rig|512"},
		{LTC "%2C" DOGE, "x", LTC "|" DOGE "|||0"},
		{LTC ".rig." DOGE, "pepe=" PEPE, LTC "|" DOGE "|" PEPE "|rig|0"},
		{DOGE "." LTC ".rig", "x", LTC "|" DOGE "||rig|0"},
		{"rig1", DOGE, "|" DOGE "||rig1|0"},
		{"rig1", "ltc=" LTC " " DOGE, LTC "|" DOGE "||rig1|0"},
	};

	check_accepted(3, ANY_CHAIN, cases, COUNT_OF(cases));
}

TEST(chain_whose_node_is_down_never_pays_operator_in_place_of_a_bare_address)
{
	static const struct login_case cases[] = {
		{LTC, DOGE, LTC "|" DOGE "|||0"},
		{LTC "." PEPE "." DOGE, "x", LTC "|" DOGE "|" PEPE "||0"},
		{LTC, "x", LTC "||||0"},
	};

	check_accepted(3, DOGECOIN, cases, COUNT_OF(cases));
}

TEST(refusal_names_its_cause_and_never_quotes_password)
{
	static const struct login_case cases[] = {
		{"rig." LTC, "x", "not at its start"},
		{"0x52908400098527886E0F7030069857D2E4169EE7", "x", "the node refused 0x5290"},
		{DOGE ".rig", "x", "auxiliary chain's address; start the user name with a litecoin address"},
		{LTC, "DOGE=" PEPE, "the dogecoin address in the password is not valid"},
		{LTC, "DOGE=", "the dogecoin address in the password is not valid"},
		{"rig", "LTC=" PEPE, "the litecoin address in the password is not valid"},
		{LTC, PEPE, "the password seems to contain an address that is not a valid dogecoin address"},
		{LTC, "doge" DOGE, "the password seems to contain an address"},
		{LTC, DOGE "rig", "the password seems to contain an address"},
		{"rig", "ltc" SEGWIT, "the password seems to contain an address"},
		{LTC "." DOGE "rig", "x", "the user name seems to contain an address"},
		{LTC ".rig" DOGE, "x", "the user name seems to contain an address"},
		{"myantminerinthegarageoutsidethehouse" SEGWIT, "x", "the node refused"},
		{"ltc1 qw50 8d6q ejxt dg4y 5r3z arva ry0c 5xw7 kgmn 4n9.rig", "x", "broken"},
		{"rig", "DH5y aieq oZN3 6fDV ciNy RueR GvGL R3mr 7L", "the password seems to contain an address"},
		{"3J98t1WpEZ73CNmQviecrn.rig", "x", "the node refused"},
		{LTC, OTHER_LTC, "two different litecoin addresses"},
		{SEGWIT ".DH5yaieqoZN36fDVciN", "x", "the user name seems to contain an address that is not a valid"},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct login_outcome outcome = log_in(2, ANY_CHAIN, cases[i].user, cases[i].password);

		if (outcome.is_accepted || !strstr(outcome.text, cases[i].expected) || strstr(outcome.text, PEPE))
			fail_test("user %s, password %s: %s", cases[i].user, cases[i].password, outcome.text);
	}
}

TEST(ordinary_names_and_passwords_contain_no_address)
{
	static const char *const texts[] = {"rig1",
					    "",
					    "ltc1",
					    "1",
					    "Antminer.S19jPro.192x168x1x20",
					    "AntminerS19jProGarageShelf2",
					    "GARAGEANTMINERNUMBERSEVENTEEN",
					    "living-room-bitaxe-gamma-601-left",
					    "garage_whatsminer_m30s_number_2",
					    "me@example.org",
					    "küche",
					    "c=LTC,mc=DOGE,zap=BELLS",
					    "CorrectHorseBatteryStaple-Monkey12",
					    "correct horse battery staple and a few more words",
					    "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
					    "d41d8cd98f00b204e9800998ecf8427e"};

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		char user[TEXT_SIZE], expected[2 * TEXT_SIZE];

		snprintf(expected, sizeof expected, "|||%s|0", texts[i]);
		assert_string_equal(log_in(3, ANY_CHAIN, texts[i], texts[i]).text, expected);
		snprintf(user, sizeof user, LTC ".%s", texts[i]);
		assert_int_equal(log_in(3, ANY_CHAIN, user, texts[i]).address_count, 1);
	}
}

static void append_random_text(char *text, const char *alphabet, size_t length)
{
	text += strlen(text);
	for (size_t i = 0; i < length; i++)
		text[i] = alphabet[get_random_below(strlen(alphabet))];
	text[length] = '\0';
}

TEST(generated_passwords_of_usual_lengths_contain_no_address)
{
	static const char *const alphabets[] = {"0123456789abcdef", BASE58_ALPHABET "0OIl", BASE58_ALPHABET "0OIl+/"};
	static const size_t lengths[] = {8, 12, 16, 20, 24, 40, 48, 64};

	for (size_t round = 0; round < ROUND_COUNT; round++) {
		char password[TEXT_SIZE] = "";
		size_t alphabet_index = get_random_below(COUNT_OF(alphabets));

		/* Punctuation could cut a longer one to an address's length. */
		append_random_text(password, alphabets[alphabet_index],
				   lengths[get_random_below(alphabet_index == 2 ? 5 : COUNT_OF(lengths))]);
		if (log_in(3, ANY_CHAIN, "rig", password).address_count)
			fail_test("password %s is taken for an address", password);
	}
}

/* Substitutes, inserts or deletes one printable character, or leaves `text` unchanged. */
static void add_typing_error(char *text)
{
	char *position = text + get_random_below(strlen(text));
	uint64_t kind = get_random_below(4);

	if (kind == 0)
		memmove(position + 1, position, strlen(position) + 1);
	if (kind <= 1)
		*position = (char)(' ' + get_random_below('~' - ' ' + 1));
	if (kind == 2)
		memmove(position, position + 1, strlen(position));
}

/* No node accepts these addresses, so a login that is accepted would pay the operator. */
TEST(mistyped_address_in_any_position_is_refused)
{
	static const struct {
		const char *prefix, *alphabet;
		size_t length;
	} formats[] = {{"L", BASE58_ALPHABET, 33},     {"D", BASE58_ALPHABET, 33},    {"3", BASE58_ALPHABET, 33},
		       {"ltc1q", BECH32_ALPHABET, 38}, {"nc1q", BECH32_ALPHABET, 38}, {"bc1p", BECH32_ALPHABET, 58},
		       {"q", BECH32_ALPHABET, 41}};
	static const struct {
		const char *user_prefix, *suffix, *password_prefix; /* the address follows the last prefix */
	} forms[] = {{"", "", nullptr},          {"", ".rig", nullptr},      {"", "_rig", nullptr},
		     {"", "+64", nullptr},       {"litecoin:", "", nullptr}, {"rig.", "", nullptr},
		     {LTC ".", ".rig", nullptr}, {SEGWIT ",", "", nullptr},  {"rig", "", ""},
		     {LTC, ",d=8", "x,"},        {LTC, "", "DOGE="},         {LTC, "", "unknown="}};

	for (size_t round = 0; round < 10 * ROUND_COUNT; round++) {
		typeof(&formats[0]) format = &formats[get_random_below(COUNT_OF(formats))];
		typeof(&forms[0]) form = &forms[get_random_below(COUNT_OF(forms))];
		char address[ADDRESS_MAX], text[TEXT_SIZE];

		snprintf(address, sizeof address, "%s", format->prefix);
		append_random_text(address, format->alphabet, format->length);
		add_typing_error(address);
		snprintf(text, sizeof text, "%s%s%s", form->password_prefix ? form->password_prefix : form->user_prefix,
			 address, form->suffix);
		if (log_in(2, ANY_CHAIN, form->password_prefix ? form->user_prefix : text,
			   form->password_prefix ? text : "x")
			    .is_accepted)
			fail_test("%s is accepted", text);
	}
}

TEST(random_login_that_contains_an_address_pays_it_or_is_refused)
{
	static const char *const fragments[] = {"rig", "1024", "DOGE=", "litecoin:", "", "%2", "\xff", "x", "é"};
	static const char *const addresses[] = {LTC, SEGWIT, DOGE, PEPE};
	size_t accepted_count = 0;

	for (size_t round = 0; round < 10 * ROUND_COUNT; round++) {
		const char *address = addresses[get_random_below(COUNT_OF(addresses))];
		char fields[2][TEXT_SIZE] = {};
		size_t address_index = get_random_below(8);

		for (size_t i = 0; i < 8; i++) {
			char *field = fields[i / 4];

			append_random_text(field, " ._-,;:+/=?\"", *field != 0);
			snprintf(strchr(field, '\0'), ADDRESS_MAX, "%s",
				 i == address_index ? address : fragments[get_random_below(COUNT_OF(fragments))]);
		}
		struct login_outcome outcome = log_in(3, ANY_CHAIN, fields[0], fields[1]);
		const char *payee = strstr(outcome.text, address);

		accepted_count += outcome.is_accepted;
		if (outcome.is_accepted && (!payee || (payee > outcome.text && payee[-1] != '|')))
			fail_test("user %s, password %s: %s", fields[0], fields[1], outcome.text);
	}
	assert_true(accepted_count > ROUND_COUNT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(user_name_forms_give_address_label_and_difficulty),
		cmocka_unit_test(merged_mining_forms_give_each_chain_its_address),
		cmocka_unit_test(chain_whose_node_is_down_never_pays_operator_in_place_of_a_bare_address),
		cmocka_unit_test(refusal_names_its_cause_and_never_quotes_password),
		cmocka_unit_test(ordinary_names_and_passwords_contain_no_address),
		cmocka_unit_test(generated_passwords_of_usual_lengths_contain_no_address),
		cmocka_unit_test(mistyped_address_in_any_position_is_refused),
		cmocka_unit_test(random_login_that_contains_an_address_pays_it_or_is_refused),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
