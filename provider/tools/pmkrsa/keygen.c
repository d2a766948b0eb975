/* Generates a key set on all cores. */
#include <pthread.h>
#include <stdatomic.h>

#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "base/cores.h"
#include "tools/pmkrsa/complain.h"
#include "tools/pmkrsa/key_set.h"
#include "tools/pmkrsa/progress.h"

struct key_set_work {
    size_t count;
    unsigned bits;
    _Atomic size_t begun, finished;
    struct og_progress progress;
    EVP_PKEY *keys[OG_MOST_KEYS];
};

static void *generate(void *argument)
{
    struct key_set_work *work = argument;

    for (size_t i = work->begun++; i < work->count; i = work->begun++) {
        work->keys[i] = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)work->bits);
        og_progress_show(&work->progress, ++work->finished);
    }
    return NULL;
}

static void generate_in_parallel(struct key_set_work *work)
{
    pthread_t helpers[OG_MOST_KEYS];
    const size_t cores = og_core_count();
    size_t started = 0;

    og_progress_begin(&work->progress, "generating", work->count, 1, "keys");
    while (started + 1 < work->count && started + 1 < cores &&
           pthread_create(&helpers[started], NULL, generate, work) == 0)
        started++;
    generate(work);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    og_progress_end(&work->progress);
}

static bool write_keys(const struct key_set_work *work, struct og_output *output, bool is_private)
{
    BIO *memory = BIO_new(BIO_s_secmem());
    bool good = memory != NULL;
    char *text = NULL;

    for (size_t i = 0; good && i < work->count; i++)
        good =
            work->keys[i] != NULL &&
            (is_private ? PEM_write_bio_PrivateKey(memory, work->keys[i], NULL, NULL, 0, NULL, NULL)
                        : PEM_write_bio_PUBKEY(memory, work->keys[i]));
    long length = good ? BIO_get_mem_data(memory, &text) : 0;
    output->must_reach_disk = true;
    good = good ? og_output_write(output, text, (size_t)length) && og_output_finish(output)
                : og_complain("OpenSSL could not generate the keys");
    BIO_free(memory);
    return good;
}

static bool spare_old_content(struct og_output *output)
{
    output->must_be_new = output->place.free_name[0] != '\0';
    return output->place.size == 0 ||
           og_complain("%s exists and is not empty: choose another file, or give --force. What was "
                       "encrypted for a replaced key set can never be decrypted",
                       output->name);
}

bool og_key_set_generate(size_t count, unsigned bits, const char *private_path,
                         const char *public_path, bool replaces)
{
    struct key_set_work work = {.count = count, .bits = bits};
    struct og_output private_file, public_file = {.fd = -1};
    bool good = og_output_open(&private_file, private_path, OG_OWNER_ONLY) &&
                og_output_open(&public_file, public_path, OG_ANYONE);

    if (good && og_same_place(&private_file.place, &public_file.place))
        good = og_complain("--out and --pubout are the same file");
    if (good && !replaces)
        good = spare_old_content(&private_file) && spare_old_content(&public_file);
    if (good)
        generate_in_parallel(&work);
    good = good && write_keys(&work, &private_file, true) &&
           write_keys(&work, &public_file, false) && og_output_commit(&private_file) &&
           og_output_commit(&public_file);
    og_output_close(&private_file);
    og_output_close(&public_file);
    for (size_t i = 0; i < count; i++)
        EVP_PKEY_free(work.keys[i]);
    return good;
}
