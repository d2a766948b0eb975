/* The listening side, against relays that keep the rules and relays that do not. */
#include <poll.h>

#include <openssl/err.h>

#include "service/gateway/quotas.h"
#include "tests/relay/bare_relay.h"
#include "tests/service/fixture.h"

enum {
    FULL_BATCH = 120,
};

static char address[OG_IP_TEXT_BYTES];
static struct og_tls *web1, *web2;
static struct og_peer local;

static void prepare(void)
{
    og_rig_prepare();
    og_rig_listen();
}

static void start(void)
{
    start_with(&local, 1);
    CU_ASSERT_FATAL(og_listen_address(og_rig.socket, address));
}

/* Whatever happened, the local client is still served. */
static void finish(void)
{
    CU_ASSERT(og_peer_call(&local, usual_key) == OG_ANSWER_GOOD);
    finish_with(&local, 1);
}

static void connect_with_key(struct og_channel *relay, struct og_tls *tls)
{
    CU_ASSERT_FATAL(og_bare_open(relay, tls, address) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(og_bare_add_key(relay, usual_key) == OG_KEY_STATE_READY);
}

static void run_pipelined_batches(enum og_waiting waiting)
{
    struct og_channel relay;
    uint64_t seed = 5;
    int64_t operations = 0;

    prepare();
    og_rig.options.waiting = waiting;
    start();
    connect_with_key(&relay, web1);
    for (uint32_t id = 1; id <= 20; id++) {
        const struct og_cheap_key key = {id, 128 + og_test_random(&seed) % 897, .secret = id};
        uint32_t batches = 1 + og_test_random(&seed) % 8;
        /* Some rounds also replace the key that the records are sent under. */
        if (id % 4 == 0)
            relay.records_left = 2;
        CU_ASSERT(og_bare_add_key(&relay, key) == OG_KEY_STATE_READY);
        for (uint32_t number = 0; number < batches; number++) {
            uint32_t count = 1 + og_test_random(&seed) % (32000 / (key.length + 8));
            og_bare_send_batch(&relay, number, key, count);
            operations += count;
        }
        while (batches-- > 0)
            CU_ASSERT(og_bare_await_batch(&relay, key) == OG_ANSWER_GOOD);
    }
    CU_ASSERT_EQUAL(og_rig_counter("rsa_private_ops"), operations);
    CU_ASSERT(og_rig_counter("relays") == 1 && og_rig_counter("clients") == 1);
    og_channel_close(&relay);
    finish();
}

static void pipelined_batches_of_any_size_come_back_right(void)
{
    run_pipelined_batches(OG_WAITING_NAP);
    run_pipelined_batches(OG_WAITING_SPIN);
}

static void a_relay_has_only_its_own_keys_and_copies_merge_by_subject(void)
{
    struct og_tls *unnamed[] = {
        og_bare_credentials("a", (struct og_certificate_order){.alternative_names = "DNS:a.test"}),
        og_bare_credentials("b", (struct og_certificate_order){.alternative_names = "DNS:b.test"}),
    };
    struct og_channel relays[5];

    prepare();
    start();
    connect_with_key(&relays[0], web1);
    CU_ASSERT_EQUAL(og_rig_counter("keys"), 2);
    for (size_t i = 1; i <= 2; i++) {
        CU_ASSERT_FATAL(og_bare_open(&relays[i], i == 1 ? web1 : web2, address) ==
                        OG_WELCOME_ACCEPTED);
        CU_ASSERT(og_bare_call(&relays[i], usual_key) == OG_ANSWER_KEY_ABSENT);
        CU_ASSERT(og_bare_add_key(&relays[i], usual_key) == OG_KEY_STATE_READY);
        CU_ASSERT(og_bare_call(&relays[i], usual_key) == OG_ANSWER_GOOD);
        CU_ASSERT_EQUAL(og_rig_counter("keys"), 1 + (int64_t)i);
    }
    connect_with_key(&relays[3], unnamed[0]);
    connect_with_key(&relays[4], unnamed[1]);
    CU_ASSERT_EQUAL(og_rig_counter("keys"), 5);
    for (size_t i = 0; i < OG_COUNT(relays); i++)
        og_channel_close(&relays[i]);
    CU_ASSERT(og_await_value(&og_fake.keys, 1));
    og_tls_stop(unnamed[0]);
    og_tls_stop(unnamed[1]);
    finish();
}

static void keys_go_when_dropped_and_when_the_relay_falls_silent_mid_frame(void)
{
    const struct og_frame_header half = {sizeof(struct og_wire_key), OG_FRAME_VERSION,
                                         OG_FRAME_KEY};
    struct og_channel relay;

    prepare();
    og_rig.options.relay_silence_ns = OG_NS_PER_S;
    start();
    connect_with_key(&relay, web1);
    og_bare_send(&relay, OG_FRAME_KEY_DROP, &(struct og_wire_key_name){0, 1},
                 sizeof(struct og_wire_key_name));
    CU_ASSERT(og_await_value(&og_fake.keys, 1));
    CU_ASSERT(og_bare_add_key(&relay, usual_key) == OG_KEY_STATE_READY);
    og_bare_write(&relay, &half, sizeof(half));
    CU_ASSERT(og_bare_await_hang_up(&relay));
    CU_ASSERT(og_await_value(&og_fake.keys, 1));
    og_channel_close(&relay);
    finish();
}

static void a_certificate_that_expires_ends_its_connection(void)
{
    struct og_channel relay;

    prepare();
    start();
    struct og_tls *brief =
        og_bare_credentials("brief", (struct og_certificate_order){"brief", .seconds_left = 3});
    connect_with_key(&relay, brief);
    CU_ASSERT(og_bare_await_hang_up(&relay));
    CU_ASSERT(og_await_value(&og_fake.keys, 1));
    og_channel_close(&relay);
    og_tls_stop(brief);
    finish();
}

static void a_relay_is_dropped_once_its_authority_is_replaced(void)
{
    struct og_channel relay;

    prepare();
    start();
    connect_with_key(&relay, web1);
    og_certificate_issue("upstream", (struct og_certificate_order){"gpu", .seconds_left = 3600,
                                                                   .trusts_other_issuer = true});
    for (uint64_t began_ns = og_now_ns(); og_rig_counter("certificate_left_ms") > 3600000;
         og_nap(10 * OG_NS_PER_MS))
        CU_ASSERT_FATAL(og_now_ns() - began_ns < OG_PATIENCE_NS);
    CU_ASSERT(og_bare_call(&relay, usual_key) == 0 && relay.failure != NULL);
    CU_ASSERT(og_rig_counter("rsa_private_ops") == 0 && og_await_value(&og_fake.keys, 1));
    og_channel_close(&relay);
    finish();
}

/* Whether a plain client of libssl gets the upstream's first frame. */
static bool is_greeted(const struct og_tls_files *files, int version)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    int connection = og_bare_connect(address);
    uint8_t byte;

    SSL_CTX_set_max_proto_version(context, version);
    if (files != NULL) {
        SSL_CTX_use_certificate_chain_file(context, files->certificate);
        SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM);
    }
    SSL *ssl = SSL_new(context);
    bool greeted =
        SSL_set_fd(ssl, connection) && SSL_connect(ssl) == 1 && SSL_read(ssl, &byte, 1) == 1;
    SSL_free(ssl);
    SSL_CTX_free(context);
    ERR_clear_error();
    close(connection);
    return greeted;
}

