/* Stratum V1 for an upstream pool. Text that is not a JSON object is logged and ignored. */
#ifndef ASSAY_SV1_CLIENT_H
#define ASSAY_SV1_CLIENT_H

#include "mining/upstream_session.h"

extern const struct upstream_protocol sv1_upstream_protocol;

#endif
