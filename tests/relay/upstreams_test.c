/* A relay's process, while its upstreams come to harm, move and change their certificates. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/faults/search.h"
#include "tests/relay/node.h"
#include "tests/relay/proxy.h"
#include "tests/service/fixture.h"

#define RESUME_NS (5 * OG_NS_PER_S)

enum {
    ROUND = 300,
};

static const struct og_certificate_order good_upstream = {.subject = "gpu"},
                                         good_relay = {.subject = "web"};
static struct og_node first, second, relay;
static struct og_peer client;

static void start_upstream(struct og_node *node)
{
    CU_ASSERT_FATAL(og_node_start_upstream(
        node, og_certificate_issue(node == &first ? "first" : "second", good_upstream)));
}

static void start_relay(const char *one, const char *other, int64_t ready)
{
    og_node_start_relay(&relay, og_certificate_issue("relay", good_relay), one, other);
    CU_ASSERT_FATAL(og_node_await(&relay, "upstreams_ready", ready));
    CU_ASSERT_FATAL(og_peer_open(&client, relay.service.socket) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(og_peer_add_key(&client, usual_key) == OG_KEY_STATE_READY);
}

static void stop_all(void)
{
    og_peer_close(&client);
    CU_ASSERT(og_test_service_stop(&relay.service));
    CU_ASSERT(first.service.pid == 0 || og_test_service_stop(&first.service));
    CU_ASSERT(second.service.pid == 0 || og_test_service_stop(&second.service));
    first = second = relay = (struct og_node){0};
}

static bool relay_shows(const char *text)
{
    return og_test_await_status(relay.service.socket, text);
}

static void submit_round(void)
{
    for (int slot = 0; slot < ROUND; slot++)
        og_peer_submit(&client, slot, usual_key);
}

/* Returns how many were computed. Each of the others must be handed back for the CPU. */
static int collect_round(void)
{
    int good = 0;

    for (int slot = 0; slot < ROUND; slot++) {
        int answer = og_peer_await(&client, slot);
        CU_ASSERT_FATAL(answer == OG_ANSWER_GOOD ? og_peer_gets_result(&client, slot, usual_key)
                                                 : answer == OG_ANSWER_DEVICE_ERROR);
        good += answer == OG_ANSWER_GOOD;
    }
    return good;
}

static int run_round(void)
{
    submit_round();
    return collect_round();
}

/* Whether a whole round comes to be computed within the time promised, some of it by `node`. */
static bool resumes_on(const struct og_node *node)
{
    for (uint64_t deadline_ns = og_now_ns() + RESUME_NS; og_now_ns() < deadline_ns;
         og_nap(OG_NS_PER_MS)) {
        int64_t before = og_node_counter(node, "rsa_private_ops");
        if (run_round() == ROUND && og_node_counter(node, "rsa_private_ops") > before)
            return true;
    }
    return false;
}

static void work_is_spread_and_moves_when_an_upstream_is_killed(void)
{
    /* As on a machine with cores to spare. */
    first.waiting = relay.waiting = "spin";
    start_upstream(&first);
    start_upstream(&second);
    start_relay(first.address, second.address, 2);
    CU_ASSERT(resumes_on(&first) && resumes_on(&second));

    kill(first.service.pid, SIGSTOP);
    submit_round();
    og_node_kill(&first);
    collect_round();
    CU_ASSERT(og_node_await(&relay, "upstreams_ready", 1));
    CU_ASSERT_EQUAL(run_round(), ROUND);

    start_upstream(&first);
    CU_ASSERT(resumes_on(&first));
    og_node_kill(&first);
    og_node_kill(&second);
    CU_ASSERT(og_peer_await_state(&client, OG_SERVICE_NO_DEVICE));
    CU_ASSERT_EQUAL(run_round(), 0);
    start_upstream(&second);
    CU_ASSERT(resumes_on(&second));
    CU_ASSERT(og_peer_await_state(&client, OG_SERVICE_READY));
    CU_ASSERT_EQUAL(og_node_counter(&relay, "device_failures"), 0);
    stop_all();
}

static void a_stalled_upstream_is_passed_over_then_dropped_and_taken_back(void)
{
    start_upstream(&first);
    start_upstream(&second);
    start_relay(first.address, second.address, 2);
    for (int dropped = 0; dropped < 2; dropped++) {
        kill(first.service.pid, SIGSTOP);
        CU_ASSERT(run_round() < ROUND || run_round() < ROUND);
        CU_ASSERT(relay_shows(dropped ? "\"unreachable\"" : "\"stalled\""));
        CU_ASSERT(resumes_on(&second));
        kill(first.service.pid, SIGCONT);
        CU_ASSERT(resumes_on(&first));
    }
    stop_all();
}

