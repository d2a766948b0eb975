/*
 * A service in a process of its own that misbehaves on command. It does no arithmetic: its answer
 * is og_fake_answer, which depends on the input, the key and the operation.
 */
#ifndef OG_TESTS_FAKE_SERVICE_H
#define OG_TESTS_FAKE_SERVICE_H

#include "protocol/socket.h"

/* In memory shared with that process. */
struct og_fake {
    char socket[OG_SOCKET_PATH_BYTES];
    pid_t pid;

    /* The script, which may change at any time. */
    _Atomic uint32_t version, welcome, state, device_is_cpu, predicted_us;
    _Atomic uint32_t key_state, answer;
    _Atomic uint32_t user;         /* to run as, unless 0 */
    _Atomic unsigned most_answers; /* in all, unless 0 */
    _Atomic bool holds_answers, holds_fires, ignores_socket, hangs_up_on_keys, evicts_next_key;

    /* What it has seen. */
    _Atomic unsigned listening, connections, hellos, hang_ups;
    _Atomic unsigned keys_added, private_keys_added, keys_dropped, wakers_added, wakers_dropped;
    _Atomic unsigned requests, answers, highest_slot;
    _Atomic unsigned unwiped_slots; /* answered, and still holding an input or an output */
};

/* Scripted to behave well, and not yet started. */
struct og_fake *og_fake_new(void);
void og_fake_start(struct og_fake *fake);
void og_fake_kill(struct og_fake *fake);
void og_fake_free(struct og_fake *fake);

/* `n` is little-endian. */
void og_fake_answer(const uint8_t *n, unsigned operation, const uint8_t *input, size_t length,
                    uint8_t *output);

/* Whether the counter comes to equal `value` within ten seconds. */
bool og_fake_reaches(_Atomic unsigned *counter, unsigned value);

#endif
