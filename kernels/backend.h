/*
 * What the service asks of a device: hold RSA keys, and run batches of raw operations on them.
 *
 * Threads: acquire, launch and poll belong to one thread. load_key, unload_key and release may run
 * on any thread beside it and never make it wait for the device.
 */
#ifndef OG_KERNELS_BACKEND_H
#define OG_KERNELS_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OG_BACKEND_MIN_MODULUS_BITS = 1024,
    OG_BACKEND_NUMBER_BYTES = 1024,
    OG_BACKEND_SIZE_CLASSES = 8,
    OG_BACKEND_MAX_BATCHES = 64,
    OG_BACKEND_TEXT_BYTES = 256,
};

enum og_batch_kind {
    OG_BATCH_RSA_PRIVATE,
    OG_BATCH_RSA_PUBLIC,
    OG_BATCH_KINDS,
};

/*
 * Each number is OG_BACKEND_NUMBER_BYTES long, little-endian. The five secret ones are all NULL
 * in a public key.
 */
struct og_key_numbers {
    uint64_t e;
    const uint8_t *n;
    const uint8_t *p, *q, *dp, *dq, *qinv;
};

enum og_key_outcome {
    OG_KEY_LOADED,
    OG_KEY_UNSUPPORTED,  /* a size or exponent that no kernel serves */
    OG_KEY_INCONSISTENT, /* the numbers do not belong together */
    OG_KEY_NO_MEMORY,
    OG_KEY_DEVICE_ERROR,
    OG_KEY_NOT_NOW, /* it may load later, and unloading another key would not help */
};

/* Backends extend this. A private key serves both kinds of batch, a public key only one. */
struct og_device_key {
    unsigned size_class[OG_BATCH_KINDS];
};

/* Every result is checked on the device. */
enum og_verdict {
    OG_VERDICT_NONE,
    OG_VERDICT_GOOD,
    OG_VERDICT_CHECK_FAILED, /* an RSA output is all zeros */
};

/*
 * Staging memory for one launch; backends extend this. Operand i is a big-endian number that fills
 * the `stride` bytes at input + i * stride, and must be below its key's modulus. Outputs have the
 * same form. Keys may differ, but share the size class that the batch was acquired for, and stay
 * loaded until it is released.
 */
struct og_batch {
    size_t capacity;
    size_t stride;
    const struct og_device_key **keys;
    uint8_t *input;
    const uint8_t *output;
    const uint8_t *verdicts; /* enum og_verdict */
    /* Once launched, the kernel's name. NULL where one kernel serves this kind at every depth. */
    const char *kernel;
};

/*
 * Values of `waiting` that between them reach each private kernel of an idle H100. With RSA-2048,
 * the last reaches the one-key kernel if the batch has one key.
 */
enum {
    OG_FEW_WAITING = 1,
    OG_SEVERAL_WAITING = 100,
    OG_SOME_WAITING = 2500,
    OG_MANY_WAITING = 100000,
};

enum og_batch_state {
    OG_BATCH_RUNNING,
    OG_BATCH_DONE,
    OG_BATCH_FAILED, /* no output is usable; CUDA works again only in a new process */
};

struct og_backend;
struct og_aes_calls;

struct og_backend_calls {
    /* Validates the key and sets it up in constant time. Takes up to several milliseconds. */
    enum og_key_outcome (*load_key)(struct og_backend *, const struct og_key_numbers *,
                                    struct og_device_key **key);
    /* Wipes the key on the host and on the device. */
    void (*unload_key)(struct og_backend *, struct og_device_key *);

    /*
     * Returns NULL while the device has no room for this kind and class. That happens only while
     * batches are in flight, and may end at any moment, so ask again between polls.
     * `waiting` is how many such operations the caller has, and guides the choice of kernel.
     */
    struct og_batch *(*acquire)(struct og_backend *, enum og_batch_kind, unsigned size_class,
                                size_t waiting);
    /* Starts the first `count` operations, 1 to capacity. poll reports a failure. */
    void (*launch)(struct og_backend *, struct og_batch *, size_t count);
    /* Never blocks, and is cheap enough to spin on. */
    enum og_batch_state (*poll)(struct og_backend *, struct og_batch *);
    /* Wipes operands and outputs. The batch is done, failed or was never launched. */
    void (*release)(struct og_backend *, struct og_batch *);

    /* Every key is unloaded and every batch released before this. */
    void (*close)(struct og_backend *);
};

/*
 * An empty kernel. On a device that has nothing else of ours, its time tells whether another
 * process has work there. For the launching thread; neither call blocks.
 */
struct og_ping_calls {
    void (*send)(struct og_backend *);
    /* Of the last one sent. One that met a failure never returns; the next batch reports that. */
    bool (*has_returned)(struct og_backend *);
};

struct og_backend {
    const struct og_backend_calls *calls;
    const struct og_aes_calls *aes;   /* see aes_backend.h; NULL where there is no cipher */
    const struct og_ping_calls *ping; /* may be NULL */
    const char *name;                 /* "cuda" or "opencl" */
    char device[OG_BACKEND_TEXT_BYTES];
    bool device_is_cpu;
    char failure[OG_BACKEND_TEXT_BYTES]; /* why poll last said OG_BATCH_FAILED */
};

/*
 * `name` is "cuda", "opencl" or "auto". "auto" tries them in that order and accepts no CPU device.
 * `device` counts the backend's devices from 0, GPUs first. `note` receives why the result is NULL,
 * or why "auto" passed over CUDA, or else an empty string.
 */
struct og_backend *og_backend_open(const char *name, unsigned device,
                                   char note[2 * OG_BACKEND_TEXT_BYTES]);

/*
 * Whether this thread's last og_backend_open found a CUDA driver that failed to start. That may
 * work later, but only in a new process, because CUDA remembers a failed start and a device's
 * fault. False where there is no driver, no such device, or a card that is too old. "auto" may have
 * returned an OpenCL device all the same.
 */
bool og_backend_needs_new_process(void);

#ifdef __cplusplus
}
#endif

#endif
