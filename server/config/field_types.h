/* The value types of schema fields, with the C type that each one fills. Host names are never resolved here. */
#ifndef ASSAY_CONFIG_FIELD_TYPES_H
#define ASSAY_CONFIG_FIELD_TYPES_H

#include "config/network.h"
#include "config/schema.h"

extern const struct field_type type_boolean;     /* bool */
extern const struct field_type type_number;      /* double in [min, max] */
extern const struct field_type type_positive;    /* double > 0 */
extern const struct field_type type_integer;     /* uint16_t, unsigned or int64_t in [min, max] */
extern const struct field_type type_hex32;       /* uint32_t, written in hex */
extern const struct field_type type_enum;        /* an enum of the size of unsigned */
extern const struct field_type type_string;      /* char * of [min, max] bytes; max 0 means 4096 */
extern const struct field_type type_identifier;  /* char *, lower case, safe as a file name or a label */
extern const struct field_type type_path;        /* char *, resolved against base_directory */
extern const struct field_type type_string_list; /* struct string_list */
extern const struct field_type type_script;      /* struct script, written in hex */
extern const struct field_type type_fingerprint; /* struct fingerprint, as `openssl x509 -fingerprint` prints it */
extern const struct field_type type_endpoint;    /* struct endpoint */
extern const struct field_type type_subnets;     /* struct subnets: addresses, CIDR blocks, "private", "any" */

/* As type_string, but keeps surrounding whitespace. {"file": PATH} reads a file's only line, and {"env": NAME} an
 * environment variable. */
extern const struct field_type type_secret;

/* struct url. choices[0] is the default, unencrypted scheme, and the other choices mean TLS. Call url_finalize next. */
extern const struct field_type type_url;
extern const struct field_type type_webhook_url; /* as type_url, but the scheme is required */

/* Sets url->shown, and the port if the URL has none. Fails if `default_port` is needed and is 0. */
[[nodiscard]] bool url_finalize(struct schema_reader *reader, struct url *url, const char *const *schemes,
				uint16_t default_port);

bool url_is_loopback(const struct url *url);

[[nodiscard]] bool subnet_parse(struct subnet *subnet, const char *text); /* an IP address or a CIDR block */

#endif