/* Whether the relay comes to have that many in flight, unless the first is answered before. */
static bool comes_to_send(int64_t count)
{
    for (uint64_t deadline_ns = og_now_ns() + OG_PATIENCE_NS; og_now_ns() < deadline_ns;)
        if (og_node_counter(&relay, "in_flight") == count || og_peer_is_done(&client, 0))
            return true;
    return false;
}

static void a_napping_relay_takes_further_requests_without_a_doorbell(void)
{
    relay.waiting = "nap";
    start_upstream(&first);
    start_relay(first.address, NULL, 1);
    /* A try is void if the upstream answers before it stops, or the relay gives up on it. */
    for (int tries = 0, judged = 0; !judged; tries++) {
        int doorbells_wanted = 0;
        CU_ASSERT_FATAL(tries < 20 && resumes_on(&first));
        kill(first.service.pid, SIGSTOP);
        og_peer_submit(&client, 0, usual_key);
        CU_ASSERT(comes_to_send(1));
        for (int look = 0; look < 10; look++, og_nap(OG_NS_PER_MS))
            doorbells_wanted += client.region->doorbell_wanted != 0;
        og_peer_submit(&client, 1, usual_key);
        CU_ASSERT(comes_to_send(2));
        judged = !og_peer_is_done(&client, 0);
        kill(first.service.pid, SIGCONT);
        judged &= og_peer_await(&client, 0) == OG_ANSWER_GOOD;
        judged &= og_peer_await(&client, 1) == OG_ANSWER_GOOD;
        CU_ASSERT(!judged || (doorbells_wanted == 0 && og_peer_gets_result(&client, 1, usual_key)));
    }
    stop_all();
}

static void a_key_that_finds_its_upstream_stalled_evicts_no_other(void)
{
    start_upstream(&first);
    start_relay(first.address, NULL, 1);
    kill(first.service.pid, SIGSTOP);
    CU_ASSERT(og_peer_add_key(&client, (struct og_cheap_key){.id = 1, .secret = 1}) ==
              OG_KEY_STATE_ABSENT);
    CU_ASSERT_EQUAL(og_node_counter(&relay, "key_evictions"), 0);
    kill(first.service.pid, SIGCONT);
    CU_ASSERT(resumes_on(&first));
    stop_all();
}

static const struct og_backend_calls *sound_calls;

static enum og_key_outcome load_badly(struct og_backend *backend,
                                      const struct og_key_numbers *numbers,
                                      struct og_device_key **loaded)
{
    struct og_key_numbers changed = *numbers;

    changed.qinv = (const uint8_t[]){OG_FAKE_KEY_FAILS_CHECKS};
    return sound_calls->load_key(backend, &changed, loaded);
}

/* A GPU on which every cheap key fails its checks. */
static struct og_backend *open_faulty(const char *name, unsigned device, char note[OG_NOTE_BYTES])
{
    static struct og_backend_calls calls;
    struct og_backend *backend = og_fake_open(name, device, note);

    sound_calls = backend->calls;
    calls = *sound_calls;
    calls.load_key = load_badly;
    backend->calls = &calls;
    backend->device_is_cpu = false;
    return backend;
}

static void a_faulty_card_loses_its_work_and_bars_no_key_from_the_others(void)
{
    char address[OG_IP_TEXT_BYTES];
    uint64_t failed = 0;

    og_rig_prepare();
    og_rig_listen();
    og_rig.options.open_backend = open_faulty;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY) && og_listen_address(og_rig.socket, address));
    start_upstream(&first);
    start_relay(address, first.address, 2);
    const uint64_t began_ns = og_now_ns();
    while (og_rig_counter("check_failures") == 0 && og_now_ns() - began_ns < OG_PATIENCE_NS)
        CU_ASSERT_FATAL(og_peer_call(&client, usual_key) != OG_ANSWER_CHECK_FAILED);
    for (int i = 0; i < 200; i++)
        failed += og_peer_call(&client, usual_key) != OG_ANSWER_GOOD;
    /* It is tried once a second. The margin is for a busy machine, where the other may stall. */
    CU_ASSERT(failed <= 10 + (og_now_ns() - began_ns) / OG_NS_PER_S);
    CU_ASSERT(og_peer_key_state(&client, usual_key.id) == OG_KEY_STATE_READY);

    og_node_kill(&first);
    CU_ASSERT(og_node_await(&relay, "upstreams_ready", 1));
    CU_ASSERT(og_peer_call(&client, usual_key) == OG_ANSWER_CHECK_FAILED);
    stop_all();
    CU_ASSERT(og_rig_stop());
}

