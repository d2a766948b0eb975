/* Keys: who may use them, and when they come and go. */
#include "tests/service/fixture.h"

static void drop_key(const struct og_peer *peer, uint32_t id, uint32_t tag)
{
    const struct og_message drop = og_message_make(OG_MESSAGE_KEY_DROP, id, tag);

    CU_ASSERT(og_peer_send(peer, &drop, sizeof(drop), -1));
}

static void copies_merge_by_the_whole_key_not_the_modulus(void)
{
    const struct og_cheap_key same_modulus = {.id = 1, .secret = 0x22};
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    CU_ASSERT(og_peer_add_key(&peers[0], usual_key) == OG_KEY_STATE_READY);
    CU_ASSERT(og_fake.cheap_loads == 1);
    CU_ASSERT(og_peer_add_key(&peers[1], same_modulus) == OG_KEY_STATE_READY);
    CU_ASSERT(og_rig_counter("keys") == 2);
    og_peer_submit(&peers[1], 0, same_modulus);
    CU_ASSERT(og_peer_gets_result(&peers[1], 0, same_modulus));
    CU_ASSERT(og_peer_call(&peers[0], same_modulus) == OG_ANSWER_KEY_ABSENT);
    finish_with(peers, 2);
}

static void a_key_is_wiped_when_its_last_holder_and_request_are_gone(void)
{
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    drop_key(&peers[0], usual_key.id, 77);
    og_peer_close(&peers[1]);
    CU_ASSERT(og_rig_await("clients", 1));
    occupy_device(&peers[0]);
    drop_key(&peers[0], usual_key.id, usual_key.id + 1);
    CU_ASSERT(og_peer_add_key(&peers[0], (struct og_cheap_key){.id = 1}) == OG_KEY_STATE_READY);
    CU_ASSERT(og_peer_call(&peers[0], usual_key) == OG_ANSWER_KEY_ABSENT);
    CU_ASSERT(og_fake.keys == 2);
    og_fake.holds_batches = false;
    CU_ASSERT(og_peer_gets_result(&peers[0], 0, usual_key));
    CU_ASSERT(og_await_value(&og_fake.keys, 1));
    og_peer_close(&peers[0]);
    CU_ASSERT(og_await_value(&og_fake.keys, 0));
    finish_with(NULL, 0);
}

static void keys_that_do_not_load_say_why(void)
{
    const struct {
        enum og_fake_key_kind kind;
        enum og_key_state state;
        enum og_answer answer;
    } cases[] = {
        {OG_FAKE_KEY_INCONSISTENT, OG_KEY_STATE_REFUSED, OG_ANSWER_CHECK_FAILED},
        {OG_FAKE_KEY_UNSUPPORTED, OG_KEY_STATE_UNSUPPORTED, OG_ANSWER_KEY_ABSENT},
        {OG_FAKE_KEY_TOO_BIG, OG_KEY_STATE_ABSENT, OG_ANSWER_KEY_ABSENT},
    };
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        const struct og_cheap_key key = {.id = 1, .kind = cases[i].kind};
        CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
        CU_ASSERT(og_peer_add_key(&peer, key) == (int)cases[i].state);
        CU_ASSERT(og_peer_call(&peer, key) == (int)cases[i].answer);
    }
    CU_ASSERT(og_rig_counter("key_evictions") == 1);
    finish_with(&peer, 1);
}

