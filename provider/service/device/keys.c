#include "service/device/keys.h"

#include <sys/random.h>

#include <openssl/crypto.h>

#include "service/peers/id_table.h"
#include "service/schedule/budget.h"

_Static_assert((int)OG_NUMBER_BYTES == (int)OG_BACKEND_NUMBER_BYTES, "keys pass straight through");

enum {
    /* A connection that waits for more keys than this lets other connections' loads go first. */
    PROMPT_LOADS = 4,
    /* Likewise for a user, whose many connections could otherwise fill the device's queue. */
    USERS_PROMPT_LOADS = 256,
    USERS_MOST_LOADS = 2048,
    EVICTION_SEARCH = 256,
};

struct og_key_waiter {
    LIST_ENTRY(og_key_waiter) link;
    struct og_keyring *ring;
    uint32_t id;
};

bool og_keys_init(struct og_keys *keys, struct og_device *device, size_t capacity,
                  bool limits_users)
{
    *keys = (struct og_keys){.device = device, .capacity = capacity, .limits_users = limits_users};
    keys->most_per_user = capacity - (limits_users ? capacity / (OG_HELD_PER_VACANCY + 1) : 0);
    TAILQ_INIT(&keys->vacant);
    keys->entries = aligned_alloc(alignof(struct og_held_key), capacity * sizeof(*keys->entries));
    keys->buckets = calloc(capacity, sizeof(*keys->buckets));
    return keys->entries != NULL && keys->buckets != NULL &&
           getrandom(keys->salt, sizeof(keys->salt), 0) == sizeof(keys->salt);
}

void og_keys_free(struct og_keys *keys)
{
    free(keys->entries);
    free(keys->buckets);
}

/* The salt keeps a bucket's address from telling anything about a key, or being chosen. */
static void digest_key(const struct og_keys *keys, uint64_t user,
                       const struct og_key_message *message, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    const size_t start = offsetof(struct og_key_message, e);
    size_t end = message->is_private ? sizeof(*message) : offsetof(struct og_key_message, p);
    SHA256_CTX hash;

    SHA256_Init(&hash);
    SHA256_Update(&hash, keys->salt, sizeof(keys->salt));
    SHA256_Update(&hash, &user, sizeof(user));
    SHA256_Update(&hash, (const uint8_t *)message + start, end - start);
    SHA256_Final(digest, &hash);
    explicit_bzero(&hash, sizeof(hash));
}

static struct og_key_bucket *bucket_of(const struct og_keys *keys, const uint8_t *digest)
{
    size_t number;

    memcpy(&number, digest, sizeof(number));
    return &keys->buckets[number % keys->capacity];
}

static struct og_held_key *find_copy(const struct og_keys *keys, const uint8_t *digest)
{
    struct og_held_key *key = LIST_FIRST(bucket_of(keys, digest));

    while (key != NULL && CRYPTO_memcmp(key->digest, digest, sizeof(key->digest)) != 0)
        key = LIST_NEXT(key, by_digest);
    return key;
}

static void publish(struct og_keyring *ring, uint32_t id, uint8_t state)
{
    struct og_key_binding *binding = &ring->bindings[id];

    if ((uint8_t)binding->word == state)
        return;
    binding->word = (binding->word & ~UINT32_C(0xff)) | state;
    atomic_store_explicit(&ring->words[id], binding->word, memory_order_release);
}

static void stop_waiting(struct og_key_waiter *waiter)
{
    waiter->ring->bindings[waiter->id].waiter = NULL;
    waiter->ring->loading--;
    LIST_REMOVE(waiter, link);
    free(waiter);
}

static void tell_waiters(struct og_held_key *key, uint8_t state)
{
    for (struct og_key_waiter *waiter = LIST_FIRST(&key->waiters), *next; waiter != NULL;
         waiter = next) {
        next = LIST_NEXT(waiter, link);
        publish(waiter->ring, waiter->id, state);
        stop_waiting(waiter);
    }
}

/* Counts one more key of this user's. NULL for lack of memory. */
static struct og_key_owner *charge(struct og_keys *keys, uint64_t user)
{
    struct og_key_owner *owner = LIST_FIRST(&keys->owners);

    while (owner != NULL && owner->user != user)
        owner = LIST_NEXT(owner, in_owners);
    if (owner == NULL) {
        owner = calloc(1, sizeof(*owner));
        if (owner == NULL)
            return NULL;
        owner->user = user;
        TAILQ_INIT(&owner->by_use);
        LIST_INSERT_HEAD(&keys->owners, owner, in_owners);
    }
    owner->count++;
    return owner;
}

