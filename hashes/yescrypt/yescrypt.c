/* The yescrypt family: Openwall's yespower 0.5 and 1.0, with the parameters that each coin chose. */
#include "hashes/yescrypt/yescrypt.h"

#define VARIANT_FIELDS(family, ...)                                                                        \
	.share_scale = 65536, .parameters = &(const struct yescrypt_parameters){.variant = {__VA_ARGS__}}, \
	.cpu = {CPU_TABLE(family)}, .kernels = &family##_kernels, .compute_reference = yescrypt_compute_reference

extern const struct algorithm algorithm_yescrypt, algorithm_yespower;

static const struct algorithm *find_custom_yescrypt(const char *argument, struct error *error)
{
	return yescrypt_find_custom(&algorithm_yescrypt, argument, error);
}

static const struct algorithm *find_custom_yespower(const char *argument, struct error *error)
{
	return yescrypt_find_custom(&algorithm_yespower, argument, error);
}

const struct algorithm algorithm_yescrypt = {
	.name = "yescrypt",
	.find_by_argument = find_custom_yescrypt,
	VARIANT_FIELDS(yescrypt, YESCRYPT, 2048, 8, ""),
	.start_difficulty = 0.5,
	.known_answer = {"0100000000000000000000000000000000000000000000000000000000000000000000001c89def5"
			 "954058ec8e08068c6b20eabd844d9a8181e2bf16f688323dd315d7ace0260e54f0ff0f1e769e0300",
			 "e3bbda5bcb03a78d017efd0caba75685ce32cbfc1bebb292700a6749510f0000"},
};

const struct algorithm algorithm_yescryptr8 = {
	.name = "yescryptr8",
	VARIANT_FIELDS(yescrypt, YESCRYPT, 2048, 8, "Client Key"),
	.start_difficulty = 0.5,
	.known_answer = {"010000000000000000000000000000000000000000000000000000000000000000000000d2a4db3b"
			 "ce9f2044558211b401dc45c72806a9ffc7f8a3df9c3a58b491e526a6930e5d54ffff3f1ec2a40500",
			 "cef5b89f4ebf38a73cd440439edaca4afa7c7ad82be281473b9e5ee5f7090000"},
};

const struct algorithm algorithm_yescryptr16 = {
	.name = "yescryptr16",
	VARIANT_FIELDS(yescrypt, YESCRYPT, 4096, 16, "Client Key"),
	.start_difficulty = 0.125,
	.known_answer = {"0100000000000000000000000000000000000000000000000000000000000000000000002a67f93c"
			 "1e533f3d383eda5c359496f703ee33f735732adeed2ca121724e8792687dd359ffff3f1e68930200",
			 "abcccd6004f31e26106347fbc7005b035e7711e009961f955a2045d828180000"},
};

const struct algorithm algorithm_yescryptr32 = {
	.name = "yescryptr32",
	VARIANT_FIELDS(yescrypt, YESCRYPT, 4096, 32, "WaviBanana"),
	.start_difficulty = 0.0625,
	.known_answer = {"01000000000000000000000000000000000000000000000000000000000000000000000017b0c168"
			 "c5d279adc600d25eaebe5e25f501645d6b2b5edcd93b82dbdbd495a9943ea55af0ff0f1e0c110c00",
			 "2547bf9aa0807a96c41ea42be9c528a406a14224be3a6535cc048cb7390d0000"},
};

const struct algorithm algorithm_yespower = {
	.name = "yespower",
	.find_by_argument = find_custom_yespower,
	VARIANT_FIELDS(yespower, YESPOWER, 2048, 32, ""),
	.start_difficulty = 0.125,
	.known_answer = {"01000000000000000000000000000000000000000000000000000000000000000000000050f49401"
			 "af815cbc6eed7c3cb5bb0dd73b8e5ef6d1c05404f32a9a3c7e3d7e45da44775bffff3f1e8a7a0100",
			 "039620e2ce08e0eef19e1758cbf631978d6b004a67063bd0c210bdb6f3080000"},
};

const struct algorithm algorithm_yespowerr16 = {
	.name = "yespowerr16",
	VARIANT_FIELDS(yespower, YESPOWER, 4096, 16, ""),
	.start_difficulty = 0.125,
	.known_answer = {"00e7665b14054bd4bc194a58afd50e18e77c20e2e72a050916d781b023470bf62327832e023a01d1"
			 "85b9ebc781d02e6573fffacae5c6e81c1966ff00a613cda5a3aa37243d059a5d73fade3f02eca9a3",
			 "9f66e422fa9c19cba271c45b59fb94c15d0fd18ce447c128fc7b7417686be4fa"},
};
