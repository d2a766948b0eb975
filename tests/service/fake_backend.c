#include "tests/service/fake_backend.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/bn.h>
#include <openssl/rsa.h>

#include "base/wait.h"

enum {
    CLASS_BYTES = OG_BACKEND_NUMBER_BYTES / OG_BACKEND_SIZE_CLASSES,
    MAX_CAPACITY = 4096,
    HOLD_US = 500,
};

struct fake_key {
    struct og_device_key base;
    _Atomic int uses;
    bool fails_checks;
    uint8_t masks[OG_BATCH_KINDS];
    BIGNUM *n, *e, *p, *q; /* NULL in a cheap key */
};

struct fake_batch {
    struct og_batch base;
    _Atomic bool taken;
    enum og_batch_kind kind;
    enum og_batch_state state;
    size_t waiting, count;
    uint64_t due_ns;
    const struct og_device_key *keys[MAX_CAPACITY];
    uint8_t verdicts[MAX_CAPACITY];
    uint8_t operands[MAX_CAPACITY * OG_BACKEND_NUMBER_BYTES]; /* computed in place */
};

struct fake_backend {
    struct og_backend base;
    unsigned acquires;
    uint64_t ping_due_ns;
    struct fake_batch batches[OG_BACKEND_MAX_BATCHES];
};

struct og_fake_device og_fake;

void og_fake_reset(void)
{
    og_fake = (struct og_fake_device){.batch_capacity = MAX_CAPACITY, .room = 4};
}

static void wait_while(_Atomic bool *held)
{
    while (*held)
        usleep(HOLD_US);
}

static enum og_key_outcome load_key(struct og_backend *backend,
                                    const struct og_key_numbers *numbers,
                                    struct og_device_key **loaded)
{
    static const enum og_key_outcome outcomes[] = {
        [OG_FAKE_KEY_SOUND] = OG_KEY_LOADED,
        [OG_FAKE_KEY_INCONSISTENT] = OG_KEY_INCONSISTENT,
        [OG_FAKE_KEY_UNSUPPORTED] = OG_KEY_UNSUPPORTED,
        [OG_FAKE_KEY_FAILS_CHECKS] = OG_KEY_LOADED,
        [OG_FAKE_KEY_TOO_BIG] = OG_KEY_NO_MEMORY,
        [OG_FAKE_KEY_BREAKS_DEVICE] = OG_KEY_DEVICE_ERROR,
    };
    bool cheap = numbers->e != RSA_F4;
    unsigned kind = cheap && numbers->p != NULL ? numbers->qinv[0] : OG_FAKE_KEY_SOUND;
    size_t top = OG_BACKEND_NUMBER_BYTES - 1;

    (void)backend;
    og_fake.cheap_loads += cheap;
    wait_while(&og_fake.holds_loads);
    while (top > 0 && numbers->n[top] == 0)
        top--;
    if (top + 1 < CLASS_BYTES || kind > OG_FAKE_KEY_BREAKS_DEVICE)
        return OG_KEY_UNSUPPORTED;
    if (outcomes[kind] != OG_KEY_LOADED)
        return outcomes[kind];

    struct fake_key *key = calloc(1, sizeof(*key));
    key->base.size_class[0] = key->base.size_class[1] = top / CLASS_BYTES;
    key->fails_checks = kind == OG_FAKE_KEY_FAILS_CHECKS;
    key->masks[OG_BATCH_RSA_PUBLIC] = numbers->n[0];
    key->masks[OG_BATCH_RSA_PRIVATE] = numbers->n[0] ^ (numbers->p != NULL ? numbers->p[0] : 0);
    if (!cheap) {
        key->n = BN_lebin2bn(numbers->n, OG_BACKEND_NUMBER_BYTES, NULL);
        BN_dec2bn(&key->e, "65537");
    }
    if (!cheap && numbers->p != NULL) {
        key->p = BN_lebin2bn(numbers->p, OG_BACKEND_NUMBER_BYTES, NULL);
        key->q = BN_lebin2bn(numbers->q, OG_BACKEND_NUMBER_BYTES, NULL);
    }
    og_fake.keys++;
    *loaded = &key->base;
    return OG_KEY_LOADED;
}

static void unload_key(struct og_backend *backend, struct og_device_key *loaded)
{
    struct fake_key *key = (struct fake_key *)loaded;

    (void)backend;
    og_fake.broken_rules += key->uses != 0;
    BN_free(key->n);
    BN_free(key->e);
    BN_free(key->p);
    BN_free(key->q);
    free(key);
    og_fake.keys--;
}

static struct og_batch *acquire(struct og_backend *backend, enum og_batch_kind kind,
                                unsigned size_class, size_t waiting)
{
    struct fake_batch *batch = ((struct fake_backend *)backend)->batches;

    og_fake.broken_rules += waiting == 0;
    /* Like a backend that spaces its launches, it turns every other call away. */
    bool too_soon =
        ((struct fake_backend *)backend)->acquires++ % 2 == 0 && og_fake.spaces_launches;
    if (too_soon || og_fake.batches >= og_fake.room)
        return NULL;
    while (batch->taken)
        batch++;
    batch->taken = true;
    batch->base = (struct og_batch){og_fake.batch_capacity,
                                    (size_class + 1) * CLASS_BYTES,
                                    batch->keys,
                                    batch->operands,
                                    batch->operands,
                                    batch->verdicts,
                                    og_fake.bad_kernel_depth != 0 ? "one of several" : NULL};
    batch->kind = kind;
    batch->waiting = waiting;
    batch->state = OG_BATCH_DONE;
    batch->count = 0;
    og_fake.batches++;
    return &batch->base;
}

