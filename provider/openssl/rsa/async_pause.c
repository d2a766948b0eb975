#include "openssl/rsa/async_pause.h"

#include <openssl/async.h>
#include <openssl/err.h>

#include "client/async/pauser.h"

static void *current_context(void)
{
    ASYNC_JOB *job = ASYNC_get_current_job();

    return job == NULL ? NULL : ASYNC_get_wait_ctx(job);
}

static struct og_waker *find(void *context, const void *key)
{
    OSSL_ASYNC_FD fd;
    void *waker;

    return ASYNC_WAIT_CTX_get_fd(context, key, &fd, &waker) == 1 ? waker : NULL;
}

static void clean_up(ASYNC_WAIT_CTX *context, const void *key, OSSL_ASYNC_FD fd, void *waker)
{
    (void)key;
    (void)fd;
    og_waker_detach(waker, context);
}

static bool attach(void *context, const void *key, int fd, struct og_waker *waker)
{
    /* The operation succeeds even if this fails, so it must leave no error behind. */
    ERR_set_mark();
    bool attached = ASYNC_WAIT_CTX_set_wait_fd(context, key, fd, waker, clean_up) == 1;
    ERR_pop_to_mark();
    return attached;
}

static void withdraw(void *context, const void *key)
{
    ASYNC_WAIT_CTX_clear_fd(context, key);
}

static bool pause_job(void *context)
{
    size_t added = 0, deleted = 0;

    /* OpenSSL forgets which descriptors are new when a job resumes, and only then. */
    return ASYNC_pause_job() == 1 &&
           ASYNC_WAIT_CTX_get_changed_fds(context, NULL, &added, NULL, &deleted) == 1 && added == 0;
}

const struct og_pauser *og_async_pauser(void)
{
    static const struct og_pauser pauser = {current_context, find, attach, withdraw, pause_job};
    ASYNC_WAIT_CTX *context = current_context();
    ASYNC_callback_fn callback;
    void *argument;

    /* A host that has set a callback watches no descriptor, and we have no thread to call it on. */
    if (context == NULL || ASYNC_WAIT_CTX_get_callback(context, &callback, &argument) == 1)
        return NULL;
    return &pauser;
}
