/* One key under threads, async jobs, fork and exit. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/async.h>
#include <openssl/err.h>

#include "tests/provider/operation.h"

enum {
    THREADS = 4,
    ROUNDS = 10,
    JOBS = 32,
    PATIENCE_MS = 60000,
};

static struct og_pair pair;

static struct og_work begin(void)
{
    pair = (struct og_pair){og_plain_key(og_reference), og_plain_key(og_subject)};
    return og_work_so_far(og_subject);
}

static void end(struct og_work before, uint64_t private_operations)
{
    CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){private_operations, 0, 0}));
    og_pair_free(pair);
}

static bool signs(uint64_t seed)
{
    return og_signs_like_reference(og_subject, pair.subject, pair.reference, seed);
}

static void *sign_rounds(void *successes)
{
    for (int round = 0; round < ROUNDS; round++)
        *(atomic_int *)successes += signs((uint64_t)gettid() * ROUNDS + round);
    /* As OpenSSL asks of a thread that has used a library context of its own. */
    OPENSSL_thread_stop();
    return NULL;
}

static void threads_share_a_new_key(void)
{
    struct og_work before = begin();
    pthread_t threads[THREADS];
    atomic_int successes = 0;

    for (int i = 0; i < THREADS; i++)
        CU_ASSERT_FATAL(pthread_create(&threads[i], NULL, sign_rounds, &successes) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CU_ASSERT_EQUAL(successes, THREADS * ROUNDS);
    end(before, THREADS * ROUNDS);
}

static void success_leaves_earlier_errors_alone(void)
{
    struct og_work before = begin();
    struct og_call call = {.kind = OG_SIGN, .input = {5, "hello"}};
    static struct og_outcome outcome;
    char earlier[sizeof(outcome.errors)];

    for (int i = 0; i < 2; i++) {
        ERR_new();
        ERR_set_debug("file", 1, "earlier");
        ERR_set_error(ERR_LIB_USER, 1, "text");
        og_run(og_subject, pair.subject, &call, &outcome);
        snprintf(earlier, sizeof(earlier), "[%08lx earlier:1 text]", ERR_PACK(ERR_LIB_USER, 0, 1));
        CU_ASSERT_EQUAL(outcome.status, 1);
        CU_ASSERT_STRING_EQUAL(outcome.errors, earlier);
        call = (struct og_call){.kind = OG_RECOVER, .input = outcome.output};
    }
    CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){1, 1, 0}));
    og_pair_free(pair);
}

struct job {
    ASYNC_JOB *job;
    ASYNC_WAIT_CTX *wait;
    struct og_call call;
    struct og_bytes expected;
    struct og_outcome outcome;
    unsigned pauses;
};

static struct job jobs[JOBS];

static int run_job(void *argument)
{
    struct job *job = *(struct job **)argument;
    og_run(og_subject, pair.subject, &job->call, &job->outcome);
    return 1;
}

/* Starts or resumes the job, and returns whether it has paused. */
static bool advance(struct job *job)
{
    int result = 0;
    int state = ASYNC_start_job(&job->job, job->wait, &result, run_job, &job, sizeof(struct job *));

    CU_ASSERT(state == ASYNC_PAUSE || state == ASYNC_FINISH);
    job->pauses += state == ASYNC_PAUSE;
    return state == ASYNC_PAUSE;
}

static void finish(struct job *job)
{
    for (bool paused = job->job != NULL; paused; paused = advance(job)) {
        struct pollfd wake = {.events = POLLIN};
        size_t count = 0;
        CU_ASSERT_FATAL(ASYNC_WAIT_CTX_get_all_fds(job->wait, NULL, &count) && count == 1);
        ASYNC_WAIT_CTX_get_all_fds(job->wait, &wake.fd, &count);
        CU_ASSERT_FATAL(poll(&wake, 1, PATIENCE_MS) == 1);
    }
    CU_ASSERT(og_bytes_equal(&job->outcome.output, &job->expected));
    CU_ASSERT_STRING_EQUAL(job->outcome.errors, "");
    ASYNC_WAIT_CTX_free(job->wait);
}

