#include "service/network/tls.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/stat.h>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/wait.h"
#include "service/status/log.h"

#define LOOK_INTERVAL_NS OG_NS_PER_S

enum {
    FILES = 3,
    /* Lets one system call bring in two full records. */
    READ_BUFFER_BYTES = 34 * 1024,
    MOST_CHAIN_BYTES = 32 * 1024,
};

/* Differs after a write, a rename over the file, or a change of a link on the way to it. */
struct file_stamp {
    uint64_t inode, bytes, changed_ns;
};

struct og_tls {
    struct og_tls_files files;
    FILE *log;
    pthread_t thread;
    sem_t stop;
    struct file_stamp stamps[FILES]; /* of the files last tried, whether or not they loaded */

    pthread_mutex_t lock; /* of `context`, and of writing the two that go with it */
    SSL_CTX *context;
    _Atomic unsigned generation;
    _Atomic time_t expiry;
};

const char *og_tls_take_error(const SSL *ssl)
{
    long verdict = ssl != NULL ? SSL_get_verify_result(ssl) : X509_V_OK;
    unsigned long error = ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(error) ? strerrordesc_np(ERR_GET_REASON(error))
                                                 : ERR_reason_error_string(error);

    ERR_clear_error();
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH)
        return "that name is not in its subjectAltName, and a common name does not count";
    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    return error != 0 && reason != NULL &&
                   ERR_GET_REASON(error) != SSL_R_UNEXPECTED_EOF_WHILE_READING
               ? reason
               : "the connection was closed";
}

static time_t expiry_of(const X509 *certificate)
{
    struct tm date;

    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &date) ? timegm(&date) : 0;
}

static bool has_subject(const X509 *certificate)
{
    return X509_NAME_entry_count(X509_get_subject_name(certificate)) > 0;
}

/* Peers without any name could not be told apart. */
static int require_a_name(int is_good, X509_STORE_CTX *check)
{
    const X509 *certificate = X509_STORE_CTX_get0_cert(check);

    if (!is_good || has_subject(certificate))
        return is_good;
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool is_named = sk_GENERAL_NAME_num(names) > 0;
    GENERAL_NAMES_free(names);
    if (!is_named)
        X509_STORE_CTX_set_error(check, X509_V_ERR_SUBJECT_NAME_EMPTY);
    return is_named;
}

static bool set_rules(SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, require_a_name);
    /* Keys pass through the library's buffers. Without resumption every peer shows its chain. */
    SSL_CTX_set_options(context, SSL_OP_CLEANSE_PLAINTEXT | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_max_cert_list(context, MOST_CHAIN_BYTES);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* The other end has the authority already, and parsing it is a large part of a handshake. */
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_BUFFER_BYTES);
    /* An encrypted key then fails, instead of asking at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    /* The authority may be an intermediate one, whose root then vouches for nobody. */
    return X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN) &&
           SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_num_tickets(context, 0);
}

static bool load(struct og_tls *tls)
{
    const struct og_tls_files *files = &tls->files;
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    const char *unusable = NULL;

    if (context == NULL || !set_rules(context) ||
        SSL_CTX_use_certificate_chain_file(context, files->certificate) != 1)
        unusable = files->certificate;
    else if (SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(context) != 1)
        unusable = files->key;
    else if (SSL_CTX_load_verify_file(context, files->authority) != 1)
        unusable = files->authority;
    if (unusable != NULL) {
        og_log(tls->log, "cannot use %s: %s%s", unusable, og_tls_take_error(NULL),
               tls->context != NULL ? "; keeping the former certificates" : "");
        SSL_CTX_free(context);
        return false;
    }
    pthread_mutex_lock(&tls->lock);
    SSL_CTX *former = tls->context;
    tls->context = context;
    tls->generation++;
    tls->expiry = expiry_of(SSL_CTX_get0_certificate(context));
    pthread_mutex_unlock(&tls->lock);
    SSL_CTX_free(former);
    return true;
}

/* Before a load, so that a write during it is noticed the next time. */
static bool files_have_changed(struct og_tls *tls)
{
    const char *const paths[FILES] = {tls->files.certificate, tls->files.key, tls->files.authority};
    bool changed = false;

    for (size_t i = 0; i < FILES; i++) {
        struct stat file = {0};
        stat(paths[i], &file);
        const struct file_stamp stamp = {file.st_ino, file.st_size,
                                         file.st_ctim.tv_sec * OG_NS_PER_S + file.st_ctim.tv_nsec};
        changed |= memcmp(&stamp, &tls->stamps[i], sizeof(stamp)) != 0;
        tls->stamps[i] = stamp;
    }
    return changed;
}

static void *watch_files(void *argument)
{
    struct og_tls *tls = argument;

    for (;;) {
        const struct timespec next = og_timespec(og_now_ns() + LOOK_INTERVAL_NS);
        if (sem_clockwait(&tls->stop, CLOCK_MONOTONIC, &next) == 0)
            return NULL;
        if (files_have_changed(tls) && load(tls))
            og_log(tls->log, "loaded the renewed certificate files");
    }
}

