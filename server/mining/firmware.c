#include "mining/firmware.h"

#include <string.h>

/* Over V2 a Bitaxe does not state its version, but 2.14 asks for 6 bytes of extranonce. It disconnects at a payload of
 * over 2,048 bytes, which must also hold a merkle path of up to 20 entries. */
enum { BITAXE_2_15_EXTRANONCE_SIZE = 2, BITAXE_2_14_COINBASE_SIZE = 1385 };

/* The first match wins, and the last row matches anything. Closed firmware has the sizes that other pools serve it. */
static const struct firmware firmware_table[] = {
	{"NerdMiner", "NerdMiner", .max_coinbase_size = COINBASE_SIZE_NERDMINER},
	{"bitaxe", "Bitaxe", COINBASE_SIZE_WHATSMINER, .truncates_difficulty = true},
	{"NiceHash/", "NiceHash", COINBASE_SIZE_NICEHASH, .min_sha256d_difficulty = 524288},
	{"Antminer S21/", "an Antminer S21", .max_coinbase_size = COINBASE_SIZE_S21},
	{"bosminer", "Braiins OS", .max_coinbase_size = COINBASE_SIZE_S21},
	{"whatsminer", "a Whatsminer", .max_coinbase_size = COINBASE_SIZE_WHATSMINER},
	{"PowerPlay-BM/", "an ePIC control board", .max_coinbase_size = COINBASE_SIZE_UNLIMITED},
	{"xminer-1.", "VNish", .max_coinbase_size = COINBASE_SIZE_UNLIMITED},
	{"assay/", "Assay", .max_coinbase_size = COINBASE_SIZE_UNLIMITED},
	{"", "an unknown miner", .max_coinbase_size = COINBASE_SIZE_DEFAULT},
};

const struct firmware *firmware_find(const char *user_agent)
{
	const struct firmware *firmware = firmware_table;

	while (!strcasestr(user_agent, firmware->user_agent_part))
		firmware++;
	return firmware;
}

struct firmware firmware_find_v2(const char *user_agent, bool is_standard_channel, size_t min_extranonce_size)
{
	struct firmware firmware = *firmware_find(user_agent);

	if (is_standard_channel) /* it never sees the coinbase */
		firmware.max_coinbase_size = COINBASE_SIZE_UNLIMITED;
	else if (strcmp(firmware.user_agent_part, "bitaxe") == 0 && min_extranonce_size != BITAXE_2_15_EXTRANONCE_SIZE)
		firmware.max_coinbase_size = BITAXE_2_14_COINBASE_SIZE;
	return firmware;
}
