#include "config/state_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/file_io.h"
#include "base/log.h"
#include "base/memory.h"

static void preserve_corrupt_file(const char *path)
{
	char *damaged_path = format_damaged_path(path);

	log_error("%s is corrupt, so its contents are not in effect; it is kept as %s", path,
		  rename(path, damaged_path) == 0 ? damaged_path : path);
	free(damaged_path);
}

bool state_file_load(json_t **state, const char *path, bool (*is_valid)(void *context, json_t *state), void *context,
		     struct error *error)
{
	FILE *file = fopen(path, "re");

	*state = nullptr;
	if (!file)
		return errno == ENOENT || fail(error, "cannot read %s: %s", path, describe_errno(errno));
	json_t *parsed = json_loadf(file, 0, nullptr);
	bool is_read = !ferror(file) || fail(error, "cannot read %s: %s", path, describe_errno(errno));

	fclose(file);
	if (is_read && parsed && (!is_valid || is_valid(context, parsed)))
		*state = json_incref(parsed);
	else if (is_read)
		preserve_corrupt_file(path);
	json_decref(parsed);
	return is_read;
}

bool state_file_save(const char *path, const char *text, struct error *error)
{
	char *temporary_path = format_string("%s.new", path);
	bool ok = file_replace(path, temporary_path, text, strlen(text), 0600) ||
		  fail(error, "cannot write %s: %s", path, describe_errno(errno));

	free(temporary_path);
	return ok;
}
