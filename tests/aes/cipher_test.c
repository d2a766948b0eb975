/* gpu.so's cipher on a real device, against the default provider's. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rand.h>

#include "tests/aes/twin.h"
#include "tests/provider/vector_file.h"
#include "tests/support/service.h"

static uint64_t device_bytes(void)
{
    return og_counter(og_subject, "device_aes_bytes");
}

/* Whether that much more agrees, and the device does a good part of it. */
static bool goes_on_with_device(struct og_twin *twin, size_t total)
{
    uint64_t before = device_bytes();

    return og_twin_run(twin, total) && device_bytes() - before >= total / 4;
}

static bool child_succeeded(pid_t child)
{
    int status = -1;

    return waitpid(child, &status, 0) == child && status == 0;
}

static void random_streams_match_across_every_carry(void)
{
    static const unsigned carries[] = {32, 64, 96, 128};
    int64_t served = og_test_counter(og_running_socket(), "aes_bytes");
    uint64_t before = device_bytes();

    for (size_t i = 0; i < (og_test_is_full() ? 200 : 16); i++) {
        struct og_twin twin = og_twin_new(og_subject, 100 + i);
        size_t total = 3 * OG_MIB + og_test_random(&twin.seed) % (8 * OG_MIB);
        uint64_t earlier = device_bytes();
        uint8_t key[32], iv[16];

        og_test_random_bytes(&twin.seed, key, sizeof(key));
        og_counter_near(&twin.seed, carries[i % OG_COUNT(carries)], total, iv);
        CU_ASSERT(og_twin_init(&twin, key, iv) && og_twin_run(&twin, total));
        og_twin_free(&twin);
        CU_ASSERT(device_bytes() - earlier >= (total - OG_MIB) * 9 / 10);
    }
    served = og_test_counter(og_running_socket(), "aes_bytes") - served;
    CU_ASSERT((uint64_t)served >= device_bytes() - before);
}

static void a_stream_under_a_mebibyte_stays_on_the_cpu(void)
{
    struct og_twin twin = og_twin_started(og_subject, 1);
    int64_t served = og_test_counter(og_running_socket(), "aes_bytes");
    const uint8_t iv[16] = {1};

    for (int i = 0; i < 4; i++)
        CU_ASSERT(og_twin_run(&twin, OG_MIB - 1) && og_twin_init(&twin, NULL, iv));
    og_twin_free(&twin);
    CU_ASSERT_EQUAL(og_test_counter(og_running_socket(), "aes_bytes"), served);
}

static void key_and_iv_come_separately_or_not_at_all(void)
{
    const uint8_t keys[2][32] = {{1}, {2}}, ivs[2][16] = {{3}, {4}};
    const uint8_t *const inits[][2] = {
        {keys[0], NULL}, {NULL, ivs[1]}, {keys[1], NULL}, {NULL, NULL}, {NULL, ivs[1]}};
    struct og_twin twin = og_twin_new(og_subject, 2);

    CU_ASSERT(og_twin_init(&twin, NULL, ivs[0]));
    /* Each stream ends in a partial block, which the next init discards. */
    for (size_t i = 0; i < OG_COUNT(inits); i++)
        CU_ASSERT(og_twin_init(&twin, inits[i][0], inits[i][1]) &&
                  goes_on_with_device(&twin, 4 * OG_MIB + 5));
    og_twin_free(&twin);
}

static void refusals_are_the_default_providers(void)
{
    static uint8_t data[2 * OG_MIB];
    struct og_twin twin = og_twin_new(og_subject, 3);
    int written = 0;
    int theirs = EVP_CipherUpdate(twin.theirs, data, &written, data, sizeof(data));

    CU_ASSERT_EQUAL(EVP_CipherUpdate(twin.ours, data, &written, data, sizeof(data)), theirs);
    ERR_clear_error();
    CU_ASSERT(og_twin_init(&twin, data, data) && og_twin_update(&twin, 4 * OG_MIB + 3));
    CU_ASSERT(EVP_CipherFinal_ex(twin.ours, data, &written) && written == 0);
    CU_ASSERT(ERR_peek_error() == 0);
    og_twin_free(&twin);
}