static void a_failed_check_refuses_that_key_alone(void)
{
    const struct og_cheap_key faulty = {.id = 1, .kind = OG_FAKE_KEY_FAILS_CHECKS};
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    og_peer_add_key(&peers[0], faulty);
    og_peer_add_key(&peers[1], faulty);
    occupy_device(&peers[0]);
    og_peer_submit(&peers[0], 1, faulty);
    og_peer_submit(&peers[0], 2, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", 2));
    og_fake.holds_batches = false;

    CU_ASSERT(og_peer_await(&peers[0], 1) == OG_ANSWER_CHECK_FAILED);
    CU_ASSERT(peers[0].region->slots[1].output[0] == 0);
    CU_ASSERT(og_peer_key_state(&peers[0], faulty.id) == OG_KEY_STATE_REFUSED);
    CU_ASSERT(og_peer_gets_result(&peers[0], 2, usual_key));
    CU_ASSERT(og_peer_call(&peers[1], faulty) == OG_ANSWER_CHECK_FAILED);
    CU_ASSERT(og_peer_key_state(&peers[1], faulty.id) == OG_KEY_STATE_REFUSED);
    CU_ASSERT(og_peer_add_key(&peers[1], faulty) == OG_KEY_STATE_REFUSED);
    CU_ASSERT(og_rig_counter("check_failures") == 1 && og_rig_counter("rsa_private_ops") == 2);
    CU_ASSERT(og_fake.open_attempts == 1);
    finish_with(peers, 2);
}

static void the_least_recently_used_key_is_evicted(void)
{
    const struct og_cheap_key keys[] = {{.id = 1, .secret = 1}, {.id = 2, .secret = 2}};
    struct og_peer peer;

    og_rig_prepare();
    og_rig.options.max_keys = 2;
    start_with(&peer, 1);
    og_peer_add_key(&peer, keys[0]);
    CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
    CU_ASSERT(og_peer_add_key(&peer, keys[1]) == OG_KEY_STATE_READY);
    /* Its entry now holds another key, which the old name must not reach. */
    CU_ASSERT(og_peer_call(&peer, keys[0]) == OG_ANSWER_KEY_ABSENT);
    CU_ASSERT(og_peer_key_state(&peer, keys[0].id) == OG_KEY_STATE_ABSENT);
    CU_ASSERT(og_fake.keys == 2);

    occupy_device(&peer);
    og_peer_submit(&peer, 1, keys[1]);
    CU_ASSERT(og_rig_await("queue_depth", 1));
    CU_ASSERT(og_peer_add_key(&peer, keys[0]) == OG_KEY_STATE_ABSENT);
    og_fake.holds_batches = false;
    CU_ASSERT(og_peer_gets_result(&peer, 1, keys[1]));
    CU_ASSERT(og_peer_add_key(&peer, keys[0]) == OG_KEY_STATE_READY);
    finish_with(&peer, 1);
}

static void add_keys(const struct og_peer *peer, uint8_t first, uint8_t last)
{
    for (uint8_t id = first; id <= last; id++)
        CU_ASSERT(og_peer_add_key(peer, (struct og_cheap_key){.id = id, .secret = id}) ==
                  OG_KEY_STATE_READY);
}

static size_t count_usable_keys(struct og_peer *peer, uint8_t last)
{
    size_t count = 0;

    for (uint8_t id = 0; id <= last; id++)
        count += og_peer_call(peer, (struct og_cheap_key){.id = id}) == OG_ANSWER_GOOD;
    return count;
}

static void one_user_cannot_take_or_evict_every_key(void)
{
    struct og_peer peers[2];

    if (!og_test_root_or_skip())
        return;
    og_rig_prepare();
    og_rig.options.groups[og_rig.options.group_count++] = ALLOWED_GROUP;
    og_rig.options.max_keys = 8;
    start_with(peers, 1);
    CU_ASSERT_FATAL(open_as(&peers[1], 61001, ALLOWED_GROUP, 2) == OG_WELCOME_ACCEPTED);
    add_keys(&peers[1], 1, 20);
    CU_ASSERT(count_usable_keys(&peers[0], 20) == 1 && count_usable_keys(&peers[1], 20) == 6);
    add_keys(&peers[0], 1, 20);
    add_keys(&peers[1], 21, 40);
    CU_ASSERT(count_usable_keys(&peers[0], 40) == 4 && count_usable_keys(&peers[1], 40) == 4);
    finish_with(peers, 2);
}

static void slow_loads_stall_nobody_and_end_with_their_client(void)
{
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    og_fake.holds_loads = true;
    for (uint8_t i = 1; i <= 20; i++)
        og_peer_send_key(&peers[1], (struct og_cheap_key){.id = i, .secret = i});
    CU_ASSERT(og_rig_await("keys", 21) && og_await_value(&og_fake.cheap_loads, 2));
    const struct og_cheap_key shared = {.id = 7, .secret = 20};
    og_peer_send_key(&peers[0], shared);
    CU_ASSERT(og_peer_call(&peers[0], shared) == OG_ANSWER_KEY_ABSENT);
    CU_ASSERT(og_peer_key_state(&peers[0], shared.id) == 0);
    CU_ASSERT(og_peer_call(&peers[0], usual_key) == OG_ANSWER_GOOD);

    og_peer_close(&peers[1]);
    CU_ASSERT(og_rig_await("keys", 2));
    og_fake.holds_loads = false;
    CU_ASSERT(og_peer_await_key(&peers[0], shared.id) == OG_KEY_STATE_READY);
    CU_ASSERT(og_fake.cheap_loads == 3 && og_await_value(&og_fake.keys, 2));
    finish_with(peers, 1);
}

/* Whatever is added, dropped and evicted, a name gives its own key's result or none. */
static void random_churn_never_mixes_keys_up(void)
{
    struct og_cheap_key named[2][8] = {0};
    struct og_peer peers[2];
    uint64_t seed = 11;
    int results = 0;

    og_rig_prepare();
    og_rig.options.max_keys = 6;
    start_with(peers, 2);
    named[0][0] = named[1][0] = usual_key;
    for (int step = 0; step < 3000; step++) {
        size_t who = og_test_random(&seed) % 2;
        uint32_t id = og_test_random(&seed) % OG_COUNT(named[0]);
        uint64_t action = og_test_random(&seed) % 8;
        named[who][id].id = id;
        if (action == 0) {
            drop_key(&peers[who], id, id + 1);
        } else if (action < 4) {
            named[who][id].secret = og_test_random(&seed) % 12;
            CU_ASSERT_FATAL(og_peer_add_key(&peers[who], named[who][id]) == OG_KEY_STATE_READY);
        } else if (og_peer_call(&peers[who], named[who][id]) != OG_ANSWER_KEY_ABSENT) {
            CU_ASSERT_FATAL(og_peer_gets_result(&peers[who], OG_SLOTS - 1, named[who][id]));
            results++;
        }
    }
    CU_ASSERT(results > 300 && og_rig_counter("key_evictions") > 100 && og_fake.keys <= 6);
    finish_with(peers, 2);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(copies_merge_by_the_whole_key_not_the_modulus),
        OG_TEST(a_key_is_wiped_when_its_last_holder_and_request_are_gone),
        OG_TEST(keys_that_do_not_load_say_why),
        OG_TEST(a_failed_check_refuses_that_key_alone),
        OG_TEST(the_least_recently_used_key_is_evicted),
        OG_TEST(one_user_cannot_take_or_evict_every_key),
        OG_TEST(slow_loads_stall_nobody_and_end_with_their_client),
        OG_TEST(random_churn_never_mixes_keys_up),
    };

    return og_test_main("service keys", tests, OG_COUNT(tests));
}
