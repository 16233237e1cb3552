/* For calls into OpenSSL and libsecp256k1 that fail only for lack of memory, or for an argument that the caller has
 * excluded. Continuing would use an unset key or tag. */
#ifndef ASSAY_SV2_REQUIRE_H
#define ASSAY_SV2_REQUIRE_H

#include "base/log.h"

static inline void require_success(bool ok)
{
	if (!ok)
		log_fatal("a cryptographic operation has failed");
}

#endif
