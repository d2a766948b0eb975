/*
 * The one way in which work goes to the service and comes back. A call holds one or more slots of a
 * connection, and points into neither its caller nor a key.
 *
 *   og_call_open      takes the slots
 *   og_call_ask_*     describes the work of each
 *   og_call_publish   hands them to the service
 *   og_call_poll      or og_call_wait, until the call is settled: answered, or given up
 *   og_call_result    says what became of each slot
 *   og_call_close     gives the slots back, answered or not
 *
 * Only open and close need og_lock, and the others must not have it. One thread uses a call at a
 * time.
 */
#ifndef OG_CLIENT_REQUEST_CALL_H
#define OG_CLIENT_REQUEST_CALL_H

#include "client/client.h"
#include "client/transport/item.h"

enum {
    OG_CALL_SLOTS = 64,
};

/* How late an answer may be before the CPU takes over. */
enum og_patience {
    OG_PATIENCE_SHORT, /* somebody is waiting for this one operation */
    OG_PATIENCE_LONG,
};

struct og_call {
    struct og_client *client;
    struct og_connection *connection; /* NULL unless open */
    struct og_slot *slots;            /* all of the connection's */
    unsigned generation;
    enum og_patience patience;
    uint32_t operation, length; /* of the longest request */
    uint64_t aes_bytes;
    uint64_t started_ns;
    uint64_t predicted_ns; /* the service's estimate when it was published, or 0 */
    uint64_t next_poll_ns; /* before which og_call_poll looks only at the slots */
    enum og_cpu_reason given_up;
    bool got_good_answer;
    size_t count, published, answered; /* the slots before `answered` are known to be */
    uint64_t wiped;                    /* a bit for each slot */
    uint16_t numbers[OG_CALL_SLOTS];
};

/* Over a service that is ready. False if it has no room for `count` more requests. */
OG_MUST_USE bool og_call_open(struct og_call *call, struct og_client *client, size_t count,
                              enum og_patience patience, uint64_t now_ns);

/* Room for an RSA input. If that is not then asked for, the caller wipes it. */
uint8_t *og_call_input(const struct og_call *call, size_t index);
/* `waker` is NULL for a caller that blocks. */
void og_call_ask_rsa(struct og_call *call, size_t index, enum og_operation operation, size_t length,
                     const struct og_item *key, const struct og_item *waker);
void og_call_ask_aes(struct og_call *call, size_t index, const struct og_aes_request *request);
/* Another core touched the slot last. */
void og_call_prefetch(const struct og_call *call, size_t index, size_t length, bool with_output);

/* Publishes the first `count` slots. The others stay unused. */
void og_call_publish(struct og_call *call, size_t count);

/* Whether every slot has its answer. Changes nothing, so another thread may ask. */
bool og_call_is_answered(const struct og_call *call);
/* Whether the call is settled. If not, `next_poll_ns` lies ahead. */
bool og_call_poll(struct og_call *call, uint64_t now_ns);
/*
 * Blocks until the call is settled, which it returns, or until `until_ns`. `due_ns` is when the
 * answer is expected, or 0.
 */
bool og_call_wait(struct og_call *call, uint64_t due_ns, uint64_t until_ns);
/* For a call that waits behind others: its deadline now runs from when the last was answered. */
void og_call_note_progress(struct og_call *call, uint64_t progress_ns);

/* OG_CPU_NONE, with the output, or else why the CPU must do this slot's work. */
OG_MUST_USE enum og_cpu_reason og_call_result(struct og_call *call, size_t index, uint8_t **output);
/* The same for AES. OG_CPU_NONE only if the destination holds what the label says. */
OG_MUST_USE enum og_cpu_reason og_call_aes_result(struct og_call *call, size_t index,
                                                  const struct og_aes_label *label);
/* Wipes an answered slot now, which spares og_call_close from doing so under the lock. */
void og_call_wipe(struct og_call *call, size_t index);

void og_call_close(struct og_call *call, uint64_t now_ns);

/* Opened before a fork, in the parent. Its connection and slots do not exist in this process. */
bool og_call_is_inherited(const struct og_call *call);

/* What the service says of itself at this moment. */
uint64_t og_call_prediction_ns(const struct og_call *call);
bool og_call_device_is_cpu(const struct og_call *call);

/* How long a call may take for that much AES, or the service to attach that much memory. */
uint64_t og_aes_deadline_ns(const struct og_connection *connection, uint64_t bytes);

#endif
