/*
 * The table of keys, and each connection's names for those that it has sent. The secret numbers
 * pass through to the device thread and are not kept here. For the scheduler's thread only.
 */
#ifndef OG_SERVICE_DEVICE_KEYS_H
#define OG_SERVICE_DEVICE_KEYS_H

#include <openssl/sha.h>

#include "base/must_use.h"
#include "service/device/device.h"

/* The low byte of a key's word until it has an og_key_state. It is never published. */
#define OG_KEY_STATE_LOADING 0

struct og_key_waiter;

TAILQ_HEAD(og_key_list, og_held_key);

/* A user who has keys in the table: a user id, or a number beyond them for a relay's certificate.
 */
struct og_key_owner {
    struct og_key_list by_use; /* least recent first */
    size_t count;              /* with those that are loading */
    size_t loading;
    uint64_t user;
    LIST_ENTRY(og_key_owner) in_owners;
};

struct og_held_key {
    /* Raised whenever this entry is vacated, which ends every binding to it at once. */
    alignas(OG_CACHE_LINE) uint64_t generation;
    const struct og_device_key *device_key;
    uint8_t *modulus; /* big-endian */
    uint32_t pins;    /* requests queued or in flight */
    uint32_t holders; /* bindings */
    uint16_t length;
    uint8_t state;
    bool is_private;
    uint8_t size_class[OG_OPERATIONS];
    struct og_key_owner *owner;
    TAILQ_ENTRY(og_held_key) by_use; /* or among the vacant; in neither while loading */

    LIST_ENTRY(og_held_key) by_digest;
    LIST_HEAD(, og_key_waiter) waiters;
    struct og_device_job *job; /* NULL in a vacant entry */
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

struct og_key_binding {
    uint32_t word; /* as published; 0 when unused */
    uint32_t index;
    uint64_t generation;          /* 0 matches no key */
    struct og_key_waiter *waiter; /* while the key loads */
};

struct og_keyring {
    struct og_key_binding *bindings;
    uint32_t length;
    uint32_t loading;
    uint64_t user;
    _Atomic uint32_t *words;
};

struct og_keys {
    struct og_device *device;
    struct og_held_key *entries;
    LIST_HEAD(og_key_bucket, og_held_key) * buckets;
    size_t capacity;
    size_t most_per_user;
    bool limits_users;
    size_t ever_used; /* entries past this are untouched */
    size_t count;
    uint64_t evictions;
    /* From abandoning batches until og_keys_forget_all: the device may read keys with no pin. */
    bool frozen;
    LIST_HEAD(, og_key_owner) owners;
    struct og_key_list vacant;
    uint8_t salt[32];
};

OG_MUST_USE bool og_keys_init(struct og_keys *keys, struct og_device *device, size_t capacity,
                              bool limits_users);
void og_keys_free(struct og_keys *keys);

/* Tells those who wait how their loads ended. False if one of them met a device error. */
OG_MUST_USE bool og_keys_collect_loads(struct og_keys *keys);
/* Before the device thread takes its jobs back. No key is pinned. */
void og_keys_forget_all(struct og_keys *keys);

/* The id and tag are in range. False for lack of memory. */
OG_MUST_USE bool og_keyring_add(struct og_keys *keys, struct og_keyring *ring,
                                const struct og_key_message *message);
void og_keyring_drop(struct og_keys *keys, struct og_keyring *ring, uint32_t id, uint32_t tag);
void og_keyring_clear(struct og_keys *keys, struct og_keyring *ring);

/* A client learns that a key was evicted or refused when it next names it, through this. */
void og_keyring_refresh(struct og_keys *keys, struct og_keyring *ring, uint32_t id);

/* Wipes a key that has no pin and no holder left. */
void og_keys_discard(struct og_keys *keys, struct og_held_key *key);

static inline const struct og_key_binding *og_keyring_find(const struct og_keyring *ring,
                                                           uint32_t id, uint32_t tag)
{
    bool found = id < ring->length && tag != 0 && ring->bindings[id].word >> 8 == tag;

    return found ? &ring->bindings[id] : NULL;
}

/* NULL if the key has left the table. */
static inline struct og_held_key *og_keys_resolve(const struct og_keys *keys,
                                                  const struct og_key_binding *binding)
{
    struct og_held_key *key = &keys->entries[binding->index];

    return binding->generation != 0 && key->generation == binding->generation ? key : NULL;
}

static inline void og_keys_touch(struct og_held_key *key)
{
    if (TAILQ_NEXT(key, by_use) != NULL) {
        TAILQ_REMOVE(&key->owner->by_use, key, by_use);
        TAILQ_INSERT_TAIL(&key->owner->by_use, key, by_use);
    }
}

static inline void og_keys_pin(struct og_held_key *key)
{
    key->pins++;
    og_keys_touch(key);
}

static inline void og_keys_unpin(struct og_keys *keys, struct og_held_key *key)
{
    if (--key->pins == 0 && key->holders == 0)
        og_keys_discard(keys, key);
}

#endif
