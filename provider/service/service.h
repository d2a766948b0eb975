/* The whole service as a library, so that tests can run it over a backend of their own. */
#ifndef OG_SERVICE_SERVICE_H
#define OG_SERVICE_SERVICE_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/must_use.h"
#include "kernels/backend.h"
#include "service/network/address.h"
#include "service/network/tls.h"
#include "service/peers/listener.h"
#include "service/status/history.h"

enum {
    OG_SERVICE_MAX_GROUPS = 16,
    OG_MOST_UPSTREAM_NAMES = 16,
    OG_NOTE_BYTES = 2 * OG_BACKEND_TEXT_BYTES,
};

/* How the service waits for a batch. */
enum og_waiting {
    OG_WAITING_AUTO, /* spin, unless the device is a CPU or cores are scarce */
    OG_WAITING_SPIN,
    OG_WAITING_NAP,
};

struct og_service_options {
    struct og_listeners *listeners; /* closed at the end, unless that is OG_END_RESTART */
    struct og_history *history;     /* read at the start, and written at the end; may be NULL */
    const char *backend;
    unsigned device;
    gid_t groups[OG_SERVICE_MAX_GROUPS]; /* whose members may connect */
    size_t group_count;
    bool admits_any_user; /* on a socket that has a path */
    enum og_waiting waiting;
    int delivery_threads;  /* negative: by the number of cores */
    uint64_t idle_exit_ns; /* 0: never */
    uint64_t hang_ns;      /* after which a batch counts as hung; 0: by the kind of device */
    uint64_t first_retry_ns;
    size_t max_clients;
    size_t max_keys;
    size_t max_queued;
    size_t max_memories;     /* rings and buffers that clients share for AES */
    size_t max_shared_bytes; /* in all of them; the device may lock this much in RAM */
    struct og_backend *(*open_backend)(const char *name, unsigned device, char note[OG_NOTE_BYTES]);
    /*
     * A driver keeps a failure for the life of the process. This tells whether a new process could
     * open the device, and the service then ends with OG_END_RESTART. If NULL, it retries by
     * itself.
     */
    bool (*opens_in_new_process)(const struct og_service_options *options);
    /* Asked on the thread that opened a backend: whether only such a failure ruled out CUDA. */
    bool (*cuda_failed_to_start)(void);

    /* Each is a HOST:PORT. A service has either or neither, and with either it needs `tls`. */
    const char *listen;
    const char *upstreams[OG_MOST_UPSTREAM_NAMES];
    size_t upstream_count;
    struct og_tls_files tls;
    size_t max_relays;
    uint64_t handshake_ns;     /* after which a peer that has not finished one is hung up on */
    uint64_t relay_silence_ns; /* likewise for a relay that has sent nothing */
    void (*resolve)(const struct og_endpoint *, struct og_ip_addresses *);

    bool only_probes; /* opens and closes the device, and serves nobody */
    /* A kernel that names this process as a peer cannot tell who is. 0 where clients share it. */
    pid_t own_pid;
    pid_t starter_pid;   /* of the program that started it on demand; or 0 */
    int stop_descriptor; /* the service stops when this becomes readable */
    FILE *log;           /* NULL: silent */
};

enum og_service_end {
    OG_END_STOPPED,
    OG_END_FAILED, /* it could not start; the log says why */
    /* After these two a thread may still be inside the driver: leave by _exit or exec. */
    OG_END_STOPPED_IN_DRIVER,
    OG_END_RESTART, /* only a new process can open the device */
};

/* Everything but `listeners` and `stop_descriptor`. */
void og_service_defaults(struct og_service_options *options);

static inline bool og_serves_other_users(const struct og_service_options *options)
{
    return options->group_count > 0 || options->admits_any_user;
}

/* Runs the scheduler on the calling thread until the service ends. */
OG_MUST_USE enum og_service_end og_service_run(const struct og_service_options *options);

#endif
