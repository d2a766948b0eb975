/* The service on a thread of the test's own process, over the fake device. One at a time. */
#ifndef OG_TESTS_RIG_H
#define OG_TESTS_RIG_H

#include <pthread.h>

#include "tests/service/peer.h"
#include "tests/support/service.h"

extern struct og_rig {
    struct og_service_options options;
    struct og_listeners listeners;
    char socket[OG_SOCKET_PATH_BYTES];
    pthread_t thread;
    enum og_service_end end;
} og_rig;

/* Resets the options and the fake device, which the test may then change before it starts them. */
void og_rig_prepare(void);
/* Whether the service comes to be in this state. */
bool og_rig_start(enum og_service_state state);
/* The same, without waiting for any state. */
bool og_rig_launch(void);
/* Whether it stopped cleanly, kept the backend's rules, and left nothing on the device. */
bool og_rig_stop(void);

int64_t og_rig_counter(const char *name);
/* Whether a number in the status, or one of the fake device's, comes to have this value. */
bool og_rig_await(const char *name, int64_t value);
bool og_await_value(_Atomic int *number, int value);

#endif
