/*
 * `--upstream`: a backend whose device is other services. The scheduler's thread does the reading
 * and writing itself, because waking another would cost more than the whole trip over loopback.
 * These calls are that thread's.
 */
#ifndef OG_SERVICE_RELAY_RELAY_H
#define OG_SERVICE_RELAY_RELAY_H

#include <sys/epoll.h>

#include "service/device/device.h"
#include "service/relay/key_call.h"

struct og_relay {
    struct og_backend backend; /* for og_device_start. Only private RSA travels. */
    struct og_upstreams upstreams;
    struct og_relay_keys keys;
    struct og_key_call key_call;

    uint64_t now_ns, review_ns, launched_ns;
    bool has_started; /* an upstream was ready, or each has been tried */
    enum og_service_state state;
    char note[OG_NOTE_BYTES];
    _Atomic size_t batches_taken;
    struct og_relay_batch batches[OG_BACKEND_MAX_BATCHES];
};

/* Adds its descriptors to the scheduler's `epoll`, which must stay open until it is stopped. */
OG_MUST_USE struct og_relay *og_relay_start(const struct og_service_options *options,
                                            struct og_tls *tls, int epoll);
/* Hangs up and ends every batch. The backend then waits for nothing, and stays valid until freed.
 */
void og_relay_stop(struct og_relay *relay);
void og_relay_free(struct og_relay *relay);

/* Takes answers and passes keys on. False if the event is not for one of its descriptors. */
OG_MUST_USE bool og_relay_take_event(struct og_relay *relay, const struct epoll_event *event,
                                     uint64_t now_ns);

/* Call it once `review_ns` has come. True if og_relay_describe now says something else. */
OG_MUST_USE bool og_relay_review(struct og_relay *relay, uint64_t now_ns);
/* Makes the state of the open backend that of its upstreams. */
void og_relay_describe(const struct og_relay *relay, struct og_device_state *state);

#endif
