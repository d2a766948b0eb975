/* A run: neighbouring messages that one thread takes through the device, or the CPU, together. */
#ifndef OG_LIBRARY_RSA_RUN_H
#define OG_LIBRARY_RSA_RUN_H

#include "client/request/call.h"
#include "library/rsa/scheme.h"

enum {
    OG_RUN_MESSAGES = OG_CALL_SLOTS,
};

/* What all threads of one call share. */
struct og_rsa_call {
    struct og_rsa_state *state;
    struct og_scheme scheme;
    EVP_PKEY *key;
    ossl_gpu_rsa_message *messages;
    size_t count;
    enum og_cpu_reason refusal; /* why none of it goes to the device, or OG_CPU_NONE */
    _Atomic unsigned failed;
};

struct og_run {
    struct og_rsa_call *call;
    const struct og_scheme *scheme; /* the call's, or this thread's copy */
    ossl_gpu_rsa_message *messages;
    size_t count;
    struct og_batch_key *keys[OG_RUN_MESSAGES];
    /* An og_cpu_reason; OG_CPU_NONE for the device; more for a message that has its status. */
    uint8_t routes[OG_RUN_MESSAGES];

    bool is_published;
    struct og_call sent;
    size_t slot_count;
    uint8_t owners[OG_RUN_MESSAGES]; /* each slot's message */
};

enum og_placement {
    OG_RUN_PUBLISHED, /* at least in part; the CPU has done the rest */
    OG_RUN_FOR_CPU,
    OG_RUN_MUST_WAIT,
};

void og_run_begin(struct og_run *run, struct og_rsa_call *call, const struct og_scheme *scheme,
                  size_t first, size_t count);

/* Never waits for the service. */
enum og_placement og_run_offer(struct og_run *run);

/* Gives every message its status. The CPU does the rest, and counts what was never sent as
 * `reason`. */
void og_run_end(struct og_run *run, enum og_cpu_reason reason);

#endif
