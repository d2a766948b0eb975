/* Callers of every kind, through gpu.so, while a real service and its real device come to harm. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/wait.h"
#include "tests/faults/callers.h"
#include "tests/faults/faults.h"
#include "tests/faults/search.h"
#include "tests/support/keys.h"
#include "tests/support/service.h"

enum {
    SECRET_NUMBERS = 5,
    SEARCHES = 5,
    LOCKED_STACKS_KIB = 512,
};

static struct og_faults *faults;
static struct og_test_service service = {.program = "tests/bin/faulty_gpud"};

static void start_service(void)
{
    CU_ASSERT_FATAL(og_test_service_start(&service));
}

static void kill_service(void)
{
    CU_ASSERT_FATAL(service.pid > 0 && kill(service.pid, SIGKILL) == 0);
    og_test_service_stop(&service);
}

static bool shows(const char *text)
{
    return og_test_await_status(service.socket, text);
}

static void begin(enum og_fault fault)
{
    start_service();
    faults->fault = fault;
    og_callers_start(service.socket);
}

static void end(void)
{
    CU_ASSERT(og_callers_stop());
    CU_ASSERT(og_test_service_stop(&service));
    *faults = (struct og_faults){0};
}

static bool is_skipped_as_slow(void)
{
    if (!og_test_is_full())
        og_test_skip("slow: scripts/test --full");
    return !og_test_is_full();
}

static void the_service_starts_late_is_killed_and_ends(void)
{
    og_callers_start(service.socket);
    for (int round = 0; round < (og_test_is_full() ? 6 : 2); round++) {
        CU_ASSERT(og_callers_work(OG_ON_THE_CPU));
        start_service();
        CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
        if (round % 2 == 0)
            kill_service();
        else
            CU_ASSERT(og_test_service_stop(&service));
    }
    CU_ASSERT(og_callers_work(OG_ON_THE_CPU));
    CU_ASSERT(og_callers_stop());
}

/* Under `always`, each new process waits ten seconds for a greeting. */
static void the_service_is_stopped_and_continued(void)
{
    if (is_skipped_as_slow())
        return;
    begin(OG_FAULT_NONE);
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    kill(service.pid, SIGSTOP);
    CU_ASSERT(og_callers_work(OG_ON_THE_CPU));
    kill(service.pid, SIGCONT);
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    end();
}

static void the_device_fails_for_good_and_is_replaced(void)
{
    begin(OG_FAULT_NONE);
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    faults->fault = OG_FAULT_FAILS;
    CU_ASSERT(og_callers_work(OG_ON_THE_CPU));
    CU_ASSERT(shows("\"state\": \"no_device\"") && shows("injected failure"));
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "device_failures"), 1);
    faults->fault = OG_FAULT_NONE;
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "pid"), service.pid);
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "device_failures"), 1);
    end();
}

static void the_device_runs_out_of_memory(void)
{
    begin(OG_FAULT_OUT_OF_MEMORY);
    CU_ASSERT(og_callers_work(OG_ON_THE_CPU));
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "rsa_private_ops"), 0);
    faults->fault = OG_FAULT_NONE;
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    end();
}

static void the_device_hangs_until_the_service_restarts_itself(void)
{
    if (is_skipped_as_slow())
        return;
    faults->hang_ns = 10 * OG_NS_PER_S;
    begin(OG_FAULT_NONE);
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    int starts = faults->starts;
    faults->fault = OG_FAULT_HANGS;
    CU_ASSERT(og_signers_work(OG_ON_THE_CPU));
    for (int i = 0; i < 1200 && faults->starts == starts; i++)
        usleep(100000);
    CU_ASSERT(faults->starts > starts);
    faults->fault = OG_FAULT_NONE;
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    end();
}

static void wrong_results_never_leave_the_device(void)
{
    begin(OG_FAULT_MISCALCULATES);
    CU_ASSERT(og_signers_work(OG_ON_THE_CPU));
    CU_ASSERT(og_test_counter(service.socket, "check_failures") > 0);
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "rsa_private_ops"), 0);
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "device_failures"), 0);
    end();
}

