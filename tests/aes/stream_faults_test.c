/* Streams through gpu.so over a device that misbehaves. Every byte is compared with OpenSSL's. */
#include <string.h>

#include "client/aes/keystream_buffer.h"
#include "tests/aes/fake_aes.h"
#include "tests/aes/twin.h"

static OSSL_LIB_CTX *library;

/* After og_fake_aes_prepare. */
static struct og_twin begin(const char *offload, enum og_service_state state)
{
    char lines[OG_SOCKET_PATH_BYTES + 64];

    CU_ASSERT_FATAL(og_rig_start(state));
    snprintf(lines, sizeof(lines), "socket = %s\noffload = %s", og_rig.socket, offload);
    library = og_library_with_gpu(lines, "");
    return og_twin_started(library, 1);
}

static void end(struct og_twin *twin)
{
    og_fake_aes.fault = OG_AES_SOUND;
    og_twin_free(twin);
    OSSL_LIB_CTX_free(library);
    CU_ASSERT(og_rig_await("aes_memories", 0));
    CU_ASSERT(og_fake_aes_stop());
}

/* Does little but encrypt, so that even a busy machine's `auto` sees a load. */
static bool agrees_in_haste(struct og_twin *twin)
{
    static uint8_t ours[OG_MIB / 4], theirs[sizeof(ours)];
    int length = (int)(og_test_random(&twin->seed) % sizeof(ours)), written = 0;

    return EVP_CipherUpdate(twin->ours, ours, &written, ours, length) &&
           EVP_CipherUpdate(twin->theirs, theirs, &written, theirs, length) &&
           memcmp(ours, theirs, length) == 0;
}

/* Whether the stream stays right until one of the provider's counters has risen. */
static bool runs_until_rise(struct og_twin *twin, const char *counter)
{
    uint64_t before = og_counter(library, counter), began_ns = og_now_ns();

    while (og_counter(library, counter) == before)
        if (!agrees_in_haste(twin) || og_now_ns() > began_ns + OG_PATIENCE_NS)
            return false;
    return true;
}

static void survive(const char *offload, enum og_aes_fault fault, const char *counter)
{
    og_fake_aes_prepare();
    struct og_twin twin = begin(offload, OG_SERVICE_READY);

    CU_ASSERT(runs_until_rise(&twin, "device_aes_bytes"));
    CU_ASSERT(og_twin_run(&twin, 2 * OG_KEYSTREAM_BUFFER_BYTES));
    og_fake_aes.fault = fault;
    CU_ASSERT(runs_until_rise(&twin, counter));
    og_fake_aes.fault = OG_AES_SOUND;
    CU_ASSERT(og_twin_run(&twin, 2 * OG_KEYSTREAM_BUFFER_BYTES) &&
              runs_until_rise(&twin, "device_aes_bytes"));
    end(&twin);
}

static void wrong_keystream_is_never_used(void)
{
    survive("always", OG_AES_WRONG_COUNTER, "cpu_aes_bytes_check_failed");
}

static void old_keystream_is_never_used_again(void)
{
    survive("always", OG_AES_WRITES_NOTHING, "cpu_aes_bytes_check_failed");
}

static void one_wiped_block_does_not_let_plaintext_through(void)
{
    survive("always", OG_AES_ZEROES_A_BLOCK, "cpu_aes_bytes_check_failed");
}

static void a_failed_device_is_reopened(void)
{
    survive("always", OG_AES_FAILS_ONCE, "cpu_aes_bytes_device_error");
}

static void a_stalled_device_is_left_after_a_deadline(void)
{
    survive("always", OG_AES_HOLDS, "cpu_aes_bytes_deadline");
}

static void under_auto_the_cpu_does_what_is_late(void)
{
    survive("auto", OG_AES_HOLDS, "cpu_aes_bytes_deadline");
}

/* This device is no quicker than the CPU, so segments come early, late and too late. */
static void under_auto_cpu_and_device_share_a_stream(void)
{
    og_fake_aes_prepare();
    struct og_twin twin = begin("auto", OG_SERVICE_READY);

    for (int i = 0; i < 20; i++)
        CU_ASSERT(runs_until_rise(&twin, "device_aes_bytes") &&
                  runs_until_rise(&twin, "cpu_aes_bytes_quicker"));
    CU_ASSERT(og_twin_states_agree(&twin));
    end(&twin);
}

static void under_auto_a_short_job_does_not_connect(void)
{
    og_fake_aes_prepare();
    struct og_twin twin = begin("auto", OG_SERVICE_READY);

    CU_ASSERT(og_twin_run(&twin, 34 * OG_MIB));
    CU_ASSERT_EQUAL(og_rig_counter("clients"), 0);
    end(&twin);
}

