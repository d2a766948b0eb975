/*
 * All that a client and the service share: messages on a SOCK_SEQPACKET unix socket, and the layout
 * of one shared region per connection. Any change to either raises OG_PROTOCOL_VERSION.
 *
 * The client can write every byte of the region at any time, so the service copies a value once
 * before it believes it, and keeps its own copy of everything that it publishes.
 */
#ifndef OG_PROTOCOL_PROTOCOL_H
#define OG_PROTOCOL_PROTOCOL_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
    OG_PROTOCOL_MAGIC = 0x7570676f,
    OG_PROTOCOL_VERSION = 6,

    OG_MIN_MODULUS_BITS = 1024,
    OG_NUMBER_BYTES = 1024,
    OG_SLOTS = 8192, /* requests in flight per connection; a power of two */
    OG_KEY_IDS = 16384,
    OG_WAKER_IDS = 8192,
    OG_MEMORY_IDS = 256,
    OG_CIPHER_KEY_BYTES = 32,
    OG_BLOCK_BYTES = 16,
    OG_SIZE_BUCKETS = 8, /* (modulus bits - 1) / 1024 */
    OG_CACHE_LINE = 64,
};

enum og_operation {
    OG_RSA_PRIVATE,
    OG_RSA_PUBLIC,
    OG_OPERATIONS,
};

static inline unsigned og_size_bucket(uint32_t modulus_bytes)
{
    return (modulus_bytes - 1) / (OG_NUMBER_BYTES / OG_SIZE_BUCKETS);
}

enum {
    /* In place of an og_operation. The rest of the request is an og_aes_request in the input. */
    OG_AES_256_CTR = 0x100,
};

/* Why the CPU did an operation. */
enum og_cpu_reason {
    OG_CPU_OFFLOAD_OFF,
    OG_CPU_SMALL_LOAD,
    OG_CPU_QUICKER,
    OG_CPU_NO_SERVICE,
    OG_CPU_UNTRUSTED_SERVICE,
    OG_CPU_OTHER_VERSION,
    OG_CPU_NO_DEVICE,
    OG_CPU_KEY_LOADING,
    OG_CPU_KEY_UNSUPPORTED,
    OG_CPU_KEY_MULTI_PRIME,
    OG_CPU_KEY_WITHOUT_PRIMES,
    OG_CPU_KEY_REFUSED,
    OG_CPU_QUEUE_FULL,
    OG_CPU_DEADLINE,
    OG_CPU_CHECK_FAILED,
    OG_CPU_DEVICE_ERROR,
    OG_CPU_NO_RESOURCES,
    OG_CPU_SANDBOXED,
    OG_CPU_REASONS,
    OG_CPU_NONE = OG_CPU_REASONS, /* nothing stood in the device's way */
};

/* What the service can hold for a client, and know by an id and a tag. */
enum og_item_kind {
    OG_ITEM_KEY,
    OG_ITEM_WAKER,
    OG_ITEM_MEMORY,
    OG_ITEM_KINDS,
};

/* Messages. The client speaks first; the service answers HELLO and STATUS, and nothing else. */

enum og_message_type {
    OG_MESSAGE_HELLO = 1, /* carries the region's memfd, sealed against shrinking and growing */
    OG_MESSAGE_WELCOME,   /* `id` is an og_welcome; the service hangs up unless it accepts */
    OG_MESSAGE_STATUS,    /* in place of HELLO; may carry a sealed memfd for rows; see status.h */
    OG_MESSAGE_DOORBELL,
    OG_MESSAGE_KEY_ADD, /* an og_key_message; replaces whatever had that id */
    OG_MESSAGE_KEY_DROP,
    OG_MESSAGE_WAKER_ADD, /* carries a timerfd; replaces whatever had that id */
    OG_MESSAGE_WAKER_DROP,
    OG_MESSAGE_MEMORY_ADD, /* carries a sealed memfd of whole pages; replaces whatever had that id
                            */
    OG_MESSAGE_MEMORY_DROP,
};

enum og_welcome {
    OG_WELCOME_ACCEPTED,
    OG_WELCOME_OTHER_VERSION,
    OG_WELCOME_NOT_ALLOWED,
    OG_WELCOME_FULL,
};

/* This header, HELLO and WELCOME keep their form in every version. */
struct og_message {
    uint32_t magic;
    uint16_t version;
    uint16_t type;
    uint32_t id;  /* of the key, waker or memory */
    uint32_t tag; /* of the same: 1 to 2^24 - 1, and different each time an id is reused */
};

/* Numbers are little-endian. The last five are secret, and zero in a public key. */
struct og_key_message {
    struct og_message header;
    uint64_t e;
    uint64_t is_private;
    uint8_t n[OG_NUMBER_BYTES];
    uint8_t p[OG_NUMBER_BYTES], q[OG_NUMBER_BYTES];
    uint8_t dp[OG_NUMBER_BYTES], dq[OG_NUMBER_BYTES], qinv[OG_NUMBER_BYTES];
};

/* The shared region. */

enum og_service_state {
    OG_SERVICE_STARTING,
    OG_SERVICE_READY,
    OG_SERVICE_NO_DEVICE,
    OG_SERVICE_CLOSED,
};

/* The low byte of a key's word, under its tag. A word with another tag means "still loading". */
enum og_key_state {
    OG_KEY_STATE_READY = 1,
    OG_KEY_STATE_ABSENT, /* evicted, or no room or device for it: send it again later */
    OG_KEY_STATE_UNSUPPORTED,
    OG_KEY_STATE_REFUSED, /* inconsistent, or it failed a check */
};

