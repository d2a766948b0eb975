/* Stands between a relay and its upstream on loopback, and delays or cuts what passes. */
#ifndef OG_TESTS_RELAY_PROXY_H
#define OG_TESTS_RELAY_PROXY_H

#include <pthread.h>
#include <stdatomic.h>

#include "service/network/address.h"

enum og_proxy_direction {
    OG_TO_UPSTREAM,
    OG_TO_RELAY,
};

/* It serves one connection at a time. */
struct og_proxy {
    const char *upstream;
    _Atomic uint64_t delay_ns; /* each way */
    /* Unless 0: the connection is cut once this many more bytes have gone that way. */
    _Atomic size_t cut_after[2];

    char address[OG_IP_TEXT_BYTES];
    int listener;
    _Atomic bool stopping;
    pthread_t thread;
};

bool og_proxy_start(struct og_proxy *proxy);
void og_proxy_stop(struct og_proxy *proxy);

#endif
