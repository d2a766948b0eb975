#include "client/request/remote_key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/state.h"

/* A bound for a stuck service, not a tuning: a key takes milliseconds. */
#define GPU_LOAD_PATIENCE_NS (10 * OG_NS_PER_S)
/* A CPU device may compile a kernel for each new size. */
#define CPU_LOAD_PATIENCE_NS (180 * OG_NS_PER_S)
#define SHORTEST_RESEND_PAUSE_NS (16 * OG_NS_PER_MS)

enum {
    MOST_RESEND_DOUBLINGS = 8,
};

/* Some programs make a key for each operation. A copy costs more than these few on the CPU. */
static const unsigned uses_before_sending[OG_OPERATIONS] = {
    [OG_RSA_PRIVATE] = 2,
    [OG_RSA_PUBLIC] = 16,
};

/* The modulus's length in bits, or 0 if no kernel serves this modulus and exponent. */
static unsigned supported_bits(const RSA *rsa)
{
    const BIGNUM *n = RSA_get0_n(rsa), *e = RSA_get0_e(rsa);

    if (n == NULL || e == NULL || BN_is_negative(n) || BN_is_negative(e) || !BN_is_odd(n) ||
        !BN_is_odd(e))
        return 0;
    int n_bits = BN_num_bits(n), e_bits = BN_num_bits(e);
    bool supported = n_bits >= OG_MIN_MODULUS_BITS && n_bits <= 8 * OG_NUMBER_BYTES &&
                     e_bits >= 2 && e_bits <= 64;
    return supported ? n_bits : 0;
}

static enum og_cpu_reason private_obstacle(const RSA *rsa)
{
    if (RSA_get_multi_prime_extra_count(rsa) > 0)
        return OG_CPU_KEY_MULTI_PRIME;
    if (RSA_get0_p(rsa) == NULL || RSA_get0_q(rsa) == NULL || RSA_get0_dmp1(rsa) == NULL ||
        RSA_get0_dmq1(rsa) == NULL || RSA_get0_iqmp(rsa) == NULL)
        return OG_CPU_KEY_WITHOUT_PRIMES;
    return OG_CPU_NONE;
}

struct og_rsa_key *og_rsa_key_new(struct og_client *client, const RSA *rsa)
{
    struct og_rsa_key *key = malloc(sizeof(*key));
    unsigned bits = supported_bits(rsa);

    if (key == NULL)
        return NULL;
    og_client_retain(client);
    *key = (struct og_rsa_key){
        .client = client,
        .rsa = rsa,
        .length = (bits + 7) / 8,
        .size_bucket = og_excess(bits, 1) / 1024,
        .copies[OG_RSA_PRIVATE].obstacle =
            bits == 0 ? OG_CPU_KEY_UNSUPPORTED : private_obstacle(rsa),
        .copies[OG_RSA_PUBLIC].obstacle = bits == 0 ? OG_CPU_KEY_UNSUPPORTED : OG_CPU_NONE,
    };
    return key;
}

void og_rsa_key_free(struct og_rsa_key *key)
{
    if (key == NULL)
        return;

    int hosts_errno = errno;
    for (int operation = 0; operation < OG_OPERATIONS; operation++) {
        const struct og_item *item = &key->copies[operation].item;
        if (item->connection == 0)
            continue;
        og_lock();
        og_connection_drop(key->client->link.connection, OG_ITEM_KEY, item);
        og_unlock();
    }
    og_client_free(key->client);
    free(key);
    errno = hosts_errno;
}

/* The time taken depends on the number's allocated size, and not on its value. */
static bool write_number(const BIGNUM *number, uint8_t bytes[OG_NUMBER_BYTES])
{
    return !BN_is_negative(number) && BN_bn2lebinpad(number, bytes, OG_NUMBER_BYTES) > 0;
}

static bool write_key(const RSA *rsa, bool is_private, struct og_key_message *message)
{
    uint8_t e[sizeof(message->e)];

    if (BN_bn2binpad(RSA_get0_e(rsa), e, sizeof(e)) < 0 ||
        !write_number(RSA_get0_n(rsa), message->n))
        return false;
    for (size_t i = 0; i < sizeof(e); i++)
        message->e = message->e << 8 | e[i];
    message->is_private = is_private;
    return !is_private || (write_number(RSA_get0_p(rsa), message->p) &&
                           write_number(RSA_get0_q(rsa), message->q) &&
                           write_number(RSA_get0_dmp1(rsa), message->dp) &&
                           write_number(RSA_get0_dmq1(rsa), message->dq) &&
                           write_number(RSA_get0_iqmp(rsa), message->qinv));
}

static struct og_readiness bar_from_device(struct og_key_copy *copy, enum og_cpu_reason reason)
{
    copy->obstacle = reason;
    return (struct og_readiness){OG_NOT_READY, reason};
}