/* A piece of each secret number in both byte orders, and both halves of the cipher's key. */
static size_t count_traces(void)
{
    struct og_needle needles[2 * SECRET_NUMBERS + 2];
    static struct og_test_numbers key;
    RSA *rsa = og_callers_key();

    og_test_key_numbers(rsa, &key);
    RSA_free(rsa);
    const uint8_t *secrets[SECRET_NUMBERS] = {key.numbers.p, key.numbers.q, key.numbers.dp,
                                              key.numbers.dq, key.numbers.qinv};
    for (size_t i = 0; i < SECRET_NUMBERS; i++)
        for (size_t j = 0; j < OG_NEEDLE_BYTES; j++)
            needles[2 * i].bytes[j] = needles[2 * i + 1].bytes[OG_NEEDLE_BYTES - 1 - j] =
                secrets[i][OG_NEEDLE_BYTES + j];
    memcpy(&needles[OG_COUNT(needles) - 2], og_callers_cipher_key, sizeof(og_callers_cipher_key));
    return og_search_process(service.pid, needles, OG_COUNT(needles));
}

static bool runs_on_cuda(void)
{
    const char *status = og_test_status(service.socket);

    return status != NULL && strstr(status, "\"backend\": \"cuda\"") != NULL;
}

static long locked_kib(void)
{
    char line[256];
    long kib = 0;

    snprintf(line, sizeof(line), "/proc/%d/status", (int)service.pid);
    FILE *status = fopen(line, "re");
    CU_ASSERT_PTR_NOT_NULL_FATAL(status);
    while (fgets(line, sizeof(line), status) != NULL)
        if (strncmp(line, "VmLck:", 6) == 0)
            kib = strtol(line + 6, NULL, 10);
    fclose(status);
    return kib;
}

static bool can_lock(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
#ifdef __SANITIZE_ADDRESS__
    limit.rlim_cur = 0; /* its mlock does nothing */
#endif
    return limit.rlim_cur / 1024 >= 2 * (rlim_t)LOCKED_STACKS_KIB;
}

static void keys_are_locked_in_ram(void)
{
    if (!can_lock()) {
        og_test_skip("memory cannot be locked");
        return;
    }
    start_service();
    long idle_kib = locked_kib();
    CU_ASSERT(idle_kib >= LOCKED_STACKS_KIB);
    og_callers_start(service.socket);
    CU_ASSERT(og_signers_work(OG_ON_THE_DEVICE));
    CU_ASSERT(runs_on_cuda() || locked_kib() > idle_kib);
    end();
}

static void killed_clients_leave_no_key_in_the_service(void)
{
    struct og_needle name;

    begin(OG_FAULT_NONE);
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    /* The search works. CUDA keeps keys on the device alone, so only OpenCL's can be found. */
    memcpy(name.bytes, service.socket, sizeof(name.bytes));
    CU_ASSERT(og_search_process(service.pid, &name, 1) > 0);
    CU_ASSERT(runs_on_cuda() || count_traces() > 0);

    og_callers_kill();
    CU_ASSERT(shows("\"clients\": 0,") && shows("\"keys\": 0,") && shows("\"aes_memories\": 0,"));
    /* Another thread wipes a key, just after it has left the count. */
    size_t traces = count_traces();
    for (int i = 1; i < SEARCHES && traces > 0; i++) {
        sleep(1);
        traces = count_traces();
    }
    CU_ASSERT_EQUAL(traces, 0);
    CU_ASSERT(og_test_service_stop(&service));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(the_service_starts_late_is_killed_and_ends),
        OG_TEST(the_service_is_stopped_and_continued),
        OG_TEST(the_device_fails_for_good_and_is_replaced),
        OG_TEST(the_device_runs_out_of_memory),
        OG_TEST(the_device_hangs_until_the_service_restarts_itself),
        OG_TEST(wrong_results_never_leave_the_device),
        OG_TEST(keys_are_locked_in_ram),
        OG_TEST(killed_clients_leave_no_key_in_the_service),
    };
    int file = memfd_create("faults", MFD_CLOEXEC);
    char path[64];

    if (ftruncate(file, sizeof(*faults)) != 0)
        return EXIT_FAILURE;
    faults = mmap(NULL, sizeof(*faults), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)getpid(), file);
    setenv(OG_FAULTS_VARIABLE, path, 1);
    og_forget_overrides();
    og_test_socket_name(service.socket);
    og_reference = og_library_without_gpu("");
    int status = og_test_main("faults", tests, OG_COUNT(tests));
    OSSL_LIB_CTX_free(og_reference);
    return status;
}