static void rings_are_wiped_on_rekey_and_free_and_used_again(void)
{
    const uint8_t key[32] = {1};

    og_fake_aes_prepare();
    struct og_twin twin = begin("always", OG_SERVICE_READY);
    og_fake_aes.dirty_detaches = 0;

    CU_ASSERT(og_twin_run(&twin, 2 * OG_KEYSTREAM_BUFFER_BYTES));
    const uint8_t *ring = og_fake_aes.last_memory;
    CU_ASSERT(!og_is_all_zeros(ring, OG_KEYSTREAM_BUFFER_BYTES));
    CU_ASSERT(og_twin_init(&twin, key, NULL) && og_is_all_zeros(ring, OG_KEYSTREAM_BUFFER_BYTES));
    CU_ASSERT(og_twin_run(&twin, 2 * OG_MIB) && !og_is_all_zeros(ring, OG_KEYSTREAM_BUFFER_BYTES));
    CU_ASSERT_EQUAL(og_rig_counter("aes_memory_bytes"), OG_KEYSTREAM_BUFFER_BYTES);
    end(&twin);
    CU_ASSERT_EQUAL(og_fake_aes.dirty_detaches, 0);
}

/* Whether, of one stream more than `rings`, just that many get one. */
static bool rings_are_bounded_by(size_t rings)
{
    struct og_twin twins[OG_MOST_KEYSTREAM_BUFFERS + 1] = {begin("always", OG_SERVICE_READY)};
    bool agree = true;

    for (size_t i = 0; i <= rings; i++) {
        if (i > 0)
            twins[i] = og_twin_started(library, i + 1);
        agree &= og_twin_update(&twins[i], 2 * OG_MIB);
    }
    bool bounded = og_rig_counter("aes_memories") == (int64_t)rings &&
                   og_counter(library, "cpu_aes_bytes_no_resources") > 0;
    for (size_t i = 1; i <= rings; i++)
        og_twin_free(&twins[i]);
    end(&twins[0]);
    return agree && bounded;
}

static void rings_are_bounded_for_a_client_and_in_all(void)
{
    og_fake_aes_prepare();
    CU_ASSERT(rings_are_bounded_by(OG_MOST_KEYSTREAM_BUFFERS));
    og_fake_aes_prepare();
    og_rig.options.max_memories = 3;
    CU_ASSERT(rings_are_bounded_by(3));
    og_fake_aes_prepare();
    og_rig.options.max_shared_bytes = 4 * (size_t)OG_KEYSTREAM_BUFFER_BYTES;
    CU_ASSERT(rings_are_bounded_by(2));
}

static void stay_on_cpu(enum og_aes_fault fault, enum og_service_state state, const char *note)
{
    og_fake_aes_prepare();
    og_fake_aes.fault = fault;
    struct og_twin twin = begin("always", state);

    CU_ASSERT(og_test_await_status(og_rig.socket, note));
    CU_ASSERT(runs_until_rise(&twin, "cpu_aes_bytes_no_device"));
    CU_ASSERT_EQUAL(og_rig_counter("aes_bytes"), 0);
    end(&twin);
}

static void a_device_that_fails_the_known_answer_test_is_set_aside(void)
{
    stay_on_cpu(OG_AES_ZEROES_A_BLOCK, OG_SERVICE_NO_DEVICE, "known-answer test of AES");
}

static void a_device_that_cannot_reach_the_host_still_does_rsa(void)
{
    stay_on_cpu(OG_AES_CANNOT_ATTACH, OG_SERVICE_READY, "AES stays on the CPU: no way to the host");
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(wrong_keystream_is_never_used),
        OG_TEST(old_keystream_is_never_used_again),
        OG_TEST(one_wiped_block_does_not_let_plaintext_through),
        OG_TEST(a_failed_device_is_reopened),
        OG_TEST(a_stalled_device_is_left_after_a_deadline),
        OG_TEST(under_auto_the_cpu_does_what_is_late),
        OG_TEST(under_auto_cpu_and_device_share_a_stream),
        OG_TEST(under_auto_a_short_job_does_not_connect),
        OG_TEST(rings_are_wiped_on_rekey_and_free_and_used_again),
        OG_TEST(rings_are_bounded_for_a_client_and_in_all),
        OG_TEST(a_device_that_fails_the_known_answer_test_is_set_aside),
        OG_TEST(a_device_that_cannot_reach_the_host_still_does_rsa),
    };

    og_forget_overrides();
    return og_test_main("stream faults", tests, OG_COUNT(tests));
}
