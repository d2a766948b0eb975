/*
 * The default provider's context holds all state at all times: partial blocks are its work, and
 * whole blocks that take the device's keystream advance its counter in place. So its parameters and
 * copies are right as they are.
 *
 * OpenSSL's random generator uses this cipher while it holds locks. Below the client's threshold
 * nothing here locks, reads a clock or makes a system call.
 */
#include "openssl/aes/cipher.h"

#include <string.h>

#include <openssl/core_names.h>
#include <openssl/params.h>

#include "client/aes/stream.h"
#include "openssl/default_provider.h"
#include "openssl/upcalls.h"

#define NEVER UINT64_MAX
#define DEFAULT (og_default->aes)

struct cipher {
    void *wrapped;
    uint64_t position;  /* bytes since the last init */
    uint64_t cpu_until; /* an update that ends before this position is the CPU's */
    struct og_stream *stream;
    struct og_client *client;
    bool has_key;
    bool is_pinned; /* to the CPU, for good */
    uint8_t key[OG_CIPHER_KEY_BYTES];
};

static void stay_on_cpu(struct cipher *cipher)
{
    if (cipher->stream != NULL)
        og_stream_free(cipher->stream, cipher->position);
    cipher->stream = NULL;
    cipher->cpu_until = NEVER;
}

static void *create(void *provctx)
{
    struct og_instance *instance = provctx;
    struct cipher *cipher = OPENSSL_malloc(sizeof(*cipher));

    if (cipher == NULL)
        return NULL;
    *cipher = (struct cipher){.wrapped = DEFAULT.create(instance->default_context),
                              .cpu_until = NEVER,
                              .client = instance->client};
    if (cipher->wrapped != NULL)
        return cipher;
    OPENSSL_free(cipher);
    return NULL;
}

static void destroy(void *context)
{
    struct cipher *cipher = context;

    if (cipher == NULL)
        return;
    stay_on_cpu(cipher);
    if (cipher->wrapped != NULL)
        DEFAULT.destroy(cipher->wrapped);
    explicit_bzero(cipher->key, sizeof(cipher->key));
    OPENSSL_free(cipher);
}

/* A copy shares no keystream, and must become long by itself. */
static void *copy(void *context)
{
    const struct cipher *original = context;
    struct cipher *cipher = OPENSSL_malloc(sizeof(*cipher));

    if (cipher == NULL)
        return NULL;
    *cipher = *original;
    cipher->stream = NULL;
    cipher->position %= OG_BLOCK_BYTES;
    if (cipher->cpu_until != NEVER)
        cipher->cpu_until = og_stream_threshold(cipher->client) + cipher->position;
    cipher->wrapped = DEFAULT.copy(original->wrapped);
    if (cipher->wrapped != NULL)
        return cipher;
    destroy(cipher);
    return NULL;
}

/* Both of these change what an update means, in ways that only the default provider follows. */
static void note_params(struct cipher *cipher, const OSSL_PARAM params[])
{
    for (; params != NULL && params->key != NULL; params++) {
        bool is_for_tls = strcmp(params->key, OSSL_CIPHER_PARAM_TLS_VERSION) == 0;
        cipher->is_pinned |= is_for_tls;
        if (is_for_tls || strcmp(params->key, OSSL_CIPHER_PARAM_NUM) == 0)
            stay_on_cpu(cipher);
    }
}

/* Any init discards a partial block, so the stream begins anew even without a key or an IV. */
static int restart(struct cipher *cipher, int result, const unsigned char *key, size_t key_length,
                   const OSSL_PARAM params[])
{
    stay_on_cpu(cipher);
    cipher->position = 0;
    if (key != NULL)
        cipher->has_key = result && key_length == sizeof(cipher->key);
    if (key != NULL && cipher->has_key)
        memcpy(cipher->key, key, sizeof(cipher->key));
    if (result && cipher->has_key && !cipher->is_pinned)
        cipher->cpu_until = og_stream_threshold(cipher->client);
    note_params(cipher, params);
    return result;
}

static int encrypt_init(void *context, const unsigned char *key, size_t key_length,
                        const unsigned char *iv, size_t iv_length, const OSSL_PARAM params[])
{
    struct cipher *cipher = context;

    return restart(cipher,
                   DEFAULT.encrypt_init(cipher->wrapped, key, key_length, iv, iv_length, params),
                   key, key_length, params);
}

static int decrypt_init(void *context, const unsigned char *key, size_t key_length,
                        const unsigned char *iv, size_t iv_length, const OSSL_PARAM params[])
{
    struct cipher *cipher = context;

    return restart(cipher,
                   DEFAULT.decrypt_init(cipher->wrapped, key, key_length, iv, iv_length, params),
                   key, key_length, params);
}

/* Cannot fail: the context has a key, and the output has room. */
static void crypt_on_cpu(void *context, uint8_t *output, const uint8_t *input, size_t length)
{
    size_t written = 0;

    DEFAULT.update(context, output, &written, length, input, length);
}

static bool open_stream(struct cipher *cipher, uint64_t position)
{
    struct og_cpu_cipher cpu = {cipher->key, NULL, crypt_on_cpu, cipher->wrapped};
    /* The pointer that EVP_CIPHER_CTX_iv_noconst hands to programs for the same purpose. */
    OSSL_PARAM request[] = {
        OSSL_PARAM_octet_ptr(OSSL_CIPHER_PARAM_UPDATED_IV, &cpu.counter, OG_BLOCK_BYTES),
        OSSL_PARAM_END,
    };

    if (DEFAULT.get(cipher->wrapped, request) && cpu.counter != NULL)
        cipher->stream = og_stream_new(cipher->client, &cpu, position);
    return cipher->stream != NULL;
}

