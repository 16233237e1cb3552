#include "cli/hashing_options.h"

#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

enum { MEMORY_MB_MAX = 1 << 24, PROGRAM_BYTES_MAX = 1 << 20 };

static bool parse_tuning_option(struct hashing_options *options, const char *text, struct error *error)
{
	struct device_settings *device = &options->device;
	char *remaining = options->tuning_text;

	device->tuning = options->pinned_params;
	if (text && (size_t)snprintf(remaining, sizeof options->tuning_text, "%s", text) >= sizeof options->tuning_text)
		return fail(error, "--tune exceeds %zu characters", sizeof options->tuning_text - 1);
	for (char *value; text && (value = strsep(&remaining, ","));) {
		char *name = strsep(&value, "=");
		uint64_t number;

		if (!value || !parse_unsigned(&number, value, UINT32_MAX) || device->tuning_count == PINNED_PARAMS_MAX)
			return fail(error,
				    "--tune is \"%s\"; expected up to %d NAME=N pairs, such as group=128,waves=4", text,
				    PINNED_PARAMS_MAX);
		options->pinned_params[device->tuning_count++] = (struct tuning_setting){name, (unsigned)number};
	}
	return true;
}

bool hashing_options_read(struct hashing_options *options, const struct arguments *arguments, struct error *error)
{
	const char *device = get_argument(arguments, "device");

	*options = (struct hashing_options){.json = get_argument(arguments, "json")};
	return device_settings_parse(&options->device, device ? device : "auto", error) &&
	       get_integer_argument(arguments, &options->device.threads, "threads", 1, THREADS_MAX, error) &&
	       get_integer_argument(arguments, &options->device.memory_mb, "memory", 1, MEMORY_MB_MAX, error) &&
	       parse_tuning_option(options, get_argument(arguments, "tune"), error);
}

static bool read_program(char text[PROGRAM_BYTES_MAX + 1], const char *path, struct error *error)
{
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, PROGRAM_BYTES_MAX, file) : 0;
	int read_errno = !file || ferror(file) ? errno : 0;

	if (file)
		fclose(file);
	if (read_errno)
		return fail(error, "cannot read %s: %s", path, strerror(read_errno));
	if (size == PROGRAM_BYTES_MAX)
		return fail(error, "--program %s must be smaller than %d bytes", path, PROGRAM_BYTES_MAX);
	return strlen(text) == size || fail(error, "--program %s contains a null byte; save it as UTF-8", path);
}

const struct algorithm *hashing_options_get_algorithm(const struct arguments *arguments, struct error *error)
{
	const struct algorithm *algorithm = algorithm_find(get_argument(arguments, "algo"), error);
	const char *path = get_argument(arguments, "program");

	if (!algorithm || !path)
		return algorithm;
	if (!algorithm->load_program) {
		error_set(error, "%s runs no program; omit --program", algorithm->name);
		return nullptr;
	}
	char *text = allocate_array(PROGRAM_BYTES_MAX + 1, 1);

	if (!read_program(text, path, error))
		algorithm = nullptr;
	else if (!(algorithm = algorithm->load_program(skip_byte_order_mark(text), error)))
		error_set(error, "%s: %s", path, error->text);
	free(text);
	return algorithm;
}
