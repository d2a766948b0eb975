/*
 * The calling process's side of offload: decides between CPU and device for each operation, and
 * does the device's part. It starts no thread, prints nothing, leaves OpenSSL's error queue alone,
 * and once made, makes no system call until there is load. Every function is thread-safe, works in
 * a child however that was forked, and is no cancellation point.
 */
#ifndef OG_CLIENT_CLIENT_H
#define OG_CLIENT_CLIENT_H

#include <stdbool.h>
#include <stdint.h>

#include <openssl/rsa.h>

#include "base/must_use.h"
#include "client/counts.h"
#include "client/readiness.h"
#include "client/settings.h"

struct og_client;
struct og_rsa_key;

/* How to wait inside an OpenSSL async job. NULL blocks the calling thread. */
struct og_pauser;

/* Carries one operation from og_rsa_offload to og_rsa_cpu_finished. */
struct og_cpu_turn {
    enum og_operation operation;
    uint64_t started_ns; /* 0 if this one is not timed */
    unsigned route, weight;
};

typedef const struct og_pauser *og_pauser_finder(void);

struct og_client *og_client_new(const struct og_settings *settings);
/* Keys and wait descriptors that outlive this call keep what they need. */
void og_client_free(struct og_client *client);
/* A forked child counts from zero. */
void og_client_read_counts(struct og_client *client, struct og_client_counts *counts);

/*
 * Any key with n and e is accepted; one that the device cannot serve is counted as such. `rsa` is
 * borrowed until og_rsa_key_free, and read again whenever the service needs a copy.
 */
struct og_rsa_key *og_rsa_key_new(struct og_client *client, const RSA *rsa);
void og_rsa_key_free(struct og_rsa_key *key);

/*
 * One raw operation on RSA_size big-endian bytes. The input is below the modulus and may be the
 * same buffer as the output. True: the device has answered. False: the output is untouched, and the
 * caller computes the answer on the CPU and then calls og_rsa_cpu_finished, which times it.
 * `find_pauser` is NULL, or returns NULL, for a caller that cannot pause.
 */
OG_MUST_USE bool og_rsa_offload(struct og_rsa_key *key, enum og_operation operation,
                                const uint8_t *input, uint8_t *output,
                                og_pauser_finder *find_pauser, struct og_cpu_turn *turn);
void og_rsa_cpu_finished(struct og_rsa_key *key, const struct og_cpu_turn *turn);

/* For callers that make their own calls (request/call.h), and their own choice of where to work. */

enum og_offload og_client_offload(const struct og_client *client);
/*
 * Needs og_lock, and may let go of it to dial. Never waits. Also notices a service that has died in
 * silence, which takes a system call every few milliseconds.
 */
struct og_readiness og_client_check_service(struct og_client *client, uint64_t now_ns);
/* `outcome` is OG_CPU_NONE for the device's work. Threads should differ in `spread`. */
void og_client_count_rsa(struct og_client *client, size_t spread, enum og_operation operation,
                         enum og_cpu_reason outcome, uint64_t count);
void og_client_count_aes(struct og_client *client, enum og_cpu_reason outcome, uint64_t bytes);
/* Needs og_lock. Shows the CPU's counts to the service, unless it has just seen them. */
void og_client_report(struct og_client *client, uint64_t now_ns);

#endif