static void only_tls_1_3_with_a_good_certificate_gets_in(void)
{
    const struct og_certificate_order bad[] = {{"web", .other_issuer = true},
                                               {"web", .seconds_left = -60},
                                               {"web", .usage = "serverAuth"}};
    struct og_tls_files files =
        og_certificate_issue("plain", (struct og_certificate_order){.subject = "web"});

    prepare();
    start();
    CU_ASSERT(is_greeted(&files, TLS1_3_VERSION));
    CU_ASSERT_FALSE(is_greeted(&files, TLS1_2_VERSION));
    CU_ASSERT_FALSE(is_greeted(NULL, TLS1_3_VERSION));
    for (size_t i = 0; i < OG_COUNT(bad); i++) {
        files = og_certificate_issue("plain", bad[i]);
        CU_ASSERT_FALSE(is_greeted(&files, TLS1_3_VERSION));
    }
    CU_ASSERT(og_rig_await("refused_relays", 2 + OG_COUNT(bad)));
    finish();
}

enum offence {
    OVERSIZED_FRAME,
    OTHER_VERSION,
    UPSTREAMS_FRAME,
    TOO_MANY_KEYS,
    ONE_ID_TWICE,
    DROP_OF_NO_KEY,
    ONE_BATCH_TWICE,
    TOO_MANY_OPERATIONS,
    OFFENCES,
};

