/* Stratum V2 for an upstream pool: one extended channel, over the plaintext frames of a Noise transport. */
#ifndef ASSAY_SV2_CLIENT_H
#define ASSAY_SV2_CLIENT_H

#include "mining/upstream_session.h"

extern const struct upstream_protocol sv2_upstream_protocol;

#endif