static void a_connection_cut_at_any_byte_gives_no_wrong_answer(void)
{
    struct og_proxy proxy = {.upstream = first.address};
    uint64_t seed = 11;

    start_upstream(&first);
    CU_ASSERT_FATAL(og_proxy_start(&proxy));
    start_relay(proxy.address, NULL, 1);
    for (int cut = 0; cut < (og_test_is_full() ? 40 : 2); cut++) {
        proxy.cut_after[cut % 2] = 1 + og_test_random(&seed) % (ROUND * 256);
        CU_ASSERT(run_round() < ROUND);
        CU_ASSERT(resumes_on(&first));
    }
    CU_ASSERT(og_node_await(&first, "relays", 1) && og_node_await(&first, "keys", 1));
    stop_all();
    og_proxy_stop(&proxy);
}

static void clients_and_the_status_are_told_the_networks_delay(void)
{
    const int64_t round_trip_us = 20000;
    struct og_proxy proxy = {.upstream = first.address,
                             .delay_ns = round_trip_us * OG_NS_PER_US / 2};

    start_upstream(&first);
    CU_ASSERT_FATAL(og_proxy_start(&proxy));
    start_relay(proxy.address, NULL, 1);
    for (int i = 0; i < 16; i++)
        CU_ASSERT(og_peer_call(&client, usual_key) == OG_ANSWER_GOOD);
    CU_ASSERT(client.region->notices.predicted_us[OG_RSA_PRIVATE][1] >= round_trip_us * 9 / 10);
    CU_ASSERT(og_node_counter(&relay, "round_trip_us") >= round_trip_us);
    CU_ASSERT(og_node_counter(&first, "round_trip_us") >= round_trip_us);
    stop_all();
    og_proxy_stop(&proxy);
}

static void set_hosts(const char *addresses)
{
    const char *draft = og_certificate_path("hosts", ".new"),
               *hosts = og_certificate_path("hosts", "");
    FILE *file = fopen(draft, "we");

    CU_ASSERT_FATAL(file != NULL && fputs(addresses, file) >= 0 && fclose(file) == 0);
    CU_ASSERT(rename(draft, hosts) == 0 && setenv(OG_HOSTS_VARIABLE, hosts, 1) == 0);
}

static void a_names_addresses_are_followed_and_outlast_an_outage_of_dns(void)
{
    char name[OG_HOST_BYTES];

    start_upstream(&first);
    snprintf(name, sizeof(name), OG_TEST_HOST ".%s", strchr(first.address, ':'));
    snprintf(second.address, sizeof(second.address), "127.0.0.2%.6s", strchr(first.address, ':'));
    start_upstream(&second);
    set_hosts("127.0.0.1");
    start_relay(name, NULL, 1);
    set_hosts("");
    CU_ASSERT(og_node_counter(&second, "relays") == 0);

    /* With its upstream gone, it looks the name up every second. */
    og_node_kill(&first);
    CU_ASSERT(relay_shows("\"unreachable\""));
    og_nap(1500 * OG_NS_PER_MS);
    start_upstream(&first);
    CU_ASSERT(resumes_on(&first));

    set_hosts("127.0.0.2");
    for (uint64_t began_ns = og_now_ns(); og_node_counter(&first, "relays") > 0;
         og_nap(20 * OG_NS_PER_MS)) {
        CU_ASSERT_FATAL(og_now_ns() - began_ns < OG_PATIENCE_NS);
        run_round();
    }
    CU_ASSERT(resumes_on(&second) && og_node_await(&first, "keys", 0));
    CU_ASSERT_EQUAL(og_node_counter(&relay, "upstreams"), 1);
    unsetenv(OG_HOSTS_VARIABLE);
    stop_all();
}

/* Works until that text has left the upstream's status. Returns how many operations it lost. */
static int work_until_reconnected(const char *before)
{
    int lost = 0;

    for (uint64_t began_ns = og_now_ns();
         strstr(og_test_status(first.service.socket), before) != NULL; og_nap(OG_NS_PER_MS)) {
        CU_ASSERT_FATAL(og_now_ns() - began_ns < OG_PATIENCE_NS);
        lost += ROUND - run_round();
    }
    return lost + ROUND - run_round();
}

