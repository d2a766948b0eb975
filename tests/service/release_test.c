/* What a real client lets go of leaves the service, even if that client never calls again. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "client/state.h"
#include "tests/service/fixture.h"

enum {
    KEY_BYTES = 128,
    /* More than the DROPs that fit the socket's buffer. */
    BURST_KEYS = 6000,
    /* Not 65537, so that the fake device does no arithmetic. */
    CHEAP_EXPONENT = 3,
};

static struct og_client *open_client(void)
{
    struct og_settings settings;
    char error[OG_SETTING_ERROR_BYTES];

    og_settings_init(&settings);
    settings.autostart = false;
    CU_ASSERT(og_settings_set(&settings, "socket", og_rig.socket, error) &&
              og_settings_set(&settings, "offload", "always", error));
    return og_client_new(&settings);
}

static BIGNUM *number(BN_ULONG value)
{
    BIGNUM *made = BN_new();

    BN_set_word(made, value);
    return made;
}

/* The modulus differs with `serial`. The fake device takes the other numbers as they come. */
static RSA *cheap_key(unsigned serial)
{
    RSA *rsa = RSA_new();
    BIGNUM *n = number(2 * (BN_ULONG)serial + 1);

    BN_set_bit(n, 8 * KEY_BYTES - 1);
    RSA_set0_key(rsa, n, number(CHEAP_EXPONENT), number(1));
    RSA_set0_factors(rsa, number(0x21), number(1));
    RSA_set0_crt_params(rsa, number(1), number(1), number(OG_FAKE_KEY_SOUND));
    return rsa;
}

static bool offloads(struct og_rsa_key *key, enum og_operation operation)
{
    uint8_t block[KEY_BYTES];
    struct og_cpu_turn turn;

    memset(block, 0x5a, sizeof(block));
    return og_rsa_offload(key, operation, block, block, NULL, &turn);
}

static void keys_released_while_the_socket_is_full_leave(void)
{
    static RSA *numbers[BURST_KEYS];
    static struct og_rsa_key *keys[BURST_KEYS];
    struct og_peer blocker;

    og_rig_prepare();
    start_with(&blocker, 1);
    struct og_client *client = open_client();
    for (unsigned i = 0; i < BURST_KEYS; i++) {
        numbers[i] = cheap_key(i);
        keys[i] = og_rsa_key_new(client, numbers[i]);
        CU_ASSERT_FATAL(offloads(keys[i], OG_RSA_PRIVATE));
    }
    CU_ASSERT_EQUAL(og_rig_counter("keys"), BURST_KEYS + 1);

    og_fake.holds_polls = true;
    og_peer_submit(&blocker, 0, usual_key);
    CU_ASSERT(og_await_value(&og_fake.polls_held, 1));
    for (unsigned i = 0; i < BURST_KEYS; i++) {
        og_rsa_key_free(keys[i]);
        RSA_free(numbers[i]);
    }
    CU_ASSERT(client->link.connection->region->releases > 0);
    og_fake.holds_polls = false;
    CU_ASSERT(og_rig_await("keys", 1) && og_await_value(&og_fake.keys, 1));
    og_client_free(client);
    finish_with(&blocker, 1);
}

static void a_key_released_before_it_arrives_does_not_stay(void)
{
    const struct og_cheap_key late = {.id = 1, .secret = 0x33}, last = {.id = 2, .secret = 0x44};
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    peer.region->released[OG_ITEM_KEY][usual_key.id] = usual_key.id + 1;
    peer.region->released[OG_ITEM_KEY][late.id] = late.id + 1;
    peer.region->releases = 2;
    CU_ASSERT(og_rig_await("keys", 0));
    og_peer_send_key(&peer, late);
    CU_ASSERT(og_peer_add_key(&peer, last) == OG_KEY_STATE_READY);
    CU_ASSERT_EQUAL(og_rig_counter("keys"), 1);
    finish_with(&peer, 1);
}

static bool is_blank(const struct og_slot *slot)
{
    static const uint8_t zeros[OG_NUMBER_BYTES];

    return memcmp(slot->input, zeros, sizeof(zeros)) == 0 &&
           memcmp(slot->output, zeros, sizeof(zeros)) == 0;
}

