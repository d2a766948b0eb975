/*
 * A TLS 1.3 client that does no public-key arithmetic and so has no secrecy, for load only. Its
 * X25519 share is the base point, which makes the shared secret the server's own share. It checks
 * the server's Finished, but neither its certificate nor its signature. The server's work is that
 * of any full handshake, followed by one request for /health.
 */
#ifndef OG_BENCH_TLS_HANDSHAKE_H
#define OG_BENCH_TLS_HANDSHAKE_H

#include "schedule.h"

enum og_progress {
    OG_UNDER_WAY,
    OG_SUCCEEDED,
    OG_FAILED
};

struct og_handshake {
    enum {
        OG_AWAIT_HELLO,
        OG_AWAIT_FINISHED,
        OG_AWAIT_RESPONSE
    } stage;
    struct og_schedule schedule;
    size_t input_length, messages_length, output_length;
    uint8_t input[17 * 1024];    /* records, appended by the caller */
    uint8_t messages[17 * 1024]; /* the start of a handshake message that spans records */
    uint8_t output[256];         /* for the caller to send */
};

/* Leaves the ClientHello in `output`. */
void og_handshake_begin(struct og_handshake *handshake);
/* Consumes the whole records in `input`. `cipher` is any context set up for AES-128-GCM. */
enum og_progress og_handshake_advance(struct og_handshake *handshake, EVP_CIPHER_CTX *cipher);

#endif