static void renewed_files_take_effect_and_no_work_is_lost(void)
{
    char address[OG_IP_TEXT_BYTES] = "";

    /* The rig's device is a CPU, so that a busy machine cannot make it count as stalled. */
    og_rig_prepare();
    og_rig_listen();
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY) &&
                    og_listen_address(og_rig.socket, first.address));
    memcpy(first.service.socket, og_rig.socket, sizeof(og_rig.socket));
    start_relay(first.address, NULL, 1);

    CU_ASSERT(truncate(og_certificate_path("relay", ".key"), 9) == 0);
    og_nap(1200 * OG_NS_PER_MS);
    CU_ASSERT_EQUAL(run_round(), ROUND);
    og_certificate_issue("relay", (struct og_certificate_order){.subject = "renewed"});
    CU_ASSERT_EQUAL(work_until_reconnected("CN=web"), 0);

    const int loads = og_fake.cheap_loads;
    CU_ASSERT(sscanf(strstr(og_test_status(og_rig.socket), "CN=renewed"),
                     "CN=renewed\", \"address\": \"%50[^\"]", address) == 1);
    og_certificate_issue("upstream", (struct og_certificate_order){"gpu", .seconds_left = 3600});
    CU_ASSERT_EQUAL(work_until_reconnected(address), 0);
    CU_ASSERT(og_rig_counter("certificate_left_ms") <= 3600000);
    CU_ASSERT_EQUAL(og_fake.cheap_loads, loads);
    stop_all();
    CU_ASSERT(og_rig_stop());
}

static void an_upstream_gets_nothing_once_its_authority_is_replaced(void)
{
    start_upstream(&first);
    start_relay(first.address, NULL, 1);
    og_certificate_issue("relay",
                         (struct og_certificate_order){"web", .trusts_other_issuer = true});
    CU_ASSERT(relay_shows("\"untrusted\""));
    CU_ASSERT(og_peer_add_key(&client, (struct og_cheap_key){.id = 1, .secret = 1}) ==
              OG_KEY_STATE_ABSENT);
    CU_ASSERT_EQUAL(run_round(), 0);
    CU_ASSERT(og_node_await(&first, "keys", 0));
    stop_all();
}

static void no_key_goes_to_an_upstream_until_both_ends_are_verified(void)
{
    static const struct {
        struct og_certificate_order upstream, relay;
        const char *state;
    } cases[] = {
        {{"gpu", .alternative_names = "DNS:gpu.test"}, {.subject = "web"}, "\"wrong_name\""},
        {{"gpu", .seconds_left = -60}, {.subject = "web"}, "\"expired\""},
        {{"gpu", .other_issuer = true}, {.subject = "web"}, "\"untrusted\""},
        {{"gpu", .usage = "clientAuth"}, {.subject = "web"}, "\"untrusted\""},
        {{.subject = "gpu"}, {"web", .seconds_left = -60}, "\"relay_expired\""},
        {{"gpu", .trusts_other_issuer = true}, {.subject = "web"}, "\"relay_untrusted\""},
        {{.subject = "gpu"}, {.alternative_names = ""}, "\"relay_untrusted\""},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        CU_ASSERT_FATAL(
            og_node_start_upstream(&first, og_certificate_issue("first", cases[i].upstream)));
        og_node_start_relay(&relay, og_certificate_issue("relay", cases[i].relay), first.address,
                            NULL);
        CU_ASSERT(relay_shows(cases[i].state) && relay_shows("\"state\": \"no_device\""));
        CU_ASSERT_FATAL(og_peer_open(&client, relay.service.socket) == OG_WELCOME_ACCEPTED);
        CU_ASSERT(og_peer_add_key(&client, usual_key) == OG_KEY_STATE_ABSENT);
        CU_ASSERT(og_node_counter(&first, "relays") == 0 && og_node_counter(&first, "keys") == 0);
        stop_all();
    }
}

