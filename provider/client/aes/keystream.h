/*
 * Keeps one stream's buffer filled ahead of it, and hands out keystream once it has been checked.
 * Positions count bytes from the stream's start, are multiples of 16, and only rise.
 */
#ifndef OG_CLIENT_AES_KEYSTREAM_H
#define OG_CLIENT_AES_KEYSTREAM_H

#include "client/aes/keystream_buffer.h"
#include "client/aes/stream.h"

/* The stretch of the stream that begins at the last position asked for. */
struct og_stretch {
    const uint8_t *keystream; /* that of `start`; NULL where the CPU must compute it */
    uint64_t start, end;
};

struct og_keystream {
    struct og_keystream_buffer *buffer;
    bool waits; /* for late keystream, instead of leaving that piece to the CPU */
    /* Segments are used in turn. Those from `head` up to `tail` lie ahead, in that order. */
    uint64_t head, tail;
    uint64_t frontier; /* where the last one ends */
    uint64_t gap;      /* bytes left to the CPU between two segments, while the bus is full */
    unsigned missed;   /* segments in a row that came too late to be of any use */
    uint64_t random;
};

/* Takes the buffer, which the caller gives back in the end. */
void og_keystream_start(struct og_keystream *keystream, struct og_keystream_buffer *buffer,
                        bool waits);

/*
 * The cipher's counter stands at `position`. Returns OG_CPU_NONE, or else why the buffer must be
 * given up. Keystream from an earlier stretch is void after this.
 */
enum og_cpu_reason og_keystream_next(struct og_keystream *keystream,
                                     const struct og_cpu_cipher *cipher, uint64_t position,
                                     struct og_stretch *stretch);

#endif
