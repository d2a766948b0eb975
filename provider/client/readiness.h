/* The answer to "can the device take this now?" */
#ifndef OG_CLIENT_READINESS_H
#define OG_CLIENT_READINESS_H

#include "base/bounds.h"
#include "base/wait.h"
#include "protocol/protocol.h"

struct og_readiness {
    enum {
        OG_READY,
        OG_READY_SOON, /* worth waiting for; this turns into OG_NOT_READY within a bounded time */
        OG_NOT_READY,
    } state;
    enum og_cpu_reason reason; /* unless ready */
};

/* Between two looks at what is OG_READY_SOON. The wait ends at most an eighth later for it. */
static inline void og_nap_before_next_look(uint64_t waited_ns)
{
    og_nap(og_clamp(waited_ns / 8, 50 * OG_NS_PER_US, 10 * OG_NS_PER_MS));
}

#endif