static void discharge(struct og_key_owner *owner)
{
    if (--owner->count > 0)
        return;
    LIST_REMOVE(owner, in_owners);
    free(owner);
}

static void vacate(struct og_keys *keys, struct og_held_key *key)
{
    tell_waiters(key, OG_KEY_STATE_ABSENT);
    if (key->state != OG_KEY_STATE_LOADING)
        TAILQ_REMOVE(&key->owner->by_use, key, by_use);
    else
        key->owner->loading--;
    discharge(key->owner);
    LIST_REMOVE(key, by_digest);
    free(key->modulus);
    *key = (struct og_held_key){.generation = key->generation + 1};
    TAILQ_INSERT_HEAD(&keys->vacant, key, by_use);
    keys->count--;
}

void og_keys_discard(struct og_keys *keys, struct og_held_key *key)
{
    if (keys->frozen)
        return;
    if (key->state == OG_KEY_STATE_LOADING) {
        key->job->key = NULL;
        atomic_store(&key->job->cancelled, true);
    } else {
        og_device_unload(keys->device, key->job);
    }
    vacate(keys, key);
}

/* From the user who holds the most, so that nobody can push out one who holds fewer. */
static void evict_one(struct og_keys *keys, const struct og_key_owner *asker)
{
    const struct og_key_owner *largest = asker;

    for (const struct og_key_owner *owner = LIST_FIRST(&keys->owners); owner != NULL;
         owner = LIST_NEXT(owner, in_owners))
        if (owner->count > largest->count)
            largest = owner;

    struct og_held_key *key = TAILQ_FIRST(&largest->by_use);
    for (size_t tried = 0; key != NULL && tried < EVICTION_SEARCH; tried++) {
        if (key->pins == 0) {
            og_keys_discard(keys, key);
            keys->evictions++;
            return;
        }
        key = TAILQ_NEXT(key, by_use);
    }
}

/* For a key that `owner` is charged with. The entry stays vacant until the caller takes it. */
static struct og_held_key *find_vacancy(struct og_keys *keys, const struct og_key_owner *owner)
{
    if (keys->count == keys->capacity || owner->count > keys->most_per_user)
        evict_one(keys, owner);
    if (keys->count == keys->capacity || owner->count > keys->most_per_user)
        return NULL;
    if (TAILQ_EMPTY(&keys->vacant)) {
        struct og_held_key *key = &keys->entries[keys->ever_used++];
        *key = (struct og_held_key){.generation = 1};
        TAILQ_INSERT_HEAD(&keys->vacant, key, by_use);
    }
    return TAILQ_FIRST(&keys->vacant);
}

static size_t modulus_length(const struct og_key_message *message)
{
    size_t length = OG_NUMBER_BYTES;

    while (length > 1 && message->n[length - 1] == 0)
        length--;
    return length;
}

/* NULL if there is no room for it now. */
static struct og_held_key *start_loading(struct og_keys *keys, uint64_t user,
                                         const struct og_key_message *message,
                                         const uint8_t *digest, bool bulk)
{
    struct og_key_owner *owner = charge(keys, user);

    if (owner == NULL)
        return NULL;
    size_t length = modulus_length(message);
    size_t loading = keys->limits_users ? owner->loading : 0;
    struct og_held_key *key = loading < USERS_MOST_LOADS ? find_vacancy(keys, owner) : NULL;
    uint8_t *modulus = key != NULL ? malloc(length) : NULL;
    struct og_device_job *job =
        modulus != NULL
            ? og_device_load(keys->device, message, bulk || loading >= USERS_PROMPT_LOADS)
            : NULL;

    if (job == NULL) {
        free(modulus);
        discharge(owner);
        return NULL;
    }
    for (size_t i = 0; i < length; i++)
        modulus[i] = message->n[length - 1 - i];
    job->key = key;
    key->job = job;
    key->owner = owner;
    owner->loading++;
    key->modulus = modulus;
    key->length = (uint16_t)length;
    key->is_private = message->is_private != 0;
    memcpy(key->digest, digest, sizeof(key->digest));
    TAILQ_REMOVE(&keys->vacant, key, by_use);
    LIST_INSERT_HEAD(bucket_of(keys, digest), key, by_digest);
    keys->count++;
    return key;
}

