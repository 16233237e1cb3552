/* `assay check`, for settings that are already in memory. Main thread only, before any other thread has started. */
#ifndef ASSAY_CLI_CHECK_H
#define ASSAY_CLI_CHECK_H

#include "cli/command.h"
#include "config/settings.h"

/* Prints the report as text. `path` is the settings file, which need not exist yet. */
enum exit_status check_settings(struct settings *settings, const char *path, struct error *error);

#endif
