/* The TLS certificates of the listeners in a `struct settings`. Any thread; loading blocks on the disk. */
#ifndef ASSAY_NET_CERTIFICATES_H
#define ASSAY_NET_CERTIFICATES_H

#include "config/settings.h"

/* Sets tls_context in each listener that has a certificate. Call certificates_free also after a failure. */
[[nodiscard]] bool certificates_load(struct settings *settings, struct error *error);
[[nodiscard]] bool certificate_load(struct listener_settings *listener, struct error *error); /* for one listener */
void certificates_free(struct settings *settings); /* `settings` may be null; open connections are unaffected */

/* Fails if the loaded certificate of `listener` has expired or is not valid yet. */
[[nodiscard]] bool certificate_check_dates(const struct listener_settings *listener, struct error *error);

/* Returns the Unix time at which the loaded certificate of `listener` expires. */
double certificate_get_expiry_time(const struct listener_settings *listener);

#endif
