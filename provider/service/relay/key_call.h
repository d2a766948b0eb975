/*
 * Brings the device thread's load_key and unload_key to the scheduler's thread, which owns the
 * links. There is one such call at a time, and it waits for its outcome.
 */
#ifndef OG_SERVICE_RELAY_KEY_CALL_H
#define OG_SERVICE_RELAY_KEY_CALL_H

#include "service/relay/upstreams.h"

struct og_key_call {
    int event; /* readable when a call has come */

    pthread_mutex_t lock; /* of the next four */
    pthread_cond_t ended;
    struct og_relay_key *key; /* NULL unless a call waits */
    bool is_load, is_closed;
    enum og_key_outcome outcome;

    /* The scheduler's own. */
    struct og_relay_key *loading;
    uint64_t give_up_ns;
};

OG_MUST_USE bool og_key_call_init(struct og_key_call *call);
/* Ends the call that waits, and every later one at once. */
void og_key_call_close(struct og_key_call *call);
void og_key_call_free(struct og_key_call *call);

/* The device thread's. Unless the outcome of a load is OG_KEY_LOADED, the key may then be freed. */
enum og_key_outcome og_key_call_run(struct og_key_call *call, struct og_relay_key *key,
                                    bool is_load);

/* When `event` is readable. */
void og_key_call_take(struct og_key_call *call, struct og_relay_keys *keys,
                      const struct og_upstreams *upstreams, uint64_t now_ns);
/* Ends the load if the upstreams have said enough. True if that has changed `keys`. */
bool og_key_call_judge(struct og_key_call *call, struct og_relay_keys *keys,
                       const struct og_upstreams *upstreams, uint64_t now_ns);

#endif