static void finish_loading(struct og_held_key *key, const struct og_device_job *job)
{
    if (job->outcome == OG_KEY_LOADED) {
        key->state = OG_KEY_STATE_READY;
        key->device_key = job->device_key;
        for (size_t i = 0; i < OG_OPERATIONS; i++)
            key->size_class[i] = (uint8_t)job->device_key->size_class[i];
    } else {
        key->state =
            job->outcome == OG_KEY_UNSUPPORTED ? OG_KEY_STATE_UNSUPPORTED : OG_KEY_STATE_REFUSED;
    }
    key->owner->loading--;
    TAILQ_INSERT_TAIL(&key->owner->by_use, key, by_use);
    tell_waiters(key, key->state);
}

bool og_keys_collect_loads(struct og_keys *keys)
{
    bool device_is_sound = true;
    struct og_device_job *job;

    while ((job = og_device_take_loaded(keys->device)) != NULL) {
        bool may_load_later = job->outcome == OG_KEY_NO_MEMORY ||
                              job->outcome == OG_KEY_DEVICE_ERROR || job->outcome == OG_KEY_NOT_NOW;
        if (job->key != NULL && !may_load_later) {
            finish_loading(job->key, job);
            continue;
        }
        if (job->key != NULL && job->outcome == OG_KEY_NO_MEMORY)
            evict_one(keys, job->key->owner); /* so that the next attempt finds room */
        if (job->key != NULL)
            vacate(keys, job->key);
        device_is_sound &= job->outcome != OG_KEY_DEVICE_ERROR;
        og_device_unload(keys->device, job);
    }
    return device_is_sound;
}

void og_keys_forget_all(struct og_keys *keys)
{
    for (size_t i = 0; i < keys->ever_used; i++)
        if (keys->entries[i].job != NULL)
            vacate(keys, &keys->entries[i]);
    keys->frozen = false;
}

static void unbind(struct og_keys *keys, struct og_key_binding *binding)
{
    struct og_held_key *key = og_keys_resolve(keys, binding);

    if (binding->waiter != NULL)
        stop_waiting(binding->waiter);
    if (key != NULL && --key->holders == 0 && key->pins == 0)
        og_keys_discard(keys, key);
    *binding = (struct og_key_binding){0};
}

static bool bind_key(struct og_keys *keys, struct og_keyring *ring, uint32_t id,
                     struct og_held_key *key)
{
    struct og_key_binding *binding = &ring->bindings[id];

    binding->index = (uint32_t)(key - keys->entries);
    binding->generation = key->generation;
    if (key->state != OG_KEY_STATE_LOADING) {
        og_keys_touch(key);
        publish(ring, id, key->state);
        return true;
    }
    binding->waiter = malloc(sizeof(*binding->waiter));
    if (binding->waiter == NULL)
        return false;
    *binding->waiter = (struct og_key_waiter){.ring = ring, .id = id};
    LIST_INSERT_HEAD(&key->waiters, binding->waiter, link);
    ring->loading++;
    return true;
}

bool og_keyring_add(struct og_keys *keys, struct og_keyring *ring,
                    const struct og_key_message *message)
{
    uint32_t id = message->header.id;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct og_key_binding *bindings =
        og_id_table_reach(ring->bindings, &ring->length, sizeof(*bindings), id);

    if (bindings == NULL)
        return false;
    ring->bindings = bindings;
    digest_key(keys, ring->user, message, digest);

    /* Held first, so that sending a key again under its own id does not unload it. */
    struct og_held_key *key = find_copy(keys, digest);
    if (key != NULL)
        key->holders++;
    unbind(keys, &bindings[id]);
    bindings[id].word = message->header.tag << 8;
    if (key == NULL) {
        key = start_loading(keys, ring->user, message, digest, ring->loading >= PROMPT_LOADS);
        if (key == NULL) {
            publish(ring, id, OG_KEY_STATE_ABSENT);
            return true;
        }
        key->holders++;
    }
    return bind_key(keys, ring, id, key);
}

void og_keyring_drop(struct og_keys *keys, struct og_keyring *ring, uint32_t id, uint32_t tag)
{
    if (og_keyring_find(ring, id, tag) != NULL)
        unbind(keys, &ring->bindings[id]);
}

void og_keyring_clear(struct og_keys *keys, struct og_keyring *ring)
{
    for (uint32_t id = 0; id < ring->length; id++)
        unbind(keys, &ring->bindings[id]);
    free(ring->bindings);
    ring->bindings = NULL;
    ring->length = 0;
}

void og_keyring_refresh(struct og_keys *keys, struct og_keyring *ring, uint32_t id)
{
    if (id >= ring->length || ring->bindings[id].word == 0)
        return;
    const struct og_held_key *key = og_keys_resolve(keys, &ring->bindings[id]);
    publish(ring, id, key != NULL ? key->state : OG_KEY_STATE_ABSENT);
}
