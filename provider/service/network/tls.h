/*
 * Mutual TLS 1.3 from three files, which a thread loads again when they change. Any thread may
 * make these calls.
 */
#ifndef OG_SERVICE_NETWORK_TLS_H
#define OG_SERVICE_NETWORK_TLS_H

#include <stdbool.h>
#include <stdio.h>

#include <openssl/ssl.h>

#include "base/must_use.h"

enum {
    OG_TLS_NAME_BYTES = 128,
};

struct og_tls_files {
    const char *certificate, *key, *authority;
};

struct og_tls;

/* NULL, with the reason logged, if the files cannot be used. */
OG_MUST_USE struct og_tls *og_tls_start(const struct og_tls_files *files, FILE *log);
void og_tls_stop(struct og_tls *tls);

/* Rises each time new files take effect. */
unsigned og_tls_generation(const struct og_tls *tls);
/* When this end's own certificate expires. */
time_t og_tls_expiry(const struct og_tls *tls);

/*
 * One end of a connection, before its handshake. It accepts if `host` is NULL. Otherwise it
 * connects, and the other end must prove to have that name or address in its subjectAltName.
 */
OG_MUST_USE SSL *og_tls_begin(struct og_tls *tls, int socket, const char *host,
                              unsigned *generation);

/* These are for after the handshake. The first gives the earliest expiry in the peer's chain. */
time_t og_tls_peer_expiry(const SSL *ssl);
/* Verifies the peer's chain again, against the latest files, and says which those are. */
OG_MUST_USE bool og_tls_still_trusts(struct og_tls *tls, SSL *ssl, unsigned *generation);
/* The subject and its hash; without one, the first alternative name and a hash of them all. */
OG_MUST_USE bool og_tls_peer_identity(const SSL *ssl, char name[OG_TLS_NAME_BYTES], uint64_t *hash);

/* Why this thread's last call on `ssl` failed, as static text. Clears the thread's errors. */
const char *og_tls_take_error(const SSL *ssl);

#endif
