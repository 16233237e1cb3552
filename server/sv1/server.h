/* The Stratum V1 server: a front end that gives each connection one mining channel. Event loop thread only.
 *
 * Requests are answered in the order that they arrived. Shares may be in flight together; any other request waits
 * until everything before it is answered. */
#ifndef ASSAY_SV1_SERVER_H
#define ASSAY_SV1_SERVER_H

#include "stratum/session.h"

struct session_group *sv1_server_create(const struct session_group_params *params); /* see session_group_free */

#endif
