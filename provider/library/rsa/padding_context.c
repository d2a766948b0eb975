#include "library/rsa/padding_context.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>
#include <openssl/rand.h>

#include "client/host/lock.h"
#include "library/rsa/padding_random.h"

enum {
    /* Each takes two of a process's 1,024 thread-specific keys. Further threads share them. */
    LIBRARIES = 16,
};

struct library {
    OSSL_LIB_CTX *context;
    OSSL_PROVIDER *generator;
};

struct og_padding_context {
    size_t place;
    OSSL_LIB_CTX *library;
    struct og_random_reserve reserve;
};

/* Under og_lock. */
static size_t keepers;
static struct pool {
    unsigned generation;
    unsigned users[LIBRARIES];
    struct library libraries[LIBRARIES];
} pool;

/* A child abandons its parent's, whose locks another thread may have held at the fork. */
static void lock_pool(void)
{
    og_lock();
    if (pool.generation != og_generation())
        pool = (struct pool){.generation = og_generation()};
}

static void free_library(struct library library)
{
    if (library.generator != NULL)
        OSSL_PROVIDER_unload(library.generator);
    OSSL_LIB_CTX_free(library.context);
}

static struct library make_library(void)
{
    struct library library = {OSSL_LIB_CTX_new(), NULL};

    if (library.context != NULL)
        library.generator = og_random_reserve_install(library.context);
    if (library.generator != NULL && RAND_get0_public(library.context) != NULL)
        return library;
    free_library(library);
    return (struct library){NULL, NULL};
}

void og_padding_contexts_add_keeper(void)
{
    og_lock();
    keepers++;
    og_unlock();
}

void og_padding_contexts_remove_keeper(void)
{
    struct library unused[LIBRARIES] = {0};

    lock_pool();
    if (--keepers == 0) {
        memcpy(unused, pool.libraries, sizeof(unused));
        memset(pool.libraries, 0, sizeof(pool.libraries));
    }
    og_unlock();
    for (size_t i = 0; i < LIBRARIES; i++)
        free_library(unused[i]);
}

/* Joins the place with the fewest users. While its first makes the library, others get none. */
static void join(struct og_padding_context *context)
{
    size_t place = 0;

    lock_pool();
    for (size_t i = 1; i < LIBRARIES; i++)
        if (pool.users[i] < pool.users[place])
            place = i;
    if (pool.users[place]++ == 0 && pool.libraries[place].context == NULL) {
        og_unlock();
        struct library made = make_library();
        og_lock();
        pool.libraries[place] = made;
    }
    context->place = place;
    context->library = pool.libraries[place].context;
    og_unlock();
}

struct og_padding_context *og_padding_context_new(bool omits_zeros)
{
    struct og_padding_context *context =
        EVP_default_properties_is_fips_enabled(NULL) ? NULL : calloc(1, sizeof(*context));

    if (context == NULL)
        return NULL;
    context->reserve.omits_zeros = omits_zeros;
    join(context);
    if (context->library != NULL)
        return context;
    og_padding_context_free(context);
    return NULL;
}

void og_padding_context_free(struct og_padding_context *context)
{
    if (context == NULL)
        return;
    /* Or else this thread's exit would touch the library, which another may have freed by then. */
    if (context->library != NULL)
        OPENSSL_thread_stop_ex(context->library);
    og_lock();
    pool.users[context->place]--;
    og_unlock();
    explicit_bzero(context, sizeof(*context));
    free(context);
}

void og_padding_context_enter(struct og_padding_context *context)
{
    if (context == NULL)
        return;
    context->reserve.source = OSSL_LIB_CTX_set0_default(context->library);
    og_random_reserve_select(&context->reserve);
}

void og_padding_context_leave(struct og_padding_context *context)
{
    if (context == NULL)
        return;
    og_random_reserve_select(NULL);
    OSSL_LIB_CTX_set0_default(context->reserve.source);
}
