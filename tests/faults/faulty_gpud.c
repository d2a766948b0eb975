/*
 * With ossl-gpud's own main.c, a service whose real backend misbehaves on request. The linker
 * sends main's call of og_service_run here.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/wait.h"
#include "kernels/aes_backend.h"
#include "service/service.h"
#include "tests/faults/faults.h"
#include "tests/support/keys.h"
#include "tests/support/primes.h"

#define PATIENT_HANG_NS (120 * OG_NS_PER_S)

enum og_service_end
og_run_with_faults(const struct og_service_options *options) __asm__("__wrap_og_service_run");
enum og_service_end
og_run_plainly(const struct og_service_options *options) __asm__("__real_og_service_run");

static struct og_faults *faults;
static struct og_backend_calls real, faulty;
static struct og_aes_calls real_aes, faulty_aes;

/* A 1024-bit key with a factor that is no prime: it loads, and then the device computes wrongly. */
static enum og_key_outcome load_decoy(struct og_backend *backend, struct og_device_key **key)
{
    static struct og_test_numbers decoy;
    BN_CTX *context = BN_CTX_new();
    BIGNUM *composite = BN_new();

    BN_mul(composite, og_test_prime(256, OG_PRIME_HIGHEST, 0),
           og_test_prime(256, OG_PRIME_HIGHEST, 1), context);
    RSA *rsa = og_test_key_from_factors(composite, BN_dup(og_test_prime(512, OG_PRIME_HIGHEST, 0)),
                                        RSA_F4);
    og_test_key_numbers(rsa, &decoy);
    RSA_free(rsa);
    BN_CTX_free(context);
    return real.load_key(backend, &decoy.numbers, key);
}

static enum og_key_outcome load_key(struct og_backend *backend,
                                    const struct og_key_numbers *numbers,
                                    struct og_device_key **key)
{
    if (faults->fault == OG_FAULT_OUT_OF_MEMORY)
        return OG_KEY_NO_MEMORY;
    if (faults->fault == OG_FAULT_MISCALCULATES && numbers->p != NULL)
        return load_decoy(backend, key);
    return real.load_key(backend, numbers, key);
}

static struct og_aes_memory *attach(struct og_backend *backend, void *address, size_t bytes,
                                    char why_not[OG_BACKEND_TEXT_BYTES])
{
    if (faults->fault != OG_FAULT_OUT_OF_MEMORY)
        return real_aes.attach(backend, address, bytes, why_not);
    snprintf(why_not, OG_BACKEND_TEXT_BYTES, "injected lack of memory");
    return NULL;
}

/* A batch fails only once it has really ended, because the service will release it. */
static enum og_batch_state distort(struct og_backend *backend, enum og_batch_state state)
{
    if (faults->fault == OG_FAULT_HANGS)
        return OG_BATCH_RUNNING;
    if (faults->fault != OG_FAULT_FAILS || state != OG_BATCH_DONE)
        return state;
    snprintf(backend->failure, sizeof(backend->failure), "injected failure");
    return OG_BATCH_FAILED;
}

static enum og_batch_state poll_rsa(struct og_backend *backend, struct og_batch *batch)
{
    return distort(backend, real.poll(backend, batch));
}

static enum og_batch_state poll_aes(struct og_backend *backend, struct og_aes_batch *batch)
{
    return distort(backend, real_aes.poll(backend, batch));
}

static struct og_backend *open_backend(const char *name, unsigned device, char note[OG_NOTE_BYTES])
{
    /* As CUDA does, a process that has failed once fails for good. */
    static bool has_failed;

    has_failed |= faults->fault == OG_FAULT_FAILS;
    snprintf(note, OG_NOTE_BYTES, "injected failure");
    struct og_backend *backend = has_failed ? NULL : og_backend_open(name, device, note);
    if (backend == NULL)
        return NULL;

    faulty = real = *backend->calls;
    faulty.load_key = load_key;
    faulty.poll = poll_rsa;
    backend->calls = &faulty;
    faulty_aes = real_aes = *backend->aes;
    faulty_aes.attach = attach;
    faulty_aes.poll = poll_aes;
    backend->aes = &faulty_aes;
    /* Clients would give a CPU half a minute for each answer. */
    backend->device_is_cpu = false;
    return backend;
}

enum og_service_end og_run_with_faults(const struct og_service_options *options)
{
    const char *path = getenv(OG_FAULTS_VARIABLE);
    int file = path != NULL ? open(path, O_RDWR | O_CLOEXEC) : -1;
    struct og_service_options changed = *options;

    faults = mmap(NULL, sizeof(*faults), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (faults == MAP_FAILED)
        return OG_END_FAILED;
    close(file);
    /* So that the test may search this process for keys. */
    prctl(PR_SET_DUMPABLE, 1UL);
    faults->starts += !options->only_probes;
    changed.open_backend = open_backend;
    changed.hang_ns = faults->hang_ns != 0 ? faults->hang_ns : PATIENT_HANG_NS;
    changed.waiting = OG_WAITING_NAP;
    return og_run_plainly(&changed);
}