static void the_parameters_are_the_default_providers(void)
{
    struct og_twin twin = og_twin_started(og_subject, 4);
    const EVP_CIPHER *ours = EVP_CIPHER_CTX_get0_cipher(twin.ours);
    const EVP_CIPHER *theirs = EVP_CIPHER_CTX_get0_cipher(twin.theirs);

    CU_ASSERT_EQUAL(EVP_CIPHER_get_nid(ours), NID_aes_256_ctr);
    CU_ASSERT_EQUAL(EVP_CIPHER_get_flags(ours), EVP_CIPHER_get_flags(theirs));
    CU_ASSERT(EVP_CIPHER_gettable_params(ours) == EVP_CIPHER_gettable_params(theirs));
    CU_ASSERT(EVP_CIPHER_gettable_ctx_params(ours) == EVP_CIPHER_gettable_ctx_params(theirs));
    CU_ASSERT(EVP_CIPHER_CTX_settable_params(twin.ours) ==
              EVP_CIPHER_CTX_settable_params(twin.theirs));

    CU_ASSERT(EVP_CIPHER_CTX_set_padding(twin.ours, 0) &&
              goes_on_with_device(&twin, 4 * OG_MIB + 7));
    CU_ASSERT(EVP_CIPHER_CTX_set_num(twin.ours, 0) && EVP_CIPHER_CTX_set_num(twin.theirs, 0));
    CU_ASSERT(og_twin_run(&twin, 2 * OG_MIB));
    og_twin_free(&twin);
}

static void a_program_may_move_the_counter_through_its_pointer(void)
{
    struct og_twin twin = og_twin_started(og_subject, 5);

    CU_ASSERT(goes_on_with_device(&twin, 4 * OG_MIB));
    uint8_t *ours = EVP_CIPHER_CTX_iv_noconst(twin.ours);
    uint8_t *theirs = EVP_CIPHER_CTX_iv_noconst(twin.theirs);
    for (uint8_t i = 0; i < 3; i++) {
        ours[3] = theirs[3] = i;
        CU_ASSERT(og_twin_run(&twin, OG_MIB + 48));
    }
    og_twin_free(&twin);
}

static void copies_go_on_by_themselves(void)
{
    struct og_twin twin = og_twin_started(og_subject, 6);

    CU_ASSERT(goes_on_with_device(&twin, 4 * OG_MIB + 9));
    struct og_twin copy = og_twin_copy(&twin);
    CU_ASSERT(og_twin_run(&copy, 1000) && og_twin_run(&twin, OG_MIB));
    CU_ASSERT(goes_on_with_device(&copy, 4 * OG_MIB));
    og_twin_free(&twin);
    CU_ASSERT(goes_on_with_device(&copy, 4 * OG_MIB));
    og_twin_free(&copy);
}

static bool maps_shared_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    bool found = false;

    while (fgets(line, sizeof(line), maps) != NULL)
        found |= strstr(line, "memfd:ossl-gpu") != NULL;
    fclose(maps);
    return found;
}

static void a_forked_child_goes_on_without_the_parents_ring(void)
{
    struct og_twin twin = og_twin_started(og_subject, 7), unused = og_twin_started(og_subject, 8);

    CU_ASSERT(goes_on_with_device(&twin, 4 * OG_MIB + 11) && og_twin_run(&unused, 3 * OG_MIB));
    CU_ASSERT(maps_shared_memory());
    pid_t child = fork();
    if (child == 0) {
        og_twin_free(&unused);
        _exit(maps_shared_memory() || device_bytes() != 0 ||
              !goes_on_with_device(&twin, 4 * OG_MIB));
    }
    CU_ASSERT(goes_on_with_device(&twin, 4 * OG_MIB));
    CU_ASSERT(child_succeeded(child));
    CU_ASSERT(goes_on_with_device(&unused, 4 * OG_MIB));
    og_twin_free(&twin);
    og_twin_free(&unused);
}

static void *rekey_and_run(void *seed)
{
    bool agree = true;

    for (uintptr_t i = 0; i < 3; i++) {
        struct og_twin twin = og_twin_started(og_subject, (uintptr_t)seed * 10 + i);
        agree &= og_twin_run(&twin, 3 * OG_MIB);
        og_twin_free(&twin);
    }
    return agree ? seed : NULL;
}

