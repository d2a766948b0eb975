#include "service/status/refusals.h"

#include <inttypes.h>

#include "base/wait.h"
#include "protocol/socket.h"
#include "service/status/log.h"

#define MINUTE_NS (60 * OG_NS_PER_S)

static bool take_line(struct og_refusals *refusals, uint64_t now_ns, uid_t user)
{
    if (now_ns >= refusals->minute_ends_ns) {
        refusals->minute_ends_ns = now_ns + MINUTE_NS;
        refusals->logged_count = 0;
    }
    for (size_t i = 0; i < refusals->logged_count; i++)
        if (refusals->logged[i] == user)
            return false;
    if (refusals->logged_count == OG_REFUSALS_PER_MINUTE)
        return false;
    refusals->logged[refusals->logged_count++] = user;
    return true;
}

void og_log_refusal(struct og_refusals *refusals, FILE *log, uint64_t now_ns, int socket,
                    enum og_welcome reason)
{
    static const char *const causes[] = {
        [OG_WELCOME_OTHER_VERSION] = "it is of another version",
        [OG_WELCOME_NOT_ALLOWED] = "it is not admitted; see --group",
        [OG_WELCOME_FULL] = "there is no room for another client",
    };
    struct ucred peer;

    if (!og_socket_peer(socket, &peer) || !take_line(refusals, now_ns, peer.uid)) {
        refusals->unlogged++;
        return;
    }
    if (refusals->unlogged > 0)
        og_log(log, "%" PRIu64 " more refusals were not logged", refusals->unlogged);
    refusals->unlogged = 0;
    og_log(log, "refused process %d of user %u, group %u: %s", (int)peer.pid, (unsigned)peer.uid,
           (unsigned)peer.gid, causes[reason]);
}
