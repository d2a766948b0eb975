/* Getting and keeping a connection: dialling, starting a service, and spacing the retries. */
#ifndef OG_CLIENT_TRANSPORT_LINK_H
#define OG_CLIENT_TRANSPORT_LINK_H

#include "client/readiness.h"
#include "client/settings.h"
#include "client/transport/connection.h"
#include "client/transport/trust.h"

/* Services that this process or an ancestor started. */
struct og_starts {
    pid_t last; /* 0 once it is known to have ended */
    uint64_t last_ns;
    uint64_t expected_until_ns; /* how long a listener is expected */
    uint64_t next_ns, pause_ns;
    bool found_no_device;
};

/* All zeros is a link that has not dialled. Every call needs og_lock, and none waits. */
struct og_link {
    struct og_connection *connection;
    pid_t service;
    bool is_trusted_as_own_user;
    uint64_t next_trust_check_ns;
    bool welcomed;
    uint64_t waiting_since_ns; /* for the service to accept, greet or open its device; or 0 */
    bool impatient;            /* it stalled, and has not greeted us since */

    enum og_cpu_reason reason; /* while there is no connection */
    uint64_t next_dial_ns, dial_pause_ns;
    bool dialling;   /* a thread has let go of og_lock for that, and has the next three to itself */
    int logged_dial; /* the last dial's errno, plus one */

    /* A child keeps these. */
    struct og_starts starts;
    struct og_descriptor
        inheritable; /* the connection's, for a child to close; all zeros if none */
};

/*
 * When ready, `connection` may be given keys and requests. To dial or to start a service it lets go
 * of og_lock, so call it before reading anything else that the lock guards.
 */
struct og_readiness og_link_check(struct og_link *link, const struct og_settings *settings,
                                  struct og_trust *trust, uint64_t now_ns);

/*
 * Over a link that is ready, before it gets a key. A program may cease to be open to its own user
 * at any time, and then this hangs up on that user's service, and returns false.
 */
OG_MUST_USE bool og_link_confirm_trust(struct og_link *link, uint64_t now_ns);

/* A connection that has given a good answer is replaced without delay when it breaks. */
void og_link_note_answer(struct og_link *link);

/* For a service that has stopped answering. Nobody waits for it until it greets us again. */
void og_link_give_up(struct og_link *link, uint64_t now_ns);

void og_link_close(struct og_link *link, const struct og_settings *settings);
void og_link_reset_in_child(struct og_link *link);

#endif