static void threads_have_streams_of_their_own(void)
{
    pthread_t threads[6];
    uint64_t before = device_bytes();

    for (uintptr_t i = 0; i < OG_COUNT(threads); i++)
        CU_ASSERT_FATAL(pthread_create(&threads[i], NULL, rekey_and_run, (void *)(i + 1)) == 0);
    for (size_t i = 0; i < OG_COUNT(threads); i++) {
        void *agreed = NULL;
        CU_ASSERT(pthread_join(threads[i], &agreed) == 0 && agreed != NULL);
    }
    CU_ASSERT(device_bytes() - before >= OG_COUNT(threads) * 5 * OG_MIB);
}

/* Strict mode ends a process at any call but read, write and exit, and at a reading of the clock.
 */
static void the_random_generator_makes_no_system_call(void)
{
    static uint8_t bytes[4 * OG_MIB];
    EVP_RAND *algorithm = EVP_RAND_fetch(og_subject, "CTR-DRBG", NULL);
    EVP_RAND_CTX *generator = EVP_RAND_CTX_new(algorithm, NULL);
    EVP_RAND_CTX *own = RAND_get0_public(og_subject);
    OSSL_PARAM cipher[] = {OSSL_PARAM_utf8_string(OSSL_DRBG_PARAM_CIPHER, "AES-256-CTR", 11),
                           OSSL_PARAM_END};
    uint64_t before = device_bytes() + og_counter(og_subject, "cpu_aes_bytes");

    CU_ASSERT(EVP_RAND_instantiate(generator, 256, 0, NULL, 0, cipher));
    CU_ASSERT(EVP_RAND_generate(generator, bytes, sizeof(bytes), 256, 0, NULL, 0));
    CU_ASSERT(EVP_RAND_generate(own, bytes, sizeof(bytes), 256, 0, NULL, 0));
    CU_ASSERT_EQUAL(device_bytes() + og_counter(og_subject, "cpu_aes_bytes"), before);
    EVP_RAND_CTX_free(generator);
    EVP_RAND_free(algorithm);

    /* The generator itself asks for the process id, so this makes its calls on the cipher. */
    struct og_twin twin = og_twin_started(og_subject, 9);
    pid_t child = fork();
    if (child == 0) {
        int written = 0;
        bool done = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 || errno == EINVAL;
        for (size_t at = 0; at < sizeof(bytes); at += 4096)
            done = done && EVP_CipherInit_ex(twin.ours, NULL, NULL, bytes, bytes + at, 1) &&
                   EVP_CipherUpdate(twin.ours, bytes + at, &written, bytes + at, 4096);
        syscall(SYS_exit, !done);
    }
    CU_ASSERT(child_succeeded(child));
    og_twin_free(&twin);
}

static void the_cpu_takes_over_from_a_killed_service_and_hands_back(void)
{
    struct og_test_service service = {0};

    CU_ASSERT_FATAL(og_test_service_start(&service));
    OSSL_LIB_CTX *library = og_library_on_socket(service.socket);
    struct og_twin twin = og_twin_started(library, 10);

    CU_ASSERT(og_twin_run(&twin, 4 * OG_MIB + 1));
    kill(service.pid, SIGKILL);
    og_test_service_stop(&service);
    CU_ASSERT(og_twin_run(&twin, 12 * OG_MIB));
    CU_ASSERT(og_counter(library, "cpu_aes_bytes_no_service") >= 6 * OG_MIB);

    uint64_t before = og_counter(library, "device_aes_bytes");
    CU_ASSERT(before >= 2 * OG_MIB && og_test_service_start(&service));
    for (int i = 0; i < 2000 && og_counter(library, "device_aes_bytes") == before; i++)
        CU_ASSERT_FATAL(og_twin_run(&twin, OG_MIB));
    CU_ASSERT(og_counter(library, "device_aes_bytes") > before);
    og_twin_free(&twin);
    OSSL_LIB_CTX_free(library);
    CU_ASSERT(og_test_service_stop(&service));
}

