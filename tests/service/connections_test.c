/* Connections: who is let in, and clients that break the protocol or leave. */
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "service/peers/connections.h"
#include "tests/service/fixture.h"

enum {
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW,
};

static int greeting_of(uint16_t version, off_t bytes, int seals)
{
    struct og_peer peer;
    int welcome = og_peer_greet(&peer, og_rig.socket, version, og_region_memory(bytes, seals));

    og_peer_close(&peer);
    return welcome;
}

static void only_a_whole_sealed_region_of_this_version_is_accepted(void)
{
    const off_t whole = sizeof(struct og_region);

    og_rig_prepare();
    start_with(NULL, 0);
    CU_ASSERT(greeting_of(OG_PROTOCOL_VERSION + 1, whole, SEALS) == OG_WELCOME_OTHER_VERSION);
    CU_ASSERT(greeting_of(OG_PROTOCOL_VERSION, whole, F_SEAL_GROW) == OG_WELCOME_NOT_ALLOWED);
    CU_ASSERT(greeting_of(OG_PROTOCOL_VERSION, whole - 1, SEALS) == OG_WELCOME_NOT_ALLOWED);
    CU_ASSERT(greeting_of(OG_PROTOCOL_VERSION, whole, SEALS) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(og_rig_counter("refused_connections") == 3);
    finish_with(NULL, 0);
}

static void other_users_need_the_group_and_share_no_keys(void)
{
    struct og_peer peers[4];

    if (!og_test_root_or_skip())
        return;
    og_rig_prepare();
    og_rig.options.groups[og_rig.options.group_count++] = ALLOWED_GROUP;
    start_with(peers, 1);
    CU_ASSERT_FATAL(open_as(&peers[1], 61001, ALLOWED_GROUP, 2) == OG_WELCOME_ACCEPTED);
    CU_ASSERT_FATAL(open_as(&peers[2], 61002, 2, ALLOWED_GROUP) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(open_as(&peers[3], 61003, 2, 3) == OG_WELCOME_NOT_ALLOWED);
    og_peer_add_key(&peers[1], usual_key);
    og_peer_add_key(&peers[2], usual_key);
    CU_ASSERT(og_rig_counter("keys") == 3);
    finish_with(peers, 4);
}

static void one_user_cannot_take_every_place(void)
{
    struct og_peer peers[9];

    og_rig_prepare();
    og_rig.options.groups[og_rig.options.group_count++] = ALLOWED_GROUP;
    og_rig.options.max_clients = 8;
    start_with(peers, 6);
    CU_ASSERT(og_peer_open(&peers[6], og_rig.socket) == OG_WELCOME_FULL);
    if (!og_test_root_or_skip()) {
        finish_with(peers, 7);
        return;
    }
    CU_ASSERT(open_as(&peers[7], 61001, ALLOWED_GROUP, 2) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(open_as(&peers[8], 61001, ALLOWED_GROUP, 2) == OG_WELCOME_ACCEPTED);
    finish_with(peers, 9);
}

static void a_full_service_says_so_even_among_silent_connections(void)
{
    int silent[OG_GREETING_ROOM + 8];
    struct og_peer peers[3];

    og_rig_prepare();
    og_rig.options.max_clients = 2;
    start_with(peers, 1);
    for (size_t i = 0; i < OG_COUNT(silent); i++)
        silent[i] = og_socket_connect(og_rig.socket);
    join(&peers[1]);
    CU_ASSERT(og_peer_open(&peers[2], og_rig.socket) == OG_WELCOME_FULL);
    CU_ASSERT(og_rig_counter("clients") == 2);
    CU_ASSERT(og_peer_await_hang_up(&(struct og_peer){.socket = silent[0]}));
    for (size_t i = 0; i < OG_COUNT(silent); i++)
        close(silent[i]);
    finish_with(peers, 3);
}

static void malformed_messages_end_that_connection_alone(void)
{
    const size_t header = sizeof(struct og_message);
    const size_t key = sizeof(struct og_key_message);
    int not_a_timerfd = eventfd(0, EFD_CLOEXEC);
    const struct {
        struct og_message header;
        size_t length;
        int descriptor;
    } cases[] = {
        {{.type = OG_MESSAGE_DOORBELL}, header, -1},
        {og_message_make(OG_MESSAGE_DOORBELL, 0, 0), header - 1, -1},
        {og_message_make(OG_MESSAGE_HELLO, 0, 0), header, not_a_timerfd},
        {og_message_make(OG_MESSAGE_KEY_ADD, 0, 1), key - 1, -1},
        {og_message_make(OG_MESSAGE_KEY_ADD, 0, 1), key + 1, -1},
        {og_message_make(OG_MESSAGE_KEY_ADD, OG_KEY_IDS, 1), key, -1},
        {og_message_make(OG_MESSAGE_KEY_ADD, 0, 0), key, -1},
        {og_message_make(OG_MESSAGE_KEY_ADD, 0, 1 << 24), key, -1},
        {og_message_make(OG_MESSAGE_WAKER_ADD, OG_WAKER_IDS, 1), header, -1},
        {og_message_make(OG_MESSAGE_WAKER_ADD, 0, 1), header, not_a_timerfd},
    };
    static struct og_key_message message[2];
    struct og_peer bystander;
    struct og_peer peer;

    og_rig_prepare();
    start_with(&bystander, 1);
    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        join(&peer);
        message[0].header = cases[i].header;
        CU_ASSERT(og_peer_send(&peer, message, cases[i].length, cases[i].descriptor));
        CU_ASSERT(og_peer_await_hang_up(&peer) && peer.region->notices.state == OG_SERVICE_CLOSED);
        og_peer_close(&peer);
    }
    CU_ASSERT(og_peer_call(&bystander, usual_key) == OG_ANSWER_GOOD);
    close(not_a_timerfd);
    finish_with(&bystander, 1);
}

/* Its last close waits for minutes, for data that `*listener` never reads. */
static int lingering_socket(int *listener)
{
    static const char data[1 << 16];
    const struct linger linger = {1, 120};
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int sender = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    *listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CU_ASSERT_FATAL(bind(*listener, (struct sockaddr *)&address, length) == 0 &&
                    listen(*listener, 1) == 0 &&
                    getsockname(*listener, (struct sockaddr *)&address, &length) == 0 &&
                    connect(sender, (struct sockaddr *)&address, length) == 0 &&
                    setsockopt(sender, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)) == 0);
    while (send(sender, data, sizeof(data), MSG_DONTWAIT) > 0)
        ;
    return sender;
}

/* Sends a doorbell of any length, with `copies` of the descriptor, up to two. */
static bool send_copies(const struct og_peer *peer, size_t length, int descriptor, size_t copies)
{
    static struct og_key_message message[2];
    const int descriptors[] = {descriptor, descriptor};
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(descriptors))] = {0};
    const struct cmsghdr header = {CMSG_LEN(copies * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    struct iovec body = {message, length};
    const struct msghdr envelope = {.msg_iov = &body,
                                    .msg_iovlen = 1,
                                    .msg_control = control,
                                    .msg_controllen = sizeof(control)};

    message[0].header = og_message_make(OG_MESSAGE_DOORBELL, 0, 0);
    memcpy(control, &header, sizeof(header));
    memcpy(control + CMSG_LEN(0), descriptors, sizeof(descriptors));
    return sendmsg(peer->socket, &envelope, MSG_NOSIGNAL) == (ssize_t)length;
}

static void descriptors_that_are_slow_to_close_hold_up_nobody(void)
{
    const struct {
        size_t length, copies;
    } cases[] = {
        {sizeof(struct og_message), 2},
        {sizeof(struct og_key_message) + 1, 1},
        {0, 1},
        {1, 1},
    };
    struct og_peer bystander;
    struct og_peer peer;

    og_rig_prepare();
    start_with(&bystander, 1);
    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        int listener = -1;
        int lingering = lingering_socket(&listener);

        /* The service stands still meanwhile, so that the last reference is the message's. */
        join(&peer);
        og_fake.holds_polls = true;
        og_peer_submit(&bystander, 0, usual_key);
        CU_ASSERT_FATAL(og_await_value(&og_fake.polls_held, (int)i + 1));
        CU_ASSERT(send_copies(&peer, cases[i].length, lingering, cases[i].copies));
        close(lingering);
        og_fake.holds_polls = false;
        CU_ASSERT(og_peer_await_hang_up(&peer));
        CU_ASSERT(og_peer_gets_result(&bystander, 0, usual_key));
        og_peer_close(&peer);

        /* Sockets are closed in order, so this hang-up shows that the slow one is behind us. */
        join(&peer);
        CU_ASSERT(og_peer_send(&peer, "", 1, -1) && og_peer_await_hang_up(&peer));
        og_peer_close(&peer);
        close(listener);
    }
    finish_with(&bystander, 1);
}

