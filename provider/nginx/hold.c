/*
 * nginx takes any result of a handshake but success, "want read" and "want write" as fatal, so it
 * must never meet a paused job. Instead, writing the Certificate message is refused with "want
 * read". nginx then sets its handlers and its timeout, and returns to the event loop. A job takes
 * the handshake from there until the signed message is to be written, which is refused likewise,
 * and nginx does the rest.
 *
 * So resumed and ECDSA handshakes never enter a job, and no callback of nginx runs on a job's
 * 32 KiB stack, which a server_name regex under pcre_jit would overflow.
 */
#include "nginx/hold.h"

#include <ngx_event.h>

#include "nginx/jobs.h"

enum {
    TIMEOUT_EXTENSION_MS = 1000,
};

struct server {
    void (*previous_callback)(const SSL *ssl, int where, int value);
    bool enabled;
};

/* Lives in the connection's pool. */
struct handshake {
    struct og_task task;
    ngx_connection_t *connection;
    BIO *buffer;
    bool in_job;
};

static int server_index = -1;

static const struct server *server_of(const SSL *ssl)
{
    return SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), server_index);
}

static long refuse(BIO *buffer)
{
    BIO_clear_retry_flags(buffer);
    BIO_set_retry_read(buffer);
    return -1;
}

/*
 * A paused job cannot be cancelled, so the connection must outlive it. nginx tries the socket and
 * sees the timeout afterwards. Until then, a timer keeps a worker that is shutting down alive.
 */
static void defer_event(ngx_event_t *event)
{
    if (event->timedout)
        ngx_add_timer(event, TIMEOUT_EXTENSION_MS);
}

static void sign(struct og_task *task)
{
    struct handshake *handshake = (struct handshake *)task;
    ngx_connection_t *connection = handshake->connection;
    ngx_event_handler_pt read_handler = connection->read->handler;
    ngx_event_handler_pt write_handler = connection->write->handler;

    handshake->in_job = true;
    connection->read->handler = defer_event;
    connection->write->handler = defer_event;
    SSL_do_handshake(connection->ssl->connection);
    connection->read->handler = read_handler;
    connection->write->handler = write_handler;
}

/* After a failure, nginx's own attempt fails too and closes the connection. */
static void hand_back(struct og_task *task)
{
    struct handshake *handshake = (struct handshake *)task;
    ngx_connection_t *connection = handshake->connection;

    if (ERR_peek_error() != 0)
        ngx_ssl_error(NGX_LOG_ERR, connection->log, 0, "asynchronous SSL_do_handshake() failed");
    BIO_set_callback_ex(handshake->buffer, NULL);
    connection->read->handler(connection->read);
}

static void cancel(void *handshake)
{
    og_jobs_cancel(&((struct handshake *)handshake)->task);
}

/* By name, because OpenSSL 3.2 renumbered the states and a module may outlive that upgrade. */
static bool is_in_state(const SSL *ssl, const char *name)
{
    return strcmp(SSL_state_string(ssl), name) == 0;
}

/* Plain or compressed. */
static bool writes_certificate(const SSL *ssl)
{
    return is_in_state(ssl, "TWSC") || is_in_state(ssl, "TWSCC");
}

/* Under TLS 1.2, a stapled status comes between the certificate and the signature. */
static bool is_yet_to_sign(const SSL *ssl)
{
    return writes_certificate(ssl) || is_in_state(ssl, "TWCS");
}

static bool should_hold(const SSL *ssl)
{
    const struct server *server = server_of(ssl);
    const EVP_PKEY *key = SSL_get_privatekey(ssl);

    return server != NULL && server->enabled && key != NULL &&
           (EVP_PKEY_get_id(key) == EVP_PKEY_RSA || EVP_PKEY_get_id(key) == EVP_PKEY_RSA_PSS) &&
           SSL_CIPHER_get_kx_nid(SSL_get_pending_cipher(ssl)) != NID_kx_rsa;
}

