#include "tests/relay/certificates.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

enum {
    MOST_PATHS = 256,
    PATH_BYTES = 96,
    DAY_S = 86400,
};

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

static char folder[] = "/tmp/ossl-gpu-relay-XXXXXX";
static char paths[MOST_PATHS][PATH_BYTES];
static size_t path_count;
static pid_t owner;

static void remove_folder(void)
{
    if (getpid() != owner)
        return;
    for (size_t i = 0; i < path_count; i++)
        unlink(paths[i]);
    rmdir(folder);
}

const char *og_certificate_path(const char *label, const char *suffix)
{
    size_t found = 0;

    if (owner == 0 && (mkdtemp(folder) == NULL || atexit(remove_folder) != 0))
        err(EXIT_FAILURE, "%s", folder);
    if (path_count == MOST_PATHS)
        errx(EXIT_FAILURE, "too many files");
    owner = getpid();
    snprintf(paths[path_count], PATH_BYTES, "%s/%s%s", folder, label, suffix);
    while (strcmp(paths[found], paths[path_count]) != 0)
        found++;
    path_count += found == path_count;
    return paths[found];
}

static void extend(X509 *certificate, int kind, const char *value)
{
    if (value[0] == '\0')
        return;
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, kind, value);
    if (extension == NULL || !X509_add_ext(certificate, extension, -1))
        errx(EXIT_FAILURE, "bad extension %s", value);
    X509_EXTENSION_free(extension);
}

/* Without an issuer it is an authority. */
static struct identity make_identity(struct og_certificate_order order,
                                     const struct identity *issuer)
{
    const struct identity made = {EVP_EC_gen("P-256"), X509_new()};
    const struct identity *signer = issuer != NULL ? issuer : &made;
    X509 *certificate = made.certificate;

    X509_set_version(certificate, X509_VERSION_3);
    X509_set_pubkey(certificate, made.key);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S);
    X509_gmtime_adj(X509_getm_notAfter(certificate),
                    order.seconds_left != 0 ? order.seconds_left : DAY_S);
    if (order.subject != NULL)
        X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_ASC,
                                   (const unsigned char *)order.subject, -1, -1, 0);
    X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate));
    if (issuer == NULL) {
        extend(certificate, NID_basic_constraints, "critical,CA:TRUE");
    } else {
        extend(certificate, NID_ext_key_usage,
               order.usage != NULL ? order.usage : "serverAuth,clientAuth");
        extend(certificate, NID_subject_alt_name,
               order.alternative_names != NULL ? order.alternative_names
                                               : "DNS:" OG_TEST_HOST ",IP:127.0.0.1");
    }
    if (!X509_sign(certificate, signer->key, EVP_sha256()))
        errx(EXIT_FAILURE, "cannot sign a certificate");
    return made;
}

static const struct identity *authority(bool other)
{
    static struct identity made[2];

    if (made[other].key == NULL)
        made[other] = make_identity(
            (struct og_certificate_order){.subject = other ? "other" : "usual"}, NULL);
    return &made[other];
}

static const char *replace_file(const char *label, const char *suffix, X509 *certificate,
                                EVP_PKEY *key)
{
    const char *draft = og_certificate_path("draft", ""),
               *path = og_certificate_path(label, suffix);
    FILE *file = fopen(draft, "we");

    if (file == NULL ||
        !(key != NULL ? PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL)
                      : PEM_write_X509(file, certificate)) ||
        fclose(file) != 0 || rename(draft, path) != 0)
        err(EXIT_FAILURE, "%s", path);
    return path;
}

struct og_tls_files og_certificate_issue(const char *label, struct og_certificate_order order)
{
    /* The machine's TLS policy plays no part, and a service's threads may outlast main. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    const struct identity made = make_identity(order, authority(order.other_issuer));
    const struct og_tls_files files = {
        replace_file(label, ".pem", made.certificate, NULL),
        replace_file(label, ".key", NULL, made.key),
        replace_file(label, "-ca.pem", authority(order.trusts_other_issuer)->certificate, NULL),
    };

    EVP_PKEY_free(made.key);
    X509_free(made.certificate);
    return files;
}
