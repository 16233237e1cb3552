/* The Stratum V2 server: a front end that gives each connection up to 256 standard or extended mining channels, each
 * with one worker. Event loop thread only.
 *
 * A user name is "USER" or "USER,PASSWORD", the two fields of a V1 login. Channels are addressed one by one, never as a
 * group, because their coinbases differ. */
#ifndef ASSAY_SV2_SERVER_H
#define ASSAY_SV2_SERVER_H

#include "stratum/session.h"
#include "sv2/keys.h"

/* Copies `authority`. Free the result with session_group_free. */
struct session_group *sv2_server_create(const struct session_group_params *params, const struct secret_key *authority);

#endif
