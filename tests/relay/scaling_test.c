/* What ten times the relays cost the listening service. */
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/relay/bare_relay.h"
#include "tests/support/suite.h"

enum {
    USUAL_RELAYS = 100,
    GROWTH = 10,
    KEYS_EACH = 3,
    /* The service gives relays an eighth of its descriptors' number, and one subject 3/4 of that.
     */
    DESCRIPTORS = 11 * GROWTH * USUAL_RELAYS + 512,
    MIB = 1024,
};

/* Of the service's process. */
struct cost {
    double cpu_ms, resident_kib;
};

static struct og_tls *credentials;
static struct og_node upstream;

static struct cost cost_since(struct cost before)
{
    char path[32], line[128], *resident = NULL;
    struct timespec time = {0};
    clockid_t clock;

    snprintf(path, sizeof(path), "/proc/%d/statm", (int)upstream.service.pid);
    FILE *pages = fopen(path, "re");
    CU_ASSERT_FATAL(pages != NULL && fgets(line, sizeof(line), pages) != NULL);
    fclose(pages);
    strtol(line, &resident, 10);
    CU_ASSERT(clock_getcpuclockid(upstream.service.pid, &clock) == 0 &&
              clock_gettime(clock, &time) == 0);
    return (struct cost){(double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6 - before.cpu_ms,
                         strtod(resident, NULL) * getpagesize() / 1024 - before.resident_kib};
}

static struct cost start(void)
{
    upstream = (struct og_node){0};
    CU_ASSERT_FATAL(og_node_start_upstream(
        &upstream, og_certificate_issue("gpu", (struct og_certificate_order){.subject = "gpu"})));
    return cost_since((struct cost){0});
}

static struct og_cheap_key key_of(size_t relay, uint32_t id)
{
    size_t number = relay * KEYS_EACH + id;

    return (struct og_cheap_key){id, 128 + number / 256, .secret = number % 256};
}

/* From the first handshake until the last key has been wiped. */
static struct cost serve(size_t count)
{
    static struct og_channel relays[GROWTH * USUAL_RELAYS];
    const struct cost before = start();
    bool right = true;

    for (size_t i = 0; i < count; i++)
        CU_ASSERT_FATAL(og_bare_open(&relays[i], credentials, upstream.address) ==
                        OG_WELCOME_ACCEPTED);
    for (uint32_t id = 0; id < KEYS_EACH; id++) {
        struct og_frame frame;
        for (size_t i = 0; i < count; i++)
            og_bare_send_key(&relays[i], key_of(i, id));
        for (size_t i = 0; i < count; i++) {
            CU_ASSERT_FATAL(og_bare_receive(&relays[i], &frame));
            og_channel_consume(&relays[i], &frame);
            og_bare_send_batch(&relays[i], 0, key_of(i, id), 8);
        }
        for (size_t i = 0; i < count; i++)
            right &= og_bare_await_batch(&relays[i], key_of(i, id)) == OG_ANSWER_GOOD;
    }
    CU_ASSERT(right);
    CU_ASSERT_EQUAL(og_node_counter(&upstream, "keys"), (int64_t)count * KEYS_EACH);
    CU_ASSERT_EQUAL(og_node_counter(&upstream, "rsa_private_ops"), (int64_t)count * KEYS_EACH * 8);

    struct cost cost = cost_since(before);
    for (size_t i = 0; i < count; i++)
        og_channel_close(&relays[i]);
    CU_ASSERT(og_node_await(&upstream, "keys", 0));
    cost.cpu_ms = cost_since(before).cpu_ms;
    CU_ASSERT(og_test_service_stop(&upstream.service));
    printf("\n    %zu relays: %.0f ms of CPU, %.0f KiB ", count, cost.cpu_ms, cost.resident_kib);
    return cost;
}

static void time_and_memory_grow_no_faster_than_the_relays(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < DESCRIPTORS || setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        og_test_skip("too few descriptors");
        return;
    }
    struct cost usual = serve(USUAL_RELAYS);
    struct cost tenfold = serve((size_t)GROWTH * USUAL_RELAYS);
    CU_ASSERT(tenfold.resident_kib <= (GROWTH + 1) * usual.resident_kib);
    CU_ASSERT(tenfold.resident_kib <= GROWTH * USUAL_RELAYS * MIB);
    /* A square would be a hundredfold. The margin is for a machine that does other things. */
    CU_ASSERT(tenfold.cpu_ms <= 3 * GROWTH * usual.cpu_ms);
}

static void an_idle_relay_gives_back_what_its_burst_took(void)
{
    const struct og_cheap_key key = {.secret = 1};
    struct og_channel relays[9];
    struct cost before = start();

    for (size_t i = 0; i < OG_COUNT(relays); i++) {
        CU_ASSERT_FATAL(og_bare_open(&relays[i], credentials, upstream.address) ==
                        OG_WELCOME_ACCEPTED);
        CU_ASSERT(og_bare_add_key(&relays[i], key) == OG_KEY_STATE_READY);
        for (uint32_t number = 0; number < 16; number++)
            og_bare_send_batch(&relays[i], number, key, 120);
        for (uint32_t number = 0; number < 16; number++)
            CU_ASSERT(og_bare_await_batch(&relays[i], key) == OG_ANSWER_GOOD);
    }
    /* The device's own staging memory has been touched too, which 8 MiB covers. */
    const size_t count = OG_COUNT(relays);
    const double allowed_kib = (double)(count + 8) * MIB;
    for (uint64_t began_ns = og_now_ns(); cost_since(before).resident_kib > allowed_kib;
         og_nap(50 * OG_NS_PER_MS))
        CU_ASSERT_FATAL(og_now_ns() - began_ns < OG_PATIENCE_NS);
    for (size_t i = 0; i < OG_COUNT(relays); i++) {
        CU_ASSERT(og_bare_call(&relays[i], key) == OG_ANSWER_GOOD);
        og_channel_close(&relays[i]);
    }
    CU_ASSERT(og_test_service_stop(&upstream.service));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(time_and_memory_grow_no_faster_than_the_relays),
        OG_TEST(an_idle_relay_gives_back_what_its_burst_took),
    };

    credentials = og_bare_credentials("web", (struct og_certificate_order){.subject = "web"});
    int status = og_test_main("relay/scaling", tests, OG_COUNT(tests));
    og_tls_stop(credentials);
    return status;
}