static void a_corrupt_ring_harms_only_its_owner(void)
{
    struct og_peer peers[2];
    uint64_t seed = 5;

    og_rig_prepare();
    start_with(peers, 2);
    for (int round = 0; round < 200; round++) {
        /* Mostly small values, so that some requests are valid and some slots come twice. */
        for (int i = 0; i < 30; i++) {
            uint32_t fields[6] = {OG_RSA_PRIVATE, 256, 0, 1, 0, 0};
            fields[og_test_random(&seed) % 6] = og_test_random(&seed) >> og_test_random(&seed) % 64;
            peers[0].region->ring[peers[0].published++ % OG_SLOTS] = og_test_random(&seed);
            og_peer_publish(&peers[0], og_test_random(&seed) % 8,
                            (struct og_request){fields[0], fields[1], fields[2], fields[3],
                                                fields[4], fields[5]});
        }
        og_peer_submit(&peers[1], 0, usual_key);
        CU_ASSERT_FATAL(og_peer_gets_result(&peers[1], 0, usual_key));
    }
    peers[0].published += OG_SLOTS;
    og_peer_submit(&peers[0], 0, usual_key);
    peers[0].published += OG_SLOTS;
    og_peer_submit(&peers[0], 0, usual_key);
    CU_ASSERT(og_peer_await_hang_up(&peers[0]));
    CU_ASSERT(og_peer_call(&peers[1], usual_key) == OG_ANSWER_GOOD);
    finish_with(peers, 2);
}