/* A case is too short for the device, so it runs again as the start of a long update. */
static void check_vector(const struct og_paragraph *paragraph, size_t padded_length)
{
    static uint8_t data[2 * OG_MIB];
    struct og_bytes key = og_paragraph_bytes(paragraph, "Key");
    struct og_bytes iv = og_paragraph_bytes(paragraph, "IV");
    struct og_bytes plain = og_paragraph_bytes(paragraph, "Plaintext");
    struct og_bytes expected = og_paragraph_bytes(paragraph, "Ciphertext");
    struct og_bytes next = og_paragraph_bytes(paragraph, "NextIV");
    struct og_twin twin = og_twin_new(og_subject, 11);
    uint64_t before = device_bytes();
    int written = 0;

    memcpy(data, plain.data, plain.length);
    CU_ASSERT(og_twin_init(&twin, key.data, iv.data) &&
              EVP_CipherUpdate(twin.ours, data, &written, data,
                               padded_length > 0 ? padded_length : plain.length));
    CU_ASSERT(memcmp(data, expected.data, expected.length) == 0);
    CU_ASSERT(EVP_CIPHER_CTX_get_updated_iv(twin.ours, iv.data, iv.length));
    CU_ASSERT(padded_length > 0 || memcmp(iv.data, next.data, next.length) == 0);
    og_twin_free(&twin);
    CU_ASSERT_EQUAL(device_bytes() - before, padded_length);
}

/*
 * From OpenSSL 3.5. It demands that a key object and its cipher share a provider, so a program
 * fetches the cipher from the key's. See "Limits" in docs/routing.md.
 */
static void an_opaque_key_works_with_its_own_providers_cipher(void)
{
    void *(*import)(OSSL_LIB_CTX *, const char *, uint8_t *, size_t, const char *) =
        dlsym(RTLD_DEFAULT, "EVP_SKEY_import_raw_key");
    int (*init)(EVP_CIPHER_CTX *, const EVP_CIPHER *, void *, const uint8_t *, size_t, int,
                const OSSL_PARAM *) = dlsym(RTLD_DEFAULT, "EVP_CipherInit_SKEY");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "EVP_SKEY_free");
    static const char *const ciphers[][2] = {{"AES-256-CTR", "provider=default"},
                                             {"AES-256-CBC", NULL}};
    uint8_t bytes[32] = {1};

    if (import == NULL || init == NULL || release == NULL) {
        og_test_skip("needs OpenSSL 3.5: scripts/test --full");
        return;
    }
    void *key = import(og_subject, "AES", bytes, sizeof(bytes), NULL);
    for (size_t i = 0; i < OG_COUNT(ciphers); i++) {
        EVP_CIPHER *cipher = EVP_CIPHER_fetch(og_subject, ciphers[i][0], ciphers[i][1]);
        EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
        CU_ASSERT(key != NULL && init(context, cipher, key, bytes, 16, 1, NULL));
        EVP_CIPHER_CTX_free(context);
        EVP_CIPHER_free(cipher);
    }
    release(key);
}

static void the_public_vectors_hold_on_cpu_and_device(void)
{
    static struct og_paragraph paragraph;
    /* Both have the cases of RFC 3686. The second has other ciphers too, and names each. */
    FILE *file = og_vector_file_open("aes-256-ctr.txt");
    size_t cases = 0;

    if (file == NULL)
        file = og_vector_file_open("evpciph_aes_common.txt");
    if (file == NULL) {
        og_test_skip("needs the vectors of RFC 3686, which scripts/test gets");
        return;
    }
    while (og_paragraph_read(file, &paragraph)) {
        const char *cipher = og_paragraph_value(&paragraph, "Cipher");
        if (og_paragraph_value(&paragraph, "Key") == NULL ||
            (cipher != NULL && strcasecmp(cipher, "aes-256-ctr") != 0))
            continue;
        check_vector(&paragraph, 0);
        check_vector(&paragraph, 2 * OG_MIB);
        cases++;
    }
    fclose(file);
    CU_ASSERT(cases >= 3);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(random_streams_match_across_every_carry),
        OG_TEST(a_stream_under_a_mebibyte_stays_on_the_cpu),
        OG_TEST(key_and_iv_come_separately_or_not_at_all),
        OG_TEST(refusals_are_the_default_providers),
        OG_TEST(the_parameters_are_the_default_providers),
        OG_TEST(a_program_may_move_the_counter_through_its_pointer),
        OG_TEST(copies_go_on_by_themselves),
        OG_TEST(a_forked_child_goes_on_without_the_parents_ring),
        OG_TEST(threads_have_streams_of_their_own),
        OG_TEST(the_random_generator_makes_no_system_call),
        OG_TEST(the_cpu_takes_over_from_a_killed_service_and_hands_back),
        OG_TEST(an_opaque_key_works_with_its_own_providers_cipher),
        OG_TEST(the_public_vectors_hold_on_cpu_and_device),
    };

    return og_provider_test_main("cipher", tests, OG_COUNT(tests));
}
