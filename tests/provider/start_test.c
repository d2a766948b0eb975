/* The provider's start, in a thread that is cancelled or a process that forks meanwhile. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/rsa.h>

#include "tests/provider/harness.h"

enum {
    PATIENCE_SECONDS = 20
};

static OSSL_LIB_CTX *library;
static OSSL_PROVIDER *loaded;
static sem_t has_stopped, may_go_on;
static _Thread_local bool stops_at_new_keys;
static bool has_finished;

static bool gpu_signs(void)
{
    EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(library, "RSA", "provider=gpu");
    EVP_SIGNATURE_free(signature);
    return signature != NULL;
}

static int stop_at_new_key(RSA *rsa)
{
    (void)rsa;
    if (stops_at_new_keys) {
        sem_post(&has_stopped);
        sem_wait(&may_go_on);
    }
    return 1;
}

static void *fetch_with_stops(void *result)
{
    stops_at_new_keys = true;
    *(bool *)result = gpu_signs();
    has_finished = true;
    sem_post(&has_stopped);
    return NULL;
}

static bool child_can_fetch(void)
{
    int status = -1;
    /* As _Fork does, this runs no handler. */
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(!gpu_signs());
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

/* The process's first fetch checks the default provider with new keys, so this test comes first. */
static void a_child_forked_during_the_first_fetch_can_fetch(void)
{
    RSA_METHOD *method = RSA_meth_dup(RSA_PKCS1_OpenSSL());
    bool has_fetched = false;
    unsigned forks = 0;
    pthread_t thread;

    library = og_library_with_gpu("offload = never\nsocket = /nonexistent", "");
    RSA_meth_set_init(method, stop_at_new_key);
    RSA_set_default_method(method);
    CU_ASSERT_FATAL(pthread_create(&thread, NULL, fetch_with_stops, &has_fetched) == 0);
    for (; sem_wait(&has_stopped) == 0 && !has_finished; forks++) {
        CU_ASSERT(child_can_fetch());
        sem_post(&may_go_on);
    }
    pthread_join(thread, NULL);
    CU_ASSERT(has_fetched && forks > 1);
    RSA_set_default_method(RSA_PKCS1_OpenSSL());
    RSA_meth_free(method);
    OSSL_LIB_CTX_free(library);
}

static void *load_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    loaded = OSSL_PROVIDER_load(library, "gpu");
    has_finished = loaded != NULL && gpu_signs();
    pthread_testcancel();
    return unused;
}

static void loading_is_no_cancellation_point(void)
{
    pthread_t thread;
    void *result = NULL;

    library = OSSL_LIB_CTX_new();
    has_finished = false;
    OSSL_PROVIDER_set_default_search_path(library, og_module_folder());
    /* The provider looks through this file for its settings. */
    setenv("OPENSSL_CONF", OG_SOURCE_DIR "/conf/openssl.cnf", 1);
    CU_ASSERT_FATAL(pthread_create(&thread, NULL, load_while_cancelled, NULL) == 0);
    pthread_join(thread, &result);
    CU_ASSERT_FATAL(has_finished && result == PTHREAD_CANCELED);
    OSSL_PROVIDER_unload(loaded);
    OSSL_LIB_CTX_free(library);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_child_forked_during_the_first_fetch_can_fetch),
        OG_TEST(loading_is_no_cancellation_point),
    };

    og_forget_overrides();
    sem_init(&has_stopped, 0, 0);
    sem_init(&may_go_on, 0, 0);
    return og_test_main("start", tests, OG_COUNT(tests));
}