static void free_tls(struct og_tls *tls)
{
    SSL_CTX_free(tls->context);
    sem_destroy(&tls->stop);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
}

struct og_tls *og_tls_start(const struct og_tls_files *files, FILE *log)
{
    struct og_tls *tls = calloc(1, sizeof(*tls));

    if (tls == NULL)
        return NULL;
    tls->files = *files;
    tls->log = log;
    sem_init(&tls->stop, 0, 0);
    pthread_mutex_init(&tls->lock, NULL);
    files_have_changed(tls);
    if (load(tls) && pthread_create(&tls->thread, NULL, watch_files, tls) == 0)
        return tls;
    free_tls(tls);
    return NULL;
}

void og_tls_stop(struct og_tls *tls)
{
    if (tls == NULL)
        return;
    sem_post(&tls->stop);
    pthread_join(tls->thread, NULL);
    free_tls(tls);
}

unsigned og_tls_generation(const struct og_tls *tls)
{
    return tls->generation;
}

time_t og_tls_expiry(const struct og_tls *tls)
{
    return tls->expiry;
}

static bool require_host(SSL *ssl, const char *host)
{
    X509_VERIFY_PARAM *rules = SSL_get0_param(ssl);
    size_t length = strlen(host);

    if (X509_VERIFY_PARAM_set1_ip_asc(rules, host))
        return true;
    ERR_clear_error();
    /* Otherwise a relay's certificate could pass for that of an upstream of its common name. */
    X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                               X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* A final dot only tells the resolver that the name is complete. */
    return X509_VERIFY_PARAM_set1_host(rules, host, length - (host[length - 1] == '.'));
}

SSL *og_tls_begin(struct og_tls *tls, int socket, const char *host, unsigned *generation)
{
    pthread_mutex_lock(&tls->lock);
    SSL *ssl = SSL_new(tls->context);
    *generation = tls->generation;
    pthread_mutex_unlock(&tls->lock);

    if (ssl == NULL || !SSL_set_fd(ssl, socket) || (host != NULL && !require_host(ssl, host))) {
        SSL_free(ssl);
        ERR_clear_error();
        return NULL;
    }
    if (host != NULL)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    return ssl;
}

time_t og_tls_peer_expiry(const SSL *ssl)
{
    STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
    time_t earliest = 0;

    for (int i = 0; i < sk_X509_num(chain); i++) {
        time_t expiry = expiry_of(sk_X509_value(chain, i));
        if (i == 0 || expiry < earliest)
            earliest = expiry;
    }
    return earliest;
}

bool og_tls_still_trusts(struct og_tls *tls, SSL *ssl, unsigned *generation)
{
    pthread_mutex_lock(&tls->lock);
    SSL_CTX *context = SSL_CTX_up_ref(tls->context) ? tls->context : NULL;
    *generation = tls->generation;
    pthread_mutex_unlock(&tls->lock);

    X509_STORE_CTX *check = X509_STORE_CTX_new();
    bool trusts =
        context != NULL && check != NULL &&
        X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), SSL_get0_peer_certificate(ssl),
                            SSL_get_peer_cert_chain(ssl)) &&
        X509_STORE_CTX_set_default(check, SSL_is_server(ssl) ? "ssl_client" : "ssl_server") &&
        X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(check), SSL_get0_param(ssl)) &&
        X509_verify_cert(check) == 1;

    X509_STORE_CTX_free(check);
    SSL_CTX_free(context);
    ERR_clear_error();
    return trusts;
}

/* This and the next print a name for people, and return the length of an encoding, or below 1. */
static int encode_subject(const X509 *certificate, BIO *text, uint8_t **encoded)
{
    X509_NAME_print_ex(text, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
    return i2d_X509_NAME(X509_get_subject_name(certificate), encoded);
}

/* Issuers such as cert-manager leave the subject empty unless they are told otherwise. */
static int encode_alternative_names(const X509 *certificate, BIO *text, uint8_t **encoded)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    int length = 0;

    if (sk_GENERAL_NAME_num(names) > 0) {
        GENERAL_NAME_print(text, sk_GENERAL_NAME_value(names, 0));
        length = i2d_GENERAL_NAMES(names, encoded);
    }
    GENERAL_NAMES_free(names);
    return length;
}

bool og_tls_peer_identity(const SSL *ssl, char name[OG_TLS_NAME_BYTES], uint64_t *hash)
{
    const X509 *certificate = SSL_get0_peer_certificate(ssl);
    BIO *text = BIO_new(BIO_s_mem());
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0}, *encoded = NULL;

    if (text == NULL)
        return false;
    int length = has_subject(certificate) ? encode_subject(certificate, text, &encoded)
                                          : encode_alternative_names(certificate, text, &encoded);
    bool hashed = length > 0 && EVP_Digest(encoded, length, digest, NULL, EVP_sha256(), NULL);

    memset(name, 0, OG_TLS_NAME_BYTES);
    BIO_read(text, name, OG_TLS_NAME_BYTES - 1);
    memcpy(hash, digest, sizeof(*hash));
    OPENSSL_free(encoded);
    BIO_free(text);
    return hashed;
}