static void commit(struct og_channel *relay, enum offence offence)
{
    const struct og_frame_header oversized = {OG_FRAME_MOST_PAYLOAD + 1, OG_FRAME_VERSION,
                                              OG_FRAME_BATCH};
    const struct og_frame_header newer = {4, OG_FRAME_VERSION + 1, OG_FRAME_PING};

    if (offence == OVERSIZED_FRAME || offence == OTHER_VERSION)
        og_bare_write(relay, offence == OTHER_VERSION ? &newer : &oversized, sizeof(newer));
    if (offence == UPSTREAMS_FRAME)
        og_bare_send(relay, OG_FRAME_STATE, &(struct og_wire_state){0},
                     sizeof(struct og_wire_state));
    for (uint32_t i = 1; offence == TOO_MANY_KEYS && i <= OG_FRAME_MOST_KEYS + 1; i++)
        og_bare_send_key(relay, (struct og_cheap_key){.id = i, .secret = i});
    for (uint32_t i = 0; offence == ONE_ID_TWICE && i < 2; i++)
        og_bare_send_key(relay, (struct og_cheap_key){.id = 1, .secret = i + 1});
    if (offence == DROP_OF_NO_KEY)
        og_bare_send(relay, OG_FRAME_KEY_DROP, &(struct og_wire_key_name){9, 10},
                     sizeof(struct og_wire_key_name));
    for (uint32_t i = 0; offence == ONE_BATCH_TWICE && i < 2; i++)
        og_bare_send_batch(relay, 3, usual_key, 1);
    for (uint32_t i = 0; offence == TOO_MANY_OPERATIONS && i * 200 <= OG_FRAME_MOST_OPERATIONS; i++)
        og_bare_send_batch(relay, i, (struct og_cheap_key){.length = 128}, 200);
}

static void a_relay_that_breaks_a_limit_is_hung_up_on(void)
{
    prepare();
    start();
    for (enum offence offence = 0; offence < OFFENCES; offence++) {
        struct og_channel relay;
        CU_ASSERT_FATAL(og_bare_open(&relay, web1, address) == OG_WELCOME_ACCEPTED);
        CU_ASSERT(og_bare_add_key(&relay,
                                  (struct og_cheap_key){
                                      .length = offence == TOO_MANY_OPERATIONS ? 128 : 256}) ==
                  OG_KEY_STATE_READY);
        og_fake.holds_loads = og_fake.holds_batches = true;
        commit(&relay, offence);
        CU_ASSERT(og_bare_await_hang_up(&relay));
        og_fake.holds_loads = og_fake.holds_batches = false;
        og_channel_close(&relay);
        CU_ASSERT(og_rig_await("keys", 1));
    }
    finish();
}

static void keys_are_answered_no_faster_than_the_stated_rate(void)
{
    struct og_channel relay;

    prepare();
    start();
    connect_with_key(&relay, web1);
    const uint64_t began_ns = og_now_ns();
    for (int i = 0; i < 400 + OG_FRAME_MOST_KEYS + 1; i++)
        CU_ASSERT(og_bare_add_key(&relay, usual_key) == OG_KEY_STATE_READY);
    CU_ASSERT(og_now_ns() - began_ns >= 400 * OG_NS_PER_S / 2000);
    og_channel_close(&relay);
    finish();
}

static void the_relays_of_one_subject_share_a_rate_of_keys(void)
{
    struct og_quotas quotas = {.lock = PTHREAD_MUTEX_INITIALIZER, .vacancies = 2};
    struct og_quota *fleet = og_quota_join(&quotas, 1), *other = og_quota_join(&quotas, 2);
    const uint64_t now_ns = OG_NS_PER_S;
    _Atomic uint64_t paces[1001] = {0};
    uint64_t due_ns = 0;

    for (size_t i = 0; i < 8000; i++)
        due_ns = og_quota_pace_key(fleet, &paces[i % 1000], now_ns);
    CU_ASSERT(due_ns > now_ns + 990 * OG_NS_PER_MS && due_ns <= now_ns + OG_NS_PER_S);
    CU_ASSERT(og_quota_pace_key(other, &paces[1000], now_ns) <= now_ns);
    og_quota_leave(fleet);
    og_quota_leave(other);
}

static void one_subject_leaves_places_for_others(void)
{
    struct og_channel relays[5];

    prepare();
    og_rig.options.max_relays = 4;
    start();
    for (size_t i = 0; i < 4; i++)
        CU_ASSERT(og_bare_open(&relays[i], web1, address) ==
                  (i < 3 ? OG_WELCOME_ACCEPTED : OG_WELCOME_FULL));
    connect_with_key(&relays[4], web2);
    for (size_t i = 0; i < OG_COUNT(relays); i++)
        og_channel_close(&relays[i]);
    CU_ASSERT(og_rig_await("relays", 0));
    connect_with_key(&relays[0], web1);
    og_channel_close(&relays[0]);
    finish();
}

