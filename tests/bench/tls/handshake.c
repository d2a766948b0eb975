#include "handshake.h"

#include <string.h>

enum {
    CHANGE_CIPHER_SPEC = 20,
    HANDSHAKE = 22,
    APPLICATION_DATA = 23,

    SERVER_HELLO = 2,
    FINISHED = 20,
    MESSAGE_HEADER_BYTES = 4,

    KEY_SHARE = 51,
    SHARE_BYTES = 32,
    /* With no session id: header, version, random, empty id, suite, compression, total length. */
    HELLO_EXTENSIONS_OFFSET = MESSAGE_HEADER_BYTES + 2 + 32 + 1 + 2 + 1 + 2,
};

/* clang-format off */
static const uint8_t client_hello[137] = {
    HANDSHAKE, 3, 1, 0, 132,
    1, 0, 0, 128, 3, 3,                  /* then a random of zeros */
    [43] = 0,                            /* no session id */
    0, 2, 0x13, 0x01, 1, 0,              /* one suite, no compression */
    0, 85,
    0, 0, 0, 14, 0, 12, 0, 0, 9, 'l', 'o', 'c', 'a', 'l', 'h', 'o', 's', 't',
    0, 43, 0, 3, 2, 3, 4,                /* TLS 1.3 */
    0, 10, 0, 4, 0, 2, 0, 29,            /* X25519 */
    0, 13, 0, 6, 0, 4, 4, 3, 8, 4,       /* ECDSA P-256 and RSA-PSS, with SHA-256 */
    0, KEY_SHARE, 0, 38, 0, 36, 0, 29, 0, SHARE_BYTES, 9, /* and 31 zeros */
};
/* clang-format on */

static const char request[] =
    "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
static const char success[] = "HTTP/1.1 200";

static size_t read_16(const uint8_t *bytes)
{
    return (size_t)bytes[0] << 8 | bytes[1];
}

void og_handshake_begin(struct og_handshake *handshake)
{
    handshake->stage = OG_AWAIT_HELLO;
    handshake->input_length = handshake->messages_length = 0;
    handshake->output_length = sizeof(client_hello);
    memcpy(handshake->output, client_hello, sizeof(client_hello));
    SHA256_Init(&handshake->schedule.transcript);
    SHA256_Update(&handshake->schedule.transcript, client_hello + OG_RECORD_HEADER_BYTES,
                  sizeof(client_hello) - OG_RECORD_HEADER_BYTES);
}

static bool take_hello(struct og_handshake *handshake, const uint8_t *hello, size_t length)
{
    const size_t share_extension_bytes = 8 + SHARE_BYTES;

    SHA256_Update(&handshake->schedule.transcript, hello, length);
    for (size_t at = HELLO_EXTENSIONS_OFFSET; at + share_extension_bytes <= length;
         at += 4 + read_16(hello + at + 2)) {
        if (read_16(hello + at) == KEY_SHARE) {
            og_schedule_enter_handshake(&handshake->schedule, hello + at + 8);
            handshake->stage = OG_AWAIT_FINISHED;
            return hello[0] == SERVER_HELLO;
        }
    }
    return false;
}

static bool put_record(struct og_handshake *handshake, EVP_CIPHER_CTX *cipher, uint8_t type,
                       const void *content, uint8_t length)
{
    uint8_t *record = handshake->output + handshake->output_length;
    uint8_t header[OG_RECORD_HEADER_BYTES] = {APPLICATION_DATA, 3, 3, 0, length + 1 + OG_TAG_BYTES};

    *(uint8_t *)mempcpy(mempcpy(record, header, sizeof(header)), content, length) = type;
    handshake->output_length += sizeof(header) + header[4];
    return og_record_crypt(cipher, &handshake->schedule.client, true, record, length + 1);
}

