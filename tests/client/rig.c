#include "tests/client/rig.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/err.h>

#include "openssl/rsa/async_pause.h"
#include "tests/support/keys.h"

#define PATIENCE_NS (10 * OG_NS_PER_S)

enum {
    UNTOUCHED = 0xa5,
    MOST_THREADS = 16,
    WAKE_PATIENCE_MS = 60000,
};

void og_rig_init(struct og_rig *rig, enum og_offload offload, const char *socket)
{
    *rig = (struct og_rig){.rsa = og_test_key(512, 512, OG_PRIME_RANDOM, RSA_F4, 0)};
    og_settings_init(&rig->settings);
    rig->settings.offload = offload;
    rig->settings.offload_was_requested = true;
    rig->settings.autostart = false;
    snprintf(rig->settings.socket, sizeof(rig->settings.socket), "%s", socket);
}

void og_rig_init_fake(struct og_rig *rig, enum og_offload offload)
{
    struct og_fake *fake = og_fake_new();

    og_rig_init(rig, offload, fake->socket);
    rig->fake = fake;
    /* Far slower than the fake, even on a loaded machine. */
    rig->cpu_us = offload == OG_OFFLOAD_AUTO ? 5000 : 0;
}

void og_rig_open(struct og_rig *rig)
{
    rig->client = og_client_new(&rig->settings);
    rig->key = rig->client == NULL ? NULL : og_rsa_key_new(rig->client, rig->rsa);
    if (rig->key == NULL)
        abort();
}

void og_rig_start(struct og_rig *rig, enum og_offload offload)
{
    og_rig_init_fake(rig, offload);
    og_fake_start(rig->fake);
    og_rig_open(rig);
}

void og_rig_close(struct og_rig *rig)
{
    og_rsa_key_free(rig->key);
    og_client_free(rig->client);
    RSA_free(rig->rsa);
    if (rig->fake != NULL)
        og_fake_free(rig->fake);
}

static bool is_right(const struct og_rig *rig, enum og_operation operation, const uint8_t *input,
                     const uint8_t *output)
{
    uint8_t expected[OG_NUMBER_BYTES], n[OG_NUMBER_BYTES];
    int length = RSA_size(rig->rsa);

    if (rig->fake != NULL) {
        BN_bn2lebinpad(RSA_get0_n(rig->rsa), n, sizeof(n));
        og_fake_answer(n, operation, input, length, expected);
        return memcmp(output, expected, length) == 0;
    }
    bool is_private = operation == OG_RSA_PRIVATE;
    return RSA_public_encrypt(length, is_private ? output : input, expected, rig->rsa,
                              RSA_NO_PADDING) == length &&
           memcmp(expected, is_private ? input : output, length) == 0;
}

enum og_outcome og_rig_operate(const struct og_rig *rig, enum og_operation operation)
{
    static _Atomic uint64_t seeds;
    uint64_t seed = seeds++;
    uint8_t input[OG_NUMBER_BYTES], output[OG_NUMBER_BYTES];
    size_t length = RSA_size(rig->rsa);
    struct og_cpu_turn turn;

    og_test_random_bytes(&seed, input, length);
    input[0] = 0;
    memset(output, UNTOUCHED, length);
    errno = EDOM;
    bool answered = og_rsa_offload(rig->key, operation, input, output, og_async_pauser, &turn);
    if (errno != EDOM || ERR_peek_error() != 0)
        return OG_WRONG;
    if (answered)
        return is_right(rig, operation, input, output) ? OG_ON_DEVICE : OG_WRONG;

    if (rig->cpu_us > 0)
        usleep(rig->cpu_us);
    og_rsa_cpu_finished(rig->key, &turn);
    return output[0] == UNTOUCHED && memcmp(output, output + 1, length - 1) == 0 ? OG_ON_CPU
                                                                                 : OG_WRONG;
}

enum og_outcome og_rig_sign(const struct og_rig *rig)
{
    return og_rig_operate(rig, OG_RSA_PRIVATE);
}

struct og_client_counts og_rig_counts(const struct og_rig *rig)
{
    struct og_client_counts counts;

    og_client_read_counts(rig->client, &counts);
    return counts;
}

bool og_rig_reaches_device(const struct og_rig *rig)
{
    uint64_t deadline_ns = og_now_ns() + PATIENCE_NS;
    enum og_outcome outcome;

    while ((outcome = og_rig_sign(rig)) == OG_ON_CPU && og_now_ns() < deadline_ns)
        usleep(100);
    return outcome == OG_ON_DEVICE;
}