/* The low byte of a memory's word, under its tag. A word with another tag means "not yet seen". */
enum og_memory_state {
    OG_MEMORY_STATE_READY = 1,
    OG_MEMORY_STATE_ABSENT, /* the device was closed: send it again */
    OG_MEMORY_STATE_NO_ROOM,
    OG_MEMORY_STATE_REFUSED, /* the device cannot reach it, or has no cipher */
    OG_MEMORY_STATE_ATTACHING,
};

/*
 * The client fills a slot and stores PENDING, then publishes the slot in the ring. A blocking
 * caller changes PENDING to SLEEPING before it waits on the word as a futex. The service writes
 * the answer, exchanges the word for DONE (release), and touches the slot no more. Only then may
 * the client reuse it, even if the caller gave up long before.
 *
 * A caller that gives up changes the word to ABANDONED, unless it is DONE. The client may never
 * look at that slot again, so the service wipes its answer before it stores DONE.
 */
enum og_slot_state {
    OG_SLOT_PENDING = 1,
    OG_SLOT_SLEEPING,
    OG_SLOT_DONE,
    OG_SLOT_ABANDONED,
};

enum og_answer {
    OG_ANSWER_GOOD = 1,
    OG_ANSWER_KEY_ABSENT,
    OG_ANSWER_BAD_REQUEST, /* wrong length or operation, or an input that is not below n */
    OG_ANSWER_QUEUE_FULL,
    OG_ANSWER_CHECK_FAILED,
    OG_ANSWER_DEVICE_ERROR, /* the device may still write to an AES destination */
    OG_ANSWER_MEMORY_ABSENT,
};

struct og_request {
    uint32_t operation;
    uint32_t length; /* of the modulus, the input and the output, in bytes */
    uint32_t key_id, key_tag;
    /* Unless the tag is 0, the service makes this timerfd readable after it has stored DONE. */
    uint32_t waker_id, waker_tag;
};

/* Says what a destination holds. A good answer's output repeats the label that the service used. */
struct og_aes_label {
    uint64_t generation; /* the client's own; differs from key to key */
    uint8_t counter[OG_BLOCK_BYTES];
};

/* In a memory whose word says READY. */
struct og_aes_place {
    uint32_t id, tag;
    uint64_t offset;
};

/* The source is another memory, or has the tag 0 for bare keystream. The service wipes neither. */
struct og_aes_request {
    uint8_t key[OG_CIPHER_KEY_BYTES];
    struct og_aes_label label;
    uint64_t length;
    struct og_aes_place destination, source;
};

struct og_slot {
    alignas(OG_CACHE_LINE) _Atomic uint32_t state;
    uint32_t answer;
    struct og_request request;
    alignas(OG_CACHE_LINE) uint8_t input[OG_NUMBER_BYTES]; /* big-endian */
    uint8_t output[OG_NUMBER_BYTES]; /* big-endian; secret; the client wipes */
};

/* Written by the service. */
struct og_service_notices {
    _Atomic uint32_t state; /* og_service_state */
    _Atomic uint32_t device_is_cpu;
    _Atomic uint32_t many_callers; /* at least two threads per core have lately been at work */
    /* From taking a request to answering it at the present queue depth; 0 while unknown. */
    _Atomic uint32_t predicted_us[OG_OPERATIONS][OG_SIZE_BUCKETS];
};

struct og_region {
    alignas(OG_CACHE_LINE) struct og_service_notices notices;

    /*
     * Nonzero while the service is not watching the ring. It sets this and then reads the ring once
     * more; a client publishes and then reads this; both orders are sequentially consistent. The
     * client thread that exchanges it for zero sends DOORBELL.
     */
    alignas(OG_CACHE_LINE) _Atomic uint32_t doorbell_wanted;

    /* The client's own counts, for `ossl-gpu status` only. */
    alignas(OG_CACHE_LINE) _Atomic uint64_t cpu_operations[OG_CPU_REASONS];
    _Atomic uint32_t last_cpu_reason; /* the commonest in its latest report; at first OG_CPU_NONE */

    /*
     * The client stores a slot's number at ring[published % OG_SLOTS], then raises `published`.
     * A slot is in the ring at most once, so the ring cannot overflow. A key or waker is sent
     * before any request that names it: a service that does not know the tag reads the socket
     * first.
     */
    alignas(OG_CACHE_LINE) _Atomic uint32_t published;
    _Atomic uint32_t threads_at_work; /* the client's word, for `many_callers` only */
    alignas(OG_CACHE_LINE) _Atomic uint16_t ring[OG_SLOTS];

    /* tag << 8 | og_key_state, written by the service. */
    _Atomic uint32_t keys[OG_KEY_IDS];

    /* tag << 8 | og_memory_state, written by the service. */
    _Atomic uint32_t memories[OG_MEMORY_IDS];

    /*
     * For what a client cannot say on the socket; the service looks every second. In place of a
     * DROP the client stores the item's tag, and then raises `releases`. The item's ADD may still
     * be in the socket. In place of a hang-up it sets `closed`.
     */
    _Atomic uint32_t closed, releases;
    _Atomic uint32_t released[OG_ITEM_KINDS][OG_KEY_IDS];

    struct og_slot slots[OG_SLOTS];
};

#endif
