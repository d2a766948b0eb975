/*
 * The thread that does whatever is slow about a device: opening, testing and closing it, and
 * setting keys up. The scheduler makes the calls below, and none of them waits for the device.
 */
#ifndef OG_SERVICE_DEVICE_DEVICE_H
#define OG_SERVICE_DEVICE_DEVICE_H

#include <sys/queue.h>

#include "base/must_use.h"
#include "kernels/aes_backend.h"
#include "protocol/protocol.h"
#include "service/service.h"

struct og_device;
struct og_held_key;
struct og_memory;

/* One key's or memory's stay on the device. It ends with og_device_unload or og_device_reopen. */
struct og_device_job {
    struct og_held_key *key;  /* the scheduler's own; NULL once it has lost interest */
    struct og_memory *memory; /* likewise, in place of a key */
    _Atomic bool cancelled;
    /* Valid once og_device_take_loaded has returned the job. */
    enum og_key_outcome outcome;
    struct og_device_key *device_key;
    struct og_aes_memory *attached; /* NULL on failure */
    /* The device thread's own. */
    void *mapping;
    size_t mapping_bytes;
    struct og_key_message *secret;
    STAILQ_ENTRY(og_device_job) in_queue;
    LIST_ENTRY(og_device_job) in_residents;
};

struct og_device_state {
    enum og_service_state state;
    struct og_backend *backend; /* while READY */
    uint64_t hang_ns;           /* how long a batch may take on it */
    uint64_t restart_at_ns;     /* from then on, only a new process can open the device */
    struct og_retries retries;
    char note[OG_NOTE_BYTES];
};

/* Batches that the device may still be working on. */
struct og_unfinished {
    struct og_batch *batches[OG_BACKEND_MAX_BATCHES];
    size_t count;
    struct og_aes_batch *aes_batches[OG_AES_MAX_BATCHES];
    size_t aes_count;
};

/* `relay` is NULL, or a backend to use in place of the options'. It needs no test, and never hangs.
 */
OG_MUST_USE struct og_device *og_device_start(const struct og_service_options *options,
                                              const struct og_retries *retries,
                                              struct og_backend *relay);
/* False if the thread is still inside the driver after a short wait; nothing is freed then. */
OG_MUST_USE bool og_device_stop(struct og_device *device, const struct og_unfinished *unfinished);

/* Readable when there is a new state or a loaded key, until og_device_read_state. */
int og_device_descriptor(const struct og_device *device);
void og_device_read_state(struct og_device *device, struct og_device_state *current);

/* Takes the backend back, with every job. The state is STARTING at once. */
void og_device_reopen(struct og_device *device, const struct og_unfinished *unfinished,
                      const char *why);

/* Copies the key. Bulk loads wait for all others. NULL when too many wait already. */
OG_MUST_USE struct og_device_job *og_device_load(struct og_device *device,
                                                 const struct og_key_message *message, bool bulk);
/* The next job whose load has ended, well or not, or NULL. */
struct og_device_job *og_device_take_loaded(struct og_device *device);
/* The same pair for memory. A job takes the mapping over, and unmaps it when it ends. */
OG_MUST_USE struct og_device_job *
og_device_attach(struct og_device *device, struct og_memory *memory, void *mapping, size_t bytes);
struct og_device_job *og_device_take_attached(struct og_device *device);
/* For every job that has been taken, whatever its outcome. */
void og_device_unload(struct og_device *device, struct og_device_job *job);

#endif