static void prepare(struct job *job, enum og_kind kind, const char *options, uint64_t seed)
{
    memset(job, 0, sizeof(*job));
    job->wait = ASYNC_WAIT_CTX_new();
    job->call.kind = kind == OG_SIGN ? OG_SIGN : OG_ENCRYPT;
    job->call.options = options;
    job->call.input = og_seeded_bytes(&seed, 32);
    og_run(og_reference, pair.reference, &job->call, &job->outcome);
    CU_ASSERT_EQUAL(job->outcome.status, 1);
    job->expected = kind == OG_SIGN ? job->outcome.output : job->call.input;
    if (kind == OG_DECRYPT) {
        job->call.kind = OG_DECRYPT;
        job->call.input = job->outcome.output;
    }
    job->outcome.output.length = 0;
}

/* OpenSSL's blinding keeps one factor per thread: paused with it, these would spoil each other. */
static void jobs_on_one_thread_sign_and_decrypt_together(void)
{
    struct og_work before = begin();
    unsigned pauses[3] = {0};

    CU_ASSERT(signs(0));
    for (int i = 0; i < JOBS; i++)
        prepare(&jobs[i], i % 3 == 0 ? OG_SIGN : OG_DECRYPT,
                i % 3 == 1 ? "rsa_padding_mode:oaep" : "", (uint64_t)i);
    for (int i = 0; i < JOBS; i++)
        advance(&jobs[i]);
    for (int i = JOBS; i-- > 0;) {
        finish(&jobs[i]);
        pauses[i % 3] += jobs[i].pauses;
    }
    CU_ASSERT(pauses[0] > 0 && pauses[1] > 0);
    CU_ASSERT_EQUAL(pauses[2], 0);
    ASYNC_cleanup_thread();
    end(before, JOBS + 1);
}

static bool child_succeeds(bool (*body)(void))
{
    int status = 0;

    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_MS / 1000);
        /* `exit`, so that OpenSSL and the provider clean up as they would in a program. */
        exit(body() ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

static EVP_MD_CTX *half_done;

static bool finishes_signature(void)
{
    static struct og_outcome expected;
    struct og_call call = {.kind = OG_DIGEST_SIGN, .digest = "SHA256", .input = {5, "hello"}};
    struct og_bytes actual = {.length = sizeof(actual.data)};

    og_run(og_reference, pair.reference, &call, &expected);
    return EVP_DigestSignUpdate(half_done, "lo", 2) &&
           EVP_DigestSignFinal(half_done, actual.data, &actual.length) &&
           og_bytes_equal(&actual, &expected.output);
}

static bool child_offloads_and_tears_down(void)
{
    bool right = finishes_signature() &&
                 og_work_since_is(og_subject, (struct og_work){0}, (struct og_work){1, 0, 0});
    EVP_MD_CTX_free(half_done);
    og_pair_free(pair);
    OSSL_LIB_CTX_free(og_subject);
    return right;
}

static void parent_and_child_both_finish_a_signature(void)
{
    struct og_work before = begin();

    half_done = EVP_MD_CTX_new();
    CU_ASSERT(signs(0));
    CU_ASSERT(
        EVP_DigestSignInit_ex(half_done, NULL, "SHA256", og_subject, NULL, pair.subject, NULL));
    CU_ASSERT(EVP_DigestSignUpdate(half_done, "hel", 3));
    CU_ASSERT(child_succeeds(child_offloads_and_tears_down));
    CU_ASSERT(finishes_signature());
    EVP_MD_CTX_free(half_done);
    end(before, 2);
}

static bool leaves_jobs_paused(void)
{
    unsigned paused = 0;

    if (!signs(0))
        return false;
    for (int i = 0; i < JOBS; i++) {
        prepare(&jobs[i], OG_SIGN, "", (uint64_t)i);
        paused += advance(&jobs[i]);
    }
    return paused > 0;
}

static void exit_with_live_keys_and_work_in_flight(void)
{
    struct og_work before = begin();

    CU_ASSERT(child_succeeds(leaves_jobs_paused));
    CU_ASSERT(signs(0));
    end(before, 1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(threads_share_a_new_key),
        OG_TEST(success_leaves_earlier_errors_alone),
        OG_TEST(jobs_on_one_thread_sign_and_decrypt_together),
        OG_TEST(parent_and_child_both_finish_a_signature),
        OG_TEST(exit_with_live_keys_and_work_in_flight),
    };
    return og_provider_test_main("callers", tests, OG_COUNT(tests));
}