static bool overlap_partly(const unsigned char *output, const unsigned char *input, size_t length)
{
    uintptr_t distance = (uintptr_t)output - (uintptr_t)input;

    return distance != 0 && (distance < length || -distance < length);
}

/* The position already includes this update. */
__attribute__((noinline)) static int crypt_long(struct cipher *cipher, unsigned char *output,
                                                size_t *written, const unsigned char *input,
                                                size_t length)
{
    uint64_t start = cipher->position - length;
    size_t head = -start % OG_BLOCK_BYTES;
    size_t tail = cipher->position % OG_BLOCK_BYTES;

    if (overlap_partly(output, input, length))
        return DEFAULT.update(cipher->wrapped, output, written, length, input, length);
    if (cipher->stream == NULL && !open_stream(cipher, start)) {
        stay_on_cpu(cipher);
        return DEFAULT.update(cipher->wrapped, output, written, length, input, length);
    }
    if (head > 0)
        crypt_on_cpu(cipher->wrapped, output, input, head);
    cipher->cpu_until = og_stream_crypt(cipher->stream, start + head, output + head, input + head,
                                        length - head - tail);
    if (tail > 0)
        crypt_on_cpu(cipher->wrapped, output + length - tail, input + length - tail, tail);
    *written = length;
    return 1;
}

/* Counts the update, unless the default provider is going to refuse it. */
static inline bool is_long(struct cipher *cipher, size_t room, size_t length)
{
    if (room < length)
        return false;
    cipher->position += length;
    return cipher->position >= cipher->cpu_until && length >= OG_STREAM_SHORTEST_UPDATE;
}

static int update(void *context, unsigned char *output, size_t *written, size_t room,
                  const unsigned char *input, size_t length)
{
    struct cipher *cipher = context;

    if (is_long(cipher, room, length))
        return crypt_long(cipher, output, written, input, length);
    return DEFAULT.update(cipher->wrapped, output, written, room, input, length);
}

static int one_shot(void *context, unsigned char *output, size_t *written, size_t room,
                    const unsigned char *input, size_t length)
{
    struct cipher *cipher = context;

    if (is_long(cipher, room, length))
        return crypt_long(cipher, output, written, input, length);
    return DEFAULT.one_shot(cipher->wrapped, output, written, room, input, length);
}

static int final(void *context, unsigned char *output, size_t *written, size_t room)
{
    const struct cipher *cipher = context;

    return DEFAULT.final(cipher->wrapped, output, written, room);
}

static int get(void *context, OSSL_PARAM params[])
{
    struct cipher *cipher = context;

    /* A program that has the counter's address may move it at any time. */
    for (const OSSL_PARAM *param = params; param != NULL && param->key != NULL; param++) {
        if (param->data_type == OSSL_PARAM_OCTET_PTR &&
            strcmp(param->key, OSSL_CIPHER_PARAM_UPDATED_IV) == 0) {
            cipher->is_pinned = true;
            stay_on_cpu(cipher);
        }
    }
    return DEFAULT.get(cipher->wrapped, params);
}

static int set(void *context, const OSSL_PARAM params[])
{
    struct cipher *cipher = context;

    note_params(cipher, params);
    return DEFAULT.set(cipher->wrapped, params);
}

static const OSSL_PARAM *list(OSSL_FUNC_cipher_gettable_ctx_params_fn *listing,
                              const struct cipher *cipher, struct og_instance *instance)
{
    return listing(cipher != NULL ? cipher->wrapped : NULL, instance->default_context);
}

static const OSSL_PARAM *gettable(void *context, void *provctx)
{
    return list(DEFAULT.gettable, context, provctx);
}

static const OSSL_PARAM *settable(void *context, void *provctx)
{
    return list(DEFAULT.settable, context, provctx);
}

/* clang-format off */
#define WRAP(ID, name) {OSSL_FUNC_CIPHER_##ID, (void (*)(void))(name), offsetof(struct og_default_aes, name)}
/* clang-format on */

bool og_cipher_fill(OSSL_DISPATCH *table, const OSSL_DISPATCH *original,
                    struct og_default_aes *wrapped)
{
    static const struct {
        int id;
        void (*ours)(void); /* NULL where the default provider's own will do */
        size_t offset;      /* of the function in `wrapped` */
    } functions[] = {
        WRAP(NEWCTX, create),
        WRAP(DUPCTX, copy),
        WRAP(FREECTX, destroy),
        WRAP(ENCRYPT_INIT, encrypt_init),
        WRAP(DECRYPT_INIT, decrypt_init),
        WRAP(UPDATE, update),
        WRAP(CIPHER, one_shot),
        WRAP(FINAL, final),
        WRAP(GET_CTX_PARAMS, get),
        WRAP(SET_CTX_PARAMS, set),
        WRAP(GETTABLE_CTX_PARAMS, gettable),
        WRAP(SETTABLE_CTX_PARAMS, settable),
        {OSSL_FUNC_CIPHER_GET_PARAMS, NULL, 0},
        {OSSL_FUNC_CIPHER_GETTABLE_PARAMS, NULL, 0},
    };

    for (size_t i = 0; i < sizeof(functions) / sizeof(functions[0]); i++) {
        const OSSL_DISPATCH *found = og_dispatch_find(original, functions[i].id);
        if (found == NULL)
            return false;
        table[i] = *found;
        if (functions[i].ours != NULL) {
            table[i].function = functions[i].ours;
            memcpy((char *)wrapped + functions[i].offset, &found->function,
                   sizeof(found->function));
        }
    }
    return true;
}
