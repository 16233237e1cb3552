/* The pool's Stratum V2 authority key, in data_dir. Miners pin its public half, so it is never replaced.
 * The file is the secret key as 64 hex digits and a newline, with mode 0600. These functions block. Thread-safe. */
#ifndef ASSAY_SV2_AUTHORITY_FILE_H
#define ASSAY_SV2_AUTHORITY_FILE_H

#include "sv2/keys.h"

enum authority_file_result { AUTHORITY_FILE_READ, AUTHORITY_FILE_ABSENT, AUTHORITY_FILE_FAILED /* sets `error` */ };

/* Changes nothing. The caller erases `key`. */
[[nodiscard]] enum authority_file_result authority_file_read(struct secret_key *key, const char *data_directory,
							     struct error *error);

/* Creates the file if it is absent, and otherwise restores its mode. The caller holds the directory's lock. */
[[nodiscard]] bool authority_file_load(struct secret_key *key, const char *data_directory, struct error *error);

struct base58_text authority_format_public_key(const struct secret_key *key);

#endif