static void one_subject_has_a_bounded_number_of_operations_unanswered(void)
{
    enum {
        GREEDY = OG_QUOTA_SLOTS / OG_FRAME_MOST_OPERATIONS,
        COUNT = OG_FRAME_MOST_OPERATIONS / OG_FRAME_MOST_BATCHES,
    };
    const struct og_cheap_key key = {.length = 128};
    struct og_channel relays[GREEDY + 2], *kin = &relays[GREEDY], *other = &relays[GREEDY + 1];

    prepare();
    start();
    occupy_device(&local);
    for (struct og_channel *relay = relays; relay <= other; relay++) {
        CU_ASSERT_FATAL(og_bare_open(relay, relay == other ? web2 : web1, address) ==
                        OG_WELCOME_ACCEPTED);
        CU_ASSERT(og_bare_add_key(relay, key) == OG_KEY_STATE_READY);
        for (uint32_t number = 0; relay < kin && number < OG_FRAME_MOST_BATCHES; number++)
            og_bare_send_batch(relay, number, key, COUNT);
    }
    CU_ASSERT(og_rig_await("queue_depth", OG_QUOTA_SLOTS));
    og_bare_send_batch(kin, 0, key, COUNT);
    CU_ASSERT(og_bare_await_batch(kin, key) == OG_ANSWER_QUEUE_FULL);
    og_bare_send_batch(kin, 0, key, OG_QUOTA_ASSURED_SLOTS);
    og_bare_send_batch(other, 0, key, COUNT);
    CU_ASSERT(og_rig_await("queue_depth", OG_QUOTA_SLOTS + OG_QUOTA_ASSURED_SLOTS + COUNT));

    og_fake.holds_batches = false;
    for (struct og_channel *relay = relays; relay <= other; relay++)
        for (int left = relay < kin ? OG_FRAME_MOST_BATCHES : 1; left > 0; left--)
            CU_ASSERT(og_bare_await_batch(relay, key) == OG_ANSWER_GOOD);
    og_bare_send_batch(kin, 0, key, COUNT);
    CU_ASSERT(og_bare_await_batch(kin, key) == OG_ANSWER_GOOD);
    for (size_t i = 0; i < OG_COUNT(relays); i++)
        og_channel_close(&relays[i]);
    finish();
}

static void one_user_leaves_room_among_the_keys_that_wait(void)
{
    const uint32_t most = 2048;
    struct og_channel relay;

    prepare();
    start();
    og_fake.holds_loads = true;
    for (uint32_t id = 1; id <= most + 1; id++)
        og_peer_send_key(&local, (struct og_cheap_key){id, 128 + id / 256, .secret = id % 256});
    CU_ASSERT(og_peer_await_key(&local, most + 1) == OG_KEY_STATE_ABSENT);
    CU_ASSERT_FATAL(og_bare_open(&relay, web1, address) == OG_WELCOME_ACCEPTED);
    og_bare_send_key(&relay, usual_key);
    CU_ASSERT(og_rig_await("keys", 1 + most + 1));
    og_fake.holds_loads = false;
    CU_ASSERT(og_peer_await_key(&local, most) == OG_KEY_STATE_READY);
    CU_ASSERT(og_peer_add_key(&local, (struct og_cheap_key){most + 1, .secret = 1}) ==
              OG_KEY_STATE_READY);
    og_channel_close(&relay);
    finish();
}

static bool was_closed(int connection)
{
    struct pollfd events = {.fd = connection, .events = POLLRDHUP};

    return poll(&events, 1, OG_PATIENCE_NS / OG_NS_PER_MS) == 1;
}

static void silent_strangers_make_way_and_a_full_service_says_so(void)
{
    struct og_channel relays[3];
    int strangers[8];

    prepare();
    og_rig.options.max_relays = 2;
    og_rig.options.handshake_ns = 10 * OG_PATIENCE_NS;
    start();
    for (size_t i = 0; i < OG_COUNT(strangers); i++)
        strangers[i] = og_bare_connect(address);
    connect_with_key(&relays[0], web1);
    for (size_t i = 0; i < OG_COUNT(strangers); i++) {
        CU_ASSERT(i == OG_COUNT(strangers) - 1 || was_closed(strangers[i]));
        close(strangers[i]);
    }
    connect_with_key(&relays[1], web2);
    CU_ASSERT(og_bare_open(&relays[2], web2, address) == OG_WELCOME_FULL);
    for (size_t i = 0; i < OG_COUNT(relays); i++)
        og_channel_close(&relays[i]);
    finish();
}