static void compute_rsa(const struct fake_key *key, enum og_batch_kind kind, uint8_t *operand,
                        int length)
{
    BN_CTX *context = BN_CTX_new();
    BIGNUM *x = BN_bin2bn(operand, length, NULL);
    BIGNUM *exponent = BN_dup(key->e);

    if (kind == OG_BATCH_RSA_PRIVATE) {
        BN_sub(exponent, key->n, key->p);
        BN_sub(exponent, exponent, key->q);
        BN_add_word(exponent, 1);
        BIGNUM *order = exponent;
        exponent = BN_mod_inverse(NULL, key->e, order, context);
        BN_free(order);
    }
    BN_mod_exp(x, x, exponent, key->n, context);
    BN_bn2binpad(x, operand, length);
    operand[length - 1] ^= og_fake.miscalculates;
    BN_free(exponent);
    BN_free(x);
    BN_CTX_free(context);
}

static void compute_cheaply(uint8_t mask, uint8_t *operand, size_t length)
{
    for (size_t i = 0; i < length; i++)
        operand[i] ^= mask;
}

/* Neighbours with one key count as one use, which keeps this out of the load generator's figures.
 */
static void count_uses(struct fake_batch *batch, int change)
{
    for (size_t i = 0; i < batch->count; i++)
        if (i == 0 || batch->keys[i] != batch->keys[i - 1])
            ((struct fake_key *)batch->keys[i])->uses += change;
}

static void launch(struct og_backend *backend, struct og_batch *base, size_t count)
{
    struct fake_batch *batch = (struct fake_batch *)base;
    bool is_sound = count > 0 && count <= base->capacity;

    (void)backend;
    batch->count = count;
    batch->state = OG_BATCH_RUNNING;
    batch->due_ns = og_fake.latency_ns != 0 ? og_now_ns() + og_fake.latency_ns : 0;
    count_uses(batch, 1);
    for (size_t i = 0; i < count; i++) {
        const struct fake_key *key = (const struct fake_key *)batch->keys[i];
        uint8_t *operand = batch->operands + i * base->stride;
        is_sound &= (key->base.size_class[batch->kind] + 1) * CLASS_BYTES == base->stride;
        batch->verdicts[i] = key->fails_checks ? OG_VERDICT_CHECK_FAILED : OG_VERDICT_GOOD;
        if (key->n != NULL)
            compute_rsa(key, batch->kind, operand, (int)base->stride);
        else
            compute_cheaply(key->masks[batch->kind], operand, base->stride);
        operand[base->stride - 1] ^= batch->waiting == og_fake.bad_kernel_depth;
    }
    og_fake.broken_rules += !is_sound;
}

static enum og_batch_state poll_batch(struct og_backend *backend, struct og_batch *base)
{
    struct fake_batch *batch = (struct fake_batch *)base;

    if (og_fake.holds_polls) {
        og_fake.polls_held++;
        wait_while(&og_fake.holds_polls);
    }
    if (batch->state != OG_BATCH_RUNNING || (batch->due_ns != 0 && og_now_ns() < batch->due_ns))
        return batch->state;
    if (og_fake.holds_batches) {
        if (og_fake.batches_let_through == 0)
            return OG_BATCH_RUNNING;
        og_fake.batches_let_through--;
    }
    batch->state = OG_BATCH_DONE;
    if (atomic_exchange(&og_fake.fails_next_batch, false)) {
        snprintf(backend->failure, sizeof(backend->failure), "injected fault");
        batch->state = OG_BATCH_FAILED;
    }
    return batch->state;
}

static void release(struct og_backend *backend, struct og_batch *base)
{
    struct fake_batch *batch = (struct fake_batch *)base;

    (void)backend;
    og_fake.broken_rules += !batch->taken || batch->state == OG_BATCH_RUNNING;
    count_uses(batch, -1);
    memset(batch->operands, 0, batch->count * base->stride);
    batch->taken = false;
    og_fake.batches--;
}

static void send_ping(struct og_backend *backend)
{
    og_fake.broken_rules += og_now_ns() < ((struct fake_backend *)backend)->ping_due_ns;
    ((struct fake_backend *)backend)->ping_due_ns = og_now_ns() + og_fake.ping_ns;
}

static bool ping_has_returned(struct og_backend *backend)
{
    return og_now_ns() >= ((struct fake_backend *)backend)->ping_due_ns;
}

static void close_backend(struct og_backend *backend)
{
    og_fake.broken_rules += og_fake.keys != 0 || og_fake.batches != 0;
    free(backend);
    og_fake.backends--;
}

struct og_backend *og_fake_open(const char *name, unsigned device, char note[OG_NOTE_BYTES])
{
    static const struct og_backend_calls calls = {
        load_key, unload_key, acquire, launch, poll_batch, release, close_backend,
    };
    static const struct og_ping_calls ping_calls = {send_ping, ping_has_returned};

    (void)name;
    (void)device;
    wait_while(&og_fake.holds_open);
    og_fake.open_attempts++;
    snprintf(note, OG_NOTE_BYTES, "%s", og_fake.missing ? "no \"card\"\n\xff" : "");
    if (og_fake.missing)
        return NULL;
    struct fake_backend *backend = calloc(1, sizeof(*backend));
    backend->base = (struct og_backend){
        .calls = &calls, .name = "fake", .device = "fake device", .device_is_cpu = !og_fake.is_gpu};
    backend->base.ping = og_fake.ping_ns != 0 ? &ping_calls : NULL;
    og_fake.broken_rules += og_fake.backends++ != 0;
    return &backend->base;
}
