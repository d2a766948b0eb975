/* TLS 1.3's key schedule and record protection (RFC 8446), for TLS_AES_128_GCM_SHA256. */
#ifndef OG_BENCH_TLS_SCHEDULE_H
#define OG_BENCH_TLS_SCHEDULE_H

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    OG_HASH_BYTES = 32,
    OG_RECORD_HEADER_BYTES = 5,
    OG_TAG_BYTES = 16,
};

struct og_direction {
    uint8_t secret[OG_HASH_BYTES], key[16], iv[12];
    uint64_t sequence;
};

struct og_schedule {
    SHA256_CTX transcript;
    uint8_t secret[OG_HASH_BYTES];
    struct og_direction client, server;
};

/* After the ServerHello. */
void og_schedule_enter_handshake(struct og_schedule *schedule, const uint8_t shared[32]);
/* After the server's Finished. */
void og_schedule_enter_application(struct og_schedule *schedule);
/* The body of that side's Finished message, over the transcript so far. */
void og_schedule_finished(const struct og_schedule *schedule, const struct og_direction *side,
                          uint8_t verify[OG_HASH_BYTES]);

/* In place. `length` counts what lies between the record's header and its tag. */
bool og_record_crypt(EVP_CIPHER_CTX *cipher, struct og_direction *side, bool encrypt,
                     uint8_t *record, int length);

#endif
