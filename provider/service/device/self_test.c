#include "service/device/self_test.h"

#include <string.h>

#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "base/wait.h"

enum {
    NUMBER_BYTES = OG_BACKEND_NUMBER_BYTES,
    NAP_NS = 200000,
};

/*
 * These keys protect nothing. Each prime is the first one above a number drawn from SHAKE256, and
 * the distance to it is listed here, so that start-up searches for none.
 */
static const struct key_recipe {
    int bits;
    unsigned p_distance, q_distance;
} recipes[] = {
    {2048, 816, 114},
    {3072, 144, 464},
    {4096, 2674, 2134},
};

/* A way into each of a device's kernels. */
static const struct route {
    enum og_batch_kind kind;
    size_t waiting;
} routes[] = {
    {OG_BATCH_RSA_PRIVATE, OG_FEW_WAITING},  {OG_BATCH_RSA_PRIVATE, OG_SEVERAL_WAITING},
    {OG_BATCH_RSA_PRIVATE, OG_SOME_WAITING}, {OG_BATCH_RSA_PRIVATE, OG_MANY_WAITING},
    {OG_BATCH_RSA_PUBLIC, OG_FEW_WAITING},
};

struct known_answer {
    size_t length;
    uint8_t key[6][NUMBER_BYTES];
    /* What each kind of batch must give; the other one is its input. */
    uint8_t outputs[OG_BATCH_KINDS][NUMBER_BYTES];
};

/* An odd number of `length` bytes with its top two bits set, plus `distance`. */
static bool draw(BIGNUM *number, char label, size_t length, unsigned distance)
{
    uint8_t bytes[NUMBER_BYTES];
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool drawn = hash != NULL && EVP_DigestInit_ex(hash, EVP_shake256(), NULL) &&
                 EVP_DigestUpdate(hash, &label, 1) && EVP_DigestFinalXOF(hash, bytes, length);

    EVP_MD_CTX_free(hash);
    if (!drawn)
        return false;
    bytes[0] |= 0xc0;
    bytes[length - 1] |= 1;
    return BN_bin2bn(bytes, (int)length, number) != NULL && BN_add_word(number, distance);
}

static bool invert_exponent(BIGNUM *inverse, const BIGNUM *e, const BIGNUM *prime, BN_CTX *context)
{
    BIGNUM *order = BN_CTX_get(context);

    return order != NULL && BN_sub(order, prime, BN_value_one()) &&
           BN_mod_inverse(inverse, e, order, context) != NULL;
}

static bool derive(const struct key_recipe *recipe, struct known_answer *known, BN_CTX *context)
{
    enum {
        N,
        P,
        Q,
        DP,
        DQ,
        QINV,
        E,
        MESSAGE,
        CIPHERTEXT,
        NUMBERS
    };
    BIGNUM *v[NUMBERS];
    int length = recipe->bits / 8;

    known->length = length;
    for (size_t i = 0; i < NUMBERS; i++)
        v[i] = BN_CTX_get(context);
    bool derived = v[NUMBERS - 1] != NULL && BN_set_word(v[E], RSA_F4) &&
                   draw(v[P], 'p', length / 2, recipe->p_distance) &&
                   draw(v[Q], 'q', length / 2, recipe->q_distance) &&
                   BN_mul(v[N], v[P], v[Q], context) &&
                   invert_exponent(v[DP], v[E], v[P], context) &&
                   invert_exponent(v[DQ], v[E], v[Q], context) &&
                   BN_mod_inverse(v[QINV], v[Q], v[P], context) != NULL &&
                   draw(v[MESSAGE], 'm', length - 1, 0) &&
                   BN_mod_exp(v[CIPHERTEXT], v[MESSAGE], v[E], v[N], context) &&
                   BN_bn2binpad(v[MESSAGE], known->outputs[OG_BATCH_RSA_PRIVATE], length) > 0 &&
                   BN_bn2binpad(v[CIPHERTEXT], known->outputs[OG_BATCH_RSA_PUBLIC], length) > 0;
    for (size_t i = N; derived && i <= QINV; i++)
        derived = BN_bn2lebinpad(v[i], known->key[i], NUMBER_BYTES) > 0;
    return derived;
}

static bool make_known_answer(const struct key_recipe *recipe, struct known_answer *known)
{
    BN_CTX *context = BN_CTX_new();

    if (context == NULL)
        return false;
    BN_CTX_start(context);
    bool made = derive(recipe, known, context);
    BN_CTX_end(context);
    BN_CTX_free(context);
    return made;
}

static void nap(void)
{
    const struct timespec length = og_timespec(NAP_NS);

    nanosleep(&length, NULL);
}