static bool take_finished(struct og_handshake *handshake, EVP_CIPHER_CTX *cipher,
                          const uint8_t *message, size_t length)
{
    struct og_schedule *schedule = &handshake->schedule;
    uint8_t finished[MESSAGE_HEADER_BYTES + OG_HASH_BYTES] = {FINISHED, 0, 0, OG_HASH_BYTES};

    og_schedule_finished(schedule, &schedule->server, finished + MESSAGE_HEADER_BYTES);
    if (length != sizeof(finished) || memcmp(message, finished, length) != 0)
        return false;
    SHA256_Update(&schedule->transcript, message, length);
    og_schedule_finished(schedule, &schedule->client, finished + MESSAGE_HEADER_BYTES);
    if (!put_record(handshake, cipher, HANDSHAKE, finished, sizeof(finished)))
        return false;
    og_schedule_enter_application(schedule);
    handshake->stage = OG_AWAIT_RESPONSE;
    return put_record(handshake, cipher, APPLICATION_DATA, request, sizeof(request) - 1);
}

static bool take_messages(struct og_handshake *handshake, EVP_CIPHER_CTX *cipher,
                          const uint8_t *content, size_t content_length)
{
    uint8_t *message = handshake->messages;
    size_t left = handshake->messages_length + content_length;

    if (left > sizeof(handshake->messages))
        return false;
    memcpy(message + handshake->messages_length, content, content_length);
    while (left >= MESSAGE_HEADER_BYTES) {
        size_t length = MESSAGE_HEADER_BYTES + ((size_t)message[1] << 16 | read_16(message + 2));
        if (length > left)
            break;
        if (message[0] == FINISHED)
            return take_finished(handshake, cipher, message, length);
        SHA256_Update(&handshake->schedule.transcript, message, length);
        message += length;
        left -= length;
    }
    memmove(handshake->messages, message, left);
    handshake->messages_length = left;
    return true;
}

static enum og_progress take_record(struct og_handshake *handshake, EVP_CIPHER_CTX *cipher,
                                    uint8_t *record, size_t length)
{
    const uint8_t *content = record + OG_RECORD_HEADER_BYTES;

    if (record[0] == CHANGE_CIPHER_SPEC)
        return OG_UNDER_WAY;
    if (handshake->stage == OG_AWAIT_HELLO)
        return record[0] == HANDSHAKE && take_hello(handshake, content, length) ? OG_UNDER_WAY
                                                                                : OG_FAILED;
    if (length <= OG_TAG_BYTES ||
        !og_record_crypt(cipher, &handshake->schedule.server, false, record, length - OG_TAG_BYTES))
        return OG_FAILED;

    /* The last byte is the true type, from a server that does not pad. */
    length -= OG_TAG_BYTES + 1;
    if (content[length] == HANDSHAKE)
        return handshake->stage == OG_AWAIT_RESPONSE ||
                       take_messages(handshake, cipher, content, length)
                   ? OG_UNDER_WAY
                   : OG_FAILED;
    return handshake->stage == OG_AWAIT_RESPONSE && content[length] == APPLICATION_DATA &&
                   length >= strlen(success) && memcmp(content, success, strlen(success)) == 0
               ? OG_SUCCEEDED
               : OG_FAILED;
}

enum og_progress og_handshake_advance(struct og_handshake *handshake, EVP_CIPHER_CTX *cipher)
{
    enum og_progress progress = OG_UNDER_WAY;
    uint8_t *record = handshake->input;
    size_t left = handshake->input_length;

    handshake->output_length = 0;
    while (progress == OG_UNDER_WAY && left >= OG_RECORD_HEADER_BYTES) {
        size_t length = read_16(record + 3);
        if (OG_RECORD_HEADER_BYTES + length > left)
            break;
        progress = take_record(handshake, cipher, record, length);
        record += OG_RECORD_HEADER_BYTES + length;
        left -= OG_RECORD_HEADER_BYTES + length;
    }
    memmove(handshake->input, record, left);
    handshake->input_length = left;
    return progress;
}
