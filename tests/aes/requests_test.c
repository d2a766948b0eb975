/* What the service makes of AES messages and requests that no client of ours would send. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tests/aes/fake_aes.h"
#include "tests/service/fixture.h"

enum {
    BYTES = 1 << 16,
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW,
};

static bool is_settled(uint32_t word, uint32_t tag)
{
    return word >> 8 == tag && (word & 0xff) != OG_MEMORY_STATE_ATTACHING;
}

/* Its tag is id + 1. Returns the og_memory_state that it comes to have. */
static int add_memory(const struct og_peer *peer, uint32_t id, off_t bytes, int seals)
{
    const struct og_message message = og_message_make(OG_MESSAGE_MEMORY_ADD, id, id + 1);
    int memory = og_region_memory(bytes, seals);
    uint64_t deadline_ns = og_now_ns() + OG_PATIENCE_NS;

    CU_ASSERT(og_peer_send(peer, &message, sizeof(message), memory));
    close(memory);
    while (!is_settled(peer->region->memories[id], id + 1) && og_now_ns() < deadline_ns)
        usleep(200);
    return (int)(peer->region->memories[id] & 0xff);
}

static void publish(struct og_peer *peer, uint16_t slot, uint64_t length,
                    struct og_aes_place destination, struct og_aes_place source)
{
    const struct og_aes_request request = {
        .length = length, .destination = destination, .source = source};

    memcpy(peer->region->slots[slot].input, &request, sizeof(request));
    og_peer_publish(peer, slot, (struct og_request){.operation = OG_AES_256_CTR});
}

static void unsafe_memory_is_refused(void)
{
    const struct og_message beyond = og_message_make(OG_MESSAGE_MEMORY_ADD, OG_MEMORY_IDS, 1);
    struct og_peer peer;

    og_fake_aes_prepare();
    start_with(&peer, 1);
    CU_ASSERT_EQUAL(add_memory(&peer, 0, BYTES, 0), OG_MEMORY_STATE_REFUSED);
    CU_ASSERT_EQUAL(add_memory(&peer, 1, BYTES + 1, SEALS), OG_MEMORY_STATE_REFUSED);
    CU_ASSERT_EQUAL(add_memory(&peer, 2, 0, SEALS), OG_MEMORY_STATE_REFUSED);
    CU_ASSERT_EQUAL(add_memory(&peer, 3, BYTES, SEALS | F_SEAL_WRITE), OG_MEMORY_STATE_REFUSED);
    CU_ASSERT_EQUAL(add_memory(&peer, 4, (off_t)1 << 42, SEALS), OG_MEMORY_STATE_NO_ROOM);
    CU_ASSERT_EQUAL(og_rig_counter("aes_memories"), 0);
    CU_ASSERT(og_peer_send(&peer, &beyond, sizeof(beyond), -1) && og_peer_await_hang_up(&peer));
    finish_with(&peer, 1);
}