static void a_client_that_leaves_mid_flight_leaves_only_its_counts(void)
{
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    peers[0].region->cpu_operations[OG_CPU_DEADLINE] = 3;
    peers[1].region->cpu_operations[OG_CPU_DEADLINE] = 4;
    close(og_peer_add_waker(&peers[1], 0));
    occupy_device(&peers[1]);
    for (uint16_t slot = 1; slot <= 500; slot++)
        og_peer_submit(&peers[1], slot, usual_key);
    og_peer_submit(&peers[0], 0, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", 501) && og_rig_await("wakers", 1));
    CU_ASSERT(og_rig_counter("deadline") == 7);

    og_peer_close(&peers[1]);
    CU_ASSERT(og_rig_await("clients", 1));
    CU_ASSERT(og_rig_counter("queue_depth") == 1 && og_rig_counter("wakers") == 0);
    og_fake.holds_batches = false;
    CU_ASSERT(og_peer_gets_result(&peers[0], 0, usual_key));
    CU_ASSERT(og_rig_counter("deadline") == 7 && og_rig_counter("rsa_private_ops") == 2);
    finish_with(peers, 1);
}

/* A peer in the service's own process looks as every peer does under gVisor of 2024. */
static void a_peer_with_the_services_own_credentials_is_refused(void)
{
    struct og_peer peer;

    og_rig_prepare();
    og_rig.options.own_pid = getpid();
    /* We cannot ask when a device is ready, and a stop does not wait long for its self-test. */
    og_fake.missing = true;
    CU_ASSERT_FATAL(og_rig_launch());
    CU_ASSERT(og_peer_open(&peer, og_rig.socket) == OG_WELCOME_NOT_ALLOWED);
    finish_with(&peer, 1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_peer_with_the_services_own_credentials_is_refused),
        OG_TEST(only_a_whole_sealed_region_of_this_version_is_accepted),
        OG_TEST(other_users_need_the_group_and_share_no_keys),
        OG_TEST(one_user_cannot_take_every_place),
        OG_TEST(a_full_service_says_so_even_among_silent_connections),
        OG_TEST(malformed_messages_end_that_connection_alone),
        OG_TEST(descriptors_that_are_slow_to_close_hold_up_nobody),
        OG_TEST(a_corrupt_ring_harms_only_its_owner),
        OG_TEST(a_client_that_leaves_mid_flight_leaves_only_its_counts),
    };

    return og_test_main("service connections", tests, OG_COUNT(tests));
}
