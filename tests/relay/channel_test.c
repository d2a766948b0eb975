/* Both ends of a channel on one thread: whom each accepts, and what it puts up with. */
#include <sys/socket.h>

#include "tests/relay/bare_relay.h"
#include "tests/support/suite.h"

enum {
    UPSTREAM,
    RELAY,
    ENDS
};

static const struct og_certificate_order good = {.subject = "good"};
static struct og_channel ends[ENDS];

/* Whether both handshakes succeed. */
static bool open_ends(struct og_certificate_order upstream, struct og_certificate_order relay)
{
    bool done[ENDS] = {false};
    int pair[ENDS];

    CU_ASSERT_FATAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    CU_ASSERT_FATAL(og_channel_open(&ends[UPSTREAM], og_bare_credentials("upstream", upstream),
                                    pair[UPSTREAM], NULL));
    CU_ASSERT_FATAL(og_channel_open(&ends[RELAY], og_bare_credentials("relay", relay), pair[RELAY],
                                    OG_TEST_HOST));
    for (int turn = 0; !done[UPSTREAM] || !done[RELAY]; turn = !turn)
        done[turn] = done[turn] || og_channel_shake_hands(&ends[turn]) == 0;
    return ends[UPSTREAM].failure == NULL && ends[RELAY].failure == NULL;
}

static void close_ends(void)
{
    for (int end = 0; end < ENDS; end++) {
        og_channel_close(&ends[end]);
        og_tls_stop(ends[end].tls);
    }
}

static void send_ping(struct og_channel *sender)
{
    og_bare_send(sender, OG_FRAME_PING, &(struct og_wire_ping){0}, sizeof(struct og_wire_ping));
}

static bool takes_frame(struct og_channel *reader)
{
    struct og_frame frame;
    bool came = og_bare_receive(reader, &frame);

    if (came)
        og_channel_consume(reader, &frame);
    return came;
}

static bool has_failed_with(const struct og_channel *channel, const char *text)
{
    return channel->failure != NULL && strstr(channel->failure, text) != NULL;
}

static void an_upstreams_name_counts_only_as_an_alternative_name(void)
{
    static const char *const others[] = {"", "URI:spiffe://test/web", "IP:127.0.0.1"};

    for (size_t i = 0; i < OG_COUNT(others); i++) {
        const struct og_certificate_order order = {OG_TEST_HOST, others[i], .usage = ""};
        CU_ASSERT_FALSE(open_ends(order, good));
        CU_ASSERT(has_failed_with(&ends[RELAY], "subjectAltName"));
        close_ends();
    }
    CU_ASSERT(open_ends((struct og_certificate_order){"gpu", .usage = ""},
                        (struct og_certificate_order){"web", "", .usage = ""}));
    close_ends();
}

static uint64_t identity_of(struct og_certificate_order relay, const char *expected_name)
{
    char name[OG_TLS_NAME_BYTES];
    uint64_t hash = 0;

    CU_ASSERT_FATAL(open_ends(good, relay));
    CU_ASSERT(og_tls_peer_identity(ends[UPSTREAM].ssl, name, &hash));
    CU_ASSERT_STRING_EQUAL(name, expected_name);
    close_ends();
    return hash;
}

static void relays_without_a_subject_differ_by_any_name_and_need_one(void)
{
    static const char *const names[][2] = {
        {"IP:192.0.2.1", "IP Address:192.0.2.1"},    {"IP:192.0.2.2", "IP Address:192.0.2.2"},
        {"email:a@web.test", "email:a@web.test"},    {"DNS:web.test,DNS:a.test", "DNS:web.test"},
        {"DNS:web.test,DNS:b.test", "DNS:web.test"},
    };
    uint64_t hashes[OG_COUNT(names)];

    for (size_t i = 0; i < OG_COUNT(names); i++) {
        const struct og_certificate_order order = {.alternative_names = names[i][0]};
        hashes[i] = identity_of(order, names[i][1]);
        CU_ASSERT(identity_of(order, names[i][1]) == hashes[i]);
        for (size_t j = 0; j < i; j++)
            CU_ASSERT(hashes[j] != hashes[i]);
    }
    CU_ASSERT_FALSE(open_ends(good, (struct og_certificate_order){.alternative_names = ""}));
    CU_ASSERT(SSL_get_verify_result(ends[UPSTREAM].ssl) == X509_V_ERR_SUBJECT_NAME_EMPTY);
    close_ends();
}

static void a_stream_of_key_updates_is_not_read_to_its_end(void)
{
    for (int end = 0; end < ENDS; end++) {
        struct og_channel *reader = &ends[end], *sender = &ends[!end];
        CU_ASSERT_FATAL(open_ends(good, good));
        for (int i = 0; i < 50; i++)
            CU_ASSERT(SSL_key_update(sender->ssl, SSL_KEY_UPDATE_REQUESTED) &&
                      SSL_do_handshake(sender->ssl) == 1);
        CU_ASSERT_FALSE(takes_frame(reader));
        CU_ASSERT(has_failed_with(reader, "too many TLS records"));
        CU_ASSERT(reader->records_read <= 16);
        close_ends();
    }
}

static void nor_may_key_updates_hide_between_frames(void)
{
    int taken = 0;

    CU_ASSERT_FATAL(open_ends(good, good));
    do {
        ends[RELAY].records_left = 1;
        send_ping(&ends[RELAY]);
    } while (takes_frame(&ends[UPSTREAM]) && ++taken < 100);
    CU_ASSERT(taken > 8 && has_failed_with(&ends[UPSTREAM], "too many TLS records"));
    close_ends();
}

static void a_frame_may_not_come_byte_by_byte(void)
{
    const struct og_frame_header header = {sizeof(struct og_wire_key), OG_FRAME_VERSION,
                                           OG_FRAME_KEY};

    CU_ASSERT_FATAL(open_ends(good, good));
    og_bare_write(&ends[RELAY], &header, sizeof(header));
    for (int i = 0; i < 50; i++)
        og_bare_write(&ends[RELAY], "", 1);
    CU_ASSERT_FALSE(takes_frame(&ends[UPSTREAM]));
    CU_ASSERT(has_failed_with(&ends[UPSTREAM], "too many TLS records"));
    close_ends();
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(an_upstreams_name_counts_only_as_an_alternative_name),
        OG_TEST(relays_without_a_subject_differ_by_any_name_and_need_one),
        OG_TEST(a_stream_of_key_updates_is_not_read_to_its_end),
        OG_TEST(nor_may_key_updates_hide_between_frames),
        OG_TEST(a_frame_may_not_come_byte_by_byte),
    };

    return og_test_main("relay/channel", tests, OG_COUNT(tests));
}