static void a_request_that_misses_its_deadline_leaves_nothing(void)
{
    og_rig_prepare();
    og_fake.is_gpu = true; /* whose deadline is short */
    start_with(NULL, 0);
    struct og_client *client = open_client();
    RSA *rsa = cheap_key(0);
    struct og_rsa_key *key = og_rsa_key_new(client, rsa);
    CU_ASSERT_FATAL(offloads(key, OG_RSA_PRIVATE));
    const struct og_slot *slot = &client->link.connection->region->slots[0];

    og_fake.holds_batches = true;
    CU_ASSERT_FALSE(offloads(key, OG_RSA_PRIVATE));
    CU_ASSERT(is_blank(slot) && !og_slot_is_done(slot));
    og_fake.holds_batches = false;
    for (int i = 0; i < 60000 && !og_slot_is_done(slot); i++)
        usleep(1000);
    CU_ASSERT(og_slot_is_done(slot) && slot->answer == OG_ANSWER_GOOD && is_blank(slot));
    og_rsa_key_free(key);
    RSA_free(rsa);
    og_client_free(client);
    finish_with(NULL, 0);
}

/* Its child holds a copy of its socket until the pipe closes. */
static void leave_a_child_behind(const int lifeline[2])
{
    bool offloaded = offloads(og_rsa_key_new(open_client(), cheap_key(0)), OG_RSA_PRIVATE);

    close(lifeline[1]);
    if (offloaded && fork() == 0)
        _exit((int)read(lifeline[0], &(char){0}, 1));
    _exit(offloaded ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void keys_leave_with_their_process_though_its_child_lives_on(void)
{
    int lifeline[2], status = -1;

    /* The fork comes first, while there is only one thread. */
    og_rig_prepare();
    CU_ASSERT_FATAL(pipe(lifeline) == 0);
    pid_t parent = fork();
    if (parent == 0 && og_test_await_status(og_rig.socket, "\"state\": \"ready\""))
        leave_a_child_behind(lifeline);
    if (parent == 0)
        _exit(EXIT_FAILURE);
    start_with(NULL, 0);
    CU_ASSERT(waitpid(parent, &status, 0) == parent && status == 0);
    CU_ASSERT(og_rig_await("clients", 0) && og_rig_await("keys", 0));
    CU_ASSERT_EQUAL(og_rig_counter("rsa_private_ops"), 1);
    close(lifeline[0]);
    close(lifeline[1]);
    finish_with(NULL, 0);
}

static int serve_one_client_in_a_pid_namespace(void)
{
    int status = -1;

    if (unshare(CLONE_NEWPID) != 0)
        return EXIT_FAILURE;
    if (fork() != 0)
        return wait(&status) < 0 || status != 0;
    return !(og_rig_start(OG_SERVICE_READY) && og_rig_await("rsa_private_ops", 1) &&
             og_rig_await("clients", 0) && og_rig_await("keys", 0) && og_rig_stop());
}

static void the_same_for_a_process_that_the_service_cannot_see(void)
{
    int lifeline[2], status = -1;
    struct utsname system;

    if (uname(&system) != 0 || strverscmp(system.release, "6.5") < 0) {
        og_test_skip("needs Linux 6.5");
        return;
    }
    if (!og_test_root_or_skip())
        return;
    og_rig_prepare();
    pid_t service = fork();
    if (service == 0)
        _exit(serve_one_client_in_a_pid_namespace());
    CU_ASSERT_FATAL(pipe(lifeline) == 0);
    pid_t parent = fork();
    if (parent == 0 && og_test_await_status(og_rig.socket, "\"state\": \"ready\""))
        leave_a_child_behind(lifeline);
    if (parent == 0)
        _exit(EXIT_FAILURE);
    CU_ASSERT(waitpid(parent, &status, 0) == parent && status == 0);
    CU_ASSERT(waitpid(service, &status, 0) == service && status == 0);
    close(lifeline[0]);
    close(lifeline[1]);
}

static void a_closed_client_is_gone_though_its_socket_lives_on(void)
{
    og_rig_prepare();
    start_with(NULL, 0);
    struct og_client *client = open_client();
    RSA *rsa = cheap_key(0);
    struct og_rsa_key *key = og_rsa_key_new(client, rsa);

    CU_ASSERT_FATAL(offloads(key, OG_RSA_PUBLIC));
    int copy = dup(client->link.connection->socket.fd);
    og_rsa_key_free(key);
    og_client_free(client);
    CU_ASSERT(og_rig_await("clients", 0));
    close(copy);
    RSA_free(rsa);
    finish_with(NULL, 0);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(keys_leave_with_their_process_though_its_child_lives_on),
        OG_TEST(the_same_for_a_process_that_the_service_cannot_see),
        OG_TEST(keys_released_while_the_socket_is_full_leave),
        OG_TEST(a_key_released_before_it_arrives_does_not_stay),
        OG_TEST(a_request_that_misses_its_deadline_leaves_nothing),
        OG_TEST(a_closed_client_is_gone_though_its_socket_lives_on),
    };

    return og_test_main("service release", tests, OG_COUNT(tests));
}
