/* The options that `verify` and `bench` share. */
#ifndef ASSAY_CLI_HASHING_OPTIONS_H
#define ASSAY_CLI_HASHING_OPTIONS_H

#include "cli/command.h"
#include "config/settings.h"

/* clang-format off */
#define HASHING_OPTIONS \
	{"device", 'd', "DEVICE", .help = "auto (the default), cpu, gpu or opencl:N"}, \
	{"threads", 0, "N", .help = "maximum number of CPU hashing threads (default: one per core)"}, \
	{"memory", 0, "MB", .help = "memory limit for each GPU"}, \
	{"program", 0, "FILE", .help = "for dynamo: run this program, not the main network's"}, \
	{"tune", 0, "NAME=N,...", .help = "pin these tuning parameters; the others keep their defaults"}, \
	{"json", 0, nullptr, .help = "print one JSON object per line"}
/* clang-format on */

enum { PINNED_PARAMS_MAX = 16 };

struct hashing_options {
	struct device_settings device; /* points into this struct, so the struct must not be moved */
	bool json;
	struct tuning_setting pinned_params[PINNED_PARAMS_MAX];
	char tuning_text[512];
};

bool hashing_options_read(struct hashing_options *options, const struct arguments *arguments, struct error *error);

/* Returns the algorithm that --algo names, with the program from --program if given, or NULL on failure. */
const struct algorithm *hashing_options_get_algorithm(const struct arguments *arguments, struct error *error);

#endif
