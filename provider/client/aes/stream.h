/*
 * A long AES-256-CTR stream: decides which of its pieces take keystream from the device, and does
 * them. A stream belongs to one thread at a time. It never pauses an async job.
 */
#ifndef OG_CLIENT_AES_STREAM_H
#define OG_CLIENT_AES_STREAM_H

#include <stddef.h>
#include <stdint.h>

enum {
    /* For less than this the CPU's cipher is as quick. */
    OG_STREAM_SHORTEST_UPDATE = 512,
};

struct og_client;
struct og_stream;

/* OpenSSL's own cipher, at a block boundary. Its counter is the stream's only one. */
struct og_cpu_cipher {
    const uint8_t *key;
    uint8_t *counter; /* the next block's; `crypt` reads and advances it */
    void (*crypt)(void *context, uint8_t *output, const uint8_t *input, size_t length);
    void *context;
};

/* How many bytes under one key and IV make a stream long. Takes no lock. */
uint64_t og_stream_threshold(const struct og_client *client);

/* Copies `cipher` but not what it points to. NULL if memory is short. */
struct og_stream *og_stream_new(struct og_client *client, const struct og_cpu_cipher *cipher,
                                uint64_t position);
/* Wipes its keystream. The cipher has done what lies before `position`, and is not used here. */
void og_stream_free(struct og_stream *stream, uint64_t position);

/*
 * Whole blocks at `position`, between buffers that are the same or do not overlap. The caller may
 * use the cipher by itself between calls, and should do so up to the position that this returns.
 */
uint64_t og_stream_crypt(struct og_stream *stream, uint64_t position, uint8_t *output,
                         const uint8_t *input, size_t length);

#endif