bool og_rig_falls_back(const struct og_rig *rig, enum og_cpu_reason reason)
{
    uint64_t deadline_ns = og_now_ns() + PATIENCE_NS;
    uint64_t before = og_rig_counts(rig).cpu_by_reason[reason];

    while (og_rig_sign(rig) != OG_WRONG && og_now_ns() < deadline_ns)
        if (og_rig_counts(rig).cpu_by_reason[reason] > before)
            return true;
    return false;
}

struct og_signer og_signer_new(const struct og_rig *rig, unsigned operations)
{
    return (struct og_signer){rig, operations, .context = ASYNC_WAIT_CTX_new()};
}

static int sign_in_job(void *argument)
{
    struct og_signer *signer = *(struct og_signer **)argument;

    if (signer->blocks_pausing)
        ASYNC_block_pause();
    for (unsigned i = 0; i < signer->operations; i++) {
        enum og_outcome outcome = og_rig_sign(signer->rig);
        signer->outcomes[outcome]++;
    }
    if (signer->blocks_pausing)
        ASYNC_unblock_pause();
    return 1;
}

bool og_signer_step(struct og_signer *signer)
{
    int result;

    return ASYNC_start_job(&signer->job, signer->context, &result, sign_in_job, &signer,
                           sizeof(struct og_signer *)) == ASYNC_PAUSE;
}

int og_signer_fd(const struct og_signer *signer)
{
    size_t count = 0;
    int fd = -1;

    ASYNC_WAIT_CTX_get_all_fds(signer->context, NULL, &count);
    if (count == 1)
        ASYNC_WAIT_CTX_get_all_fds(signer->context, &fd, &count);
    return fd;
}

bool og_signers_run(struct og_signer *signers, size_t count)
{
    struct pollfd *watches = calloc(count, sizeof(*watches));
    size_t paused = 0;

    for (size_t i = 0; i < count; i++)
        paused += signers[i].job != NULL || og_signer_step(&signers[i]);
    while (paused > 0 && watches != NULL) {
        for (size_t i = 0; i < count; i++)
            watches[i] =
                (struct pollfd){signers[i].job == NULL ? -1 : og_signer_fd(&signers[i]), POLLIN, 0};
        if (poll(watches, count, WAKE_PATIENCE_MS) <= 0)
            break;
        for (size_t i = 0; i < count; i++)
            if (watches[i].revents != 0 && !og_signer_step(&signers[i]))
                paused--;
    }
    free(watches);
    return paused == 0;
}

struct og_signer *og_signers_new(const struct og_rig *rig, size_t count, unsigned operations)
{
    struct og_signer *signers = calloc(count, sizeof(*signers));

    if (signers == NULL)
        abort();
    for (size_t i = 0; i < count; i++)
        signers[i] = og_signer_new(rig, operations);
    return signers;
}

unsigned og_signers_free(struct og_signer *signers, size_t count)
{
    unsigned on_device = 0;

    for (size_t i = 0; i < count; i++) {
        on_device += signers[i].outcomes[OG_ON_DEVICE];
        ASYNC_WAIT_CTX_free(signers[i].context);
    }
    free(signers);
    return on_device;
}

bool og_is_readable(int fd, int within_ms)
{
    struct pollfd watch = {fd, POLLIN, 0};

    return poll(&watch, 1, within_ms) == 1 && watch.revents == POLLIN;
}

unsigned og_open_descriptors(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    unsigned count = 0;

    if (descriptors == NULL)
        abort();
    while (readdir(descriptors) != NULL)
        count++;
    closedir(descriptors);
    return count;
}

bool og_holds_in_child(bool (*body)(struct og_rig *), struct og_rig *rig)
{
    int status = 0;

    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(body(rig) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

struct worker {
    pthread_t thread;
    bool (*body)(struct og_rig *);
    struct og_rig *rig;
    bool held;
};

static void *work(void *argument)
{
    struct worker *worker = argument;

    worker->held = worker->body(worker->rig);
    return NULL;
}

bool og_holds_in_threads(bool (*body)(struct og_rig *), struct og_rig *rig, size_t threads,
                         bool (*meanwhile)(struct og_rig *))
{
    struct worker workers[MOST_THREADS];

    for (size_t i = 0; i < threads; i++) {
        workers[i] = (struct worker){.body = body, .rig = rig};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    }
    bool held = meanwhile == NULL || meanwhile(rig);
    for (size_t i = 0; i < threads; i++)
        held = pthread_join(workers[i].thread, NULL) == 0 && workers[i].held && held;
    return held;
}