static struct og_readiness wait_for_copy(struct og_client *client, const struct og_key_copy *copy,
                                         uint64_t now_ns)
{
    struct og_link *link = &client->link;
    struct og_connection *connection = link->connection;
    uint64_t patience_ns =
        connection->region->notices.device_is_cpu ? CPU_LOAD_PATIENCE_NS : GPU_LOAD_PATIENCE_NS;

    if (!og_connection_is_alive(connection, now_ns))
        return (struct og_readiness){OG_READY_SOON, OG_CPU_NO_SERVICE};
    /* Under `auto` nobody waits, so a long queue of keys may take its time. */
    if (client->settings.offload == OG_OFFLOAD_AUTO || now_ns < copy->sent_ns + patience_ns)
        return (struct og_readiness){OG_READY_SOON, OG_CPU_KEY_LOADING};
    og_link_give_up(link, now_ns);
    return (struct og_readiness){OG_NOT_READY, OG_CPU_DEADLINE};
}

static struct og_readiness send_copy(struct og_rsa_key *key, enum og_operation operation,
                                     uint64_t now_ns)
{
    struct og_key_copy *copy = &key->copies[operation];
    struct og_connection *connection = key->client->link.connection;
    struct og_key_message *message = &connection->key_message;
    enum og_sent sent = OG_SENT_CLOSED;

    if (!og_link_confirm_trust(&key->client->link, now_ns))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_UNTRUSTED_SERVICE};
    bool written = write_key(key->rsa, operation == OG_RSA_PRIVATE, message);
    if (written)
        sent = og_connection_add(connection, OG_ITEM_KEY, &message->header, sizeof(*message), -1,
                                 &copy->item);
    explicit_bzero(message, sizeof(*message));
    if (!written)
        return bar_from_device(copy, OG_CPU_KEY_UNSUPPORTED);

    /* Patience runs from the first try, unless that was so long ago that nobody is waiting. */
    if (sent == OG_SENT || now_ns >= copy->refused_ns + OG_NS_PER_S)
        copy->sent_ns = now_ns;
    copy->refused_ns = sent == OG_SENT ? 0 : now_ns;
    return wait_for_copy(key->client, copy, now_ns);
}

/* An evicted key is sent again at once, and one that finds no room ever more rarely. */
static struct og_readiness replace_copy(struct og_rsa_key *key, enum og_operation operation,
                                        uint64_t now_ns)
{
    struct og_key_copy *copy = &key->copies[operation];

    if (copy->absences > 0 && now_ns < copy->sent_ns + (SHORTEST_RESEND_PAUSE_NS << copy->absences))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_KEY_LOADING};
    copy->absences = og_min(copy->absences + 1, MOST_RESEND_DOUBLINGS);
    og_connection_drop(key->client->link.connection, OG_ITEM_KEY, &copy->item);
    return send_copy(key, operation, now_ns);
}

struct og_readiness og_rsa_key_check(struct og_rsa_key *key, enum og_operation operation,
                                     uint64_t now_ns)
{
    struct og_key_copy *copy = &key->copies[operation];
    struct og_link *link = &key->client->link;

    /* Waiting for an earlier key can have cost the link its connection. */
    if (link->connection == NULL)
        return (struct og_readiness){OG_NOT_READY, OG_CPU_DEADLINE};
    if (!og_connection_holds(link->connection, OG_ITEM_KEY, &copy->item)) {
        if (key->client->settings.offload == OG_OFFLOAD_AUTO &&
            copy->uses < uses_before_sending[operation]) {
            copy->uses++;
            return (struct og_readiness){OG_NOT_READY, OG_CPU_KEY_LOADING};
        }
        return send_copy(key, operation, now_ns);
    }

    uint32_t word = link->connection->region->keys[copy->item.id];
    if (word >> 8 != copy->item.tag)
        return wait_for_copy(key->client, copy, now_ns);
    switch (word & 0xff) {
    case OG_KEY_STATE_READY:
        copy->absences = 0;
        return (struct og_readiness){.state = OG_READY};
    case OG_KEY_STATE_ABSENT:
        return replace_copy(key, operation, now_ns);
    case OG_KEY_STATE_UNSUPPORTED:
        return bar_from_device(copy, OG_CPU_KEY_UNSUPPORTED);
    default:
        return bar_from_device(copy, OG_CPU_KEY_REFUSED);
    }
}

void og_rsa_key_expect_use(struct og_rsa_key *key, enum og_operation operation)
{
    key->copies[operation].uses = uses_before_sending[operation];
}

struct og_item og_rsa_key_item(const struct og_rsa_key *key, enum og_operation operation)
{
    return key->copies[operation].item;
}

void og_rsa_key_note_outcome(struct og_rsa_key *key, enum og_operation operation,
                             enum og_cpu_reason outcome)
{
    if (outcome == OG_CPU_CHECK_FAILED)
        key->copies[operation].obstacle = OG_CPU_KEY_REFUSED;
}