/* Called before each operation of a BIO, which goes ahead if `result` is returned, and after it. */
#define BIO_CALLBACK(name)                                                                         \
    static long name(BIO *bio, int operation, __attribute__((unused)) const char *pointer,         \
                     __attribute__((unused)) size_t length, __attribute__((unused)) int command,   \
                     __attribute__((unused)) long number, int result,                              \
                     __attribute__((unused)) size_t *processed)

BIO_CALLBACK(while_held)
{
    if (operation != BIO_CB_WRITE)
        return result;

    const struct handshake *handshake = (void *)BIO_get_callback_arg(bio);
    bool passes = handshake->in_job && is_yet_to_sign(handshake->connection->ssl->connection);
    return passes ? result : refuse(bio);
}

/* False without memory, and the handshake then blocks. */
static bool hold(ngx_connection_t *connection, BIO *buffer)
{
    ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(connection->pool, sizeof(struct handshake));

    if (cleanup == NULL)
        return false;

    struct handshake *handshake = cleanup->data;
    *handshake = (struct handshake){
        .task = {.run = sign, .finish = hand_back},
        .connection = connection,
        .buffer = buffer,
    };
    cleanup->handler = cancel;
    BIO_set_callback_arg(buffer, (char *)handshake);
    BIO_set_callback_ex(buffer, while_held);
    og_jobs_submit(&handshake->task);
    return true;
}

BIO_CALLBACK(await_certificate)
{
    if (operation != BIO_CB_WRITE)
        return result;

    const SSL *ssl = (void *)BIO_get_callback_arg(bio);
    if (!writes_certificate(ssl))
        return result;
    BIO_set_callback_ex(bio, NULL);
    return should_hold(ssl) && hold(ngx_ssl_get_connection(ssl), bio) ? refuse(bio) : result;
}

/*
 * Handshake messages are written to a buffer that OpenSSL puts in front of the socket. No call
 * returns that buffer, but the socket's BIO is told of it.
 */
BIO_CALLBACK(await_buffer)
{
    if (operation == BIO_CB_CTRL && command == BIO_CTRL_PUSH && pointer != NULL) {
        BIO *buffer = (BIO *)pointer;

        BIO_set_callback_arg(buffer, BIO_get_callback_arg(bio));
        BIO_set_callback_ex(buffer, await_certificate);
        BIO_set_callback_ex(bio, NULL);
    }
    return result;
}

static void on_progress(const SSL *ssl, int where, int value)
{
    const struct server *server = server_of(ssl);

    if (server->previous_callback != NULL)
        server->previous_callback(ssl, where, value);
    if (where != SSL_CB_HANDSHAKE_START || !SSL_in_before(ssl))
        return;

    /* QUIC has no socket here, and a handshake path of its own. */
    BIO *socket = SSL_get_wbio(ssl);
    if (socket != NULL && BIO_method_type(socket) == BIO_TYPE_SOCKET &&
        BIO_get_callback_ex(socket) == NULL) {
        BIO_set_callback_arg(socket, (char *)ssl);
        BIO_set_callback_ex(socket, await_buffer);
    }
}

ngx_int_t og_hold_watch(ngx_conf_t *cf, SSL_CTX *context, bool enabled)
{
    if (server_index < 0)
        server_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, NULL);

    struct server *server = SSL_CTX_get_ex_data(context, server_index);
    if (server != NULL) {
        server->enabled |= enabled;
        return NGX_OK;
    }

    server = ngx_palloc(cf->pool, sizeof(*server));
    if (server == NULL || SSL_CTX_set_ex_data(context, server_index, server) != 1) {
        ngx_ssl_error(NGX_LOG_EMERG, cf->log, 0, "ssl_gpu_async: SSL_CTX_set_ex_data() failed");
        return NGX_ERROR;
    }
    *server = (struct server){SSL_CTX_get_info_callback(context), enabled};
    SSL_CTX_set_info_callback(context, on_progress);
    return NGX_OK;
}
