#include "tests/support/primes.h"

#include <pthread.h>
#include <stdlib.h>

#include "tests/support/suite.h"

enum {
    /* Candidates are one below a multiple of this, which suits the usual small exponents. */
    STEP = 2 * 3 * 5 * 7 * 11 * 13 * 17,
    SIEVE_LIMIT = 1 << 16,
    SIEVE_PRIMES = 6542,
};

struct prime_name {
    int bits;
    enum og_prime_shape shape;
    unsigned index;
};

struct pool_entry {
    struct pool_entry *next;
    struct prime_name name;
    BIGNUM *prime;
};

/* How many steps the search takes to the first primes of the slow sizes. It only saves time. */
static const struct {
    int bits;
    enum og_prime_shape shape;
    unsigned steps[4];
} shortcuts[] = {
    {2047, OG_PRIME_RANDOM, {92}},
    {2048, OG_PRIME_HIGHEST, {338, 457}},
    {2048, OG_PRIME_LOWEST, {409, 276}},
    {2048, OG_PRIME_RANDOM, {735, 196, 33, 223}},
    {2049, OG_PRIME_LOWEST, {52, 233}},
    {2049, OG_PRIME_RANDOM, {106}},
    {3072, OG_PRIME_HIGHEST, {529, 129}},
    {3072, OG_PRIME_LOWEST, {92, 882}},
    {3072, OG_PRIME_RANDOM, {553, 522, 251, 474}},
    {3073, OG_PRIME_LOWEST, {168, 44}},
    {4095, OG_PRIME_RANDOM, {363}},
    {4096, OG_PRIME_HIGHEST, {309, 934}},
    {4096, OG_PRIME_LOWEST, {1459, 217}},
    {4096, OG_PRIME_RANDOM, {166, 1186, 100, 2115}},
    {4097, OG_PRIME_LOWEST, {783}},
    {7168, OG_PRIME_HIGHEST, {1101}},
    {7168, OG_PRIME_RANDOM, {427}},
};

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool_entry *pool;

static void require(bool succeeded)
{
    if (!succeeded)
        abort();
}

static unsigned known_steps(struct prime_name name)
{
    for (size_t i = 0; i < OG_COUNT(shortcuts); i++)
        if (shortcuts[i].bits == name.bits && shortcuts[i].shape == name.shape &&
            name.index < OG_COUNT(shortcuts[i].steps))
            return shortcuts[i].steps[name.index];
    return 0;
}

static BIGNUM *first_candidate(struct prime_name name)
{
    BIGNUM *start = BN_new();
    BN_ULONG distance = ((BN_ULONG)name.index + 1) << 36;

    require(start != NULL);
    if (name.shape == OG_PRIME_LOWEST) {
        require(BN_set_bit(start, name.bits - 1) && BN_add_word(start, distance));
    } else if (name.shape == OG_PRIME_HIGHEST) {
        require(BN_set_bit(start, name.bits) && BN_sub_word(start, distance));
    } else {
        uint8_t bytes[OG_BACKEND_NUMBER_BYTES];
        uint64_t seed = (uint64_t)name.bits << 32 | name.index;
        og_test_random_bytes(&seed, bytes, sizeof(bytes));
        require(BN_lebin2bn(bytes, sizeof(bytes), start) != NULL &&
                BN_rshift(start, start, 8 * OG_BACKEND_NUMBER_BYTES - name.bits) &&
                BN_set_bit(start, name.bits - 1) && BN_set_bit(start, name.bits - 2));
    }
    require(BN_sub_word(start, BN_mod_word(start, STEP) + 1));
    return start;
}

/* Fermat's test is enough for numbers that nobody chose to fool it. */
static bool is_prime(const BIGNUM *candidate, BN_CTX *context)
{
    BN_CTX_start(context);
    BIGNUM *power = BN_CTX_get(context);
    require(power != NULL && BN_mod_exp_mont_word(power, 3, candidate, candidate, context, NULL));
    bool prime = BN_is_word(power, 3);
    BN_CTX_end(context);
    return prime;
}

static const uint32_t *small_primes(void)
{
    static uint32_t primes[SIEVE_PRIMES];
    static size_t count;

    for (uint32_t number = 2; count < SIEVE_PRIMES && number < SIEVE_LIMIT; number++) {
        bool prime = true;
        for (size_t i = 0; prime && i < count && primes[i] * primes[i] <= number; i++)
            prime = number % primes[i] != 0;
        if (prime)
            primes[count++] = number;
    }
    return primes;
}

static BIGNUM *search(struct prime_name name)
{
    static uint32_t remainders[SIEVE_PRIMES];
    const uint32_t *divisors = small_primes();
    BIGNUM *candidate = first_candidate(name);
    BN_CTX *context = BN_CTX_new();

    require(context != NULL && BN_add_word(candidate, (BN_ULONG)known_steps(name) * STEP));
    for (size_t i = 0; i < SIEVE_PRIMES; i++)
        remainders[i] = (uint32_t)BN_mod_word(candidate, divisors[i]);

    for (uint64_t distance = 0;; distance += STEP) {
        size_t i = 0;
        while (i < SIEVE_PRIMES && (remainders[i] + distance) % divisors[i] != 0)
            i++;
        if (i == SIEVE_PRIMES && is_prime(candidate, context))
            break;
        require(BN_add_word(candidate, STEP));
    }
    BN_CTX_free(context);
    return candidate;
}

const BIGNUM *og_test_prime(int bits, enum og_prime_shape shape, unsigned index)
{
    pthread_mutex_lock(&pool_lock);
    struct pool_entry *entry = pool;
    while (entry != NULL &&
           (entry->name.bits != bits || entry->name.shape != shape || entry->name.index != index))
        entry = entry->next;

    if (entry == NULL) {
        struct prime_name name = {bits, shape, index};
        entry = malloc(sizeof(*entry));
        require(entry != NULL);
        *entry = (struct pool_entry){pool, name, search(name)};
        pool = entry;
    }
    pthread_mutex_unlock(&pool_lock);
    return entry->prime;
}