enum og_batch_state og_await_batch(struct og_backend *backend, struct og_batch *batch,
                                   uint64_t deadline_ns)
{
    for (;; nap()) {
        bool late = og_now_ns() > deadline_ns;
        enum og_batch_state state = backend->calls->poll(backend, batch);
        if (state != OG_BATCH_RUNNING || late)
            return state;
    }
}

/* A backend that spaces its launches may have no room even when idle. */
static struct og_batch *await_room(struct og_backend *backend, const struct og_device_key *key,
                                   struct route route, uint64_t deadline_ns)
{
    for (;; nap()) {
        struct og_batch *batch = backend->calls->acquire(
            backend, route.kind, key->size_class[route.kind], route.waiting);
        if (batch != NULL || og_now_ns() > deadline_ns)
            return batch;
    }
}

/* `has_others` tells whether another depth may reach another kernel. */
static enum og_self_test_result try_route(struct og_backend *backend,
                                          const struct og_device_key *key, struct route route,
                                          const struct known_answer *known, uint64_t hang_ns,
                                          bool *has_others, const char **why)
{
    enum og_batch_kind kind = route.kind;
    enum og_batch_kind inverse =
        kind == OG_BATCH_RSA_PRIVATE ? OG_BATCH_RSA_PUBLIC : OG_BATCH_RSA_PRIVATE;
    struct og_batch *batch = await_room(backend, key, route, og_now_ns() + hang_ns);

    *why = "the device has no room for a batch";
    if (batch == NULL)
        return OG_SELF_TEST_TROUBLE;
    size_t padding = batch->stride - known->length;
    batch->keys[0] = key;
    memset(batch->input, 0, padding);
    memcpy(batch->input + padding, known->outputs[inverse], known->length);
    backend->calls->launch(backend, batch, 1);
    *has_others = batch->kernel != NULL;

    enum og_batch_state state = og_await_batch(backend, batch, og_now_ns() + hang_ns);
    *why = "a batch hung";
    if (state == OG_BATCH_RUNNING)
        return OG_SELF_TEST_HUNG;

    enum og_self_test_result result = OG_SELF_TEST_TROUBLE;
    *why = backend->failure;
    if (state == OG_BATCH_DONE) {
        bool right = batch->verdicts[0] == OG_VERDICT_GOOD &&
                     memcmp(batch->output + padding, known->outputs[kind], known->length) == 0;
        result = right ? OG_SELF_TEST_PASSED : OG_SELF_TEST_WRONG;
        *why = kind == OG_BATCH_RSA_PRIVATE ? "wrong private result" : "wrong public result";
    }
    backend->calls->release(backend, batch);
    return result;
}

static enum og_self_test_result try_key(struct og_backend *backend, const struct key_recipe *recipe,
                                        uint64_t hang_ns, const char **why)
{
    struct known_answer known;
    struct og_device_key *key = NULL;

    *why = "OpenSSL could not compute the answer";
    if (!make_known_answer(recipe, &known))
        return OG_SELF_TEST_TROUBLE;

    const struct og_key_numbers numbers = {RSA_F4,       known.key[0], known.key[1], known.key[2],
                                           known.key[3], known.key[4], known.key[5]};
    enum og_key_outcome outcome = backend->calls->load_key(backend, &numbers, &key);
    /* A device must serve the first size; callers do the others on the CPU. */
    if (outcome == OG_KEY_UNSUPPORTED && recipe != recipes)
        return OG_SELF_TEST_PASSED;
    *why = "the key did not load";
    if (outcome != OG_KEY_LOADED)
        return outcome == OG_KEY_INCONSISTENT ? OG_SELF_TEST_WRONG : OG_SELF_TEST_TROUBLE;

    enum og_self_test_result result = OG_SELF_TEST_PASSED;
    bool has_others = true;
    for (size_t i = 0; i < sizeof(routes) / sizeof(routes[0]) && result == OG_SELF_TEST_PASSED; i++)
        if (has_others || routes[i].waiting == OG_FEW_WAITING)
            result = try_route(backend, key, routes[i], &known, hang_ns, &has_others, why);
    if (result != OG_SELF_TEST_HUNG)
        backend->calls->unload_key(backend, key);
    return result;
}

enum og_self_test_result og_self_test(struct og_backend *backend, uint64_t hang_ns,
                                      char note[OG_NOTE_BYTES])
{
    /* A CPU device takes seconds to compile the kernels for each size. */
    size_t sizes = backend->device_is_cpu ? 1 : sizeof(recipes) / sizeof(recipes[0]);

    for (size_t i = 0; i < sizes; i++) {
        const char *why = "";
        enum og_self_test_result result = try_key(backend, &recipes[i], hang_ns, &why);
        if (result != OG_SELF_TEST_PASSED) {
            snprintf(note, OG_NOTE_BYTES, "known-answer test of RSA-%d on %.160s: %.255s",
                     recipes[i].bits, backend->device, why);
            return result;
        }
    }
    return OG_SELF_TEST_PASSED;
}