static void the_upstreams_verdicts_on_keys_reach_the_client(void)
{
    const struct og_cheap_key faulty = {1, .kind = OG_FAKE_KEY_FAILS_CHECKS};

    og_rig_prepare();
    og_rig_listen();
    og_rig.options.max_keys = 4;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY) &&
                    og_listen_address(og_rig.socket, first.address));
    start_relay(first.address, NULL, 1);
    CU_ASSERT(og_peer_add_key(&client, faulty) == OG_KEY_STATE_READY);
    CU_ASSERT(og_peer_call(&client, faulty) == OG_ANSWER_CHECK_FAILED);
    CU_ASSERT(
        og_peer_add_key(&client, (struct og_cheap_key){2, .kind = OG_FAKE_KEY_INCONSISTENT}) ==
        OG_KEY_STATE_REFUSED);
    CU_ASSERT(og_peer_add_key(&client, (struct og_cheap_key){3, .kind = OG_FAKE_KEY_UNSUPPORTED}) ==
              OG_KEY_STATE_UNSUPPORTED);
    CU_ASSERT(og_peer_add_key(&client, (struct og_cheap_key){4, .is_public = true}) ==
              OG_KEY_STATE_UNSUPPORTED);
    og_peer_publish(&client, 0, og_cheap_request(usual_key, OG_RSA_PUBLIC));
    CU_ASSERT(og_peer_await(&client, 0) == OG_ANSWER_DEVICE_ERROR);

    /* A key that the upstream has evicted, or lost with its device, is sent again. */
    memcpy(first.service.socket, og_rig.socket, sizeof(og_rig.socket));
    for (uint32_t id = 5; id < 10; id++)
        CU_ASSERT(og_peer_add_key(&client, (struct og_cheap_key){id, .secret = id}) ==
                  OG_KEY_STATE_READY);
    CU_ASSERT(og_peer_call(&client, usual_key) == OG_ANSWER_DEVICE_ERROR);
    CU_ASSERT(resumes_on(&first));
    og_fake.fails_next_batch = true;
    CU_ASSERT(run_round() < ROUND);
    CU_ASSERT(resumes_on(&first));
    stop_all();
    CU_ASSERT(og_rig_stop());
}

/* The fake device keeps none of a cheap key's numbers, so whatever is found was left behind. */
static bool comes_to_lack(const struct og_node *node, const struct og_needle *needles, size_t count)
{
    for (int search = 0; search < 5; search++) {
        og_nap(100 * OG_NS_PER_MS << search);
        if (og_search_process(node->service.pid, needles, count) == 0)
            return true;
    }
    return false;
}

static void neither_end_keeps_a_key_or_a_message(void)
{
    const struct og_cheap_key key = {.id = 1, .secret = 7};
    struct og_needle needles[3];
    struct og_key_message message;
    uint64_t seed = 13;

    start_upstream(&first);
    start_relay(first.address, NULL, 1);
    og_cheap_key_message(key, &message);
    og_test_random_bytes(&seed, message.dq, sizeof(message.dq));
    memcpy(&needles[0], message.dq + 40, sizeof(needles[0]));
    CU_ASSERT(og_peer_send(&client, &message, sizeof(message), -1));
    CU_ASSERT(og_peer_await_key(&client, key.id) == OG_KEY_STATE_READY);

    struct og_slot *slot = &client.region->slots[0];
    og_test_random_bytes(&seed, slot->input + 1, 255);
    og_peer_publish(&client, 0, og_cheap_request(key, OG_RSA_PRIVATE));
    CU_ASSERT(og_peer_gets_result(&client, 0, key));
    memcpy(&needles[1], slot->input + 100, sizeof(needles[1]));
    memcpy(&needles[2], slot->output + 100, sizeof(needles[2]));
    CU_ASSERT(comes_to_lack(&first, needles, OG_COUNT(needles)));
    CU_ASSERT(og_search_process(relay.service.pid, needles, 1) > 0);

    og_peer_close(&client);
    CU_ASSERT(og_node_await(&first, "keys", 0));
    CU_ASSERT(comes_to_lack(&relay, needles, OG_COUNT(needles)));
    CU_ASSERT(og_peer_open(&client, relay.service.socket) == OG_WELCOME_ACCEPTED);
    stop_all();
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(work_is_spread_and_moves_when_an_upstream_is_killed),
        OG_TEST(a_stalled_upstream_is_passed_over_then_dropped_and_taken_back),
        OG_TEST(a_napping_relay_takes_further_requests_without_a_doorbell),
        OG_TEST(a_key_that_finds_its_upstream_stalled_evicts_no_other),
        OG_TEST(a_faulty_card_loses_its_work_and_bars_no_key_from_the_others),
        OG_TEST(a_connection_cut_at_any_byte_gives_no_wrong_answer),
        OG_TEST(clients_and_the_status_are_told_the_networks_delay),
        OG_TEST(a_names_addresses_are_followed_and_outlast_an_outage_of_dns),
        OG_TEST(renewed_files_take_effect_and_no_work_is_lost),
        OG_TEST(an_upstream_gets_nothing_once_its_authority_is_replaced),
        OG_TEST(no_key_goes_to_an_upstream_until_both_ends_are_verified),
        OG_TEST(the_upstreams_verdicts_on_keys_reach_the_client),
        OG_TEST(neither_end_keeps_a_key_or_a_message),
    };

    return og_test_main("relay/upstreams", tests, OG_COUNT(tests));
}
