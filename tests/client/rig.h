/* A client with one key, and the calls that a host program would make. */
#ifndef OG_TESTS_RIG_H
#define OG_TESTS_RIG_H

#include <openssl/async.h>

#include "base/wait.h"
#include "client/client.h"
#include "tests/client/fake_service.h"
#include "tests/support/suite.h"

struct og_rig {
    struct og_settings settings;
    struct og_fake *fake; /* NULL where the service is the real one */
    RSA *rsa;
    struct og_client *client;
    struct og_rsa_key *key;
    unsigned cpu_us; /* what an operation on the CPU pretends to take */
};

enum og_outcome {
    OG_ON_CPU, /* and the output is untouched */
    OG_ON_DEVICE,
    OG_WRONG, /* a wrong answer, a touched output, or a changed errno or error queue */
};

/* Settings for `socket` without automatic start, and an RSA-1024 key. There is no client yet. */
void og_rig_init(struct og_rig *rig, enum og_offload offload, const char *socket);
/* The same, with a fake service that is not yet running. */
void og_rig_init_fake(struct og_rig *rig, enum og_offload offload);
void og_rig_open(struct og_rig *rig);
/* A client of a running fake service that behaves. */
void og_rig_start(struct og_rig *rig, enum og_offload offload);
void og_rig_close(struct og_rig *rig);

/* One checked operation on a new input. It pauses if it is called in an async job. */
enum og_outcome og_rig_operate(const struct og_rig *rig, enum og_operation operation);
enum og_outcome og_rig_sign(const struct og_rig *rig);
/* Whether the device does one within ten seconds of signing, with none wrong before it. */
bool og_rig_reaches_device(const struct og_rig *rig);
/* The same, for an operation that goes to the CPU for this reason. */
bool og_rig_falls_back(const struct og_rig *rig, enum og_cpu_reason reason);

struct og_client_counts og_rig_counts(const struct og_rig *rig);

/* An async job that signs a number of times. */
struct og_signer {
    const struct og_rig *rig;
    unsigned operations;
    bool blocks_pausing;
    ASYNC_WAIT_CTX *context;
    ASYNC_JOB *job; /* NULL once it has finished */
    unsigned outcomes[OG_WRONG + 1];
};

struct og_signer og_signer_new(const struct og_rig *rig, unsigned operations);
/* Starts or resumes it. True if it pauses. */
bool og_signer_step(struct og_signer *signer);
/* Its one wait descriptor, or -1. */
int og_signer_fd(const struct og_signer *signer);
/* Starts those that are not paused, and resumes each when its descriptor is readable. */
bool og_signers_run(struct og_signer *signers, size_t count);
/* Frees the wait contexts and the array, and returns how many operations the device did. */
unsigned og_signers_free(struct og_signer *signers, size_t count);
struct og_signer *og_signers_new(const struct og_rig *rig, size_t count, unsigned operations);

bool og_is_readable(int fd, int within_ms);
unsigned og_open_descriptors(void);

/* Whether `body` returns true in a forked child, within a minute. */
bool og_holds_in_child(bool (*body)(struct og_rig *), struct og_rig *rig);

/* Runs `body` in as many threads, beside `meanwhile` unless that is NULL. True if all are true. */
bool og_holds_in_threads(bool (*body)(struct og_rig *), struct og_rig *rig, size_t threads,
                         bool (*meanwhile)(struct og_rig *));

#endif
