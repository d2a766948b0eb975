/* What ten times the clients and keys cost. The memory is judged, and the time is only printed. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/service/fixture.h"

enum {
    USUAL_CLIENTS = 100,
    GROWTH = 10,
    KEYS_EACH = 10,
    CALLS_PER_KEY = 3,
    /* Each client has one here and one in the service. */
    DESCRIPTORS = 2 * GROWTH * USUAL_CLIENTS + 1024,
};

/* Of this process, which holds both the service and its clients. */
struct cost {
    double cpu_ms;
    double resident_kib;
};

static struct cost cost_so_far(void)
{
    struct timespec time;
    char line[128], *resident = NULL;
    FILE *pages = fopen("/proc/self/statm", "re");

    CU_ASSERT_FATAL(pages != NULL && fgets(line, sizeof(line), pages) != NULL);
    fclose(pages);
    strtol(line, &resident, 10);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (struct cost){(double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6,
                         strtod(resident, NULL) * getpagesize() / 1024};
}

static struct og_cheap_key key_of(size_t client, uint32_t id)
{
    size_t number = client * KEYS_EACH + id;

    return (struct og_cheap_key){id, 128 + number / 256, number % 256, .is_public = false};
}

static bool uses_its_keys(struct og_peer *peer, size_t client)
{
    bool right = true;

    for (uint16_t id = 0; id < (uint16_t)KEYS_EACH; id++)
        og_peer_submit(peer, id, key_of(client, id));
    for (uint16_t id = 0; id < (uint16_t)KEYS_EACH; id++)
        right &= og_peer_gets_result(peer, id, key_of(client, id));
    return right;
}

/* From the first connection until the last key has been wiped. */
static struct cost serve(size_t clients)
{
    static struct og_peer peers[GROWTH * USUAL_CLIENTS];
    bool right = true;

    og_rig_prepare();
    og_rig.options.waiting = OG_WAITING_NAP;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY));
    struct cost before = cost_so_far();
    for (size_t client = 0; client < clients; client++) {
        CU_ASSERT_FATAL(og_peer_open(&peers[client], og_rig.socket) == OG_WELCOME_ACCEPTED);
        for (uint32_t id = 0; id < KEYS_EACH; id++)
            right &= og_peer_add_key(&peers[client], key_of(client, id)) == OG_KEY_STATE_READY;
    }
    for (size_t call = 0; call < CALLS_PER_KEY * clients; call++)
        right &= uses_its_keys(&peers[call % clients], call % clients);
    CU_ASSERT(right);
    CU_ASSERT_EQUAL(og_rig_counter("keys"), (int64_t)clients * KEYS_EACH);
    CU_ASSERT_EQUAL(og_rig_counter("rsa_private_ops"),
                    (int64_t)clients * KEYS_EACH * CALLS_PER_KEY);

    struct cost cost = {.resident_kib = cost_so_far().resident_kib - before.resident_kib};
    for (size_t client = 0; client < clients; client++)
        og_peer_close(&peers[client]);
    CU_ASSERT(og_rig_await("keys", 0));
    cost.cpu_ms = cost_so_far().cpu_ms - before.cpu_ms;
    CU_ASSERT(og_rig_stop());
    printf("\n    %zu clients, %zu keys: %.0f ms of CPU, %.0f KiB ", clients, clients * KEYS_EACH,
           cost.cpu_ms, cost.resident_kib);
    return cost;
}

static void memory_grows_no_faster_than_clients_and_keys(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < 2 * (rlim_t)DESCRIPTORS || setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        og_test_skip("too few descriptors");
        return;
    }
    struct cost usual = serve(USUAL_CLIENTS);
    struct cost tenfold = serve((size_t)GROWTH * USUAL_CLIENTS);
    CU_ASSERT(tenfold.resident_kib <= (GROWTH + 1) * usual.resident_kib);
}

int main(void)
{
    static const struct og_test test = OG_TEST(memory_grows_no_faster_than_clients_and_keys);

    return og_test_main("service scaling", &test, 1);
}