static void a_handshake_that_never_ends_is_cut_short(void)
{
    prepare();
    og_rig.options.handshake_ns = 50 * OG_NS_PER_MS;
    start();
    int stranger = og_bare_connect(address);
    CU_ASSERT(write(stranger, "\x16\x03\x01\x02\x00\x01", 6) == 6);
    CU_ASSERT(was_closed(stranger));
    close(stranger);
    finish();
}

static void a_greedy_relay_takes_turns_with_the_others(void)
{
    struct og_channel greedy, modest;

    prepare();
    og_fake.batch_capacity = 128;
    start();
    connect_with_key(&greedy, web1);
    connect_with_key(&modest, web2);
    occupy_device(&local);
    for (uint32_t number = 0; number < OG_FRAME_MOST_BATCHES; number++)
        og_bare_send_batch(&greedy, number, usual_key, FULL_BATCH);
    CU_ASSERT(og_rig_await("queue_depth", OG_FRAME_MOST_BATCHES * FULL_BATCH));
    og_bare_send_batch(&modest, 0, usual_key, 4);
    og_peer_submit(&local, 1, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", OG_FRAME_MOST_BATCHES * FULL_BATCH + 5));

    og_fake.batches_let_through = 2;
    CU_ASSERT(og_bare_await_batch(&modest, usual_key) == OG_ANSWER_GOOD);
    CU_ASSERT(og_peer_gets_result(&local, 1, usual_key));

    /* Nor does it hold them up by leaving its answers unread. */
    og_fake.holds_batches = false;
    CU_ASSERT(og_rig_await("queue_depth", 0));
    CU_ASSERT(og_bare_call(&modest, usual_key) == OG_ANSWER_GOOD);
    for (uint32_t number = 0; number < OG_FRAME_MOST_BATCHES; number++)
        CU_ASSERT(og_bare_await_batch(&greedy, usual_key) == OG_ANSWER_GOOD);
    og_channel_close(&greedy);
    og_channel_close(&modest);
    finish();
}

static void host_and_port_are_read_strictly(void)
{
    static const char *const bad[] = {"",      ":1",   "a",     "a:",     "a:-1", "a:65536", "a:1x",
                                      "::1:1", "[]:1", "[::1]", "[::1:1", ".a:1", "a b:1"};
    struct og_endpoint endpoint;

    for (size_t i = 0; i < OG_COUNT(bad); i++)
        CU_ASSERT_FALSE(og_endpoint_parse(bad[i], &endpoint));
    CU_ASSERT(og_endpoint_parse("[::1]:65535", &endpoint) && strcmp(endpoint.host, "::1") == 0 &&
              endpoint.port == 65535);
    CU_ASSERT(og_endpoint_parse("a.test.:1", &endpoint) && strcmp(endpoint.host, "a.test.") == 0);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(pipelined_batches_of_any_size_come_back_right),
        OG_TEST(a_relay_has_only_its_own_keys_and_copies_merge_by_subject),
        OG_TEST(keys_go_when_dropped_and_when_the_relay_falls_silent_mid_frame),
        OG_TEST(a_certificate_that_expires_ends_its_connection),
        OG_TEST(a_relay_is_dropped_once_its_authority_is_replaced),
        OG_TEST(only_tls_1_3_with_a_good_certificate_gets_in),
        OG_TEST(a_relay_that_breaks_a_limit_is_hung_up_on),
        OG_TEST(keys_are_answered_no_faster_than_the_stated_rate),
        OG_TEST(the_relays_of_one_subject_share_a_rate_of_keys),
        OG_TEST(one_subject_leaves_places_for_others),
        OG_TEST(one_subject_has_a_bounded_number_of_operations_unanswered),
        OG_TEST(one_user_leaves_room_among_the_keys_that_wait),
        OG_TEST(silent_strangers_make_way_and_a_full_service_says_so),
        OG_TEST(a_handshake_that_never_ends_is_cut_short),
        OG_TEST(a_greedy_relay_takes_turns_with_the_others),
        OG_TEST(host_and_port_are_read_strictly),
    };

    web1 = og_bare_credentials("web1", (struct og_certificate_order){.subject = "web1"});
    web2 = og_bare_credentials("web2", (struct og_certificate_order){.subject = "web2"});
    int status = og_test_main("relay/gateway", tests, OG_COUNT(tests));
    og_tls_stop(web1);
    og_tls_stop(web2);
    return status;
}