static void a_request_stays_inside_its_own_memory(void)
{
    static const struct {
        uint64_t length;
        struct og_aes_place destination, source;
        int answer;
    } cases[] = {
        {0, {0, 1, 0}, {0}, OG_ANSWER_BAD_REQUEST},
        {BYTES + 1, {0, 1, 0}, {0}, OG_ANSWER_BAD_REQUEST},
        {32, {0, 1, UINT64_MAX - 15}, {0}, OG_ANSWER_BAD_REQUEST},
        {UINT64_MAX, {0, 1, 16}, {0}, OG_ANSWER_BAD_REQUEST},
        {16, {0, 1, 0}, {1, 2, BYTES - 15}, OG_ANSWER_BAD_REQUEST},
        {16, {0, 1, 0}, {0, 1, 64}, OG_ANSWER_BAD_REQUEST},
        {16, {0, 2, 0}, {0}, OG_ANSWER_MEMORY_ABSENT},
        {16, {UINT32_MAX, 1, 0}, {0}, OG_ANSWER_MEMORY_ABSENT},
        {16, {0, 1, 0}, {2, 3, 0}, OG_ANSWER_MEMORY_ABSENT}, /* the other peer's */
        {15, {0, 1, BYTES - 15}, {1, 2, 1}, OG_ANSWER_GOOD},
    };
    struct og_peer peers[2];

    og_fake_aes_prepare();
    start_with(peers, 2);
    for (uint32_t id = 0; id < 3; id++)
        CU_ASSERT_EQUAL(add_memory(&peers[id / 2], id, BYTES, SEALS), OG_MEMORY_STATE_READY);
    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        publish(&peers[0], i, cases[i].length, cases[i].destination, cases[i].source);
        CU_ASSERT_EQUAL(og_peer_await(&peers[0], i), cases[i].answer);
    }
    CU_ASSERT_EQUAL(og_rig_counter("aes_bytes"), 15);
    finish_with(peers, 2);
}

static void a_flood_is_refused_holds_up_no_rsa_and_may_leave_at_any_time(void)
{
    struct og_peer peers[2];

    og_fake_aes_prepare();
    start_with(peers, 2);
    CU_ASSERT_EQUAL(add_memory(&peers[0], 0, 64 * BYTES, SEALS), OG_MEMORY_STATE_READY);
    og_fake_aes.fault = OG_AES_HOLDS;
    for (uint16_t slot = 0; slot < 1000; slot++)
        publish(&peers[0], slot, 64 * BYTES, (struct og_aes_place){0, 1, 0},
                (struct og_aes_place){0});
    CU_ASSERT_EQUAL(og_peer_await(&peers[0], 999), OG_ANSWER_QUEUE_FULL);
    CU_ASSERT_EQUAL(og_peer_call(&peers[1], usual_key), OG_ANSWER_GOOD);

    og_peer_close(&peers[0]);
    CU_ASSERT(og_rig_await("clients", 1));
    CU_ASSERT_EQUAL(og_fake_aes.memories, 1);
    og_fake_aes.fault = OG_AES_SOUND;
    CU_ASSERT(og_await_value(&og_fake_aes.memories, 0));
    finish_with(&peers[1], 1);
}

static void one_user_cannot_take_all_the_memory(void)
{
    static const struct {
        size_t max_memories, max_shared_bytes;
    } limits[] = {{8, 64 * BYTES}, {64, 8 * BYTES}};
    struct og_peer peers[9];

    if (!og_test_root_or_skip())
        return;
    for (size_t i = 0; i < OG_COUNT(limits); i++) {
        og_fake_aes_prepare();
        og_rig.options.groups[og_rig.options.group_count++] = ALLOWED_GROUP;
        og_rig.options.max_memories = limits[i].max_memories;
        og_rig.options.max_shared_bytes = limits[i].max_shared_bytes;
        start_with(peers, 8);
        for (size_t peer = 0; peer < 8; peer++)
            CU_ASSERT_EQUAL(add_memory(&peers[peer], 0, BYTES, SEALS),
                            peer < 6 ? OG_MEMORY_STATE_READY : OG_MEMORY_STATE_NO_ROOM);
        CU_ASSERT_FATAL(open_as(&peers[8], 61001, ALLOWED_GROUP, 2) == OG_WELCOME_ACCEPTED);
        CU_ASSERT_EQUAL(add_memory(&peers[8], 0, BYTES, SEALS), OG_MEMORY_STATE_READY);
        finish_with(peers, 9);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(unsafe_memory_is_refused),
        OG_TEST(a_request_stays_inside_its_own_memory),
        OG_TEST(one_user_cannot_take_all_the_memory),
        OG_TEST(a_flood_is_refused_holds_up_no_rsa_and_may_leave_at_any_time),
    };

    return og_test_main("AES requests", tests, OG_COUNT(tests));
}
